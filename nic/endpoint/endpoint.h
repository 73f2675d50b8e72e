/*
 * One rank's end of the fabric: reliable, ordered slices to any rank, and relaying for others.
 * It is a state machine with no clock or thread of its own.
 */
#ifndef NIC_ENDPOINT_ENDPOINT_H
#define NIC_ENDPOINT_ENDPOINT_H

#include "fabric/flow/host_costs.h"
#include "fabric/packet/link.h"
#include "fabric/routing/damage.h"
#include "nic/transports/transport.h"

#define ENDPOINT_DEFAULT_TIMEOUT_NS (60 * NS_PER_S)

struct endpoint;

/* Slices between this rank and one peer, in order, both ways. Lanes differ in their path. */
struct channel;

/* Slices in a row that have one size and one tag. Work is done once for a run, not for each. */
struct slice_run {
    const void *payload; /* of them all, end to end; unused when the transport carries none */
    struct frame_queue *frames; /* if set, they are in the first of these, from endpoint_adopt() */
    uint32_t count;
    uint32_t bytes; /* of each */
    struct frame_tag tag;
    bool is_last; /* nothing more is planned on this channel for now */
};

/*
 * The layer above. The endpoint pulls slices when a port has room and credit allows, so nothing is
 * queued twice. A callback may wake channels and fail the endpoint, but not poll it.
 */
struct endpoint_user {
    /* Describes the next slices. After false, it is asked again only once the sender is woken. */
    bool (*offer)(void *sender, struct slice_run *run);
    /* The first @p count of those have been framed. */
    void (*taken)(void *sender, uint32_t count);
    /*
     * Uses the first of a run of slices, straight from their frames, and returns how many. After 0,
     * they are offered again once the receiver is woken.
     */
    uint32_t (*consume)(void *receiver, struct frame *const *frames, uint32_t count);
    /* The peer has consumed every slice taken so far. */
    void (*drained)(void *sender);
    /* A neighbour's heartbeat carried what it passed to endpoint_announce(). */
    void (*announced)(void *context, uint32_t rank, struct frame_tag tag);
    /* Starts to load what offer() or consume() will read. It changes nothing. */
    void (*prefetch)(const void *sender_or_receiver);
    void *context;
    size_t channel_bytes; /* of each channel_state() */
};

/* What every rank needs to know of the whole fabric. A simulation works it out once for all. */
struct fabric_summary {
    uint64_t digest;
    uint64_t lowest_rate_bps;
    int64_t highest_latency_ns;
};

struct fabric_summary fabric_summarise(const struct fabric *fabric);

struct endpoint_config {
    struct routes *routes; /* borrowed, with its fabric, in which rank r is host r */
    struct fabric_summary summary;
    uint32_t rank;
    struct transport *transport; /* borrowed */
    struct pace pace;
    int64_t timeout_ns;      /* within which a dead or unreachable rank is reported */
    struct host_costs costs; /* zero in a live rank, whose costs are real */
    /* For the longest trains. Only on a virtual clock, where no poll is late. */
    bool refills_when_dry;
};

struct endpoint_counters {
    uint64_t retransmits;
    uint64_t dropped_duplicate;
    uint64_t dropped_foreign; /* another job's, malformed, or not Weft's at all */
    uint64_t dropped_relay_full;
    int64_t starved_ns; /* link time lost because a poll came too late: the most of any port */
    int64_t held_ns;    /* the same, because the transport had no room for more frames */
};

struct endpoint *endpoint_create(const struct endpoint_config *config,
                                 const struct endpoint_user *user, int64_t now);
void endpoint_free(struct endpoint *endpoint);

/* Receives, relays and sends what it can. Returns when it next needs to run, frames aside. */
int64_t endpoint_poll(struct endpoint *endpoint, int64_t now);

/*
 * Whether every port that it sends data on has more than enough until the next poll. Frames for
 * this rank can then wait for that poll, and no circuit loses time by it.
 */
bool endpoint_is_backlogged(const struct endpoint *endpoint);

/* Whether some port has frames that wait for link time. */
bool endpoint_is_paced(const struct endpoint *endpoint);

/* The last poll in which some rank took its data, or it theirs. */
int64_t endpoint_progressed_at(const struct endpoint *endpoint);

/* Its channels, and those that it relays. */
size_t endpoint_flow_count(const struct endpoint *endpoint);

/* Whether others' frames have ever passed through it. */
bool endpoint_has_relayed(const struct endpoint *endpoint);

/* Only while nothing is in flight. */
void endpoint_set_pace(struct endpoint *endpoint, struct pace pace);

struct pace endpoint_pace(const struct endpoint *endpoint);

/*
 * Goes round @p damage, which it borrows, or with NULL round nothing. A live rank does this by
 * itself when the panel tells it. Poll it afterwards.
 */
void endpoint_reroute(struct endpoint *endpoint, const struct damage *damage, int64_t now);

/* Returns the counters, and starts them again. */
struct endpoint_counters endpoint_take_counters(struct endpoint *endpoint);

/* Made on first use. NULL, with the endpoint failed, when there is no memory. */
struct channel *endpoint_channel(struct endpoint *endpoint, uint32_t peer, uint32_t context,
                                 uint32_t lane);

/* The pointers that this channel's callbacks get. Until set they are NULL, and it is not called. */
void **channel_sender(struct channel *channel);
void **channel_receiver(struct channel *channel);

/* Zeroed memory for the user, which lies beside the channel and lasts as long. */
void *channel_state(struct channel *channel);

void channel_wake_sender(struct channel *channel);
void channel_wake_receiver(struct channel *channel);

/*
 * While a frame is being consumed, gives the user one to send a slice of that size on in: the same
 * frame if it may be changed, or else an empty one. NULL if the user has enough of them.
 */
struct frame *endpoint_adopt(struct endpoint *endpoint, struct frame *frame);
/* For one that will not be sent. */
void endpoint_release_kept(struct endpoint *endpoint, struct frame *frame);

/*
 * A simulation holds so many ranks that each has left the cache by its next poll. These change
 * nothing, and start to load what a poll will read. Each stage follows pointers that the one before
 * has loaded, so leave some time between them.
 */
enum prefetch_stage {
    PREFETCH_RANK,
    PREFETCH_CHANNELS,
    PREFETCH_STEPS,
    PREFETCH_NEXT_STEPS,
    PREFETCH_STAGES,
};

void endpoint_prefetch(const struct endpoint *endpoint, enum prefetch_stage stage);

/* A frame that is soon to arrive at a rank. */
struct expected_frame {
    const struct endpoint *endpoint;
    const struct frame *frame;
    const void *flow; /* working space */
};

/* Goes through all stages of what those frames will read, one stage for all at a time. */
void endpoints_prefetch_arrivals(struct expected_frame *arrivals, uint32_t count);

/* Neighbours' heartbeats are compared with this, which catches ranks that wait for each other. */
void endpoint_announce(struct endpoint *endpoint, struct frame_tag tag);

/* A silent rank is an error only to a rank that is waiting for something. */
void endpoint_set_waiting(struct endpoint *endpoint, bool waiting, int64_t now);

/*
 * A program may start again on the same ports after a failure, while its neighbours' failed
 * endpoints linger. A rank that is joining takes no notice of those.
 */
void endpoint_set_joining(struct endpoint *endpoint, bool joining);

/* Fails this rank and, by a flood of notices, all others. The first failure stands. */
void endpoint_fail(struct endpoint *endpoint, int code, const char *format, ...) PRINTF_LIKE(3, 4);
void endpoint_fail_no_memory(struct endpoint *endpoint);

/* After a poll that timed out, with the time read anew: the rank may have been stopped within it.
 */
void endpoint_review_timeout(struct endpoint *endpoint, int64_t now);

/* 0, or the negative errno and its cause. A failed endpoint calls its user no more. */
int endpoint_failure(const struct endpoint *endpoint, struct error *err);

/*
 * Leaving takes two steps, since others may still route through this rank. After
 * endpoint_expect_goodbye() it runs on until some rank says goodbye, which means that all ranks
 * have finished. The word is passed on, and once it has gone round, endpoint_may_leave() holds.
 */
void endpoint_expect_goodbye(struct endpoint *endpoint);
void endpoint_say_goodbye(struct endpoint *endpoint);
bool endpoint_may_leave(const struct endpoint *endpoint);

#endif

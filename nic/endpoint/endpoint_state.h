/*
 * Private to the endpoint's files: endpoint.c (polling and relaying), port.c (what leaves when),
 * channel_send.c and channel_receive.c (reliability), liveness.c (heartbeats and failure),
 * reroute.c (cuts), lending.c (payloads that are read where the sender has them) and prefetch.c.
 * In each structure, what every frame needs comes first.
 */
#ifndef NIC_ENDPOINT_ENDPOINT_STATE_H
#define NIC_ENDPOINT_ENDPOINT_STATE_H

#include <sys/queue.h>

#include "base/arena.h"
#include "base/map.h"
#include "fabric/packet/path_window.h"
#include "nic/endpoint/endpoint.h"

/* An ack fits the smallest MTU. */
#define ACK_BITMAP_MAX 512U
/* Senders' budgets for relayed frames add up to no more than this. */
#define RELAY_FRAMES_MAX (1U << 18)

/* One turn in a port's round robin: a channel of this rank, or one that it relays. */
struct flow {
    struct port *port;
    bool is_queued;
    uint8_t way;                                /* round a cut */
    uint8_t to_address[ETHERNET_ADDRESS_BYTES]; /* for what it relays on a pinned lane */
    struct channel *channel;
    struct frame_queue relayed;
    struct route_key key; /* of what it relays */
};

struct port {
    /* It mirrors the circuit, so that frames wait here, where acks can pass them. */
    _Alignas(CACHE_LINE_BYTES) struct link link;
    struct port *next_busy;
    struct frame_queue urgent;
    struct flow **turns; /* a ring of the flows that have something to send */
    uint32_t first_turn;
    uint32_t turn_count;
    struct frame **staged; /* up to TRANSPORT_BURST: stamped, and not yet taken by the transport */
    uint32_t staged_count;
    bool is_busy;
    bool carries_data;
    bool is_paced;          /* work was left waiting for link time */
    bool awaits_budget;     /* some channel on it does */
    int64_t dry_since;      /* when a paced link fell idle; 0 if it has not */
    int64_t held_since;     /* by the transport, with frames to send; 0 if it is not */
    uint32_t turn_capacity; /* a power of two */
    uint32_t number;
    int64_t starved_ns;
    int64_t held_ns;
};

/* A slice that has been sent and is kept until it has arrived, or one that came early. */
struct window_slot {
    struct frame *frame;
    uint32_t stamp;
    bool is_lost;
};

/* Slots by sequence number. It grows on demand, since most channels need few. */
struct window {
    struct window_slot *slots;
    uint32_t capacity; /* a power of two */
};

struct channel_sender {
    void *user;
    struct window sent;
    uint32_t next; /* sequence numbers: consumed <= received <= next */
    uint32_t received;
    uint32_t consumed;
    uint32_t limit; /* the window, in slices; 0 until it is sized */
    uint32_t next_stamp;
    uint32_t lost_count;
    uint32_t first_lost;  /* no earlier slice is marked lost */
    uint32_t probe_timer; /* its place among the endpoint's, while it has slices not yet consumed */
    bool is_relayed;
    bool probe_wanted;
    bool has_probed;
    bool lends; /* the receiver has mapped this rank's memory */
    bool awaits_budget;
    int64_t ack_timeout_ns;
    int64_t probe_interval_ns;
    int64_t heard_at;
    STAILQ_ENTRY(channel) budget_turn;
};

struct channel_receiver {
    void *user;
    struct window early;
    uint32_t consumed; /* sequence numbers: consumed <= received <= end */
    uint32_t received;
    uint32_t end;
    uint16_t newest_stamp;
    uint16_t probe_stamp;
    bool was_probed;
    bool wants_ack;
    bool is_woken;
    struct channel *next_to_ack;
    struct channel *next_woken;
    const struct mapped_memory *lender;
};

/* The user's state follows it. */
struct channel {
    struct flow flow;
    struct endpoint *endpoint;
    struct frame_header header; /* what all its frames share */
    uint32_t other_way_count;
    bool is_diverted; /* its usual path is cut */
    struct channel_sender send;
    struct flow *other_ways;
    _Alignas(CACHE_LINE_BYTES) struct channel_receiver receive;
};

/* When a channel next asks what has arrived. These lie together, since all are read together. */
struct probe_timer {
    int64_t at;
    struct channel *channel; /* NULL, and never due, once its slices have been consumed */
};

/* A rank that this one sends heartbeats to, or expects them from. */
struct neighbour {
    uint32_t rank;
    struct port *port; /* to reach it; NULL for one that is only listened to */
    uint32_t circuit;  /* straight to it, or NO_CIRCUIT */
    int64_t heard_at;
    bool has_spoken;
    bool said_goodbye;
};

enum goodbye {
    GOODBYE_NOT_YET,
    GOODBYE_EXPECTED,
    GOODBYE_SAID,
};

struct liveness {
    int64_t beat_at;
    int64_t interval_ns;
    enum goodbye goodbye;
    struct neighbour *neighbours;
    size_t neighbour_count;
    size_t neighbour_capacity;
    uint32_t *serials; /* the last notice from each reporter; made on first use */
    uint32_t serial;
    struct frame_tag announcement;
    int64_t beat_ns; /* the unit of timeouts: a part of the timeout, or more on a slow fabric */
    int64_t foreign_since; /* the first and last of an unbroken run of another job's heartbeats */
    int64_t foreign_at;
    int64_t woke_at;   /* after it was itself silent for long enough to be given up on */
    int64_t absent_ns; /* for how long; 0 once a neighbour has proved to be still there */
    bool is_waiting;
    bool is_joining;
    uint32_t goodbyes_sent;
};

struct endpoint {
    _Alignas(CACHE_LINE_BYTES) const struct fabric *fabric;
    struct transport *transport;
    int64_t now;
    int64_t probe_at;
    struct port *busy_ports;
    struct channel *to_ack;
    struct channel *woken;
    int failure;
    bool has_progressed;    /* some rank has taken its data, or it theirs */
    bool frames_keep_order; /* on each channel, so that a gap proves a loss */

    int64_t progress_at;
    uint32_t data_ports;
    uint32_t paced_ports;
    struct map relay_flows;
    uint32_t relay_backlog;
    uint32_t kept; /* received buffers that are early, adopted or wait to be relayed */
    uint32_t in_flight;
    uint32_t in_flight_relayed;
    uint32_t relay_budget;

    struct map channels;
    struct arena arena;               /* of ports, channels and relay flows */
    struct probe_timer *probe_timers; /* oldest first, with room for each channel twice */
    uint32_t probe_timer_count;
    STAILQ_HEAD(, channel) awaiting_budget;
    struct endpoint_user user;
    struct endpoint_config config;
    struct liveness liveness;

    struct port *ports;
    struct arena buffers; /* of windows and staged frames, which need no prefetching */
    size_t probe_timer_capacity;
    struct routes *routes;       /* the damage's, if there is any */
    const struct damage *damage; /* borrowed, or the next */
    struct damage *told_damage;
    uint64_t cuts_serial;
    struct endpoint_counters counters;
    struct error error;
};

static inline uint64_t channel_key(uint32_t peer, uint32_t context, uint32_t lane)
{
    return (uint64_t)peer << 24 | context << 8 | lane;
}

/* Of a frame that has come to this rank. */
static inline uint64_t key_of_channel(const struct frame_header *header)
{
    return channel_key(header->source, header->context, header->lane);
}

static inline uint64_t relay_flow_key(const struct frame_header *header)
{
    return (uint64_t)(header->kind_and_flags >> FRAME_WAY_SHIFT) << 56 |
           (uint64_t)header->source << 40 |
           channel_key(header->destination, header->context, header->lane);
}

/* How far sequence number @p a is ahead of @p b, across wrap-around. */
static inline int32_t sequence_lead(uint32_t a, uint32_t b)
{
    return (int32_t)(a - b);
}

/* The full number nearest to @p near that has these low bits. */
static inline uint32_t sequence_widen(uint16_t low_bits, uint32_t near)
{
    int32_t lead = (int16_t)(low_bits - (uint16_t)near);

    return near + (uint32_t)lead;
}

static inline struct window_slot *window_at(const struct window *window, uint32_t sequence)
{
    return &window->slots[sequence & (window->capacity - 1)];
}

/* window.c. Makes room for sequence numbers from @p first up to @p end. False without memory. */
bool window_reserve(struct arena *arena, struct window *window, uint32_t first, uint32_t end);

/* endpoint.c */
bool fabric_keeps_order(const struct fabric *fabric);
void endpoint_address(const struct endpoint *endpoint, struct frame_header *header, uint32_t peer,
                      uint32_t lane, const struct port *port);
struct port *endpoint_route(struct endpoint *endpoint, struct route_key key);
/* A frame that starts as @p header, with the kind and flags and the payload's length set. */
struct frame *endpoint_control_frame(struct endpoint *endpoint, const struct frame_header *header,
                                     unsigned kind_and_flags, uint32_t payload_bytes);
/* Copies into a new transport buffer. */
struct frame *endpoint_copy_frame(struct endpoint *endpoint, const struct frame *frame);
/* For holding a received frame past this poll. NULL, and the frame is gone, without memory. */
struct frame *endpoint_keep(struct endpoint *endpoint, struct frame *frame);

static inline void endpoint_note_progress(struct endpoint *endpoint)
{
    endpoint->progress_at = endpoint->now;
    endpoint->has_progressed = true;
}

static inline void endpoint_release(struct endpoint *endpoint, struct frame *frame)
{
    endpoint->transport->ops->release(endpoint->transport, frame);
}

static inline struct flow **port_turn(const struct port *port, uint32_t position)
{
    return &port->turns[(port->first_turn + position) & (port->turn_capacity - 1)];
}

static inline void port_stage(struct port *port, struct frame *frame, int64_t now)
{
    link_stamp(&port->link, now, frame->length);
    port->staged[port->staged_count++] = frame;
}

/* port.c */
void port_send_urgent(struct endpoint *endpoint, struct port *port, struct frame *frame);
void port_queue_flow(struct endpoint *endpoint, struct flow *flow);
void port_unqueue_flow(struct flow *flow);
/* Sends on every port that has work. Returns when one next needs to. */
int64_t ports_transmit(struct endpoint *endpoint);
void port_clear(struct endpoint *endpoint, struct port *port);

/* channel_send.c */
enum channel_offer {
    OFFER_FRAME,
    OFFER_NOTHING,
    OFFER_NO_BUFFER,
};
/* Stages up to @p most frames of a channel on the port of one of its flows. */
enum channel_offer channel_stage(struct flow *flow, uint32_t most);
void channel_resize_window(struct channel *channel);
void channel_resend_all(struct channel *channel);
void channel_on_ack(struct channel *channel, const struct frame *frame);
void channels_probe(struct endpoint *endpoint);

/* channel_receive.c */
/* Takes the first frame, and any after it that are of one run with it. Returns how many in all. */
uint32_t channel_on_data(struct channel *channel, struct frame *const *frames, uint32_t count);
void channel_on_probe(struct channel *channel, const struct frame *frame);
void channel_want_ack(struct channel *channel);
void channels_consume_woken(struct endpoint *endpoint);
void channels_send_acks(struct endpoint *endpoint);

/* lending.c */
void lending_on_probe(struct channel *channel, const struct frame *probe);
/* Makes lent frames look whole. One whose payload cannot be found stays malformed, and is lost. */
void lending_find_payloads(struct endpoint *endpoint, struct frame *const *frames, uint32_t count);
/* After payloads were read: fails the endpoint if a sender has taken one back. */
void lending_check_reads(struct endpoint *endpoint, struct frame *const *frames, uint32_t count);
/* Makes a lent frame whole. */
void lending_copy_payload(struct endpoint *endpoint, struct frame *frame);
/* For a sent frame that is released before it has been acknowledged. */
void lending_take_back(struct frame *frame);

/* prefetch.c. After each turn, on a port with more flows than this. */
#define TURNS_PREFETCHED 6U
void port_prefetch_turns(const struct endpoint *endpoint, const struct port *port);

/* reroute.c. The first two give a flow its port, and are false if it has never had one. */
bool channel_route(struct channel *channel);
bool relay_flow_route(struct endpoint *endpoint, struct flow *flow);
void endpoint_on_cuts(struct endpoint *endpoint, const struct frame *notice);

/* liveness.c */
void liveness_reroute(struct endpoint *endpoint);
bool liveness_start(struct endpoint *endpoint);
void liveness_set_timers(struct endpoint *endpoint);
/* For a poll that comes more than a heartbeat late, before it reads any frame. */
void liveness_on_late_poll(struct endpoint *endpoint);
void liveness_on_frame(struct endpoint *endpoint, const struct frame *frame);
void liveness_on_foreign_heartbeat(struct endpoint *endpoint, const struct frame *frame);
void liveness_beat(struct endpoint *endpoint);
/* Fails the endpoint if the peer has not answered for too long. */
void liveness_check_channel(struct endpoint *endpoint, const struct channel *channel);

#endif

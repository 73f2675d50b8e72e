/*
 * A fabric in motion: the frames on its circuits and in its packet switches. The daemon drives it
 * on the wall clock and the sim engine on a virtual one. One thread owns it. Frames are opaque.
 */
#ifndef FABRIC_PACKET_NETWORK_H
#define FABRIC_PACKET_NETWORK_H

#include "fabric/graph/faults.h"
#include "fabric/optics/light_log.h"
#include "fabric/packet/link.h"

enum drop_reason {
    DROP_UNPATCHED,   /* sent into a port with no circuit */
    DROP_DARK,        /* sent into a circuit that is being patched, or on one that was moved */
    DROP_CUT,         /* sent into a cut circuit, or on it when it was cut */
    DROP_IMPAIRED,    /* seeded loss */
    DROP_RUNT,        /* shorter than an Ethernet header */
    DROP_OVERSIZED,   /* longer than the MTU allows */
    DROP_NO_CLIENT,   /* nobody was attached at the far end */
    DROP_NO_ROUTE,    /* the switch at the far end knows no such address */
    DROP_BUFFER_FULL, /* the finite buffer of this circuit's switch port */
    DROP_REASONS,
};

const char *drop_reason_name(enum drop_reason reason);

struct circuit_counters {
    uint64_t frames;           /* that reached the far end */
    uint64_t bytes;            /* of those, from Ethernet header to payload */
    uint64_t wire_bytes;       /* the link time of those: see wire_bytes() */
    uint64_t peak_queue_bytes; /* the most that waited for the circuit or was on it */
    uint64_t drops[DROP_REASONS];
};

/* Bin 0 starts here, and each fourth bin at twice the lateness. The last has no end. */
#define LATE_BIN_FIRST_NS 16000
#define LATE_BINS_PER_DOUBLING 4.0
#define LATE_BINS 48

/* How well the driver kept time, on its own clock. A virtual clock is never late. */
struct network_lateness {
    uint64_t releases; /* bursts handed to hosts */
    int64_t total_ns;  /* over those bursts, how long the first frame was overdue */
    int64_t worst_ns;
    int64_t stalled_ns;        /* by how much polls were later than the read-ahead covers */
    uint64_t polls[LATE_BINS]; /* by their most overdue burst; only where there are ticks */
};

struct network_totals {
    uint64_t drops[DROP_REASONS]; /* on all circuits, past and present, and on none */
    uint64_t queued_frames;
    struct network_lateness lateness;
};

#define NETWORK_BURST 64U
#define NETWORK_NO_CLIENT (-1)

struct network_driver {
    /*
     * Offers up to NETWORK_BURST due frames to a host's port. Returns how many it took, which are
     * then its own; the rest are offered again after retry_ns. NETWORK_NO_CLIENT has them dropped.
     * It must not call back into the network.
     */
    int (*deliver)(void *context, struct port_ref port, void **frames, uint32_t count);
    void (*discard)(void *context, void *frame);
    /* The frame's first bytes, for a packet switch. */
    const uint8_t *(*bytes)(const void *frame);
    void *context;

    int64_t retry_ns;
    /*
     * A train of frames is released on multiples of this, so that one wake-up serves many. A lone
     * frame, and the last of a train, are released when due. 0 releases every frame when due.
     */
    int64_t tick_ns;
    int64_t relay_latency_ns; /* of a host, where an optical switch relays for it */
};

/* A train is released before the next tick once it is this long. */
#define NETWORK_TRAIN_FRAMES 32U

/* The tick of a live driver: a tenth of the read-ahead. */
#define NETWORK_LIVE_TICK_NS (LINK_READ_AHEAD_NS / 10)

struct network;

/* It has no circuits until it is patched. */
struct network *network_create(const struct network_driver *driver);
/* Discards the frames that it holds. */
void network_free(struct network *network);

/*
 * Changes to @p fabric, which is borrowed until the next patch, whole or not at all. A circuit
 * between the same ports as before keeps its frames, time, counters and faults. Others that were
 * there drop what they hold. A new circuit c is dark until ready_at[c]; NULL lights all at once.
 */
int network_patch(struct network *network, const struct fabric *fabric, struct pace pace,
                  const int64_t *ready_at);

/*
 * How many frames to take from the sender of @p circuit now, up to NETWORK_BURST. NO_CIRCUIT, for
 * an unpatched port, is allowed here and in network_send().
 */
uint32_t network_room(const struct network *network, uint32_t circuit, int64_t now);

/*
 * When that sender must next be read. If this is later than @p now, the circuit has enough to stay
 * busy until then, and the driver need not be woken by that sender.
 */
int64_t network_read_at(const struct network *network, uint32_t circuit, int64_t now);

/* Takes the frames, which left the sender no later than @p now. */
void network_send(struct network *network, uint32_t circuit, void *const *frames,
                  const uint32_t *lengths, uint32_t count, int64_t now);

/* These start to load what sending into a circuit will touch. The second follows the first. */
void network_prefetch(const struct network *network, uint32_t circuit);
void network_prefetch_tail(const struct network *network, uint32_t circuit);

#define NETWORK_FORESEEN_MAX 128U
/*
 * Stores up to that many of the frames that polls will release by @p until, with the nodes that
 * they come to, and starts to load them. It changes nothing. Returns how many.
 */
uint32_t network_foresee(const struct network *network, int64_t until, const void **frames,
                         uint32_t *nodes);

/* Moves and delivers all that is due. Returns when it next needs to run. */
int64_t network_poll(struct network *network, int64_t now);
/* That time again, as later sends have changed it. */
int64_t network_next(const struct network *network);

/*
 * Polls pass over a muted circuit, which must end at a host. Its frames wait, and count as queued,
 * until they are collected. That spares a receiver that is in no hurry an event for each frame.
 */
void network_mute(struct network *network, uint32_t circuit, bool muted);
/* Hands over up to NETWORK_BURST due frames, if the circuit is muted. Returns how many. */
uint32_t network_collect(struct network *network, uint32_t circuit, int64_t now, void **frames);

/* Drops what a circuit holds. */
void network_flush(struct network *network, uint32_t circuit, enum drop_reason reason);
/* Drops what it holds, and all that is sent into it before @p until. */
void network_darken(struct network *network, uint32_t circuit, int64_t until);
void network_cut(struct network *network, uint32_t circuit, bool cut);
/* Until the next patch, packet switches go round these. Without memory, they go round none. */
void network_reroute(struct network *network, const bool *is_cut);
/* Replaces a circuit's impairment. Zeroed, it is none. */
void network_impair(struct network *network, uint32_t circuit, const struct impairment *impairment);

/* Has a changing fabric begin its first slot at @p at. False if it holds frames, or is fixed. */
bool network_restart_calendar(struct network *network, int64_t at);
/* Since then. NULL for a fixed fabric. */
const struct light_log *network_light_log(const struct network *network);

struct circuit_status {
    struct circuit_counters counters;
    struct impairment impairment;
    int64_t dark_until;
    bool cut;
    uint32_t queued_frames;
    uint32_t frame_limit; /* the most that it can hold: size pools by this */
};

struct circuit_status network_circuit(const struct network *network, uint32_t circuit);
const struct network_totals *network_totals(const struct network *network);

/* Starts peak_queue_bytes and the worst lateness again. */
void network_reset_peaks(struct network *network);

#endif

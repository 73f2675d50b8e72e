/* The inside of struct network: network.c moves frames, and network_patch.c changes circuits. */
#ifndef FABRIC_PACKET_NETWORK_STATE_H
#define FABRIC_PACKET_NETWORK_STATE_H

#include <sys/queue.h>

#include "base/random.h"
#include "base/timers.h"
#include "fabric/packet/network.h"
#include "fabric/packet/packet_switch.h"
#include "fabric/routing/damage.h"

struct queued_frame {
    void *frame;
    int64_t due;
    uint32_t length;
};

/* One circuit's state. A frame that leaves it touches two cache lines, and one that enters three.
 */
struct pipe {
    /* A ring, in order of due time, that grows on demand. */
    _Alignas(CACHE_LINE_BYTES) struct queued_frame *queue;
    uint32_t capacity; /* a power of two */
    uint32_t head;
    uint32_t count;
    uint32_t limit;
    uint64_t queued_bytes;
    struct port_ref to;
    uint32_t timer; /* its place in the fabric's `incoming` */
    bool cut;
    bool held_up; /* the first frame is due, but the far end has no room */
    bool is_muted;
    bool is_waiting;
    STAILQ_HEAD(, pipe) waiters; /* circuits into this one's switch, held up by this one */

    struct link link;
    int64_t last_due;

    int64_t dark_until;
    double loss;      /* its impairment's, unless that is `port_loss` */
    int64_t taken_at; /* when a host last took any */
    uint64_t frames_switched;
    struct circuit_counters counters;

    STAILQ_ENTRY(pipe) waiting;
    struct impairment impairment;
    struct random random;

    /* To or from an optical switch, these take the place of `cut` and `loss`. */
    bool is_port_cut;
    double port_loss;
};

struct network {
    struct network_driver driver;
    const struct fabric *fabric;
    struct pace pace;
    struct routes *routes;           /* only where there are switches */
    struct damage *damage;           /* that they go round, or NULL */
    struct flow_cache flow_cache;    /* of the routes that they take */
    struct network_optical *optical; /* only where circuits change */
    struct pipe *pipes;              /* and one more, which stands for that one's timer */
    /* In order of receiver, so that all of a host's ports are served together and it wakes once. */
    struct timers releases;
    struct network_totals totals;
    int64_t poll_late_ns; /* the most overdue burst of the poll that is under way */
};

static inline struct queued_frame *queued_at(const struct pipe *pipe, uint32_t position)
{
    return &pipe->queue[(pipe->head + position) & (pipe->capacity - 1)];
}

/* Sets when a circuit's first frame is next looked at. */
void network_schedule_release(struct network *network, struct pipe *pipe);
void network_drop(struct network *network, struct pipe *pipe, void *frame, enum drop_reason reason);

/* network_optical.c */
struct network_optical *network_optical_create(struct network *network,
                                               const struct fabric *fabric);
/* Drops what it holds. @p hosts are those of its fabric. */
void network_optical_free(struct network_optical *part, uint32_t hosts);
/* After any patch. */
void network_optical_adopt(struct network *network, double dilation_before);
/* Takes a frame off a pipe into the switch. Returns why it is to be dropped, or DROP_REASONS. */
enum drop_reason network_optical_take(struct network *network, const struct pipe *pipe,
                                      const struct queued_frame *queued);
void network_optical_run(struct network *network, int64_t now);
/* Has the next poll, which knows the time, pass the pipes' faults on. */
void network_optical_note_faults(struct network *network);
/* Puts what the port's own receiver got in place of what was addressed to it. */
void network_optical_count(const struct network *network, uint32_t circuit,
                           struct circuit_counters *counters);

#endif

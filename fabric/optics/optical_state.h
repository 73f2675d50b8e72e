/*
 * The inside of struct optical_switch: optical_switch.c moves trains, optical_slots.c changes
 * circuits, and optical_relay.c says which host may take whose bytes.
 */
#ifndef FABRIC_OPTICS_OPTICAL_STATE_H
#define FABRIC_OPTICS_OPTICAL_STATE_H

#include "base/arena.h"
#include "base/timers.h"
#include "fabric/graph/rules/rule.h"
#include "fabric/optics/optical_switch.h"

#define NO_PORT UINT32_MAX
#define NO_HOPS UINT16_MAX

struct queued_train {
    struct queued_train *next;
    int64_t ready_at;
    struct optical_train train;
};

/* In the order in which a port serves them. */
enum queue_kind {
    QUEUE_RELAYED,
    QUEUE_OWN,
    QUEUE_KINDS,
};

/* What one host holds for another. */
struct pair_queues {
    struct queued_train *first[QUEUE_KINDS];
    struct queued_train *last[QUEUE_KINDS];
    uint64_t relayed_bytes;
    uint64_t frames_inside; /* that it sent there itself, wherever they are now */
};

struct optical_host {
    uint64_t frames;
    int64_t waiting_since;
    bool holds_up_others; /* which wait for it to pass something on */
};

struct optical_port {
    /* Its transmitter. */
    uint32_t patched_to; /* a port, or NO_PORT */
    uint32_t peer;       /* that port's host; NO_PORT also if either end is cut */
    uint64_t rate_bps;
    int64_t patched_latency_ns;
    double ns_per_byte;
    int64_t latency_ns;
    int64_t lit_at;
    int64_t dark_at; /* at the earliest */
    double free_at;
    uint32_t last_served[QUEUE_KINDS];

    uint32_t fed_by; /* the port whose circuit ends at its receiver, or NO_PORT */
    struct optical_fault faults[2];
};

/* Hops to each destination, a row at a time when first asked for. */
struct hop_table {
    uint16_t *rows;
    bool *is_known;
};

struct optical_switch {
    struct optical_driver driver;
    const struct fabric *fabric; /* of hosts */
    const struct calendar *calendar;
    uint32_t node; /* in the fabric as it was given */
    uint32_t hosts;
    uint32_t degree;
    int64_t now;
    bool is_out_of_memory;
    uint32_t cut_sides;
    bool is_stuck; /* cuts leave no way for anything that it holds */

    struct pair_queues *queues; /* by [host * hosts + destination], as are the next four */
    uint64_t *backlog;
    double *cycle_bytes;  /* NULL unless the calendar repeats */
    uint32_t *first_slot; /* in which a pair's circuit is lit */
    uint64_t *has_trains; /* bits, in rows of `words`, by host and then kind */
    uint32_t words;
    bool joins_all; /* every pair has a circuit at some time in the cycle */
    uint64_t frames;
    int64_t last_due;
    struct arena trains;
    struct queued_train *spare;
    struct optical_host *by_host;
    struct optical_port *ports;
    struct timers turns; /* by port */

    uint64_t slot;
    uint32_t slot_in_cycle;
    int64_t slot_start;
    int64_t slot_end;
    int64_t change_at; /* the end of the dark time, and then of the slot */
    bool is_logged;
    bool is_over;      /* by its rule, though the last frames are still on their way */
    bool is_put_in;    /* by backlog, since the rule's own slot stalled */
    int64_t filled_at; /* when it last ceased to be empty */
    double arrived_bytes;
    struct circuit *chosen;
    uint32_t *next_to; /* by port, as are the next two */
    uint32_t *joined_to;
    bool *is_cut;
    struct hop_table lit_hops;
    struct hop_table cycle_hops;
    struct light_log log;
};

static inline uint32_t optical_port_count(const struct optical_switch *optical)
{
    return optical->hosts * optical->degree;
}

static inline size_t optical_pair(const struct optical_switch *optical, uint32_t from, uint32_t to)
{
    return (size_t)from * optical->hosts + to;
}

/* Gives a port a turn as soon as it can have one. */
static inline void optical_wake(struct optical_switch *optical, uint32_t number, int64_t when)
{
    const struct optical_port *port = &optical->ports[number];

    when = MAX(MAX(when, port->lit_at), (int64_t)port->free_at);
    if (port->peer != NO_PORT && when < timers_get(&optical->turns, number))
        timers_set(&optical->turns, number, when);
}

/* How many slots a pair must wait for its circuit. */
static inline uint32_t optical_slots_until(const struct optical_switch *optical, size_t pair)
{
    uint32_t slot = optical->first_slot[pair];

    return slot - optical->slot_in_cycle +
           (slot < optical->slot_in_cycle ? optical->calendar->slot_count : 0);
}

/*
 * These two rule out most queues for which optical_relay_room() would find none, and are far
 * quicker. The first is for all of a kind, and the second for one of those that are left.
 */
static inline bool optical_may_relay(const struct optical_switch *optical, enum queue_kind kind)
{
    enum relay relay = optical->calendar->relay;

    return !optical->joins_all || relay == RELAY_SHORTEST ||
           (relay == RELAY_TWO_HOP && kind == QUEUE_OWN);
}

static inline bool optical_may_gain(const struct optical_switch *optical, size_t own, size_t onward)
{
    return !optical->joins_all || optical->calendar->relay == RELAY_SHORTEST ||
           optical_slots_until(optical, onward) < optical_slots_until(optical, own) ||
           (double)(int64_t)optical->backlog[own] > optical->cycle_bytes[own];
}

/* optical_slots.c */
void optical_begin_first_slot(struct optical_switch *optical);
/* Makes the changes that are due up to @p now. Slots in which nothing waits cost nothing. */
void optical_change(struct optical_switch *optical, int64_t now);
void optical_log_slot(struct optical_switch *optical);
/* For a rule that ends a slot by what has arrived. */
void optical_note_arrival(struct optical_switch *optical, const struct optical_crossing *crossing);
/* When a slot that has no end, and in which nothing that waits can move, is to make way. */
int64_t optical_stalls_at(const struct optical_switch *optical);
void optical_end_slot(struct optical_switch *optical);
/* After a change of faults. */
void optical_connect(struct optical_switch *optical);

/* optical_relay.c */
void optical_survey_cycle(struct optical_switch *optical);
/* False where cuts have left no way at any time. */
bool optical_reaches(struct optical_switch *optical, uint32_t source, uint32_t destination);
void optical_note_if_stuck(struct optical_switch *optical);
/* How many bytes of a queue the port may send now, to a peer that is not their destination. */
double optical_relay_room(struct optical_switch *optical, uint32_t number, uint32_t destination,
                          enum queue_kind kind);

#endif

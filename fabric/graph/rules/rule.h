/* What decides a changing fabric's next wiring. A rule is one file, and one row in rule.c. */
#ifndef FABRIC_GRAPH_RULES_RULE_H
#define FABRIC_GRAPH_RULES_RULE_H

#include "base/clock.h"
#include "fabric/graph/calendar.h"

/* All that a rule may go by. It keeps no state, so every engine gets the same from it. */
struct rule_view {
    const struct fabric *fabric; /* of hosts, with its calendar */
    uint64_t slot;               /* counted from 0 */
    const uint64_t *backlog;     /* the bytes that wait, by [from * hosts + to] */
    const bool *is_cut;          /* by [host * degree + port] */
    double arrived_bytes;        /* of payload, in this slot */
    bool is_empty;               /* nothing waits anywhere */
    const uint32_t
        *joined_to; /* each port's far port in the slot before, or UINT32_MAX; may be NULL */
};

struct change_rule {
    const char *name;
    bool takes_wirings; /* from a list, so it can be asked a slot ahead */
    bool repeats;       /* and they come round by the clock */
    bool stops_all;     /* at each change, even the circuits that stay */
    /* By default a slot is this many dark times, and no shorter than that. */
    int64_t darks_per_slot;
    int64_t least_slot_ns;

    /* Stores the slot's circuits, at most one from each port. Returns how many, or -ENOMEM. */
    int (*choose)(const struct rule_view *view, struct circuit *circuits);
    /*
     * Asked as bytes arrive. NULL if slots end by the clock. If all that waits has no way
     * meanwhile, one slot by backlog is put in.
     */
    bool (*is_over)(const struct rule_view *view);
};

extern const struct change_rule calendar_rule;
extern const struct change_rule backlog_rule;
extern const struct change_rule phase_rule;

#endif

/* Listed wirings in turn: by the clock, or each until its phase's bytes have arrived. */
#include <string.h>

#include "fabric/graph/rules/rule.h"

/* Collectives round to whole elements, so a phase may carry a little less than was planned. */
#define PHASE_SHARE_ENOUGH 0.9999

static int choose_listed(const struct rule_view *view, struct circuit *circuits)
{
    const struct fabric *wiring = calendar_slot(view->fabric->calendar, view->slot)->wiring;

    memcpy(circuits, wiring->circuits, wiring->circuit_count * sizeof(*circuits));
    return (int)wiring->circuit_count;
}

const struct change_rule calendar_rule = {
    .name = "calendar",
    .takes_wirings = true,
    .repeats = true,
    .darks_per_slot = 10,
    .least_slot_ns = 100 * NS_PER_US,
    .choose = choose_listed,
};

static bool phase_is_over(const struct rule_view *view)
{
    double bytes = (double)calendar_slot(view->fabric->calendar, view->slot)->bytes;

    return view->arrived_bytes >= bytes * (view->is_empty ? PHASE_SHARE_ENOUGH : 1);
}

const struct change_rule phase_rule = {
    .name = "phases",
    .takes_wirings = true,
    .darks_per_slot = 10,
    .least_slot_ns = 100 * NS_PER_US,
    .choose = choose_listed,
    .is_over = phase_is_over,
};

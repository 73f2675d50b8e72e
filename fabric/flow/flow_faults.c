/* Faults in the flow model: channels take the ways that ranks would, at the rates that are left. */
#include <math.h>
#include <stdlib.h>

#include "base/array.h"
#include "fabric/flow/flow_graph.h"
#include "fabric/routing/damage.h"

/* So that a circuit that loses every frame still has a rate, at which nothing ends. */
#define CAPACITY_SHARE_MIN 1e-30

struct rerouting {
    struct flows *flows;
    const struct fault_state *state;
    struct damage *damage; /* NULL if nothing is cut */
    struct fair_share share;
};

static double impaired_ns_per_byte(const struct rerouting *change, uint32_t number)
{
    return ns_per_byte(impaired_rate(&change->state->impairments[number],
                                     change->flows->fabric->circuits[number].rate_bps));
}

/* Adds the circuits of one path, and their part in a full frame's trip. */
static bool add_path(struct rerouting *change, struct routes *routes, struct route_key key,
                     double part, struct flow_channel *timing)
{
    const struct flows *flows = change->flows;
    const struct route_use *uses;
    uint32_t count = routes_uses(routes, key, flows->fabric->settings.ecmp, &uses);
    bool added = true;

    for (uint32_t i = 0; i < count && added; i++) {
        uint32_t number =
            routes == flows->routes ? uses[i].circuit : change->damage->numbers[uses[i].circuit];
        const struct circuit *circuit = &flows->fabric->circuits[number];
        double share = part * uses[i].share;
        int64_t ns = circuit->latency_ns + change->state->impairments[number].latency_ns;

        if (circuit->from.node != key.source &&
            !fabric_is_switch(flows->fabric, circuit->from.node))
            ns += flows->costs.relay_latency_ns;
        timing->latency_ns += share * (double)ns;
        timing->ns_per_byte += share * impaired_ns_per_byte(change, number);
        added = fair_share_add_use(&change->share, (struct share_use){number, share});
    }
    return added;
}

/* With no way left, a channel keeps its old one, which carries nothing. */
static bool add_channel(struct rerouting *change, const struct flow_channel *channel,
                        struct flow_channel *timing)
{
    const struct flows *flows = change->flows;
    const struct damage *damage = change->damage;
    struct route_key key = channel->key;
    bool has_way =
        damage && routes_hops(damage->routes, key.source, key.destination) != HOPS_UNREACHABLE;
    uint32_t ways =
        has_way && damage_meets(damage, flows->routes, key) ? damage_ways(damage, key) : 0;
    uint32_t paths = flows_paths(flows);
    bool added = fair_share_add_flow(&change->share);

    for (uint32_t way = ways > 0; way <= ways; way++)
        for (key.path = 0; key.path < paths && added; key.path++)
            added = add_path(change, has_way ? damage->routes : flows->routes,
                             damage_way_key(damage, key, way), 1.0 / MAX(ways, 1) / paths, timing);
    if (!added || !flows->costs.reduce_rate_bps)
        return added;

    const struct share_flow *old = &flows->share.flows[channel->number];

    return fair_share_add_use(&change->share,
                              flows->share.uses[old->first_use + old->use_count - 1]);
}

/* Transfers that have yet to end take the trip of the new way. */
static void retime_tasks(struct flows *flows, const struct flow_channel *timings)
{
    for (struct flow_task *task = flows->tasks; task < flows->tasks + flows->task_count; task++) {
        if (task->channel == NO_CHANNEL || !task->end_waits)
            continue;

        const struct flow_channel *old = flows->channels[task->channel];
        const struct flow_channel *new = &timings[task->channel];
        double frame_bytes = fmin(task->amount, flows_frame_bytes(flows));

        task->trip_ns = fmax(task->trip_ns + new->latency_ns - old->latency_ns +
                                 (new->ns_per_byte - old->ns_per_byte) * frame_bytes,
                             task->frame_ns);
    }
    for (uint32_t i = 0; i < flows->share.flow_count; i++) {
        flows->channels[i]->latency_ns = timings[i].latency_ns;
        flows->channels[i]->ns_per_byte = timings[i].ns_per_byte;
    }
}

static void set_capacities(struct rerouting *change)
{
    const struct flows *flows = change->flows;

    for (uint32_t i = 0; i < flows->share.resource_count; i++) {
        double *capacity = &change->share.resources[i].capacity;

        *capacity = flows->share.resources[i].capacity;
        if (i < flows->fabric->circuit_count)
            *capacity = fmax(change->state->is_cut[i] ? 0 : 1 - change->state->impairments[i].loss,
                             CAPACITY_SHARE_MIN) /
                        impaired_ns_per_byte(change, i);
    }
}

bool flows_reroute(struct flows *flows, const struct fault_state *state)
{
    struct rerouting change = {flows, state};
    struct flow_channel *timings = ARRAY_NEW(struct flow_channel, flows->share.flow_count);
    bool has_memory = timings && fair_share_init(&change.share, flows->share.resource_count) &&
                      damage_create(flows->fabric, state->is_cut, &change.damage);

    if (has_memory)
        set_capacities(&change);
    for (uint32_t i = 0; i < flows->share.flow_count && has_memory; i++)
        has_memory = add_channel(&change, flows->channels[i], &timings[i]);
    has_memory = has_memory && fair_share_seal(&change.share);
    if (has_memory) {
        retime_tasks(flows, timings);
        fair_share_free(&flows->share);
        flows->share = change.share;
    } else {
        fair_share_free(&change.share);
    }
    damage_free(change.damage);
    free(timings);
    return has_memory;
}

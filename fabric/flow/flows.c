/* Builds the flow model's graph of tasks, and the paths that its transfers take. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "fabric/flow/flow_graph.h"
#include "fabric/graph/wire.h"
#include "fabric/routing/lanes.h"

struct flows *flows_create(struct routes *routes, const struct host_costs *costs)
{
    const struct fabric *fabric = routes_fabric(routes);
    struct flows *flows = ARRAY_NEW(struct flows, 1);

    if (!flows)
        return NULL;
    flows->routes = routes;
    flows->fabric = fabric;
    if (costs)
        flows->costs = *costs;

    uint32_t reducers = flows->costs.reduce_rate_bps ? fabric->hosts : 0;

    if (!fair_share_init(&flows->share, fabric->circuit_count + reducers)) {
        flows_free(flows);
        return NULL;
    }
    for (uint32_t i = 0; i < flows->share.resource_count; i++)
        flows->share.resources[i].capacity =
            1 / ns_per_byte(i < fabric->circuit_count ? fabric->circuits[i].rate_bps
                                                      : flows->costs.reduce_rate_bps);
    return flows;
}

void flows_free(struct flows *flows)
{
    if (!flows)
        return;
    fair_share_free(&flows->share);
    map_clear(&flows->channel_of_key, free);
    free(flows->channels);
    free(flows->tasks);
    free(flows->edges);
    free(flows->steps);
    free(flows->ranks);
    free(flows->optical_loads);
    free(flows);
}

struct routes *flows_routes(const struct flows *flows)
{
    return flows->routes;
}

struct flow_load flow_message(uint64_t payload, uint32_t mtu)
{
    return (struct flow_load){
        .payload = payload,
        .frames = wire_message_frames(payload, mtu),
        .wire_bytes = wire_message_bytes(payload, mtu),
        .largest_frame =
            wire_bytes(WIRE_HEADER_BYTES + (uint32_t)MIN(payload, wire_slice_bytes(mtu))),
    };
}

static bool add_uses(struct flows *flows, struct route_key key)
{
    enum ecmp ecmp = flows->fabric->settings.ecmp;
    uint32_t paths = flows_paths(flows);
    bool added = fair_share_add_flow(&flows->share);

    for (key.path = 0; key.path < paths; key.path++) {
        const struct route_use *uses;
        uint32_t count = routes_uses(flows->routes, key, ecmp, &uses);

        for (uint32_t i = 0; added && i < count; i++)
            added = fair_share_add_use(&flows->share,
                                       (struct share_use){uses[i].circuit, uses[i].share / paths});
    }
    if (!added || !flows->costs.reduce_rate_bps)
        return added;
    return fair_share_add_use(
        &flows->share, (struct share_use){flows->fabric->circuit_count + key.destination, 0});
}

static struct flow_channel *channel_of(struct flows *flows, struct route_key key)
{
    struct flow_channel *channel = map_get(&flows->channel_of_key, route_key_code(key));
    uint32_t number = flows->share.flow_count;

    if (channel || flows->failure)
        return channel;
    channel = ARRAY_NEW(struct flow_channel, 1);
    if (!channel || !ARRAY_RESERVE(flows->channels, flows->channel_capacity, (size_t)number + 1) ||
        !add_uses(flows, key) || !map_put(&flows->channel_of_key, route_key_code(key), channel)) {
        free(channel);
        flows->failure = -ENOMEM;
        return NULL;
    }

    struct flow_path path = flow_path_of(flows->routes, &flows->costs, key);

    channel->key = key;
    channel->number = number;
    channel->crossings = path.crossings;
    channel->latency_ns = path.latency_ns;
    channel->ns_per_byte = path.ns_per_byte;
    channel->slowest_ns_per_byte = path.slowest_ns_per_byte;
    channel->ack_ns = flow_ack_ns(flows->routes, &flows->costs, key);
    channel->first_task = NO_TASK;
    flows->channels[number] = channel;
    return channel;
}

static struct flow_task transfer_task(const struct flows *flows, const struct flow_channel *channel,
                                      struct flow_load load, bool reduces)
{
    struct flow_task task = {
        .amount = (double)load.wire_bytes,
        .trip_ns = channel->latency_ns + channel->ns_per_byte * load.largest_frame,
        .frame_ns = channel->slowest_ns_per_byte * load.largest_frame,
        .channel = channel->number,
        .crossings = channel->crossings,
    };

    if (reduces && flows->costs.reduce_rate_bps) {
        task.payload_share = (float)((double)load.payload / task.amount);

        double reduce_ns = (double)task.payload_share * load.largest_frame *
                           ns_per_byte(flows->costs.reduce_rate_bps);

        task.trip_ns += reduce_ns;
        task.frame_ns = fmax(task.frame_ns, reduce_ns);
    }
    return task;
}

struct flow_trip flows_trip(struct flows *flows, struct route_key key, struct flow_load load,
                            bool reduces)
{
    const struct flow_channel *channel = channel_of(flows, key);

    if (!channel)
        return (struct flow_trip){0};
    return (struct flow_trip){transfer_task(flows, channel, load, reduces).trip_ns,
                              channel->crossings, channel->slowest_ns_per_byte, channel->ack_ns};
}

static uint32_t add_task(struct flows *flows, struct flow_task task)
{
    if (flows->task_count == FLOWS_TASKS_MAX)
        flows->failure = -E2BIG;
    else if (!ARRAY_RESERVE(flows->tasks, flows->task_capacity, (size_t)flows->task_count + 1))
        flows->failure = -ENOMEM;
    if (flows->failure)
        return NO_TASK;
    task.first_waits = task.end_waits = 1;
    task.first_edge = NO_EDGE;
    flows->tasks[flows->task_count] = task;
    return flows->task_count++;
}

uint32_t flows_transfer(struct flows *flows, struct route_key key, struct flow_load load,
                        bool reduces)
{
    struct flow_channel *channel = channel_of(flows, key);

    if (!channel)
        return NO_TASK;
    channel->frames += load.frames;
    channel->wire_bytes += load.wire_bytes;
    return add_task(flows, transfer_task(flows, channel, load, reduces));
}

uint32_t flows_chain(struct flows *flows, double ns, uint32_t crossings)
{
    return add_task(
        flows, (struct flow_task){.amount = ns, .channel = NO_CHANNEL, .crossings = crossings});
}

uint32_t flows_delay(struct flows *flows, double ns)
{
    return flows_chain(flows, ns, 0);
}

void flows_wait(struct flows *flows, uint32_t task, enum flow_wait wait, uint32_t other)
{
    if (task == NO_TASK || other == NO_TASK)
        return;
    if (!ARRAY_RESERVE(flows->edges, flows->edge_capacity, (size_t)flows->edge_count + 1)) {
        flows->failure = -ENOMEM;
        return;
    }
    flows->edges[flows->edge_count] =
        (struct flow_edge){task, flows->tasks[other].first_edge, wait};
    flows->tasks[other].first_edge = flows->edge_count++;
    flows->tasks[task].start_waits += wait != FLOW_TAKEN_AFTER;
    flows->tasks[task].first_waits += wait == FLOW_TAKEN_AFTER;
    flows->tasks[task].end_waits += wait == FLOW_FED_BY || wait == FLOW_TAKEN_AFTER;
    flows->has_taken_after |= wait == FLOW_TAKEN_AFTER;
}

void flows_keep_rates(struct flows *flows)
{
    flows->follows_trains = false;
}

void flows_follow_trains(struct flows *flows, bool may_stall)
{
    flows->may_stall |= may_stall;
    flows->follows_trains = true;
}

void flows_add_steps(struct flows *flows, const struct flow_step *steps, size_t count)
{
    size_t first = flows->rank_count ? flows->ranks[flows->rank_count - 1].end_step : 0;

    if (flows->failure || !count || !steps[count - 1].opens_after)
        return;
    if (!ARRAY_RESERVE(flows->steps, flows->step_capacity, first + count) ||
        !ARRAY_RESERVE(flows->ranks, flows->rank_capacity, (size_t)flows->rank_count + 1)) {
        flows->failure = -ENOMEM;
        return;
    }
    memcpy(flows->steps + first, steps, count * sizeof(*steps));
    flows->ranks[flows->rank_count++] = (struct flow_rank){first, first + count};
}

double flows_frame_bytes(const struct flows *flows)
{
    return wire_bytes(WIRE_HEADER_BYTES + wire_slice_bytes(flows->fabric->settings.mtu));
}

void flows_pass_chain(struct flows *flows, const struct flow_task *task, struct flow_totals *totals)
{
    uint32_t chain = task->chain + task->crossings;

    totals->chain_crossings = MAX(totals->chain_crossings, chain);
    for (uint32_t at = task->first_edge; at != NO_EDGE; at = flows->edges[at].next) {
        struct flow_edge edge = flows->edges[at];
        struct flow_task *waiter = &flows->tasks[edge.waiter];
        uint32_t beside = edge.wait == FLOW_TAKEN_AFTER ? MIN(waiter->crossings, chain) : 0;

        if (edge.wait != FLOW_BEHIND)
            waiter->chain = MAX(waiter->chain, chain - beside);
    }
}

void flows_log_light(struct flows *flows, struct light_log *light)
{
    flows->light = light;
}

void flows_set_faults(struct flows *flows, const struct fault_list *faults)
{
    flows->faults = faults && faults->count ? faults : NULL;
}

void flows_stop_past(struct flows *flows, double limit_ns)
{
    flows->limit_ns = limit_ns;
}

uint32_t flows_task_count(const struct flows *flows)
{
    return flows->task_count;
}

int flows_run(struct flows *flows, struct flow_totals *totals, struct error *err)
{
    if (flows->failure == -E2BIG)
        return error_set(err, E2BIG, "the model holds at most %u transfers", FLOWS_TASKS_MAX);
    if (flows->failure)
        return error_no_memory(err);

    bool changes = fabric_calendar(flows->fabric) != NULL;
    double train_frames =
        flows->follows_trains && !flows->faults && !changes ? flows_train_frames(flows) : 0;
    int64_t finished = changes            ? flows_run_slots(flows, totals)
                       : train_frames > 0 ? flows_run_trains(flows, train_frames, totals)
                                          : flows_run_rates(flows, totals);

    if (finished == -EINVAL)
        return error_input(err,
                           "on a changing fabric, --at inside a host needs --engine sim or live");
    if (finished < 0)
        return error_no_memory(err);
    if (flows->faults && (finished < flows->task_count || totals->time_ns > (double)TIME_NEVER))
        return error_set(err, ETIMEDOUT, "the work never ends: --at cuts the job in two");
    return finished == flows->task_count
               ? 0
               : error_set(err, EDEADLK, "the model's transfers wait for each other in a cycle");
}

double flows_finish_ns(const struct flows *flows, uint32_t task)
{
    return flow_task_finish(&flows->tasks[task]);
}

void flows_count(const struct flows *flows, double *frames, double *wire_bytes)
{
    const struct fabric *fabric = flows->fabric;

    for (uint32_t i = 0; flows->optical_loads && i < fabric->circuit_count; i++) {
        frames[i] += flows->optical_loads[i].frames;
        wire_bytes[i] += flows->optical_loads[i].wire_bytes;
    }
    for (uint32_t number = 0; number < flows->share.flow_count; number++) {
        const struct share_flow *flow = &flows->share.flows[number];

        for (uint32_t i = 0; i < flow->use_count; i++) {
            struct share_use use = flows->share.uses[flow->first_use + i];

            if (use.resource >= fabric->circuit_count ||
                (flows->optical_loads &&
                 fabric_is_optical_circuit(fabric, &fabric->circuits[use.resource])))
                continue;
            frames[use.resource] += use.weight * (double)flows->channels[number]->frames;
            wire_bytes[use.resource] += use.weight * (double)flows->channels[number]->wire_bytes;
        }
    }
}

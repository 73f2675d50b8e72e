/*
 * Equal transfers end in the order of their rates, and the fastest one's end changes no other's
 * rate. So the first rates hold to the end, and a transfer ends no later than its busiest circuit
 * would. Only the few circuits that are nearly the busiest need their rates worked out.
 */
#include "fabric/flow/burst.h"

#include <math.h>
#include <stdlib.h>

#include "base/array.h"
#include "fabric/flow/fair_share.h"
#include "fabric/flow/flow_graph.h"
#include "fabric/flow/flow_path.h"

struct burst_run {
    const struct burst *burst;
    const struct fabric *fabric;
    double ack_ns_per_hop; /* if all hops take the same, and else 0 */

    /* A transfer's tail is from the sending of its last byte to its acknowledgement. */
    double *tails_ns; /* the longest on each circuit */
    double crossings;
    double longest_trip_ns;
    uint32_t most_crossings;

    /* The second pass. A flow's rate is in whole transfers. */
    bool *is_critical;
    struct fair_share share;
    double *flow_tails_ns;
    size_t flow_capacity;
    bool is_out_of_memory;
};

static double ack_ns_per_hop(const struct fabric *fabric, const struct host_costs *costs)
{
    for (uint32_t i = 1; i < fabric->circuit_count; i++)
        if (fabric->circuits[i].rate_bps != fabric->circuits[0].rate_bps ||
            fabric->circuits[i].latency_ns != fabric->circuits[0].latency_ns)
            return 0;
    return costs->relay_latency_ns
               ? 0
               : (double)fabric->circuits[0].latency_ns +
                     circuit_ns_per_byte(fabric->circuits) * wire_bytes(WIRE_HEADER_BYTES);
}

static double tail_of(const struct burst_run *run, struct route_key key, struct flow_path path,
                      struct flow_load load)
{
    const struct burst *burst = run->burst;
    double ack_ns =
        run->ack_ns_per_hop > 0
            ? run->ack_ns_per_hop * routes_hops(burst->routes, key.destination, key.source)
            : flow_ack_ns(burst->routes, &burst->costs, key);

    return path.latency_ns + (path.ns_per_byte - path.slowest_ns_per_byte) * load.largest_frame +
           ack_ns;
}

static void count_transfer(struct burst_run *run, struct route_key key, struct flow_load load)
{
    const struct burst *burst = run->burst;
    enum ecmp ecmp = run->fabric->settings.ecmp;
    bool sprays = ecmp == ECMP_BY_FRAME && run->fabric->switches;
    uint32_t paths = flow_path_count(run->fabric);
    struct flow_path path =
        sprays ? flow_path_of(burst->routes, &burst->costs, key) : (struct flow_path){0};
    double tail_ns = 0;

    for (key.path = 0; key.path < paths; key.path++) {
        const struct route_use *uses;
        uint32_t count = routes_uses(burst->routes, key, ecmp, &uses);

        for (uint32_t i = 0; !sprays && key.path == 0 && i < count; i++)
            flow_path_extend(&path, run->fabric, &burst->costs, uses[i].circuit);
        if (key.path == 0)
            tail_ns = tail_of(run, key, path, load);
        for (uint32_t i = 0; i < count; i++) {
            double share = paths > 1 ? uses[i].share / paths : uses[i].share;

            burst->frames[uses[i].circuit] += share * (double)load.frames;
            burst->wire_bytes[uses[i].circuit] += share * (double)load.wire_bytes;
            run->tails_ns[uses[i].circuit] = MAX(run->tails_ns[uses[i].circuit], tail_ns);
        }
    }
    run->crossings += path.crossings;
    run->most_crossings = MAX(run->most_crossings, path.crossings);
    run->longest_trip_ns =
        MAX(run->longest_trip_ns, path.latency_ns + path.ns_per_byte * load.largest_frame);
}

static bool keep_if_critical(struct burst_run *run, struct route_key key, struct flow_load load)
{
    const struct burst *burst = run->burst;
    uint32_t paths = flow_path_count(run->fabric);
    uint32_t number = run->share.flow_count;

    for (struct route_key each = key; each.path < paths; each.path++) {
        const struct route_use *uses;
        uint32_t count = routes_uses(burst->routes, each, run->fabric->settings.ecmp, &uses);

        for (uint32_t i = 0; i < count; i++) {
            struct share_use use = {uses[i].circuit,
                                    uses[i].share / paths * (double)load.wire_bytes};

            if (!run->is_critical[use.resource])
                continue;
            if (run->share.flow_count == number && !fair_share_add_flow(&run->share))
                return false;
            if (!fair_share_add_use(&run->share, use))
                return false;
        }
    }
    if (run->share.flow_count == number)
        return true;
    if (!ARRAY_RESERVE(run->flow_tails_ns, run->flow_capacity, (size_t)number + 1))
        return false;
    run->flow_tails_ns[number] =
        tail_of(run, key, flow_path_of(burst->routes, &burst->costs, key), load);
    return true;
}

void burst_add(struct burst_run *run, struct route_key key, struct flow_load load)
{
    if (!run->is_critical)
        count_transfer(run, key, load);
    else if (!run->is_out_of_memory)
        run->is_out_of_memory = !keep_if_critical(run, key, load);
}

static double busy_ns(const struct burst_run *run, uint32_t circuit)
{
    return run->burst->wire_bytes[circuit] * circuit_ns_per_byte(&run->fabric->circuits[circuit]);
}

/* Raises @p time_ns to the end of any transfer that is still being sent at @p from_ns. */
static bool share_critical(struct burst_run *run, double from_ns, double *time_ns)
{
    uint32_t circuits = run->fabric->circuit_count;

    run->is_critical = ARRAY_NEW(bool, circuits);
    if (!run->is_critical || !fair_share_init(&run->share, circuits))
        return false;
    for (uint32_t i = 0; i < circuits; i++) {
        run->is_critical[i] = busy_ns(run, i) >= from_ns;
        run->share.resources[i].capacity = 1 / circuit_ns_per_byte(&run->fabric->circuits[i]);
    }
    run->burst->list(run->burst->context, run);
    if (run->is_out_of_memory || !fair_share_seal(&run->share))
        return false;
    for (uint32_t flow = 0; flow < run->share.flow_count; flow++)
        fair_share_set_active(&run->share, flow, true);
    fair_share_update(&run->share);
    for (uint32_t flow = 0; flow < run->share.flow_count; flow++)
        *time_ns = fmax(*time_ns, 1 / run->share.flows[flow].rate + run->flow_tails_ns[flow]);
    return true;
}

static int find_end(struct burst_run *run, double *time_ns)
{
    uint32_t circuits = run->fabric->circuit_count;
    double busiest_ns = 0;
    double rival_tail_ns = 0;

    for (uint32_t i = 0; i < circuits; i++)
        busiest_ns = fmax(busiest_ns, busy_ns(run, i));
    for (uint32_t i = 0; i < circuits; i++)
        if (busy_ns(run, i) * SAME_INSTANT >= busiest_ns)
            *time_ns = fmax(*time_ns, busiest_ns + run->tails_ns[i]);
    for (uint32_t i = 0; i < circuits; i++)
        if (busy_ns(run, i) + run->tails_ns[i] > *time_ns * SAME_INSTANT)
            rival_tail_ns = fmax(rival_tail_ns, run->tails_ns[i]);
    if (rival_tail_ns > 0 && !share_critical(run, *time_ns - rival_tail_ns, time_ns))
        return -ENOMEM;
    return !flows_rates_suffice(run->crossings, busiest_ns, run->longest_trip_ns);
}

int burst_price(const struct burst *burst, struct flow_totals *totals)
{
    const struct fabric *fabric = routes_fabric(burst->routes);
    struct burst_run run = {burst, fabric, ack_ns_per_hop(fabric, &burst->costs),
                            ARRAY_NEW(double, fabric->circuit_count)};
    int rc = -ENOMEM;

    if (run.tails_ns) {
        burst->list(burst->context, &run);
        *totals = (struct flow_totals){.chain_crossings = run.most_crossings};
        rc = find_end(&run, &totals->time_ns);
    }
    free(run.tails_ns);
    free(run.is_critical);
    free(run.flow_tails_ns);
    fair_share_free(&run.share);
    return rc;
}

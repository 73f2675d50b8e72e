/*
 * Bytes must pass through each host's own ports, through the ports of a whole group, and over the
 * fabric's circuits in total. That holds among GPUs, and again among their hosts. And however few
 * there are, they must travel between the ranks.
 */
#include "collectives/algorithms/bound.h"

#include <math.h>
#include <stdlib.h>

#include "base/array.h"
#include "fabric/flow/real_timers.h"
#include "fabric/graph/gpus.h"
#include "fabric/optics/time_bound.h"
#include "fabric/routing/group.h"
#include "work/totals.h"

/* Latency is measured from this many hosts. Leaving out the rest can only lower the bound. */
#define LATENCY_SEARCHES_MAX 128
#define QUICK_SEARCHES 4

/* In bytes, or in bytes per nanosecond. */
struct both_ways {
    double out;
    double in;
};

struct bound {
    struct routes *routes;
    const struct fabric *fabric;
    struct both_ways *capacity; /* of each node */
    struct both_ways *demand;
    double sent_bytes;     /* by all the hosts that have a demand */
    double crossing_bytes; /* times the cost of their cheapest path */
    double all_circuits;   /* the sum of each one's capacity times its cost */
    uint32_t least_cost;   /* of a circuit */
    double sending_ns;
    double reach_ns;
    struct time_bound in_time;

    double *latency_ns; /* to each node, from the host of the last search */
    uint32_t searched;
    uint32_t searches;
    struct timers nearest;

    /* Where hosts have several GPUs. */
    struct bound *of_hosts;
    double port_share;
    uint32_t *hosts;   /* of the group in hand */
    uint32_t *members; /* how many of it each of the fabric's hosts has */
};

static bool start_level(struct bound *bound, struct routes *routes)
{
    const struct fabric *fabric = routes_fabric(routes);
    uint32_t nodes = fabric_nodes(fabric);

    *bound = (struct bound){
        .routes = routes,
        .fabric = fabric,
        .capacity = ARRAY_NEW(struct both_ways, nodes),
        .demand = ARRAY_NEW(struct both_ways, nodes),
        .latency_ns = ARRAY_NEW(double, nodes),
        .least_cost = UINT32_MAX,
        .searched = UINT32_MAX,
        .port_share = 1,
    };
    if (!bound->capacity || !bound->demand || !bound->latency_ns ||
        !timers_init(&bound->nearest, nodes) || !time_bound_open(&bound->in_time, fabric))
        return false;
    for (uint32_t i = 0; i < fabric->circuit_count; i++) {
        const struct circuit *circuit = &fabric->circuits[i];
        double rate = circuit->rate_bps == RATE_UNLIMITED ? INFINITY
                                                          : bytes_per_ns((double)circuit->rate_bps);

        bound->capacity[circuit->from.node].out += rate;
        bound->capacity[circuit->to.node].in += rate;
        bound->all_circuits += rate * routes_circuit_cost(routes, i);
        bound->least_cost = MIN(bound->least_cost, routes_circuit_cost(routes, i));
    }
    return true;
}

static bool bound_start(struct bound *bound, struct routes *routes)
{
    const struct fabric *of_hosts = routes_fabric(routes)->of_hosts;
    bool ready = start_level(bound, routes);

    if (!ready || !of_hosts)
        return ready;
    bound->of_hosts = ARRAY_NEW(struct bound, 1);
    bound->hosts = ARRAY_NEW(uint32_t, of_hosts->hosts);
    bound->members = ARRAY_NEW(uint32_t, of_hosts->hosts);
    if (!bound->of_hosts || !bound->hosts || !bound->members || !routes_of_hosts(routes) ||
        !start_level(bound->of_hosts, routes_of_hosts(routes)))
        return false;
    bound->of_hosts->searches = LATENCY_SEARCHES_MAX;
    return true;
}

static void require_sending(struct bound *bound, double bytes, double capacity)
{
    if (bytes > 0)
        bound->sending_ns = fmax(bound->sending_ns, bytes / capacity);
}

/* Dijkstra's search. */
static void search_latencies(struct bound *bound, uint32_t host)
{
    const struct fabric *fabric = bound->fabric;
    uint32_t node;
    double reached;

    bound->searched = host;
    bound->searches++;
    for (node = 0; node < fabric_nodes(fabric); node++)
        bound->latency_ns[node] = node == host ? 0 : INFINITY;
    real_timers_set(&bound->nearest, host, 0);
    while (real_timers_first(&bound->nearest, &node, &reached)) {
        timers_set(&bound->nearest, node, TIME_NEVER);
        for (uint32_t i = fabric->first_out[node]; i < fabric->first_out[node + 1]; i++) {
            uint32_t next = fabric->circuits[i].to.node;
            double latency_ns = reached + (double)fabric->circuits[i].latency_ns;

            if (latency_ns < bound->latency_ns[next]) {
                bound->latency_ns[next] = latency_ns;
                real_timers_set(&bound->nearest, next, latency_ns);
            }
        }
    }
}

static void require_reach(struct bound *bound, uint32_t from, uint32_t to)
{
    if (bound->searched != from && bound->searches < LATENCY_SEARCHES_MAX)
        search_latencies(bound, from);
    if (bound->searched == from)
        bound->reach_ns = fmax(bound->reach_ns, bound->latency_ns[to]);
}

static void add_pair(struct bound *bound, uint32_t from, uint32_t to, double bytes)
{
    if (from == to)
        return;
    bound->demand[from].out += bytes;
    bound->demand[to].in += bytes;
    bound->sent_bytes += bytes;
    bound->crossing_bytes += bytes * routes_cost(bound->routes, from, to);
    require_reach(bound, from, to);
    time_bound_add(&bound->in_time, from, to, bytes);
    if (bound->of_hosts)
        add_pair(bound->of_hosts, fabric_host_of(bound->fabric, from),
                 fabric_host_of(bound->fabric, to), bytes);
}

/* The hosts send each other @p bytes in all. */
static void add_total(struct bound *bound, const uint32_t *hosts, uint32_t count, double bytes)
{
    struct both_ways capacity = {0};

    for (uint32_t i = 0; i < count; i++) {
        capacity.out += bound->capacity[hosts[i]].out;
        capacity.in += bound->capacity[hosts[i]].in;
    }
    require_sending(bound, bytes, fmin(capacity.out, capacity.in));
    bound->sent_bytes += bytes;
    bound->crossing_bytes += bytes * bound->least_cost;
}

/* A collective's nodes: GPUs, or hosts that each stand for some of its ranks. */
struct party {
    const uint32_t *nodes;
    uint32_t count;
    const uint32_t *members; /* by node; NULL for one each */
    uint32_t root;           /* a node */
    uint32_t ranks;
};

/* What one node must move in a collective that is not direct, in blocks. */
static struct both_ways blocks_of(const struct party *party, enum collective collective,
                                  uint32_t node)
{
    double own = party->members ? party->members[node] : 1;
    double others = party->ranks - own;

    if (collective == COLLECTIVE_ALLREDUCE)
        return (struct both_ways){1, 1};
    if (collective == COLLECTIVE_ALLGATHER)
        return (struct both_ways){own, others};
    if (collective == COLLECTIVE_REDUCESCATTER)
        return (struct both_ways){others, own};

    bool sends = (node == party->root) == (collective == COLLECTIVE_BROADCAST);

    return (struct both_ways){sends, !sends};
}

/*
 * Each block takes n-1 sends to be reduced, and n-1 to be copied. But a switch that reduces takes
 * it once from each node, and gives it once to each.
 */
static void add_exchange(struct bound *bound, const struct party *party, enum collective collective,
                         double block)
{
    double sends = (party->count - 1.0) * collective_blocks(collective, party->ranks);
    bool has_root = collective_has_root(collective);

    if (party->count < 2)
        return;
    if (collective == COLLECTIVE_ALLREDUCE)
        sends = bound->of_hosts && fabric_device(bound->fabric).switch_reduces ? party->count
                                                                               : 2 * sends;
    for (uint32_t i = 0; i < party->count; i++) {
        uint32_t node = party->nodes[i];
        struct both_ways blocks = blocks_of(party, collective, node);

        bound->demand[node].out += blocks.out * block;
        bound->demand[node].in += blocks.in * block;
        if (has_root && collective == COLLECTIVE_BROADCAST)
            require_reach(bound, party->root, node);
        else if (has_root)
            require_reach(bound, node, party->root);
        for (uint32_t to = 0; !has_root && to < party->count && i < LATENCY_SEARCHES_MAX; to++)
            require_reach(bound, node, party->nodes[to]);
    }
    add_total(bound, party->nodes, party->count, sends * block);
}

static void add_at_both_levels(struct bound *bound, const struct group *group,
                               const struct schedule_request *request, double block)
{
    uint32_t root = group->hosts[collective_has_root(request->collective) ? request->root : 0];
    struct party hosts = {bound->hosts, 0, bound->members, fabric_host_of(bound->fabric, root),
                          group->ranks};

    add_exchange(bound, &(struct party){group->hosts, group->ranks, NULL, root, group->ranks},
                 request->collective, block);
    if (!bound->of_hosts)
        return;
    for (uint32_t rank = 0; rank < group->ranks; rank++) {
        uint32_t host = fabric_host_of(bound->fabric, group->hosts[rank]);

        if (bound->members[host]++ == 0)
            bound->hosts[hosts.count++] = host;
    }
    add_exchange(bound->of_hosts, &hosts, request->collective, block);
    while (hosts.count)
        bound->members[bound->hosts[--hosts.count]] = 0;
}

static void add_collective(struct bound *bound, const struct group *group,
                           const struct schedule_request *request)
{
    const uint32_t *hosts = group->hosts;
    uint32_t ranks = group->ranks;
    double block = (double)request->block_elements * request->element_bytes;

    switch (request->collective) {
    case COLLECTIVE_ALLREDUCE:
    case COLLECTIVE_REDUCESCATTER:
    case COLLECTIVE_ALLGATHER:
    case COLLECTIVE_BROADCAST:
    case COLLECTIVE_REDUCE:
        add_at_both_levels(bound, group, request, block);
        break;
    case COLLECTIVE_ALLTOALL:
        for (uint32_t from = 0; from < ranks; from++)
            for (uint32_t to = 0; to < ranks; to++)
                add_pair(bound, hosts[from], hosts[to], block);
        break;
    case COLLECTIVE_SENDRECV:
        for (uint32_t from = 0; from < ranks; from++)
            add_pair(bound, hosts[from], hosts[(from + 1) % ranks], block);
        break;
    case COLLECTIVE_GATHER:
        for (uint32_t from = 0; from < ranks; from++)
            add_pair(bound, hosts[from], hosts[request->root], block);
        break;
    case COLLECTIVE_SCATTER:
        for (uint32_t to = 0; to < ranks; to++)
            add_pair(bound, hosts[request->root], hosts[to], block);
        break;
    case COLLECTIVE_COUNT:
        break;
    }
}

static double bound_result(struct bound *bound)
{
    struct both_ways busy = {0};

    for (uint32_t node = 0; node < fabric_nodes(bound->fabric); node++) {
        struct both_ways demand = bound->demand[node];
        struct both_ways capacity = bound->capacity[node];

        require_sending(bound, demand.out, capacity.out);
        require_sending(bound, demand.in, capacity.in);
        if (demand.out + demand.in > 0)
            busy = (struct both_ways){busy.out + capacity.out, busy.in + capacity.in};
    }
    require_sending(bound, bound->sent_bytes, fmin(busy.out, busy.in));
    require_sending(bound, bound->crossing_bytes, bound->all_circuits);
    bound->sending_ns = fmax(bound->sending_ns, time_bound_ns(&bound->in_time, bound->sent_bytes));
    if (bound->of_hosts)
        bound->sending_ns =
            fmax(bound->sending_ns, bound_result(bound->of_hosts) / bound->port_share);
    return fmax(bound->sending_ns, bound->reach_ns);
}

static void bound_free(struct bound *bound)
{
    if (bound->of_hosts)
        bound_free(bound->of_hosts);
    free(bound->of_hosts);
    free(bound->hosts);
    free(bound->members);
    free(bound->capacity);
    free(bound->demand);
    free(bound->latency_ns);
    timers_free(&bound->nearest);
    time_bound_close(&bound->in_time);
}

static int bound_finish(struct bound *bound, bool ready, double *bound_ns, struct error *err)
{
    *bound_ns = ready ? bound_result(bound) : 0;
    bound_free(bound);
    return ready ? 0 : error_no_memory(err);
}

int bound_collective(struct routes *routes, const uint32_t *hosts, uint32_t host_count,
                     const struct schedule_request *request, double *bound_ns, struct error *err)
{
    struct bound bound;
    struct group group = {0};
    bool ready = bound_start(&bound, routes) && group_init(&group, routes, hosts, host_count);

    if (ready && group.ranks > 1)
        add_collective(&bound, &group, request);
    group_free(&group);
    return bound_finish(&bound, ready, bound_ns, err);
}

int bound_quickly(const struct group *group, const struct schedule_request *request,
                  double port_share, struct bound_parts *parts, struct error *err)
{
    struct bound bound;
    bool ready = bound_start(&bound, group->routes);
    double bound_ns;

    bound.searches = LATENCY_SEARCHES_MAX - QUICK_SEARCHES;
    bound.port_share = port_share;
    if (ready && group->ranks > 1)
        add_collective(&bound, group, request);

    int rc = bound_finish(&bound, ready, &bound_ns, err);

    *parts = (struct bound_parts){bound.sending_ns, bound.reach_ns};
    return rc;
}

static bool add_sum(void *context, const struct work_sum *sum)
{
    struct bound *bound = context;
    const struct work_node *node = &sum->node;

    if (node->kind == NODE_SEND) {
        add_pair(bound, sum->rank, (sum->rank + node->offset) % bound->fabric->hosts,
                 (double)node->bytes);
        return true;
    }

    const struct group group = {bound->routes, bound->fabric, sum->group.size,
                                (uint32_t *)sum->group.ranks};
    const struct schedule_request request = {
        .collective = node->collective,
        .root = node->root,
        .block_elements =
            node->bytes / (collective_splits_input(node->collective) ? group.ranks : 1),
        .element_bytes = 1,
    };

    add_collective(bound, &group, &request);
    return true;
}

int bound_work(struct routes *routes, const struct work_graph *graph, double *bound_ns,
               struct error *err)
{
    struct bound bound;
    bool ready = bound_start(&bound, routes) && work_visit_sums(graph, add_sum, &bound);

    return bound_finish(&bound, ready, bound_ns, err);
}

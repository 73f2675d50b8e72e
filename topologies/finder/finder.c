#include "topologies/finder/finder.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "topologies/finder/matching.h"

/* Keeps a share of exactly half from being rounded up. */
#define SHARE_MARGIN 1e-9

/* The rings given to one all-reduce group. */
struct grant {
    struct traffic_group group; /* borrowed */
    uint32_t rings;
};

/* Ports are counted out first, since a group's strides depend on how many it gets. */
struct finder {
    const struct finder_request *request;
    uint32_t hosts;
    bool one_way;
    uint32_t all_hosts[HOSTS_MAX];
    double allreduce_load[HOSTS_MAX];
    struct grant *grants; /* the heaviest first */
    size_t grant_count;
    struct grant *whole; /* for the group of all hosts, which there always is */
    struct wiring links; /* the pairs'. Its ports_used count the granted rings' too. */
};

static uint32_t ports_for_share(uint32_t ports, double share)
{
    return (uint32_t)MAX(ceil(ports * share - SHARE_MARGIN), 1);
}

uint32_t finder_ring_ports(uint32_t degree, bool one_way, double allreduce_bytes, double pair_bytes)
{
    uint32_t ports = pair_bytes > 0
                         ? ports_for_share(degree, allreduce_bytes / (allreduce_bytes + pair_bytes))
                         : degree;

    return one_way ? ports : MIN(ports + ports % 2, degree);
}

static double load_on_member(const struct traffic_group *group)
{
    return traffic_group_bytes(group) / group->host_count;
}

static int compare_grants(const void *a, const void *b)
{
    const struct traffic_group *first = &((const struct grant *)a)->group;
    const struct traffic_group *second = &((const struct grant *)b)->group;
    int order = COMPARE(load_on_member(second), load_on_member(first));

    /* qsort() need not be stable, and the result must not depend on it. */
    for (uint32_t i = 0; order == 0 && i < MIN(first->host_count, second->host_count); i++)
        order = (int)first->hosts[i] - (int)second->hosts[i];
    return order ? order : (int)second->host_count - (int)first->host_count;
}

static bool list_grants(struct finder *finder)
{
    const struct traffic *traffic = finder->request->traffic;

    finder->grants = ARRAY_NEW(struct grant, traffic->group_count + 1);
    if (!finder->grants)
        return false;
    for (uint32_t host = 0; host < finder->hosts; host++)
        finder->all_hosts[host] = host;
    for (size_t i = 0; i < traffic->group_count; i++) {
        const struct traffic_group *group = &traffic->groups[i];

        finder->grants[finder->grant_count++].group = *group;
        for (uint32_t at = 0; at < group->host_count; at++)
            finder->allreduce_load[group->hosts[at]] += load_on_member(group);
    }
    qsort(finder->grants, finder->grant_count, sizeof(*finder->grants), compare_grants);
    finder->whole = finder->grants;
    while (finder->whole->group.hosts && finder->whole->group.host_count < finder->hosts)
        finder->whole++;
    if (!finder->whole->group.hosts)
        finder->grants[finder->grant_count++].group =
            (struct traffic_group){finder->all_hosts, finder->hosts};
    return true;
}

/* Raises a group's rings to @p wanted, as far as no member then uses over @p port_limit ports. */
static void grant_rings(struct finder *finder, struct grant *grant, uint32_t wanted,
                        uint32_t port_limit)
{
    const struct traffic_group *group = &grant->group;
    uint32_t ports = loop_ports(group->host_count, finder->one_way);
    uint32_t more = wanted - MIN(wanted, grant->rings);

    for (uint32_t i = 0; i < group->host_count; i++)
        more = MIN(more, (port_limit - finder->links.ports_used[group->hosts[i]]) / ports);
    for (uint32_t i = 0; i < group->host_count; i++)
        finder->links.ports_used[group->hosts[i]] += more * ports;
    grant->rings += more;
}

/* Of the part of the fabric that @p host is in. */
static uint32_t first_of_part(uint32_t *joined_to, uint32_t host)
{
    while (joined_to[host] != host)
        host = joined_to[host] = joined_to[joined_to[host]];
    return host;
}

/* Returns how many parts fewer there are. */
static uint32_t join_parts(uint32_t *joined_to, const struct traffic_group *group)
{
    uint32_t first = first_of_part(joined_to, group->hosts[0]);
    uint32_t joins = 0;

    for (uint32_t i = 1; i < group->host_count; i++) {
        uint32_t other = first_of_part(joined_to, group->hosts[i]);

        joins += other != first;
        joined_to[other] = first;
    }
    return joins;
}

/*
 * Groups that cross, as tensor- and data-parallel ones do, connect the fabric with rings that carry
 * their bytes. Failing that, it takes a ring through all hosts, which may have nothing to carry.
 */
static void connect_hosts(struct finder *finder, uint32_t ring_ports)
{
    uint32_t joined_to[HOSTS_MAX];
    uint32_t parts = finder->hosts;

    memcpy(joined_to, finder->all_hosts, sizeof(joined_to));
    for (struct grant *grant = finder->grants; grant < finder->whole; grant++) {
        if (parts == 1 && load_on_member(&grant->group) < load_on_member(&grant[-1].group))
            break;
        grant_rings(finder, grant, 1, ring_ports);
        parts -= grant->rings ? join_parts(joined_to, &grant->group) : 0;
    }
    if (parts == 1)
        return;
    for (struct grant *grant = finder->grants; grant < finder->whole; grant++)
        grant->rings = 0;
    memset(finder->links.ports_used, 0, sizeof(finder->links.ports_used));
    grant_rings(finder, finder->whole, 1, ring_ports);
}

/*
 * A group's share is taken on its busiest member. Where groups of one size tile the hosts, that is
 * the paper's share of the whole job's bytes.
 */
static void share_ring_ports(struct finder *finder, uint32_t ring_ports)
{
    connect_hosts(finder, ring_ports);
    for (struct grant *grant = finder->grants; grant < finder->grants + finder->grant_count;
         grant++) {
        const struct traffic_group *group = &grant->group;
        double busiest = 1;

        for (uint32_t i = 0; i < group->host_count; i++)
            busiest = fmax(busiest, finder->allreduce_load[group->hosts[i]]);

        uint32_t ports = ports_for_share(ring_ports, load_on_member(group) / busiest);

        grant_rings(finder, grant,
                    DIV_ROUND_UP(ports, loop_ports(group->host_count, finder->one_way)),
                    ring_ports);
    }
}

/* Takes the pairs that still have a port at both ends. Returns whether it linked any. */
static bool match_round(const struct finder_request *request, struct matching_edge *edges,
                        uint32_t *links, struct wiring *wiring)
{
    const struct traffic *demand = request->traffic;
    const uint32_t *used = wiring->ports_used;
    bool linked = false;

    for (size_t i = 0; i < demand->pair_count; i++) {
        const struct traffic_pair *pair = &demand->pairs[i];
        double discount = request->rule == RULE_PAPER ? exp2(links[i]) : links[i] + 1;
        bool is_open = MAX(used[pair->from], used[pair->to]) < request->degree;

        edges[i] = (struct matching_edge){pair->from, pair->to,
                                          is_open ? (double)pair->bytes / discount : 0};
    }
    wiring->out_of_memory |= !matching_find(wiring->hosts, edges, demand->pair_count);
    for (size_t i = 0; i < demand->pair_count; i++) {
        if (!edges[i].matched)
            continue;
        wiring_add_link(wiring, edges[i].a, edges[i].b);
        links[i]++;
        linked = true;
    }
    return linked;
}

/* A link serves both directions, so a pair's demand is their sum. */
void finder_link_pairs(const struct finder_request *request, struct wiring *wiring)
{
    struct traffic *demand = traffic_both_ways(request->traffic, wiring->hosts);
    const struct finder_request summed = {demand, request->degree, request->rule};
    struct matching_edge *edges = ARRAY_NEW(struct matching_edge, request->traffic->pair_count);
    uint32_t *links = ARRAY_NEW(uint32_t, request->traffic->pair_count);

    if (!demand || !edges || !links)
        wiring->out_of_memory = true;
    else
        while (match_round(&summed, edges, links, wiring) && !wiring->out_of_memory)
            continue;
    traffic_free(demand);
    free(edges);
    free(links);
}

static void wire_grant(const struct finder *finder, const struct grant *grant,
                       struct wiring *wiring)
{
    const struct traffic_group *group = &grant->group;
    uint32_t strides[FABRIC_DEGREE_MAX];
    uint32_t order[HOSTS_MAX];

    if (!grant->rings)
        return;
    strides_select(group->host_count, finder->one_way, finder->request->rule, grant->rings,
                   strides);
    for (uint32_t ring = 0; ring < grant->rings; ring++) {
        if (grant == finder->whole) {
            wiring_add_stride(wiring, strides[ring]);
            continue;
        }
        for (uint32_t i = 0; i < group->host_count; i++)
            order[i] = group->hosts[i * strides[ring] % group->host_count];
        wiring_add_loop(wiring, order, group->host_count, true);
    }
}

/* A spare port still shortens relayed paths, most of all if it links hosts that lie far apart. */
static void link_spare_ports(struct wiring *wiring, uint32_t degree)
{
    uint32_t spare[HOSTS_MAX];

    while (!wiring->out_of_memory) {
        uint32_t count = 0;

        for (uint32_t host = 0; host < wiring->hosts; host++)
            if (wiring->ports_used[host] < degree)
                spare[count++] = host;
        if (count < 2)
            return;
        if (count == wiring->hosts && count % 2 == 0)
            wiring_add_stride(wiring, count / 2);
        else
            for (uint32_t i = 0; i < count / 2; i++)
                wiring_add_link(wiring, spare[i], spare[i + count / 2]);
    }
}

static void wire_all(const struct finder *finder, struct wiring *wiring)
{
    uint32_t stride_port_count = 0;

    wire_grant(finder, finder->whole, wiring);
    for (size_t i = 0; i < finder->grant_count; i++)
        if (&finder->grants[i] != finder->whole)
            wire_grant(finder, &finder->grants[i], wiring);
    wiring_append(wiring, &finder->links);
    link_spare_ports(wiring, finder->request->degree);
    for (uint32_t i = 0; i < wiring->stride_count; i++)
        stride_port_count += stride_ports(wiring->hosts, wiring->strides[i], wiring->one_way);
    if (stride_port_count < finder->request->degree)
        wiring->stride_count = 0;
}

static bool count_ports(struct finder *finder)
{
    const struct finder_request *request = finder->request;
    double pair_bytes = request->rings_only ? 0 : traffic_pair_bytes(request->traffic);
    double allreduce_bytes = traffic_allreduce_bytes(request->traffic);

    if (!list_grants(finder))
        return false;
    if (request->ring_ports && pair_bytes > 0) {
        allreduce_bytes = MIN(request->ring_ports, request->degree);
        pair_bytes = request->degree - allreduce_bytes;
    }
    share_ring_ports(
        finder, finder_ring_ports(request->degree, finder->one_way, allreduce_bytes, pair_bytes));
    if (request->rings_only)
        grant_rings(finder, finder->whole, request->degree, request->degree);
    finder_link_pairs(request, &finder->links);
    /* What the pairs had no use for goes back to all-reduce. */
    for (size_t i = 0; i < finder->grant_count; i++)
        grant_rings(finder, &finder->grants[i], request->degree, request->degree);
    return true;
}

void finder_wire(const struct finder_request *request, struct wiring *wiring)
{
    struct finder finder = {request, wiring->hosts, wiring->one_way, .links.hosts = wiring->hosts};

    if (wiring->hosts < 2)
        return;
    if (count_ports(&finder))
        wire_all(&finder, wiring);
    else
        wiring->out_of_memory = true;
    wiring_clear(&finder.links);
    free(finder.grants);
}

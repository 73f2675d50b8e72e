#include "controller/scheduler/cluster/links.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/random.h"

int links_open(struct links *links, const struct fabric *fabric, struct error *err)
{
    *links = (struct links){
        .fabric = fabric,
        .routes = routes_create(fabric),
        .loaded = ARRAY_NEW(uint32_t, fabric->circuit_count),
        .load_bps = ARRAY_NEW(double, fabric->circuit_count),
        .arriving_bps = ARRAY_NEW(double, fabric_nodes(fabric)),
        .reached = ARRAY_NEW(uint32_t, fabric_nodes(fabric)),
        .choices = ARRAY_NEW(uint32_t, fabric->circuit_count),
    };
    if (!links->routes || !links->loaded || !links->load_bps || !links->arriving_bps ||
        !links->reached || !links->choices)
        return error_no_memory(err);
    return 0;
}

void links_close(struct links *links)
{
    routes_free(links->routes);
    free(links->loaded);
    free(links->load_bps);
    free(links->arriving_bps);
    free(links->reached);
    free(links->choices);
    *links = (struct links){0};
}

/* Breadth first, so all that flows into a node has arrived before it is passed on. */
static void spread(struct links *links, uint32_t from, uint32_t to, double rate_bps)
{
    const struct fabric *fabric = links->fabric;
    uint32_t reached = 0;

    links->reached[reached++] = from;
    links->arriving_bps[from] = rate_bps;
    for (uint32_t i = 0; i < reached; i++) {
        uint32_t node = links->reached[i];
        uint32_t ways = node == to ? 0
                                   : routes_choices(links->routes, node, to, links->choices,
                                                    fabric->circuit_count);

        for (uint32_t way = 0; way < ways; way++) {
            uint32_t circuit = links->choices[way];
            uint32_t next = fabric->circuits[circuit].to.node;
            double share_bps = links->arriving_bps[node] / ways;

            if (links->load_bps[circuit] == 0)
                links->loaded[links->loaded_count++] = circuit;
            if (links->arriving_bps[next] == 0)
                links->reached[reached++] = next;
            links->load_bps[circuit] += share_bps;
            links->arriving_bps[next] += share_bps;
        }
        links->arriving_bps[node] = 0;
    }
}

void links_load(struct links *links, const struct placement *ring, uint64_t rate_bps)
{
    uint64_t digest = hash_add(hash_add(0, ring->count), rate_bps);

    /* A place is checked, priced and taken in a row. */
    for (uint32_t i = 0; i < ring->count; i++)
        digest = hash_add(digest, ring->parts[i].host);
    if (digest == links->loaded_digest)
        return;
    links->loaded_digest = digest;
    while (links->loaded_count)
        links->load_bps[links->loaded[--links->loaded_count]] = 0;
    for (uint32_t i = 0; i < ring->count && ring->count > 1; i++) {
        uint32_t host = ring->parts[i].host;
        uint32_t next = ring->parts[(i + 1) % ring->count].host;

        spread(links, host, next, (double)rate_bps / 2);
        spread(links, next, host, (double)rate_bps / 2);
    }
}

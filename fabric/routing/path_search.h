/* Dijkstra's search over a fabric, one node at a time, so that a caller can stop early. */
#ifndef FABRIC_ROUTING_PATH_SEARCH_H
#define FABRIC_ROUTING_PATH_SEARCH_H

#include "base/macros.h"
#include "base/timers.h"
#include "fabric/graph/fabric.h"

/* The cheapest way to a node and, of those, the one with the fewest hops. */
struct path_label {
    int64_t cost;
    uint32_t hops;
    uint32_t circuit; /* by which the search came */
};

struct path_search {
    const struct fabric *fabric;
    const int64_t *costs;
    bool upstream;
    struct path_label *labels; /* final for the nodes that path_search_next() has given */
    bool *is_reached;
    uint32_t *reached; /* in the order in which they were first seen */
    uint32_t reached_count;
    uint32_t given_count;
    struct timers nearest;
};

/* False when there is no memory. Call path_search_free() after either. */
bool path_search_init(struct path_search *search, const struct fabric *fabric);
void path_search_free(struct path_search *search);

/*
 * Starts along the circuits or, with @p upstream, against them. It borrows @p costs, which has a
 * positive one for each circuit; NULL makes each 1.
 */
void path_search_start(struct path_search *search, uint32_t node, bool upstream,
                       const int64_t *costs);

/* The nearest node that it has not yet given, or NO_NODE. The first is the start. */
uint32_t path_search_next(struct path_search *search);

#endif

/* Tarjan's algorithm, without recursion: a chain of waits may be millions long. */
#include "collectives/algorithms/verify/components.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/macros.h"

struct visit {
    uint32_t number; /* from 1; 0 before the visit */
    uint32_t low;    /* the least number that it leads back to; NO_NODE once it has a component */
    uint32_t caller;
    uint32_t next_arc;
    uint32_t below; /* on the stack of nodes that have no component yet */
};

struct search {
    const struct digraph *graph;
    struct visit *visits;
    uint32_t visited;
    uint32_t top;
    uint32_t *component;
    uint32_t *order;
};

static uint32_t enter(struct search *search, uint32_t node, uint32_t caller)
{
    search->visited++;
    search->visits[node] = (struct visit){search->visited, search->visited, caller,
                                          search->graph->first_arc[node], search->top};
    search->top = node;
    return node;
}

static void close_component(struct search *search, uint32_t root)
{
    uint32_t node;

    do {
        node = search->top;
        search->top = search->visits[node].below;
        search->visits[node].low = NO_NODE;
        search->component[node] = root;
        *search->order++ = node;
    } while (node != root);
}

/* An arc is passed only once its end has been visited, so it is looked at again on the way back. */
static uint32_t advance(struct search *search, uint32_t node)
{
    struct visit *visit = &search->visits[node];

    while (visit->next_arc != NO_ARC) {
        struct arc arc = search->graph->arcs[visit->next_arc];

        if (!search->visits[arc.to].number)
            return enter(search, arc.to, node);
        visit->low = MIN(visit->low, search->visits[arc.to].low);
        visit->next_arc = arc.next;
    }
    if (visit->low == visit->number)
        close_component(search, node);
    return visit->caller;
}

bool digraph_components(const struct digraph *graph, uint32_t *component, uint32_t *order)
{
    struct search search = {.graph = graph, .top = NO_NODE};

    search.visits = ARRAY_NEW(struct visit, graph->node_count);
    search.component = component;
    search.order = order;
    if (!search.visits)
        return false;
    for (uint32_t start = 0; start < graph->node_count; start++) {
        if (search.visits[start].number)
            continue;
        for (uint32_t node = enter(&search, start, NO_NODE); node != NO_NODE;)
            node = advance(&search, node);
    }
    free(search.visits);
    return true;
}

/* Indexes a graph that has been built, adds the waits that its rules imply, and checks it. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "work/building.h"
#include "work/steps.h"

static bool list_tags(struct work_graph *graph)
{
    uint32_t count = 0;

    graph->tags = ARRAY_NEW(uint32_t, graph->node_count);
    if (!graph->tags)
        return false;
    for (uint32_t i = 0; i < graph->node_count; i++)
        if (node_has_peer(&graph->nodes[i]) &&
            (!count || graph->tags[count - 1] != graph->nodes[i].tag))
            graph->tags[count++] = graph->nodes[i].tag;
    graph->tag_count = sort_distinct(graph->tags, count);
    return true;
}

uint32_t work_message_context(const struct work_graph *graph, const struct work_node *node)
{
    const uint32_t *tag =
        bsearch(&node->tag, graph->tags, graph->tag_count, sizeof(*tag), compare_uint32);

    return (uint32_t)(tag - graph->tags) % WORK_CONTEXTS;
}

static uint64_t key_of(const struct work_graph *graph, const struct work_node *node)
{
    if (node_has_peer(node))
        return message_key(node->kind, node->offset, work_message_context(graph, node));
    return node_has_group(node) ? group_key(node->partition) : 0;
}

static int compare_keyed(const void *a, const void *b)
{
    const struct keyed_node *first = a;
    const struct keyed_node *second = b;

    return COMPARE(first->key, second->key) ?: COMPARE(first->node, second->node);
}

static bool index_roles(struct work_graph *graph)
{
    uint32_t *first = graph->first_of_role = ARRAY_NEW(uint32_t, graph->ranks + 1UL);

    graph->role_nodes = ARRAY_NEW(uint32_t, graph->node_count);
    graph->place_in_role = ARRAY_NEW(uint32_t, graph->node_count);
    graph->by_key = ARRAY_NEW(struct keyed_node, graph->node_count);
    if (!first || !graph->role_nodes || !graph->place_in_role || !graph->by_key)
        return false;
    for (uint32_t i = 0; i < graph->node_count; i++)
        graph->place_in_role[i] = first[graph->nodes[i].role + 1]++;
    for (uint32_t role = 0; role < graph->ranks; role++)
        first[role + 1] += first[role];
    for (uint32_t i = 0; i < graph->node_count; i++) {
        uint32_t at = first[graph->nodes[i].role] + graph->place_in_role[i];

        graph->role_nodes[at] = i;
        graph->by_key[at] = (struct keyed_node){key_of(graph, &graph->nodes[i]), i};
    }
    for (uint32_t role = 0; role < graph->ranks; role++)
        qsort(graph->by_key + first[role], first[role + 1] - first[role], sizeof(*graph->by_key),
              compare_keyed);
    return true;
}

static const struct keyed_node *first_from(const struct keyed_node *low,
                                           const struct keyed_node *high, uint64_t key)
{
    while (low < high) {
        const struct keyed_node *middle = low + (high - low) / 2;

        if (middle->key < key)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct key_run work_key_run(const struct work_graph *graph, uint32_t rank, uint64_t key)
{
    const uint32_t *role = &graph->first_of_role[graph->role_of[rank]];
    const struct keyed_node *end = graph->by_key + role[1];
    const struct keyed_node *first = first_from(graph->by_key + role[0], end, key);

    return (struct key_run){
        first, first < end ? (uint32_t)(first_from(first, end, first->key + 1) - first) : 0};
}

void work_number_calls(const struct work_graph *graph, uint32_t rank, uint32_t *numbers)
{
    for (struct key_run run = work_key_run(graph, rank, 0); run.count;
         run = work_key_run(graph, rank, run.first->key + 1))
        for (uint32_t i = 0; i < run.count; i++)
            numbers[graph->place_in_role[run.first[i].node]] = i;
}

static bool add_implied_waits(struct work_graph *graph)
{
    uint32_t *last_on_stream = ARRAY_NEW(uint32_t, graph->text_count);

    if (!last_on_stream)
        return false;
    memset(last_on_stream, UINT8_MAX, graph->text_count * sizeof(*last_on_stream));
    for (uint32_t at = 0; at < graph->node_count; at++) {
        const struct work_node *node = &graph->nodes[graph->role_nodes[at]];
        const struct keyed_node *keyed = &graph->by_key[at];
        uint32_t last = last_on_stream[node->stream];

        if (node->stream && last != NO_NODE && graph->nodes[last].role == node->role)
            work_add_wait(graph, graph->role_nodes[at], last);
        last_on_stream[node->stream] = graph->role_nodes[at];
        if (at > graph->first_of_role[node->role] && keyed->key && keyed[-1].key == keyed->key &&
            graph->nodes[keyed->node].kind != NODE_RECEIVE)
            work_add_wait(graph, keyed->node, keyed[-1].node);
    }
    free(last_on_stream);
    return true;
}

static int index_waits(struct work_graph *graph, struct error *err)
{
    const struct work_wait *waits = graph->building->waits;
    uint32_t count = graph->building->wait_count;
    uint32_t *first = graph->first_awaited = ARRAY_NEW(uint32_t, graph->node_count + 1UL);
    uint32_t kept = 0;

    graph->awaited = ARRAY_NEW(uint32_t, count);
    if (!first || !graph->awaited)
        return error_no_memory(err);
    for (uint32_t i = 0; i < count; i++) {
        if (MAX(waits[i].node, waits[i].awaited) >= graph->node_count ||
            graph->nodes[waits[i].node].role != graph->nodes[waits[i].awaited].role)
            return error_input(err, "a node waits for one that its rank does not have");
        first[waits[i].node]++;
    }
    for (uint32_t node = 0; node < graph->node_count; node++)
        first[node + 1] += first[node];
    for (uint32_t i = 0; i < count; i++)
        graph->awaited[--first[waits[i].node]] = waits[i].awaited;
    for (uint32_t node = 0; node < graph->node_count; node++) {
        uint32_t *own = graph->awaited + first[node];
        uint32_t distinct = sort_distinct(own, first[node + 1] - first[node]);

        memmove(graph->awaited + kept, own, distinct * sizeof(*own));
        first[node] = kept;
        kept += distinct;
    }
    first[graph->node_count] = kept;
    return 0;
}

struct role_sums {
    uint32_t ranks;
    double ns;
};

static long double sent_by_each(const struct work_graph *graph, const struct work_node *node)
{
    if (node->kind != NODE_COLLECTIVE)
        return node->kind == NODE_SEND && node->offset ? (long double)node->bytes : 0;

    uint32_t size = graph->partitions[node->partition].size;

    return (long double)collective_sent_bytes(node->collective, size, (double)node->bytes) / size;
}

static int add_up_roles(struct work_graph *graph, struct role_sums *sums, struct error *err)
{
    long double bytes = 0;

    for (uint32_t rank = 0; rank < graph->ranks; rank++) {
        if (graph->role_of[rank] >= graph->ranks)
            return error_input(err, "rank %u has an unknown role", rank);
        sums[graph->role_of[rank]].ranks++;
    }
    for (const struct work_node *node = graph->nodes; node < graph->nodes + graph->node_count;
         node++) {
        bytes += sums[node->role].ranks * sent_by_each(graph, node);
        sums[node->role].ns += (double)node->ns;
        if (bytes > WORK_BYTES_MAX || (double)node->bytes > WORK_BYTES_MAX)
            return error_input(err, "the traffic adds up to more than the limit of 2^60 bytes");
        if (sums[node->role].ns > WORK_NS_MAX)
            return error_input(err, "a rank's compute adds up to more than the limit of 100 days");
    }
    graph->sent_bytes = (uint64_t)roundl(bytes);
    return 0;
}

int work_add_up(struct work_graph *graph, struct error *err)
{
    struct role_sums *sums = ARRAY_NEW(struct role_sums, graph->ranks);
    int rc = sums ? add_up_roles(graph, sums, err) : error_no_memory(err);

    free(sums);
    return rc;
}

static int index_graph(struct work_graph *graph, struct error *err)
{
    int rc = work_add_up(graph, err);

    if (rc == 0 && !(list_tags(graph) && index_roles(graph) && add_implied_waits(graph)))
        rc = error_no_memory(err);
    return rc < 0 ? rc : index_waits(graph, err);
}

int work_graph_finish(struct work_graph *graph, struct error *err)
{
    struct work_steps steps = {0};
    int rc = work_has_failed(graph) ? 0 : index_graph(graph, err);

    if (work_has_failed(graph)) {
        *err = graph->building->fault;
        rc = graph->building->failure;
    }
    work_building_free(graph);
    if (rc == 0)
        rc = work_steps_join(graph, RANKS_FOLDED, &steps, err);
    work_steps_free(&steps);
    return rc == -E2BIG ? -EINVAL : rc;
}

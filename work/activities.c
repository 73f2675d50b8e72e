#include "work/activities.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "work/building.h"

static bool add_allreduce(struct activity_list *list, struct activity activity)
{
    struct work_graph *graph = list->graph;
    uint32_t *ranks = ARRAY_NEW(uint32_t, activity.member_count);

    if (!ranks)
        return false;
    for (uint32_t i = 0; i < activity.member_count; i++)
        ranks[i] = activity.members[i];

    uint32_t size = sort_distinct(ranks, activity.member_count);
    uint64_t digest = work_digest_ranks(ranks, size);
    bool has_memory = true;

    activity.node.partition = number_map_get(&list->partitions, digest);
    if (size > 1 && activity.node.partition == NO_NUMBER) {
        activity.node.partition = work_add_groups(graph, NULL, ranks, size, 1);
        has_memory = number_map_put(&list->partitions, digest, activity.node.partition);
    }
    for (uint32_t i = 0; size > 1 && i < size; i++) {
        activity.node.role = ranks[i];
        work_add_node(graph, activity.node);
    }
    free(ranks);
    return has_memory;
}

static bool add_nodes(struct activity_list *list, struct activity activity)
{
    if (activity.node.kind == NODE_COLLECTIVE)
        return add_allreduce(list, activity);
    if (activity.node.kind != NODE_SEND) {
        work_add_node(list->graph, activity.node);
        return true;
    }

    uint64_t pair = (uint64_t)activity.node.role << 32 | activity.to;
    uint32_t last_tag = number_map_get(&list->last_tags, pair);

    activity.node.tag = last_tag == NO_NUMBER ? 0 : last_tag + 1;
    work_add_message(list->graph, activity.node, activity.to);
    return number_map_put(&list->last_tags, pair, activity.node.tag);
}

struct node_range {
    uint32_t first;
    uint32_t count;
};

static struct node_range nodes_of(const struct activity_list *list, uint32_t activity)
{
    uint32_t first = activity ? list->ends[activity - 1] : 0;

    return (struct node_range){first, list->ends[activity] - first};
}

/* NO_NODE if the rank has no part. */
static uint32_t part_of(const struct work_graph *graph, struct node_range range, uint32_t rank)
{
    if (range.count > 2) {
        struct work_group group = work_group_of(graph, graph->nodes[range.first].partition, rank);

        return group.ranks ? range.first + group.place : NO_NODE;
    }
    for (uint32_t node = range.first; node < range.first + range.count; node++)
        if (graph->nodes[node].role == rank)
            return node;
    return NO_NODE;
}

/* It walks the shorter range, and looks in the other. */
static void add_waits(struct work_graph *graph, struct node_range own, struct node_range awaited)
{
    for (uint32_t i = 0; i < MIN(own.count, awaited.count); i++) {
        uint32_t rank = graph->nodes[(own.count < awaited.count ? own : awaited).first + i].role;

        work_add_wait(graph, part_of(graph, own, rank), part_of(graph, awaited, rank));
    }
}

void activities_add(struct activity_list *list, struct activity activity, uint32_t *waits,
                    uint32_t wait_count)
{
    list->lacks_memory = list->lacks_memory || !list->graph ||
                         !ARRAY_RESERVE(list->ends, list->capacity, list->count + 1UL) ||
                         !add_nodes(list, activity);
    list->count++;
    if (list->lacks_memory)
        return;
    list->ends[list->count - 1] = list->graph->node_count;

    struct node_range own = nodes_of(list, list->count - 1);
    uint32_t distinct = sort_distinct(waits, wait_count);

    if (activity.node.kind == NODE_SEND)
        own.count = MIN(own.count, 1);
    for (uint32_t i = 0; i < distinct && !work_has_failed(list->graph); i++)
        add_waits(list->graph, own, nodes_of(list, waits[i]));
}

struct work_graph *activities_close(struct activity_list *list)
{
    free(list->ends);
    number_map_clear(&list->partitions);
    number_map_clear(&list->last_tags);
    if (!list->lacks_memory)
        return list->graph;
    work_graph_free(list->graph);
    return NULL;
}

int activities_check_size(uint64_t activities, uint64_t waits, struct error *err)
{
    if (activities > ACTIVITIES_MAX || waits > ACTIVITY_WAITS_MAX)
        return error_input(err, "the iteration is past the limit of %u activities or %u waits",
                           ACTIVITIES_MAX, ACTIVITY_WAITS_MAX);
    return 0;
}

static bool is_part_of_activity(const struct work_graph *graph, uint32_t number)
{
    const struct work_node *node = &graph->nodes[number];

    switch (node->kind) {
    case NODE_COMPUTE:
        return true;
    case NODE_COLLECTIVE:
        return node->collective == COLLECTIVE_ALLREDUCE && node->bytes &&
               graph->partitions[node->partition].size > 1;
    case NODE_SEND:
        return node->bytes && node->offset;
    case NODE_RECEIVE:
        return !work_waits(graph, number).count;
    case NODE_DELAY:
    case NODE_BARRIER:
        break;
    }
    return false;
}

bool work_is_activities(const struct work_graph *graph)
{
    for (uint32_t rank = 0; rank < graph->ranks; rank++)
        if (graph->role_of[rank] != rank)
            return false;
    for (uint32_t node = 0; node < graph->node_count; node++)
        if (!is_part_of_activity(graph, node))
            return false;
    return true;
}

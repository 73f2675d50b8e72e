#include "work/import/traces/trace_set.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/hash_text.h"

int trace_set_init(struct trace_set *set, struct error *err)
{
    *set = (struct trace_set){.texts = work_graph_create(1)};
    return set->texts ? 0 : error_no_memory(err);
}

void trace_set_free(struct trace_set *set)
{
    for (uint32_t i = 0; i < set->count; i++) {
        free(set->traces[i].nodes);
        free(set->traces[i].waits);
    }
    for (uint32_t i = 0; i < set->group_count; i++)
        free(set->groups[i].ranks);
    free(set->traces);
    free(set->groups);
    number_map_clear(&set->group_by_hash);
    work_graph_free(set->texts);
}

int trace_set_fault(const struct trace_set *set, struct error *err)
{
    if (!set->failure)
        return work_fault(set->texts, err);
    *err = set->fault;
    return set->failure;
}

int trace_set_add_rank(struct trace_set *set, uint32_t rank, const char *path, struct error *err)
{
    uint32_t text = work_text(set->texts, path);

    if (rank >= HOSTS_MAX)
        return error_input(err, "%s: its rank is past the limit of %d", path, HOSTS_MAX - 1);
    for (uint32_t i = 0; i < set->count; i++)
        if (set->traces[i].rank == rank)
            return error_input(err, "%s and %s are both of rank %u: give each set its own folder",
                               set->traces[i].path, path, rank);
    if (!ARRAY_RESERVE(set->traces, set->capacity, set->count + 1UL))
        return error_no_memory(err);
    set->traces[set->count++] = (struct rank_trace){.rank = rank, .path = set->texts->texts[text]};
    return trace_set_fault(set, err);
}

static bool can_add(struct trace_set *set, bool has_memory)
{
    if (!has_memory)
        set->failure = error_no_memory(&set->fault);
    else if (set->node_count == WORK_NODES_MAX || set->wait_count == WORK_WAITS_MAX)
        set->failure =
            error_input(&set->fault, "%s: the set is past the limit of %u nodes or %u waits",
                        set->traces[set->count - 1].path, WORK_NODES_MAX, WORK_WAITS_MAX);
    return !set->failure;
}

uint32_t trace_add_node(struct trace_set *set, struct work_node node)
{
    struct rank_trace *trace = &set->traces[set->count - 1];

    if (!can_add(set, ARRAY_RESERVE(trace->nodes, trace->node_capacity, trace->node_count + 1UL)))
        return NO_NODE;
    set->node_count++;
    trace->nodes[trace->node_count] = node;
    return trace->node_count++;
}

void trace_add_wait(struct trace_set *set, uint32_t node, uint32_t awaited)
{
    struct rank_trace *trace = &set->traces[set->count - 1];

    if (node == NO_NODE || awaited == NO_NODE ||
        !can_add(set, ARRAY_RESERVE(trace->waits, trace->wait_capacity, trace->wait_count + 1)))
        return;
    set->wait_count++;
    trace->waits[trace->wait_count++] = (struct trace_wait){node, awaited};
}

int trace_set_group(struct trace_set *set, const char *name, const uint32_t *ranks, uint32_t size,
                    struct error *err)
{
    uint64_t hash = hash_text(size, name);

    for (uint32_t i = 0; i < size; i++)
        hash = hash_add(hash, ranks[i]);

    uint32_t known = number_map_get(&set->group_by_hash, hash);

    if (known != NO_NUMBER)
        return (int)known;
    if (set->group_count == TRACE_GROUPS_MAX)
        return error_input(err, "there are more groups than the limit of %u", TRACE_GROUPS_MAX);

    uint32_t *copy = ARRAY_NEW(uint32_t, size);

    if (!copy || !ARRAY_RESERVE(set->groups, set->group_capacity, set->group_count + 1UL) ||
        !number_map_put(&set->group_by_hash, hash, set->group_count)) {
        free(copy);
        return error_no_memory(err);
    }
    for (uint32_t i = 0; i < size; i++)
        copy[i] = ranks[i];
    set->groups[set->group_count] = (struct trace_group){work_text(set->texts, name), copy, size};
    return (int)set->group_count++;
}

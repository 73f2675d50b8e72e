#include "work/side_by_side.h"

#include <stdlib.h>

#include "base/array.h"

/* Where the numbers of the job that is being added start, so that none meets another job's. */
struct numbering {
    uint32_t partition;
    uint32_t tag;
    uint32_t iteration;
};

static bool add_partitions(struct work_graph *joined, const struct placed_work *job)
{
    uint32_t *ranks = ARRAY_NEW(uint32_t, job->graph->ranks);

    for (uint32_t i = 0; ranks && i < job->graph->partition_count; i++) {
        const struct work_partition *partition = &job->graph->partitions[i];

        for (uint32_t at = 0; at < partition->size * partition->group_count; at++)
            ranks[at] = job->ranks[partition->ranks[at]];
        work_add_groups(joined, job->graph->texts[partition->name], ranks, partition->size,
                        partition->group_count);
    }

    bool has_memory = ranks;

    free(ranks);
    return has_memory;
}

static void add_node(struct work_graph *joined, const struct placed_work *job,
                     const struct numbering *first, uint32_t rank, const struct work_node *original)
{
    struct work_node node = *original;

    node.role = job->ranks[rank];
    node.ns *= job->scale;
    node.bytes *= job->scale;
    node.label = node.ops = NO_TEXT;
    /* Its waits already keep a stream's order. */
    node.stream = NO_TEXT;
    if (node_has_group(&node))
        node.partition += first->partition;
    if (node_has_peer(&node)) {
        node.offset =
            work_offset(joined, node.role, job->ranks[work_peer(job->graph, rank, original)]);
        node.tag = first->tag + work_message_context(job->graph, original);
    }
    work_add_node(joined, node);
}

static void add_rank(struct work_graph *joined, const struct placed_work *job,
                     const struct numbering *first, uint32_t rank)
{
    struct node_list role = work_role(job->graph, rank);
    uint32_t last_end = NO_NODE;

    for (uint32_t i = 0; i < job->iterations && !work_has_failed(joined); i++) {
        uint32_t base = joined->node_count;

        for (uint32_t place = 0; place < role.count; place++)
            add_node(joined, job, first, rank, &job->graph->nodes[role.nodes[place]]);

        uint32_t end = work_add_node(
            joined, (struct work_node){NODE_DELAY, job->ranks[rank], .tag = first->iteration + i,
                                       .label = work_text(joined, ITERATION_END_LABEL)});

        for (uint32_t place = 0; place < role.count; place++) {
            struct node_list waits = work_waits(job->graph, role.nodes[place]);

            for (uint32_t k = 0; k < waits.count; k++)
                work_add_wait(joined, base + place,
                              base + job->graph->place_in_role[waits.nodes[k]]);
            if (!waits.count)
                work_add_wait(joined, base + place, last_end);
            work_add_wait(joined, end, base + place);
        }
        last_end = end;
    }
}

int work_side_by_side(const struct placed_work *jobs, size_t count, uint32_t ranks,
                      struct work_graph **joined, struct error *err)
{
    struct numbering first = {0};

    *joined = work_graph_create(ranks);
    if (!*joined)
        return error_no_memory(err);
    for (const struct placed_work *job = jobs; job < jobs + count; job++) {
        first.partition = (*joined)->partition_count;
        if (!add_partitions(*joined, job))
            return error_no_memory(err);
        for (uint32_t rank = 0; rank < job->graph->ranks; rank++)
            add_rank(*joined, job, &first, rank);
        first.tag += MIN(job->graph->tag_count, WORK_CONTEXTS);
        first.iteration += job->iterations;
    }
    return work_graph_finish(*joined, err);
}

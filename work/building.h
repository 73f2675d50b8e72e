/* Private to graph.c, which builds a graph, and to the files that finish and join it. */
#ifndef WORK_BUILDING_H
#define WORK_BUILDING_H

#include "base/number_map.h"
#include "work/graph.h"
#include "work/traffic.h"

struct work_wait {
    uint32_t node;
    uint32_t awaited;
};

struct work_building {
    struct work_wait *waits;
    uint32_t wait_count;
    size_t wait_capacity;
    size_t node_capacity;
    size_t partition_capacity;
    size_t text_capacity;
    size_t note_capacity;
    struct number_map text_by_hash;
    struct map role_by_hash;
    uint32_t shared_nodes; /* the counts at the last work_share_role() */
    uint32_t shared_waits;
    int failure;
    struct error fault;
};

void work_building_free(struct work_graph *graph);

/* Sets sent_bytes, and holds the graph's sums to their limits. */
int work_add_up(struct work_graph *graph, struct error *err);

uint64_t work_digest_ranks(const uint32_t *ranks, uint32_t count);

/* The calls of a role that have one key stay in order. Other nodes have the key 0. */
struct keyed_node {
    uint64_t key;
    uint32_t node;
};

struct key_run {
    const struct keyed_node *first;
    uint32_t count;
};

static inline uint64_t group_key(uint32_t partition)
{
    return (uint64_t)partition + 1;
}

static inline uint64_t message_key(enum node_kind kind, uint32_t offset, uint32_t context)
{
    return (uint64_t)kind << 56 | (uint64_t)offset << 32 | context;
}

/* A rank's nodes with the lowest key that is at least @p key. None past the last. */
struct key_run work_key_run(const struct work_graph *graph, uint32_t rank, uint64_t key);

/* Such as: allreduce 'layer 3'. */
struct node_text {
    char text[112];
};

struct node_text node_describe(const struct work_graph *graph, uint32_t node);

#endif

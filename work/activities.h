/*
 * A way to write work for all ranks at once, as planners and task graphs do. An activity is one
 * rank's compute, both ends of a transfer, or a whole all-reduce. A rank starts its part in one
 * once its own part is over in each of those that it waits for; the others do not hold it back.
 * The receiver of a transfer waits for nothing. A group's all-reduces take turns.
 */
#ifndef WORK_ACTIVITIES_H
#define WORK_ACTIVITIES_H

#include "base/number_map.h"
#include "work/graph.h"

#define ACTIVITIES_MAX (1U << 20)
#define ACTIVITY_WAITS_MAX (1U << 24)

struct activity {
    struct work_node node; /* a compute, a send or a collective; its role is a rank */
    uint32_t to;           /* of a transfer */
    /* Of an all-reduce, in any order. They may repeat, and with only one it does nothing. */
    const uint32_t *members;
    uint32_t member_count;
};

/* Start with only the graph set, to a new one or to NULL for lack of memory. */
struct activity_list {
    struct work_graph *graph;
    uint32_t count;
    uint32_t *ends; /* past the last node of each */
    size_t capacity;
    struct number_map partitions; /* by their members */
    struct number_map last_tags;  /* by pair, so that no transfer waits for another unless told */
    bool lacks_memory;
};

/* @p waits are earlier activities, by their numbers from 0. It reorders them. */
void activities_add(struct activity_list *list, struct activity activity, uint32_t *waits,
                    uint32_t wait_count);

/* Frees the list. It gives the unfinished graph, or NULL for lack of memory. */
struct work_graph *activities_close(struct activity_list *list);

/* Refuses a list of this size if it is past the limits. */
int activities_check_size(uint64_t activities, uint64_t waits, struct error *err);

/* Whether finished work could have been written this way, with nothing lost. */
bool work_is_activities(const struct work_graph *graph);

#endif

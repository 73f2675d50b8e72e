/*
 * All ranks' graphs joined into one, in which the members of a group share their collective, and a
 * receive knows its send. Joining them is what proves that the work can run.
 */
#ifndef WORK_STEPS_H
#define WORK_STEPS_H

#include "work/classes.h"

/* A node as all the ranks of a class run it. A collective is one step for all who meet in it. */
struct work_step {
    uint32_t node;
    uint32_t rank; /* the first of the class */
    uint32_t send; /* of a receive: the step that it meets */
    uint32_t first_wait;
    uint32_t wait_count;
};

/* A step comes after its send and its waits, and otherwise by its place in its role. */
struct work_steps {
    const struct work_graph *graph;
    struct rank_classes classes;
    struct work_step *steps;
    uint32_t count;
    uint32_t *waits;
    uint32_t *first_of_class; /* in `of_node` */
    uint32_t *of_node;
};

/* -E2BIG past a graph's limits. work_steps_free() is safe after any result, and on zeroed steps. */
int work_steps_join(const struct work_graph *graph, enum folding folding, struct work_steps *steps,
                    struct error *err);
void work_steps_free(struct work_steps *steps);

/* Where a node of a rank's role stands among those of all classes. */
static inline uint32_t work_steps_slot(const struct work_steps *steps, uint32_t rank, uint32_t node)
{
    return steps->first_of_class[steps->classes.of_rank[rank]] + steps->graph->place_in_role[node];
}

static inline uint32_t work_step_of(const struct work_steps *steps, uint32_t rank, uint32_t node)
{
    return steps->of_node[work_steps_slot(steps, rank, node)];
}

/* When a step starts, given when earlier ones end. A receive ends then too. */
double work_step_start(const struct work_steps *steps, uint32_t step, const double *end_ns);

/* The time that the work takes on an infinitely fast network. */
int work_ideal_ns(const struct work_graph *graph, double *ns, struct error *err);

#endif

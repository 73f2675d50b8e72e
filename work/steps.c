/* A search in depth: a step is numbered once all that it waits for has been. */
#include "work/steps.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "work/building.h"
#include "work/partners.h"

/* In `of_node`, until a step has its number. */
#define UNSEEN UINT32_MAX
#define OPEN (UINT32_MAX - 1)
#define CYCLE_NODES_NAMED 5

/* An open step. What it waits for is on the stack from `first`, and is numbered up to `next`. */
struct visit {
    struct rank_node at;
    size_t first;
    size_t next;
};

struct joining {
    struct work_steps *steps;
    struct rank_node *partners;
    uint32_t *last_waiter; /* of each step, plus one */
    size_t wait_count;
    size_t wait_capacity;
    struct visit *visits;
    size_t depth;
    size_t visit_capacity;
    struct rank_node *stack;
    size_t stack_count;
    size_t stack_capacity;
};

static uint32_t slot_of(const struct joining *joining, struct rank_node at)
{
    return work_steps_slot(joining->steps, at.rank, at.node);
}

/* Leads round the parts of one step, which only a collective has more than one of. */
static struct rank_node next_part(const struct joining *joining, struct rank_node at)
{
    return node_has_group(&joining->steps->graph->nodes[at.node])
               ? joining->partners[slot_of(joining, at)]
               : at;
}

static void mark_parts(const struct joining *joining, struct rank_node at, uint32_t mark)
{
    for (; joining->steps->of_node[slot_of(joining, at)] != mark; at = next_part(joining, at))
        joining->steps->of_node[slot_of(joining, at)] = mark;
}

static bool push_waits(struct joining *joining, struct rank_node at)
{
    const struct work_graph *graph = joining->steps->graph;
    struct node_list waits = work_waits(graph, at.node);

    if (!ARRAY_RESERVE(joining->stack, joining->stack_capacity,
                       joining->stack_count + waits.count + 1))
        return false;
    if (graph->nodes[at.node].kind == NODE_RECEIVE)
        joining->stack[joining->stack_count++] = joining->partners[slot_of(joining, at)];
    for (uint32_t i = 0; i < waits.count; i++)
        joining->stack[joining->stack_count++] = (struct rank_node){at.rank, waits.nodes[i]};
    return true;
}

static bool open_step(struct joining *joining, struct rank_node at)
{
    struct rank_node part = at;

    if (!ARRAY_RESERVE(joining->visits, joining->visit_capacity, joining->depth + 1))
        return false;
    joining->visits[joining->depth++] =
        (struct visit){at, joining->stack_count, joining->stack_count};
    mark_parts(joining, at, OPEN);
    do {
        if (!push_waits(joining, part))
            return false;
        part = next_part(joining, part);
    } while (slot_of(joining, part) != slot_of(joining, at));
    return true;
}

static bool close_step(struct joining *joining)
{
    struct work_steps *steps = joining->steps;
    const struct rank_classes *classes = &steps->classes;
    const struct visit *visit = &joining->visits[--joining->depth];
    struct work_step step = {visit->at.node, classes->first_rank[classes->of_rank[visit->at.rank]],
                             .first_wait = (uint32_t)joining->wait_count};
    size_t at = visit->first;

    if (!ARRAY_RESERVE(steps->waits, joining->wait_capacity,
                       joining->wait_count + (visit->next - at) + 1))
        return false;
    if (steps->graph->nodes[step.node].kind == NODE_RECEIVE)
        step.send = steps->of_node[slot_of(joining, joining->stack[at++])];
    for (; at < visit->next; at++) {
        uint32_t awaited = steps->of_node[slot_of(joining, joining->stack[at])];

        if (joining->last_waiter[awaited] != steps->count + 1)
            steps->waits[step.first_wait + step.wait_count++] = awaited;
        joining->last_waiter[awaited] = steps->count + 1;
    }
    joining->wait_count += step.wait_count;
    joining->stack_count = visit->first;
    mark_parts(joining, visit->at, steps->count);
    steps->steps[steps->count++] = step;
    return true;
}

static int refuse_cycle(const struct joining *joining, struct rank_node again, struct error *err)
{
    const struct work_steps *steps = joining->steps;
    size_t first = joining->depth - 1;

    mark_parts(joining, again, UNSEEN);
    while (first > 0 && steps->of_node[slot_of(joining, joining->visits[first].at)] != UNSEEN)
        first--;
    error_format(err, "nodes wait in a cycle: ");
    for (size_t i = first; i < MIN(joining->depth, first + CYCLE_NODES_NAMED); i++)
        error_append(err, "rank %u's %s%s waits for ", joining->visits[i].at.rank,
                     node_describe(steps->graph, joining->visits[i].at.node).text,
                     i > first ? ", which" : "");
    if (joining->depth > first + CYCLE_NODES_NAMED)
        error_append(err, "%zu more, and those for ", joining->depth - first - CYCLE_NODES_NAMED);
    error_append(err, "rank %u's %s", again.rank, node_describe(steps->graph, again.node).text);
    return -EINVAL;
}

static int number_from(struct joining *joining, struct rank_node root, struct error *err)
{
    const uint32_t *of_node = joining->steps->of_node;
    bool has_memory = of_node[slot_of(joining, root)] != UNSEEN || open_step(joining, root);

    while (has_memory && joining->depth) {
        struct visit *visit = &joining->visits[joining->depth - 1];

        if (visit->next == joining->stack_count) {
            has_memory = close_step(joining);
            continue;
        }

        struct rank_node awaited = joining->stack[visit->next++];

        if (of_node[slot_of(joining, awaited)] == OPEN)
            return refuse_cycle(joining, awaited, err);
        if (of_node[slot_of(joining, awaited)] == UNSEEN)
            has_memory = open_step(joining, awaited);
    }
    return has_memory ? 0 : error_no_memory(err);
}

/*
 * The model breaks ties by this order. So it goes by place in a role, which every file keeps, and
 * not by how a reader happened to interleave the roles.
 */
static int number_steps(struct joining *joining, struct error *err)
{
    const struct work_graph *graph = joining->steps->graph;
    uint32_t count = joining->steps->classes.count;
    uint32_t *ranks = ARRAY_NEW(uint32_t, count); /* one of each class that has nodes left */
    int rc = 0;

    if (!ranks)
        return error_no_memory(err);
    memcpy(ranks, joining->steps->classes.first_rank, count * sizeof(*ranks));
    for (uint32_t place = 0; rc == 0 && count; place++) {
        uint32_t kept = 0;

        for (uint32_t i = 0; rc == 0 && i < count; i++) {
            struct node_list role = work_role(graph, ranks[i]);

            if (place == role.count)
                continue;
            rc = number_from(joining, (struct rank_node){ranks[i], role.nodes[place]}, err);
            ranks[kept++] = ranks[i];
        }
        count = kept;
    }
    free(ranks);
    return rc;
}

/* Returns how many there are. */
static int lay_out_slots(struct work_steps *steps, struct error *err)
{
    uint32_t slots = 0;
    uint64_t waits = 0;

    steps->first_of_class = ARRAY_NEW(uint32_t, steps->classes.count);
    if (!steps->first_of_class)
        return error_no_memory(err);
    for (uint32_t i = 0; i < steps->classes.count; i++) {
        struct node_list role = work_role(steps->graph, steps->classes.first_rank[i]);

        steps->first_of_class[i] = slots;
        slots += role.count;
        for (uint32_t at = 0; at < role.count; at++)
            waits += work_waits(steps->graph, role.nodes[at]).count;
        if (slots > WORK_NODES_MAX || waits > WORK_WAITS_MAX)
            return error_set(err, E2BIG,
                             "the ranks that differ are past the limit of %u nodes or %u waits",
                             WORK_NODES_MAX, WORK_WAITS_MAX);
    }
    return (int)slots;
}

int work_steps_join(const struct work_graph *graph, enum folding folding, struct work_steps *steps,
                    struct error *err)
{
    *steps = (struct work_steps){graph};

    int rc = rank_classes_find(graph, folding, &steps->classes) ? lay_out_slots(steps, err)
                                                                : error_no_memory(err);

    if (rc < 0)
        return rc;

    size_t slots = (size_t)rc;
    struct joining joining = {steps, ARRAY_NEW(struct rank_node, slots),
                              ARRAY_NEW(uint32_t, slots)};

    steps->steps = ARRAY_NEW(struct work_step, slots);
    steps->of_node = ARRAY_NEW(uint32_t, slots);
    rc = joining.partners && joining.last_waiter && steps->steps && steps->of_node
             ? 0
             : error_no_memory(err);
    if (rc == 0) {
        memset(joining.partners, UINT8_MAX, slots * sizeof(*joining.partners));
        memset(steps->of_node, UINT8_MAX, slots * sizeof(*steps->of_node));
        rc = partners_find(steps, joining.partners, err);
    }
    if (rc == 0)
        rc = number_steps(&joining, err);
    free(joining.partners);
    free(joining.last_waiter);
    free(joining.visits);
    free(joining.stack);
    return rc;
}

void work_steps_free(struct work_steps *steps)
{
    rank_classes_free(&steps->classes);
    free(steps->steps);
    free(steps->waits);
    free(steps->first_of_class);
    free(steps->of_node);
}

double work_step_start(const struct work_steps *steps, uint32_t step, const double *end_ns)
{
    const struct work_step *own = &steps->steps[step];
    double start = steps->graph->nodes[own->node].kind == NODE_RECEIVE ? end_ns[own->send] : 0;

    for (uint32_t i = 0; i < own->wait_count; i++)
        start = fmax(start, end_ns[steps->waits[own->first_wait + i]]);
    return start;
}

int work_ideal_ns(const struct work_graph *graph, double *ns, struct error *err)
{
    struct work_steps steps;
    int rc = work_steps_join(graph, RANKS_FOLDED, &steps, err);
    double *end_ns = ARRAY_NEW(double, steps.count);

    *ns = 0;
    if (rc == 0 && !end_ns)
        rc = error_no_memory(err);
    for (uint32_t i = 0; rc == 0 && i < steps.count; i++) {
        end_ns[i] =
            work_step_start(&steps, i, end_ns) + (double)graph->nodes[steps.steps[i].node].ns;
        *ns = fmax(*ns, end_ns[i]);
    }
    free(end_ns);
    work_steps_free(&steps);
    return rc;
}

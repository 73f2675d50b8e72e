#include "collectives/algorithms/tree_layout.h"

#include <math.h>
#include <stdlib.h>

#include "base/array.h"
#include "collectives/algorithms/tree_growth.h"
#include "fabric/lanes.h"

/* Attempts at growing trees, times the ranks: small groups get many, and large ones few. */
#define GROWTH_BUDGET 4096U
#define GROWTH_ATTEMPTS_MAX 256U

/* Lower is better, and the earlier field decides. */
struct layout_score {
    double peak; /* of struct lane_plan */
    uint64_t crossings;
    uint32_t depth;
};

static uint32_t first_tree_parent(uint32_t ranks, uint32_t rank)
{
    uint32_t bit = rank & -rank;

    if (rank == 0)
        return NO_RANK;
    return !(rank & 2 * bit) && rank + bit < ranks ? rank + bit : rank - bit;
}

/* The second tree is the first mirrored or shifted, so that inner ranks become leaves. */
uint32_t double_tree_parent(uint32_t ranks, uint32_t tree, uint32_t rank)
{
    if (tree == 0)
        return first_tree_parent(ranks, rank);

    bool mirrored = ranks % 2 == 0;
    uint32_t parent =
        first_tree_parent(ranks, mirrored ? ranks - 1 - rank : (rank + ranks - 1) % ranks);

    if (parent == NO_RANK)
        return NO_RANK;
    return mirrored ? ranks - 1 - parent : (parent + 1) % ranks;
}

/* Fills in all but the lanes. @p queue has room for every rank. Returns the tree's depth. */
static uint32_t link_tree(struct tree_pair *pair, uint32_t tree, const uint32_t *parents,
                          uint32_t ranks, uint32_t *queue)
{
    struct tree_node *nodes = pair->nodes[tree];
    uint32_t queued = 1;
    uint32_t depth = 0;

    for (uint32_t rank = 0; rank < ranks; rank++)
        nodes[rank] = (struct tree_node){.parent = parents[rank], .size = 1};
    for (uint32_t rank = 0; rank < ranks; rank++) {
        if (parents[rank] == NO_RANK)
            pair->roots[tree] = rank;
        else
            nodes[parents[rank]].children[nodes[parents[rank]].child_count++] = rank;
    }
    queue[0] = pair->roots[tree];
    for (uint32_t at = 0; at < queued; at++)
        for (uint32_t i = 0; i < nodes[queue[at]].child_count; i++)
            queue[queued++] = nodes[queue[at]].children[i];
    for (uint32_t at = queued - 1; at > 0; at--)
        nodes[parents[queue[at]]].size += nodes[queue[at]].size;
    for (uint32_t at = 0; at < queued; at++) {
        const struct tree_node *node = &nodes[queue[at]];
        uint32_t number = node->number + 1;

        for (uint32_t i = 0; i < node->child_count; i++) {
            nodes[node->children[i]].number = number;
            number += nodes[node->children[i]].size;
        }
    }
    for (uint32_t rank = queue[queued - 1]; parents[rank] != NO_RANK; rank = parents[rank])
        depth++;
    return depth;
}

static int choose_lanes(const struct group *group, struct tree_node *nodes, struct lane_plan *plan)
{
    for (uint32_t rank = 0; rank < group->ranks; rank++) {
        if (nodes[rank].parent == NO_RANK)
            continue;

        uint32_t parent_host = group->hosts[nodes[rank].parent];
        int up = lane_plan_add(plan, group->hosts[rank], parent_host);
        int down = lane_plan_add(plan, parent_host, group->hosts[rank]);

        if (up < 0 || down < 0)
            return -ENOMEM;
        nodes[rank].lane_up = (uint32_t)up;
        nodes[rank].lane_down = (uint32_t)down;
    }
    return 0;
}

/* Attempt 0 is the classic pair, and the others are grown along the circuits. */
static int lay_attempt(const struct group *group, uint32_t attempt, struct tree_pair *pair,
                       struct layout_score *score)
{
    uint32_t ranks = group->ranks;
    uint32_t *parents = ARRAY_NEW(uint32_t, (size_t)TREE_COUNT * ranks);
    uint32_t *queue = ARRAY_NEW(uint32_t, ranks);
    struct lane_plan plan;
    int rc = lane_plan_init(&plan, group->routes) && parents && queue ? 0 : -ENOMEM;

    *score = (struct layout_score){0};
    if (rc == 0 && attempt > 0)
        rc = trees_grow(group, attempt, parents);
    for (uint32_t tree = 0; tree < TREE_COUNT && rc == 0; tree++) {
        uint32_t *own = parents + (size_t)tree * ranks;

        for (uint32_t rank = 0; attempt == 0 && rank < ranks; rank++)
            own[rank] = double_tree_parent(ranks, tree, rank);

        uint32_t depth = link_tree(pair, tree, own, ranks, queue);

        rc = choose_lanes(group, pair->nodes[tree], &plan);
        *score = (struct layout_score){plan.peak, plan.crossings, MAX(depth, score->depth)};
    }
    lane_plan_free(&plan);
    free(parents);
    free(queue);
    return rc;
}

static bool is_better(struct layout_score a, struct layout_score b)
{
    if (a.peak != b.peak)
        return a.peak < b.peak;
    return a.crossings != b.crossings ? a.crossings < b.crossings : a.depth < b.depth;
}

static bool has_circuit_within(const struct group *group)
{
    for (uint32_t i = 0; i < group->fabric->circuit_count; i++) {
        const struct circuit *circuit = &group->fabric->circuits[i];

        if (group->rank_of[circuit->from.node] != NO_RANK &&
            !fabric_is_switch(group->fabric, circuit->to.node))
            return true;
    }
    return false;
}

int tree_pair_lay(const struct group *group, struct tree_pair *pair, struct error *err)
{
    uint32_t grown =
        has_circuit_within(group) ? CLAMP(GROWTH_BUDGET / group->ranks, 2, GROWTH_ATTEMPTS_MAX) : 0;
    struct layout_score best = {.peak = INFINITY};
    uint32_t best_attempt = 0;
    int rc = 0;

    for (uint32_t tree = 0; tree < TREE_COUNT; tree++) {
        pair->nodes[tree] = ARRAY_NEW(struct tree_node, group->ranks);
        if (!pair->nodes[tree])
            rc = -ENOMEM;
    }
    for (uint32_t attempt = 0; grown && attempt <= grown && rc == 0; attempt++) {
        struct layout_score score;

        rc = lay_attempt(group, attempt, pair, &score);
        if (is_better(score, best)) {
            best = score;
            best_attempt = attempt;
        }
    }
    if (rc == 0 && lay_attempt(group, best_attempt, pair, &best) == 0)
        return 0;
    tree_pair_free(pair);
    return error_no_memory(err);
}

void tree_pair_free(struct tree_pair *pair)
{
    for (uint32_t tree = 0; tree < TREE_COUNT; tree++)
        free(pair->nodes[tree]);
    *pair = (struct tree_pair){0};
}

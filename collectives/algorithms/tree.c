/*
 * Every collective is made of sweeps. A sweep crosses each edge of each tree once: inwards to one
 * rank, reducing, or outwards from it, copying. So it gives a rank one step for each of its edges.
 */
#include "collectives/algorithms/tree.h"

#define SWEEPS_PER_ROUND 16

struct sweep {
    uint32_t centre;
    uint32_t shard;
    bool inwards;
};

/* A node's edges are numbered children first, then the parent. */
static uint32_t edge_count(const struct tree_node *node)
{
    return node->child_count + (node->parent != NO_RANK);
}

static uint32_t steps_per_sweep(const struct tree_pair *pair, uint32_t rank)
{
    return edge_count(&pair->nodes[0][rank]) + edge_count(&pair->nodes[1][rank]);
}

static uint32_t edge_towards(const struct tree_node *nodes, uint32_t rank, uint32_t centre)
{
    uint32_t edge = 0;

    for (; edge < nodes[rank].child_count; edge++) {
        const struct tree_node *child = &nodes[nodes[rank].children[edge]];

        if (nodes[centre].number - child->number < child->size)
            break;
    }
    return edge;
}

static struct sweep sweep_of(const struct schedule *schedule, uint32_t tree, uint32_t number)
{
    const struct tree_pair *pair = schedule->plan;

    switch (schedule->collective) {
    case COLLECTIVE_ALLREDUCE:
        return (struct sweep){pair->roots[tree], 0, number == 0};
    case COLLECTIVE_BROADCAST:
    case COLLECTIVE_REDUCE:
        return (struct sweep){schedule->root, 0, schedule->collective == COLLECTIVE_REDUCE};
    default:
        return (struct sweep){number, number, schedule->collective == COLLECTIVE_REDUCESCATTER};
    }
}

static uint32_t tree_step_count(const struct schedule *schedule, uint32_t rank)
{
    uint32_t sweeps = schedule->collective == COLLECTIVE_ALLREDUCE
                          ? 2
                          : collective_shards(schedule->collective, schedule->ranks);

    return sweeps * steps_per_sweep(schedule->plan, rank);
}

static struct step tree_step(const struct schedule *schedule, uint32_t rank, uint32_t index)
{
    const struct tree_pair *pair = schedule->plan;
    uint32_t number = index / steps_per_sweep(pair, rank);
    uint32_t turn = index % steps_per_sweep(pair, rank);
    uint32_t tree = turn >= edge_count(&pair->nodes[0][rank]);
    const struct tree_node *nodes = pair->nodes[tree];
    const struct tree_node *node = &nodes[rank];
    struct sweep sweep = sweep_of(schedule, tree, number);

    turn -= tree ? edge_count(&pair->nodes[0][rank]) : 0;

    /* The edge towards the centre comes last on the way in, and first on the way out. */
    uint32_t inner = edge_towards(nodes, rank, sweep.centre);
    uint32_t edge = (inner + turn + sweep.inwards) % edge_count(node);
    bool sends = (rank != sweep.centre && edge == inner) == sweep.inwards;
    bool to_child = edge < node->child_count;
    const struct tree_node *lower = to_child ? &nodes[node->children[edge]] : node;
    enum step_kind arrival = sweep.inwards ? STEP_REDUCE : STEP_RECEIVE;

    return (struct step){
        .kind = sends ? STEP_SEND : arrival,
        .peer = to_child ? node->children[edge] : node->parent,
        .lane = sends == to_child ? lower->lane_down : lower->lane_up,
        .chunk = sweep.shard * TREE_COUNT + tree,
        .round = number / SWEEPS_PER_ROUND,
    };
}

void tree_schedule(struct schedule *schedule, const struct tree_pair *pair)
{
    schedule->plan = pair;
    schedule->pieces = TREE_COUNT;
    schedule->step_count = tree_step_count;
    schedule->step = tree_step;
}

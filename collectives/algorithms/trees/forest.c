/*
 * It grows each chunk's trees over the cheapest ways, at prices that rise with the load. Then, pass
 * after pass, it takes each chunk off the fabric, grows its trees anew and keeps the cheaper.
 */
#include "collectives/algorithms/trees/forest.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/random.h"
#include "collectives/algorithms/moves.h"
#include "fabric/flow/real_timers.h"

#define CHUNKS_MAX 128U
#define MOVES_MAX (1U << 15)
/* Fewer trees than this cannot keep a host's ports busy. */
#define PIECES_LEAST 8U
/* Passes are as many as this much work allows. */
#define WORK_MAX (1U << 21)
#define PASSES_MAX 20U
/* An all-reduce with few chunks tries about this many roots in each pass. */
#define ROOTS_PER_PASS 16U
#define NO_WAY UINT32_MAX

/* The way by which a rank hangs on its parent. */
struct branch {
    uint32_t way;
    uint32_t depth;
};

/* Ways by the rank at one of their ends. */
struct way_index {
    uint32_t *first; /* each rank's, and one more */
    uint32_t *ways;
};

/* A rank, while a tree grows. */
struct tree_rank {
    bool joined;
    double least;      /* of its ways' prices */
    double arrival_ns; /* of the first frame, from or at the root */
    uint32_t best;
};

struct forest {
    const struct schedule *schedule;
    struct ways *ways;
    uint32_t ranks;
    uint32_t chunks;
    uint32_t sweeps; /* trees for each chunk: one inwards if it reduces, then one if it copies */
    double latency_weight; /* of one rank's arrival in one tree */
    struct random random;
    struct way_index by_sender;
    struct way_index by_receiver;
    struct branch *branches; /* [chunk][sweep][rank], and those of a chunk on trial */
    double *arrivals_ns;     /* summed, for each chunk */
    double *prices;          /* of each way, or less if it has since risen */
    struct tree_rank *tree_ranks;
    struct timers cheapest;
};

static bool is_inwards(const struct forest *forest, uint32_t sweep)
{
    return sweep == 0 && collective_reduces(forest->schedule->collective);
}

static struct branch *trees_of(const struct forest *forest, uint32_t chunk)
{
    return forest->branches + (size_t)chunk * forest->sweeps * forest->ranks;
}

static uint32_t parent_on(const struct forest *forest, uint32_t way, bool inwards)
{
    return inwards ? forest->ways->items[way].to : forest->ways->items[way].from;
}

static double arrival_by(const struct forest *forest, uint32_t way, bool inwards)
{
    return forest->tree_ranks[parent_on(forest, way, inwards)].arrival_ns +
           ways_trip_ns(forest->ways, way);
}

/*
 * Every rank must pay its least price, so only what is above that counts. A rank whose best way is
 * from a rank that has not joined then waits for that one, as in Edmonds' algorithm.
 */
static void offer(struct forest *forest, uint32_t way, bool inwards)
{
    uint32_t child = parent_on(forest, way, !inwards);
    struct tree_rank *own = &forest->tree_ranks[child];

    if (own->joined || !forest->tree_ranks[parent_on(forest, way, inwards)].joined)
        return;

    double key = forest->prices[way] - own->least +
                 forest->latency_weight * arrival_by(forest, way, inwards);

    if ((union real_key){.real = key}.bits < timers_get(&forest->cheapest, child)) {
        own->best = way;
        real_timers_set(&forest->cheapest, child, key);
    }
}

static void offer_all(struct forest *forest, const struct way_index *index, uint32_t rank,
                      bool inwards)
{
    for (uint32_t i = index->first[rank]; i < index->first[rank + 1]; i++)
        offer(forest, index->ways[i], inwards);
    forest->ways->work += (index->first[rank + 1] - index->first[rank]) / 2;
}

/* Loads the tree onto the fabric. Returns its price, and adds to the sum of arrivals. */
static double grow_tree(struct forest *forest, uint32_t root, bool inwards, struct branch *tree,
                        double *arrivals_ns)
{
    const struct way_index *by_parent = inwards ? &forest->by_receiver : &forest->by_sender;
    const struct way_index *by_child = inwards ? &forest->by_sender : &forest->by_receiver;
    double total = 0;
    uint32_t child;
    double key;

    for (uint32_t rank = 0; rank < forest->ranks; rank++)
        forest->tree_ranks[rank] = (struct tree_rank){.joined = rank == root, .least = INFINITY};
    for (uint32_t way = 0; way < forest->ways->count; way++) {
        struct tree_rank *own = &forest->tree_ranks[parent_on(forest, way, !inwards)];

        forest->prices[way] = ways_price(forest->ways, way);
        own->least = MIN(own->least, forest->prices[way]);
    }
    tree[root] = (struct branch){NO_WAY, 0};
    offer_all(forest, by_parent, root, inwards);
    while (real_timers_first(&forest->cheapest, &child, &key)) {
        struct tree_rank *own = &forest->tree_ranks[child];
        uint32_t way = own->best;
        double price = ways_price(forest->ways, way);

        timers_set(&forest->cheapest, child, TIME_NEVER);
        /* Another edge of this tree has since taken one of its circuits. */
        if (price > forest->prices[way]) {
            forest->prices[way] = price;
            offer_all(forest, by_child, child, inwards);
            continue;
        }
        own->joined = true;
        own->arrival_ns = arrival_by(forest, way, inwards);
        tree[child] = (struct branch){way, tree[parent_on(forest, way, inwards)].depth + 1};
        total += price;
        *arrivals_ns += own->arrival_ns;
        ways_load(forest->ways, way, 1);
        offer_all(forest, by_parent, child, inwards);
    }
    return total;
}

/* Puts a chunk's trees on the fabric or takes them off. Returns what they then cost to put back. */
static double load_trees(struct forest *forest, const struct branch *trees, double chunks)
{
    double total = 0;

    for (uint32_t i = 0; i < forest->sweeps * forest->ranks; i++) {
        if (trees[i].way == NO_WAY)
            continue;
        ways_load(forest->ways, trees[i].way, chunks);
        total += chunks < 0 ? ways_price(forest->ways, trees[i].way) : 0;
    }
    return total;
}

static uint32_t choose_root(struct forest *forest, uint32_t chunk, uint32_t pass, uint32_t attempt)
{
    const struct schedule *schedule = forest->schedule;
    uint32_t root = 0;

    if (collective_has_root(schedule->collective))
        return schedule->root;
    if (schedule->collective != COLLECTIVE_ALLREDUCE)
        return chunk / schedule->pieces;
    if (attempt > 0 || pass % 2)
        return random_below(&forest->random, forest->ranks);
    if (pass == 0)
        return (uint32_t)((uint64_t)chunk * forest->ranks / forest->chunks);
    while (trees_of(forest, chunk)[root].way != NO_WAY)
        root++;
    return root;
}

static void regrow(struct forest *forest, uint32_t chunk, uint32_t pass)
{
    struct branch *kept = trees_of(forest, chunk);
    struct branch *trial = trees_of(forest, forest->chunks);
    uint32_t attempts =
        forest->sweeps > 1 && pass > 0 ? DIV_ROUND_UP(ROOTS_PER_PASS, forest->chunks) : 1;
    double least =
        pass ? load_trees(forest, kept, -1) + forest->latency_weight * forest->arrivals_ns[chunk]
             : INFINITY;

    for (uint32_t attempt = 0; attempt < attempts; attempt++) {
        uint32_t root = choose_root(forest, chunk, pass, attempt);
        double arrivals_ns = 0;
        double cost = 0;

        for (uint32_t sweep = 0; sweep < forest->sweeps; sweep++)
            cost += grow_tree(forest, root, is_inwards(forest, sweep),
                              trial + (size_t)sweep * forest->ranks, &arrivals_ns);
        load_trees(forest, trial, -1);
        cost += forest->latency_weight * arrivals_ns;
        if (cost < least) {
            least = cost;
            forest->arrivals_ns[chunk] = arrivals_ns;
            memcpy(kept, trial, (size_t)forest->sweeps * forest->ranks * sizeof(*kept));
        }
    }
    load_trees(forest, kept, 1);
}

static void pack(struct forest *forest)
{
    uint32_t passes = PASSES_MAX;

    for (uint32_t pass = 0; pass < passes; pass++) {
        for (uint32_t turn = 0; turn < forest->chunks; turn++) {
            uint32_t blocks = forest->chunks / forest->schedule->pieces;

            ways_sharpen(forest->ways, pass, passes);
            /* Blocks take turns, so that none has the pick of the circuits. */
            regrow(forest, turn % blocks * forest->schedule->pieces + turn / blocks, pass);
        }
        if (pass == 0)
            passes = (uint32_t)CLAMP(WORK_MAX / (forest->ways->work + 1), 2, PASSES_MAX);
    }
}

static void add_moves(struct forest *forest, struct move_plan *plan)
{
    for (uint32_t tree = 0; tree < forest->chunks * forest->sweeps; tree++) {
        const struct branch *branches = forest->branches + (size_t)tree * forest->ranks;
        bool inwards = is_inwards(forest, tree % forest->sweeps);

        for (uint32_t rank = 0; rank < forest->ranks; rank++) {
            uint32_t way = branches[rank].way;

            if (way != NO_WAY)
                moves_add(inwards ? &plan->reducing : &plan->copying,
                          (struct move){.round = (uint16_t)(branches[rank].depth - 1),
                                        .from = (uint16_t)forest->ways->items[way].from,
                                        .to = (uint16_t)forest->ways->items[way].to,
                                        .lane = ways_take_lane(forest->ways, way, ROUTE_LANES),
                                        .chunk = tree / forest->sweeps});
        }
    }
    plan->is_pipeline = true;
    moves_order(plan, forest->ranks);
}

static bool index_ways(const struct forest *forest, bool by_receiver, struct way_index *index)
{
    *index = (struct way_index){ARRAY_NEW(uint32_t, (size_t)forest->ranks + 1),
                                ARRAY_NEW(uint32_t, forest->ways->count)};
    if (!index->first || !index->ways)
        return false;
    for (uint32_t way = 0; way < forest->ways->count; way++)
        index->first[parent_on(forest, way, by_receiver)]++;
    for (uint32_t rank = 0; rank < forest->ranks; rank++)
        index->first[rank + 1] += index->first[rank];
    for (uint32_t way = forest->ways->count; way-- > 0;)
        index->ways[--index->first[parent_on(forest, way, by_receiver)]] = way;
    return true;
}

static uint32_t sweeps_of(enum collective collective)
{
    return (uint32_t)collective_reduces(collective) + collective_copies(collective);
}

uint32_t forest_pieces(enum collective collective, uint32_t ranks)
{
    uint32_t blocks = collective_blocks(collective, ranks);
    uint32_t chunks = CLAMP(MOVES_MAX / sweeps_of(collective) / ranks, PIECES_LEAST, CHUNKS_MAX);

    return MAX(chunks / blocks, 1);
}

uint64_t forest_transfers(const struct schedule *schedule)
{
    return schedule_chunks(schedule) * sweeps_of(schedule->collective) * (schedule->ranks - 1);
}

int forest_schedule(struct schedule *schedule, struct ways *ways, const struct way_goal *goal,
                    struct error *err)
{
    uint32_t ranks = schedule->ranks;
    uint32_t chunks = (uint32_t)schedule_chunks(schedule);
    uint32_t sweeps = sweeps_of(schedule->collective);
    struct move_plan *plan = moves_start(schedule, (size_t)chunks * (ranks - 1));
    struct forest forest = {
        .schedule = schedule,
        .ways = ways,
        .ranks = ranks,
        .chunks = chunks,
        .sweeps = sweeps,
        .latency_weight = goal->latency_weight / chunks / ranks,
        .random = {goal->seed},
        .branches = ARRAY_NEW(struct branch, ((size_t)chunks + 1) * sweeps * ranks),
        .arrivals_ns = ARRAY_NEW(double, chunks),
        .prices = ARRAY_NEW(double, ways->count),
        .tree_ranks = ARRAY_NEW(struct tree_rank, ranks),
    };
    bool ready = plan && forest.branches && forest.arrivals_ns && forest.prices &&
                 forest.tree_ranks && index_ways(&forest, false, &forest.by_sender) &&
                 index_ways(&forest, true, &forest.by_receiver) &&
                 timers_init(&forest.cheapest, ranks);

    if (ready && ranks > 1) {
        ways_start(ways, goal, schedule->pieces);
        pack(&forest);
        add_moves(&forest, plan);
    }
    free(forest.by_sender.first);
    free(forest.by_sender.ways);
    free(forest.by_receiver.first);
    free(forest.by_receiver.ways);
    free(forest.branches);
    free(forest.arrivals_ns);
    free(forest.prices);
    free(forest.tree_ranks);
    timers_free(&forest.cheapest);
    return ready ? 0 : error_no_memory(err);
}

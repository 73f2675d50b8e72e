/* Finds the fastest schedule for a request, by the flow model. */
#include <math.h>

#include "collectives/algorithms/bfb.h"
#include "collectives/algorithms/bound.h"
#include "collectives/algorithms/catalog_state.h"
#include "collectives/algorithms/direct_lanes.h"
#include "collectives/algorithms/price.h"
#include "collectives/algorithms/transfers.h"
#include "collectives/algorithms/trees/forest.h"
#include "fabric/graph/wire.h"

/* A later candidate, which has more to set up, must take less than this share of the time. */
#define MARGIN 0.99
/* Headers take about 1%, so nothing can win once a time is this near the bound. */
#define UNBEATABLE 1.02

/*
 * A candidate that takes the model more transfers than this is priced only if it promises to win by
 * a margin. That starts at nothing and grows with the transfers, so times have no step at any size.
 */
#define EFFORT_FREE (1U << 18)
#define MARGIN_PER_DOUBLING 0.2

/* Past this, trees and bfb that ignore which GPUs share a host are not worth laying. */
#define FLAT_GPUS_MAX 32
/* A forest is laid for part of a fabric only if it could gain this much. */
#define GROUP_FOREST_GAIN 1.25

/* Schedules are laid for a size in several ways, until they have had this many transfers. */
#define LAID_TRANSFERS_MAX (1U << 15)
#define PIECE_BYTES_LEAST 512U
#define PIECES_STEP 3U
#define WEIGHTS 3
#define SMALL_LATENCIES 4

/* With nothing shaped, about what the hosts take for each crossing. Only the proportions matter. */
#define HOST_WAIT_NS 25e3
#define HOST_FRAME_NS 500.0
#define HOST_BYTE_NS 0.1

struct contest {
    struct catalog *catalog;
    struct schedule_request request;
    struct bound_parts bound;
    double latency_ns; /* of the farthest way that data must go, there and back for an all-reduce */
    struct winner *winner;
    double least_ns; /* the winner's */
    struct error *err;
};

/* The longest chain of waits, or else all the work, since either hides the other. */
static double host_time_ns(const struct fabric *fabric, const struct price *price)
{
    double work_ns = HOST_FRAME_NS * (double)price->frames;

    for (uint32_t i = 0; i < fabric->circuit_count; i++)
        work_ns += HOST_BYTE_NS * (double)price->circuit_bytes[i];
    return fmax(HOST_WAIT_NS * (double)price->chain_crossings, work_ns);
}

static int time_schedule(const struct contest *contest, const struct schedule *schedule,
                         double *time_ns)
{
    const struct catalog *catalog = contest->catalog;
    struct sized_schedule sized = {schedule, contest->request.block_elements,
                                   contest->request.element_bytes};
    struct price price;
    int rc = price_run(
        catalog->group.routes,
        &(struct price_request){&sized, 1, .costs = catalog->costs, .limit_ns = contest->least_ns},
        &price, contest->err);

    if (rc < 0)
        return rc;
    *time_ns = price.time_ns;
    if (catalog->is_unshaped)
        *time_ns += host_time_ns(catalog->group.fabric, &price);
    price_free(&price);
    return 0;
}

/* Keeps the candidate if it is the fastest so far, and frees the plan of whichever loses. */
static void enter(struct contest *contest, struct winner candidate, double time_ns)
{
    struct winner loser = candidate;
    bool is_rival = contest->winner->laid.step && candidate.laid.step;

    if (time_ns < contest->least_ns * (is_rival ? 1 : MARGIN)) {
        loser = *contest->winner;
        *contest->winner = candidate;
        contest->least_ns = time_ns;
    }
    schedule_free_plan(&loser.laid);
}

static bool is_decided(const struct contest *contest)
{
    return !contest->catalog->is_unshaped &&
           contest->least_ns <=
               UNBEATABLE * fmax(contest->bound.sending_ns, contest->bound.reach_ns);
}

/* @p crossings is how many times the candidate's data must make the farthest way. */
static bool is_promising(const struct contest *contest, uint64_t effort, double crossings)
{
    double margin = 1;

    if (effort <= EFFORT_FREE || contest->least_ns == INFINITY)
        return true;
    for (; effort >= 2 * EFFORT_FREE; effort /= 2)
        margin += MARGIN_PER_DOUBLING;
    margin += MARGIN_PER_DOUBLING * ((double)effort / EFFORT_FREE - 1);
    return !contest->catalog->is_unshaped &&
           (contest->bound.sending_ns + crossings * contest->latency_ns) * margin <
               contest->least_ns;
}

/* A tree over switches is as deep as the ranks have bits, of which about half cross the whole way.
 */
static double tree_crossings(const struct group *group)
{
    return forest_is_routed(group) ? (32 - __builtin_clz(group->ranks)) / 2.0 : 1;
}

static int try_made(struct contest *contest, enum algo algo, uint32_t floor)
{
    struct schedule_request request = contest->request;
    const struct schedule *schedule;
    double time_ns;

    request.algo = algo;

    struct schedule wanted = catalog_describe(contest->catalog, &request);
    int rc = catalog_make(contest->catalog, wanted, floor, &schedule, contest->err);

    if (rc < 0)
        return rc == -ENETUNREACH ? 0 : rc;
    /* Double trees have twice the transfers of bfb, and are no faster where those are many. */
    if (algo == ALGO_TREE && price_effort(schedule) > EFFORT_FREE)
        return 0;
    rc = time_schedule(contest, schedule, &time_ns);
    if (rc == 0)
        enter(contest, (struct winner){wanted.algo, floor}, time_ns);
    return rc;
}

static int try_bfb(struct contest *contest)
{
    const struct catalog *catalog = contest->catalog;
    struct schedule_request request = contest->request;
    int rc = 0;

    request.algo = ALGO_BFB;

    struct schedule wanted = catalog_describe(catalog, &request);
    uint64_t effort = MAX(bfb_transfers(&wanted), (uint64_t)wanted.ranks * wanted.ranks);
    bool is_priced = effort < TRANSFERS_MAX ||
                     (wanted.ranks <= BFB_RANKS_MAX && !fabric_calendar(catalog->group.fabric));

    /* Asked for by name, it runs even if the model cannot price it. */
    if (contest->request.algo == ALGO_BFB)
        *contest->winner = (struct winner){ALGO_BFB, catalog->floor_count - 1};
    for (uint32_t floor = 0; rc == 0 && floor < catalog->floor_count; floor++)
        if (is_priced && !is_decided(contest) && is_promising(contest, effort, 1))
            rc = try_made(contest, ALGO_BFB, floor);
    return rc;
}

/* The search for the best way to lay a schedule. */
struct laying {
    struct schedule wanted;
    struct ways *ways;
    uint32_t attempts;
    uint64_t transfers; /* of all those */
    double least_ns;
    uint32_t best_pieces;
};

/* Lays a schedule with this many pieces, once for each weight of latency. */
static int try_pieces(struct contest *contest, struct laying *laying, uint32_t pieces,
                      const double *weights, size_t count)
{
    struct way_goal goal = {contest->request.block_elements * contest->request.element_bytes,
                            contest->latency_ns};

    for (size_t i = 0; i < count && laying->transfers < LAID_TRANSFERS_MAX && !is_decided(contest);
         i++) {
        struct winner candidate = {laying->wanted.algo, .laid = laying->wanted};
        double time_ns = INFINITY;

        candidate.laid.pieces = pieces;
        goal.latency_weight = weights[i];
        goal.seed = laying->attempts++;

        int rc = (candidate.algo == ALGO_FOREST ? forest_schedule : direct_lanes_schedule)(
            &candidate.laid, laying->ways, &goal, contest->err);

        if (rc == 0) {
            laying->transfers += transfers_count(&candidate.laid);
            rc = time_schedule(contest, &candidate.laid, &time_ns);
        }
        enter(contest, candidate, time_ns);
        if (rc < 0)
            return rc;
        if (time_ns < laying->least_ns) {
            laying->least_ns = time_ns;
            laying->best_pieces = pieces;
        }
    }
    return 0;
}

/*
 * Starts with many pieces, and goes on to fewer while that helps, or while latency counts. The
 * laying of a few small chunks is partly luck, so where rates differ it then tries again near the
 * best.
 */
static int try_laid(struct contest *contest, struct schedule wanted, struct ways *ways)
{
    static const double first_weights[WEIGHTS] = {1, 6, 0.15};
    static const double second_weights[WEIGHTS] = {2.5, 0.5, 15};
    uint64_t block_bytes = contest->request.block_elements * contest->request.element_bytes;
    uint32_t most = (uint32_t)CLAMP(block_bytes / PIECE_BYTES_LEAST, 1, wanted.pieces);
    bool is_small = contest->bound.sending_ns < SMALL_LATENCIES * contest->latency_ns;
    bool is_mixed = routes_are_mixed(ways->group->routes) && !ways->group->fabric->of_hosts;
    struct laying laying = {wanted, ways, .least_ns = INFINITY};
    int rc;

    for (uint32_t pieces = most;; pieces = DIV_ROUND_UP(pieces, PIECES_STEP)) {
        rc = try_pieces(contest, &laying, pieces, first_weights, is_mixed ? WEIGHTS : 1);
        if (rc < 0 || pieces == 1 || (laying.best_pieces != pieces && !is_small))
            break;
    }
    if (rc < 0 || !laying.best_pieces)
        return rc;
    if (!is_mixed)
        return try_pieces(contest, &laying, laying.best_pieces, first_weights + 1, WEIGHTS - 1);

    uint32_t best = laying.best_pieces;
    const uint32_t nearby[] = {best, DIV_ROUND_UP(3 * best, 5),
                               MIN(DIV_ROUND_UP(5 * best, 3), most)};

    for (size_t i = 0; rc == 0 && i < ARRAY_SIZE(nearby); i++)
        rc = try_pieces(contest, &laying, nearby[i], second_weights, WEIGHTS);
    return rc;
}

/* By the circuits that its ways have, which for part of a fabric may be far fewer than the bound's.
 */
static bool forest_may_win(const struct contest *contest, struct schedule wanted,
                           const struct ways *ways)
{
    double block_bytes = (double)contest->request.block_elements * contest->request.element_bytes;

    wanted.pieces = 1;

    double sending_ns = fmax(contest->bound.sending_ns,
                             (double)forest_transfers(&wanted) * block_bytes / ways->sending_rate);

    return contest->least_ns > (group_is_whole(ways->group)
                                    ? UNBEATABLE * sending_ns + contest->latency_ns / 2
                                    : GROUP_FOREST_GAIN * (sending_ns + 2 * contest->latency_ns));
}

static int try_forest(struct contest *contest)
{
    const struct group *group = &contest->catalog->group;
    struct schedule_request request = contest->request;
    struct ways ways = {group};

    request.algo = ALGO_FOREST;

    struct schedule wanted = catalog_describe(contest->catalog, &request);
    uint64_t effort = forest_transfers(&wanted);

    if (effort > TRANSFERS_MAX && contest->request.algo == ALGO_FOREST)
        return error_input(contest->err, "a forest for %s on %u ranks has over %u transfers",
                           collective_name(request.collective), group->ranks, TRANSFERS_MAX);
    if (effort > TRANSFERS_MAX)
        return 0;
    /* Ways through switches take a search for each rank, and a search is quicker than a transfer.
     */
    if (forest_is_routed(group))
        effort = MAX(effort, (uint64_t)group->ranks * group->fabric->circuit_count / 8);
    if (!is_promising(contest, effort, tree_crossings(group)))
        return 0;

    int rc = forest_find_ways(&ways) ? 0 : error_no_memory(contest->err);

    if (rc == 0 && (contest->least_ns == INFINITY || forest_may_win(contest, wanted, &ways)))
        rc = try_laid(contest, wanted, &ways);
    ways_free(&ways);
    return rc;
}

/* Of a hierarchical schedule whose hosts cut each block into @p shares. */
static uint64_t hierarchy_effort(const struct contest *contest, uint32_t shares)
{
    struct schedule wanted = catalog_describe(contest->catalog, &contest->request);

    wanted.pieces = hierarchy_pieces(&contest->catalog->by_host, wanted.collective, shares);
    return forest_transfers(&wanted);
}

static bool is_worth_making(const struct contest *contest, uint32_t shares, double crossings)
{
    uint64_t effort = hierarchy_effort(contest, shares);

    return effort <= TRANSFERS_MAX && !is_decided(contest) &&
           is_promising(contest, effort, crossings);
}

/* Prices one algorithm among the hosts. On rails it is asked for with the fewest pieces. */
static int try_over(struct contest *contest, enum algo algo, bool on_rails)
{
    struct catalog *catalog = contest->catalog;
    const struct host_group *by_host = &catalog->by_host;
    struct schedule_request request = contest->request;
    uint32_t hosts = by_host->hosts.ranks;
    uint32_t copies = on_rails ? catalog->rails.count : 1;
    double crossings = algo == ALGO_RING   ? hosts / 4.0
                       : algo == ALGO_TREE ? tree_crossings(&by_host->hosts)
                                           : 1;
    const struct schedule *schedule;
    double time_ns;

    request.algo = ALGO_HIERARCHICAL;

    struct schedule wanted = catalog_describe(catalog, &request);
    bool has_parts =
        request.collective == COLLECTIVE_ALLREDUCE && (algo == ALGO_RING || algo == ALGO_BFB);

    if (!is_worth_making(contest, copies * (has_parts ? hosts : 1), crossings))
        return 0;
    request.algo = algo;
    request.root = host_group_host_of(by_host, wanted.root);
    if (collective_blocks(request.collective, hosts) > 1)
        request.block_elements *= by_host->most_members;
    if (on_rails)
        request.block_elements = 0;

    int rc = catalog_get(catalog->of_hosts, &request, &schedule, contest->err);

    if (rc < 0 || !is_worth_making(contest, copies * schedule->pieces, crossings))
        return rc;
    rc = catalog_make_over(catalog, wanted, schedule, on_rails, &schedule, contest->err);
    if (rc == 0)
        rc = time_schedule(contest, schedule, &time_ns);
    if (rc == 0) {
        struct winner candidate = {ALGO_HIERARCHICAL, .laid = *schedule};

        candidate.laid.free_plan = NULL;
        enter(contest, candidate, time_ns);
    }
    return rc;
}

/* Rails that are alike each run a one-port algorithm. Else the hosts' own contest decides. */
static int try_hierarchies(struct contest *contest)
{
    struct catalog *catalog = contest->catalog;
    bool on_rails = catalog->rails.count > 0;
    int rc = 0;

    if (collective_blocks(contest->request.collective, catalog->group.ranks) == 1)
        rc = try_over(contest, ALGO_TREE, on_rails);
    if (rc == 0 && on_rails)
        rc = try_over(contest, ALGO_RING, true);
    if (rc == 0 && on_rails)
        rc = try_over(contest, ALGO_BFB, true);
    if (rc == 0 && (!on_rails || catalog->of_hosts->floor_count > 1))
        rc = try_over(contest, ALGO_AUTO, false);
    if (rc == 0 && contest->least_ns == INFINITY)
        return error_input(contest->err, "hierarchical %s on %u ranks has over %u transfers",
                           collective_name(contest->request.collective), catalog->group.ranks,
                           TRANSFERS_MAX);
    return rc;
}

static int try_direct(struct contest *contest)
{
    struct catalog *catalog = contest->catalog;
    struct schedule wanted = catalog_describe(catalog, &contest->request);
    const struct schedule *plain;
    struct ways ways = {&catalog->group};
    int rc = try_made(contest, ALGO_DIRECT, 0);

    if (rc == 0)
        rc = catalog_make(catalog, wanted, 0, &plain, contest->err);
    /* An optical switch chooses each frame's port itself. */
    if (rc < 0 || is_decided(contest) || fabric_calendar(catalog->group.fabric))
        return rc;
    wanted.pieces = direct_lanes_pieces(&catalog->group, wanted.collective);
    rc = direct_lanes_find_ways(&ways, plain) ? try_laid(contest, wanted, &ways)
                                              : error_no_memory(contest->err);
    ways_free(&ways);
    return rc;
}

/* Work has many groups, so a forest is laid for one only where the others are known to be weak. */
static bool wants_forest(const struct contest *contest, bool has_levels)
{
    const struct catalog *catalog = contest->catalog;

    /* A forest is laid on paths, and between hosts a changing fabric has none that last. */
    if (catalog->is_unshaped || catalog->group.fabric->calendar || is_decided(contest))
        return false;
    return group_is_whole(&catalog->group) ||
           (!has_levels &&
            (catalog->floor_count > 1 || collective_has_root(contest->request.collective)));
}

/* The simplest come first. Where bfb is costly it comes last, as it may then not be needed. */
static int try_all(struct contest *contest)
{
    const struct catalog *catalog = contest->catalog;
    uint64_t ranks = catalog->group.ranks;
    bool is_whole = group_is_whole(&catalog->group);
    /* With one GPU of each host, on one rail, it has but one level. */
    bool has_levels =
        catalog->of_hosts && (catalog->by_host.most_members > 1 || catalog->rails.count != 1);
    bool tries_flat = !has_levels || (is_whole && ranks <= FLAT_GPUS_MAX);
    bool bfb_is_last = 2 * ranks * ranks > EFFORT_FREE &&
                       collective_blocks(contest->request.collective, (uint32_t)ranks) == 1;
    int rc = 0;

    for (enum algo algo = ALGO_RING; rc == 0 && algo <= ALGO_MULTIRING && !is_decided(contest);
         algo++)
        rc = try_made(contest, algo, 0);
    if (rc == 0 && has_levels)
        rc = try_hierarchies(contest);
    if (rc == 0 && tries_flat && !is_decided(contest))
        rc = try_made(contest, ALGO_TREE, 0);
    if (rc == 0 && tries_flat && !bfb_is_last)
        rc = try_bfb(contest);
    if (rc == 0 && wants_forest(contest, has_levels))
        rc = try_forest(contest);
    return rc == 0 && tries_flat && bfb_is_last ? try_bfb(contest) : rc;
}

/* Part of a fabric keeps to its own rails. */
static double port_share(const struct catalog *catalog)
{
    if (!catalog->rails.count || group_is_whole(&catalog->group))
        return 1;
    return (double)catalog->rails.count / catalog->by_host.hosts.fabric->settings.degree;
}

int contest_run(struct catalog *catalog, const struct schedule_request *request,
                struct winner *winner, struct error *err)
{
    struct contest contest = {catalog, *request, .winner = winner, .least_ns = INFINITY,
                              .err = err};
    int rc = group_spans_hosts(&catalog->group) ? catalog_open_hosts(catalog, err) : 0;

    if (rc == 0)
        rc = bound_quickly(&catalog->group, request, port_share(catalog), &contest.bound, err);
    if (rc < 0)
        return rc;
    contest.latency_ns =
        contest.bound.reach_ns * (request->collective == COLLECTIVE_ALLREDUCE ? 2 : 1);
    if (collective_is_direct(request->collective))
        return try_direct(&contest);
    if (request->algo == ALGO_HIERARCHICAL && catalog->of_hosts)
        return try_hierarchies(&contest);
    if (request->algo == ALGO_AUTO || request->algo == ALGO_HIERARCHICAL)
        return try_all(&contest);
    return request->algo == ALGO_BFB ? try_bfb(&contest) : try_forest(&contest);
}

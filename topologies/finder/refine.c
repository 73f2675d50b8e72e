#include "topologies/finder/refine.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/gauge.h"
#include "base/random.h"
#include "fabric/flow/flow_traffic.h"
#include "topologies/finder/congestion.h"

/* A search is bounded in steps, not in time, so that a seed always gives the same fabric. */
#define SEARCH_WORK UINT64_C(100000000)
#define MOVES_PER_PORT 200
/* How much worse a move may make things at first. It falls to 0, so the search can settle. */
#define FIRST_SLACK_PER_PORT 0.25
#define CHECKPOINTS 8
/* Above this many hosts the model is slow, and prices only the end of each search. */
#define CHECKPOINT_HOSTS_MAX 24
#define UNIFORM_PAIR_BYTES (UINT64_C(1) << 20)

struct refinement {
    struct finder_request request;
    struct fabric_settings settings;
    traffic_timer_fn *time_traffic;
    struct random random;
    struct wiring *best;
    double best_ns;
    struct wiring trial;
    struct congestion congestion; /* of the trial */
};

/* Two places in the trial's loops. Making a move twice undoes it. */
struct move {
    uint32_t *first;
    uint32_t *last;
    bool reverses; /* everything between them, and not just those two */
};

static int time_as_rings(const struct fabric *fabric, const struct traffic *traffic, double *ns,
                         struct error *err)
{
    struct routes *routes = routes_create(fabric);
    int rc = routes ? flows_price_traffic(routes, traffic, ns, err) : error_no_memory(err);

    routes_free(routes);
    return rc;
}

static int model_time(const struct refinement *refinement, const struct wiring *wiring, double *ns,
                      struct error *err)
{
    struct fabric *fabric = NULL;
    int rc = wiring_build(wiring, "--refine", &refinement->settings, &fabric, err);

    if (rc == 0)
        rc = refinement->time_traffic(fabric, refinement->request.traffic, ns, err);
    fabric_free(fabric);
    return rc;
}

static int keep_if_faster(struct refinement *refinement, struct error *err)
{
    double ns = INFINITY;
    int rc = model_time(refinement, &refinement->trial, &ns, err);

    if (rc == 0 && ns < refinement->best_ns) {
        refinement->best_ns = ns;
        wiring_clear(refinement->best);
        wiring_append(refinement->best, &refinement->trial);
    }
    return rc;
}

static void discount(double *demand, size_t hosts, uint32_t from, uint32_t to, bool both_ways)
{
    demand[to * hosts + from] /= 2;
    if (both_ways)
        demand[from * hosts + to] /= 2;
}

/* Goes from each host to the one left that it sends most to. Ties fall at random. */
static void follow_demand(struct loop *ring, double *demand, size_t hosts, bool one_way,
                          struct random *random)
{
    random_shuffle(random, ring->hosts, ring->length);
    for (uint32_t at = 1; at < ring->length; at++) {
        uint32_t from = ring->hosts[at - 1];
        uint32_t heaviest = at;
        double most = 0;

        for (uint32_t i = at; i < ring->length; i++) {
            uint32_t to = ring->hosts[i];
            double bytes = demand[to * hosts + from] + (one_way ? 0 : demand[from * hosts + to]);

            if (bytes > most) {
                most = bytes;
                heaviest = i;
            }
        }
        SWAP(ring->hosts[at], ring->hosts[heaviest]);
        discount(demand, hosts, from, ring->hosts[at], !one_way);
    }
}

/* Small moves take too long to leave a large circulant, so the rings are first laid afresh. */
static bool reorder_rings(struct refinement *refinement)
{
    struct wiring *trial = &refinement->trial;
    size_t cells = (size_t)trial->hosts * trial->hosts;
    double *demand = ARRAY_NEW(double, cells);

    if (!demand)
        return false;
    memcpy(demand, refinement->congestion.demand, cells * sizeof(*demand));
    for (struct loop *loop = trial->loops; loop < trial->loops + trial->loop_count; loop++)
        if (!loop->is_ring)
            discount(demand, trial->hosts, loop->hosts[0], loop->hosts[1], true);
    for (struct loop *loop = trial->loops; loop < trial->loops + trial->loop_count; loop++)
        if (loop->is_ring)
            follow_demand(loop, demand, trial->hosts, trial->one_way, &refinement->random);
    free(demand);
    return true;
}

/* Any port is as likely as any other to be moved. */
static struct loop *pick_loop(struct refinement *refinement, uint32_t places)
{
    struct loop *loop = refinement->trial.loops;

    for (uint32_t place = random_below(&refinement->random, places); place >= loop->length; loop++)
        place -= loop->length;
    return loop;
}

/* Reorders a ring, or makes two lone links trade ends. False if the draw gives no move. */
static bool pick_move(struct refinement *refinement, uint32_t places, struct move *move)
{
    struct random *random = &refinement->random;
    struct loop *loop = pick_loop(refinement, places);
    struct loop *other = loop->is_ring ? loop : pick_loop(refinement, places);
    uint32_t a = random_below(random, loop->length);
    uint32_t b = random_below(random, other->length);

    if (loop->is_ring) {
        *move = (struct move){&loop->hosts[MIN(a, b)], &loop->hosts[MAX(a, b)],
                              random_below(random, 2)};
        return a != b;
    }
    *move = (struct move){&loop->hosts[a], &other->hosts[b], false};
    return !other->is_ring && loop->hosts[a] != other->hosts[1 - b] &&
           other->hosts[b] != loop->hosts[1 - a];
}

static void make_move(struct move move)
{
    SWAP(*move.first, *move.last);
    while (move.reverses && ++move.first < --move.last)
        SWAP(*move.first, *move.last);
}

/* Threshold accepting: a move stays unless it raises congestion by more than the slack. */
static int search(struct refinement *refinement, struct error *err)
{
    uint64_t ports = (uint64_t)refinement->trial.hosts * refinement->request.degree;
    uint64_t steps_per_move = refinement->trial.hosts * ports;
    uint64_t moves = CLAMP(SEARCH_WORK / steps_per_move, 1, MOVES_PER_PORT * ports);
    uint64_t between_checks =
        refinement->trial.hosts > CHECKPOINT_HOSTS_MAX ? moves : DIV_ROUND_UP(moves, CHECKPOINTS);
    /* A search with few moves for each port has no time to undo what slack lets in. */
    double slack =
        FIRST_SLACK_PER_PORT / (double)ports * (double)moves / (double)(MOVES_PER_PORT * ports);
    double current = congestion_measure(&refinement->congestion);
    uint32_t places = 0;
    int rc = 0;

    for (size_t i = 0; i < refinement->trial.loop_count; i++)
        places += refinement->trial.loops[i].length;
    gauge_begin();
    for (uint64_t left = moves; left > 0 && rc == 0; left--) {
        struct move move;

        gauge_set((double)(moves - left), (double)moves);
        if (pick_move(refinement, places, &move)) {
            make_move(move);

            double moved = congestion_measure(&refinement->congestion);

            if (moved <= current * (1 + slack * (double)left / (double)moves))
                current = moved;
            else
                make_move(move);
        }
        if ((left - 1) % between_checks == 0)
            rc = keep_if_faster(refinement, err);
    }
    gauge_end();
    return rc;
}

static int search_from(struct refinement *refinement, bool rings_only, bool afresh,
                       struct error *err)
{
    struct finder_request request = refinement->request;
    struct wiring *trial = &refinement->trial;

    request.rings_only = rings_only;
    finder_wire(&request, trial);

    bool has_memory =
        congestion_init(&refinement->congestion, trial, request.degree, request.traffic) &&
        !trial->out_of_memory && (!afresh || reorder_rings(refinement));
    int rc = has_memory ? search(refinement, err) : error_no_memory(err);

    congestion_free(&refinement->congestion);
    wiring_clear(trial);
    return rc;
}

/* No pair then deserves a link more than another, and rings serve all-reduce as well. */
static bool is_uniform(const struct traffic *traffic)
{
    for (size_t i = 1; i < traffic->pair_count; i++)
        if (traffic->pairs[i].bytes != traffic->pairs[0].bytes)
            return false;
    return traffic->pair_count == (size_t)traffic->hosts * (traffic->hosts - 1);
}

static int run_searches(struct refinement *refinement, struct error *err)
{
    const struct traffic *traffic = refinement->request.traffic;
    bool rings_only = is_uniform(traffic) && traffic->group_count == 0;
    unsigned searches = rings_only ? 1 : 3;

    gauge_begin();

    int rc = model_time(refinement, refinement->best, &refinement->best_ns, err);

    /* On rings alone, then on all links, and then from the finder's own order. */
    for (unsigned i = 0; i < searches && rc == 0; i++) {
        gauge_grant(i, 1, searches);
        rc = search_from(refinement, i == 0, i < 2, err);
    }
    gauge_end();
    return rc;
}

static struct traffic *uniform_traffic(uint32_t hosts)
{
    struct traffic *traffic = traffic_create(hosts);

    for (uint32_t cell = 0; traffic && cell < hosts * hosts; cell++) {
        if (!traffic_add_pair(
                traffic, (struct traffic_pair){cell / hosts, cell % hosts, UNIFORM_PAIR_BYTES})) {
            traffic_free(traffic);
            return NULL;
        }
    }
    return traffic;
}

int refine_wiring(const struct finder_request *request, const struct fabric_options *options,
                  struct wiring *wiring, struct error *err)
{
    struct refinement refinement = {
        .request = *request,
        .settings = options->settings,
        .time_traffic = options->time_traffic ? options->time_traffic : time_as_rings,
        .random = {options->seed},
        .best = wiring,
        .trial = {wiring->hosts, wiring->one_way},
    };
    struct traffic *uniform = NULL;

    if (wiring->hosts > REFINE_HOSTS_MAX)
        return error_input(err, "--refine takes up to %d hosts", REFINE_HOSTS_MAX);
    if (wiring->hosts < 2)
        return 0;
    if (!request->traffic->pair_count && !request->traffic->group_count)
        refinement.request.traffic = uniform = uniform_traffic(wiring->hosts);
    /* Unlimited circuits are never crowded, so wirings are then compared at the default rate. */
    if (options->settings.rate_bps == RATE_UNLIMITED)
        refinement.settings.rate_bps = 0;

    int rc = refinement.request.traffic ? run_searches(&refinement, err) : error_no_memory(err);

    traffic_free(uniform);
    return rc;
}

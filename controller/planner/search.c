/*
 * TopoOpt's alternating search. A Markov chain walks over strategies on the current fabric, and
 * TopologyFinder lays the next fabric for the best that it met. A fabric favours the strategy that
 * it was laid for, so a last sweep gives its own to each strategy whose bound says it could win.
 * TopologyFinder sees bytes and not when they are sent, so a ring and an expander are swept too.
 */
#include <math.h>
#include <stdlib.h>

#include "base/gauge.h"
#include "base/system/interrupt.h"
#include "controller/planner/candidates.h"
#include "controller/planner/host_work.h"
#include "fabric/graph/builder.h"
#include "work/activities.h"

#define ROUNDS_MAX 4
#define MOVES_PER_ROUND 200
/* A strategy that is slower by this share is accepted one time in e. */
#define TEMPERATURE 0.05
/* Effort is counted in flows and not in seconds, so that a seed always gives the same plan. */
#define WALK_EFFORT 1000000
#define TOTAL_EFFORT 3000000
/* For a ring or an expander, where the search for TopologyFinder's fabric ran out of effort. */
#define CHALLENGE_EFFORT 500000
/* Finding its routes makes a flow twice as costly on a fabric of this many ranks. */
#define RANKS_OF_DOUBLE_EFFORT 4096
#define WORTHWHILE (1 - PLAN_TIE)

enum knob {
    KNOB_PP,
    KNOB_TP,
    KNOB_EP,
    KNOB_MICRO_BATCH,
    KNOB_ORDER,
    KNOB_CP,
    KNOB_INTERLEAVE,
    KNOB_ZERO,
    KNOB_RECOMPUTE,
    KNOB_COUNT
};

struct search {
    const struct plan_request *request;
    struct candidates candidates;
    struct random random;
    uint32_t round;
    uint64_t effort;
    uint64_t effort_limit;
    uint32_t priced_count;
    struct fabric *laid;  /* for the variant that was judged last */
    struct pricer pricer; /* of that, or of the request's */
    struct variant best;
    double best_score;
    double least_bound; /* of any strategy */
    struct error *err;
};

static uint64_t spent(const struct search *search)
{
    return search->effort + search->candidates.effort;
}

/* What has a bound of this or more is not worth pricing, once @p score has been reached. */
static double cutoff(const struct search *search, double score)
{
    return search->request->is_quick ? score / (1 + PLAN_QUICK_TOLERANCE) : score;
}

static bool could_win(const struct search *search, double bound)
{
    return bound < cutoff(search, search->best_score);
}

static double score_of(const struct plan *plan, double iteration_ns)
{
    return iteration_ns / (double)MAX(plan->batch, 1);
}

static int score_on(struct search *search, const struct plan *plan, struct pricer *pricer,
                    double *score)
{
    struct pricing pricing;

    /* Only the winner's all-to-alls are laid with care. */
    pricer->catalogs.is_plain = !plan->work->format;

    int rc = pricing_open(&pricing, pricer, plan->work, search->err);

    search->effort += pricing.effort + pricing.effort * plan->work->ranks / RANKS_OF_DOUBLE_EFFORT;
    search->priced_count++;
    *score = rc == 0 ? score_of(plan, pricing.iteration_ns) : INFINITY;
    pricing_close(&pricing);
    gauge_set((double)spent(search), (double)search->effort_limit);
    if (search->request->progress)
        search->request->progress("%u iterations priced of %u strategies", search->priced_count,
                                  search->candidates.count);
    return rc ?: interrupt_check(search->err);
}

/* Takes @p fabric. It becomes the round's if it gives the variant its best score yet. */
static int score_on_new(struct search *search, const struct plan *plan, struct fabric *fabric,
                        struct variant *variant)
{
    bool is_known = search->laid && fabric_digest(search->laid) == fabric_digest(fabric);
    struct pricer pricer = {0};
    double score = INFINITY;
    int rc = is_known ? 0 : pricer_open(&pricer, fabric, search->err);

    if (rc == 0)
        rc = score_on(search, plan, is_known ? &search->pricer : &pricer, &score);
    if (score < variant->score * WORTHWHILE) {
        variant->score = score;
        if (!is_known) {
            pricer_close(&search->pricer);
            fabric_free(search->laid);
            search->pricer = pricer;
            search->laid = fabric;
            search->round++;
            return rc;
        }
    }
    pricer_close(&pricer);
    fabric_free(fabric);
    return rc;
}

/*
 * Bytes do not show which traffic holds compute up, so the split of ports by bytes competes with
 * the two extremes. The best of those fabrics becomes the round's.
 */
static int lay_and_score(struct search *search, const struct plan *plan, struct variant *variant)
{
    const uint32_t splits[] = {search->request->options.ring_ports, 1, FABRIC_DEGREE_MAX};
    struct plan_request request = *search->request;
    uint64_t digests[ARRAY_SIZE(splits)] = {0};
    int rc = plan->work->traffic ? 0 : work_total(plan->work, search->err);

    /* Refining is a search of its own, which only the winner's fabric gets. */
    request.fabric_options.refine = false;
    for (size_t i = 0; rc == 0 && i < (splits[0] ? 1 : ARRAY_SIZE(splits)); i++) {
        struct fabric *fabric;
        double before = variant->score;

        request.options.ring_ports = splits[i];
        rc = plan_lay_fabric(&request, plan->work->traffic, &fabric, search->err);
        if (rc < 0)
            break;
        digests[i] = fabric_digest(fabric);
        if (i == 0 || (digests[i] != digests[0] && (i == 1 || digests[i] != digests[1])))
            rc = score_on_new(search, plan, fabric, variant);
        else
            fabric_free(fabric);
        if (variant->score < before)
            variant->ring_ports = splits[i];
        if (variant->bound >= cutoff(search, variant->score) ||
            spent(search) >= search->effort_limit)
            break;
    }
    return rc;
}

/* Prices a variant on the round's fabric, or on a new one that is laid for it. */
static int price(struct search *search, struct variant *variant, bool lays)
{
    const struct fabric *fixed = search->request->fabric;
    struct plan plan;
    int rc = candidates_plan(&search->candidates, variant, &plan, search->err);

    variant->score = INFINITY;
    if (rc == 0)
        rc = lays ? lay_and_score(search, &plan, variant)
                  : score_on(search, &plan, &search->pricer, &variant->score);
    plan_free(&plan);
    variant->priced_round = search->round;
    variant->judged |= fixed || lays;
    if ((fixed || lays) && variant->score < search->best_score * WORTHWHILE) {
        search->best = *variant;
        search->best_score = variant->score;
    }
    /* One strategy may be too large for the model where others are not. */
    return rc == -E2BIG && isfinite(search->best_score) ? 0 : rc;
}

static int judge(struct search *search, struct variant *variant)
{
    return variant->judged ? 0 : price(search, variant, !search->request->fabric);
}

/* Finds the candidate's best variant on the round's fabric, or NULL if none beats @p limit. */
static int best_within(struct search *search, struct candidate *candidate, double limit,
                       struct variant **best)
{
    int rc = candidate->bound < limit && could_win(search, candidate->bound)
                 ? candidates_expand(&search->candidates, candidate, search->err)
                 : 0;

    *best = NULL;
    for (uint32_t i = 0; rc == 0 && i < candidate->variant_count; i++) {
        struct variant *variant = &candidate->variants[i];

        if (variant->bound >= limit || !could_win(search, variant->bound))
            continue;
        if (variant->priced_round != search->round)
            rc = price(search, variant, false);
        if (variant->score < limit) {
            limit = variant->score;
            *best = variant;
        }
    }
    return rc;
}

/* The data-parallel width and the count of micro-batches follow from these. */
static bool differs_only_in(const struct strategy *first, const struct strategy *second,
                            enum knob knob)
{
    unsigned knobs = (unsigned)(first->pp != second->pp) << KNOB_PP |
                     (unsigned)(first->tp != second->tp) << KNOB_TP |
                     (unsigned)(first->ep != second->ep) << KNOB_EP |
                     (unsigned)(first->micro_batch_size != second->micro_batch_size)
                         << KNOB_MICRO_BATCH |
                     (unsigned)(first->stages_adjacent != second->stages_adjacent) << KNOB_ORDER |
                     (unsigned)(first->cp != second->cp) << KNOB_CP |
                     (unsigned)(first->interleave != second->interleave) << KNOB_INTERLEAVE |
                     (unsigned)(first->zero != second->zero) << KNOB_ZERO |
                     (unsigned)(first->recompute != second->recompute) << KNOB_RECOMPUTE;

    return knobs == 1U << knob;
}

/* Turns one knob. Where that leads nowhere, it jumps to any strategy. */
static struct candidate *propose(struct search *search, const struct strategy *current)
{
    struct candidates *candidates = &search->candidates;
    enum knob knob = (enum knob)random_below(&search->random, KNOB_COUNT);
    uint32_t chosen = random_below(&search->random, candidates->count);
    uint32_t seen = 0;

    for (uint32_t i = 0; i < candidates->count; i++)
        if (differs_only_in(current, &candidates->list[i].strategy, knob) &&
            random_below(&search->random, ++seen) == 0)
            chosen = i;
    return &candidates->list[chosen];
}

/* Drawing the highest acceptable score first lets a bound reject most moves with no pricing. */
static int walk(struct search *search, struct variant **best)
{
    const struct variant *current = *best;

    for (uint32_t move = 0; move < MOVES_PER_ROUND && spent(search) < WALK_EFFORT; move++) {
        double limit = current->score * (1 - TEMPERATURE * log(1 - random_unit(&search->random)));
        struct variant *accepted;
        int rc = best_within(search, propose(search, current->strategy), limit, &accepted);

        if (rc < 0)
            return rc;
        current = accepted ? accepted : current;
        if (accepted && accepted->score < (*best)->score * WORTHWHILE)
            *best = accepted;
    }
    return 0;
}

static int alternate(struct search *search, struct variant *variant)
{
    int rc = 0;

    for (uint32_t round = 0; rc == 0 && !variant->judged; round++) {
        rc = judge(search, variant);
        if (rc == 0 && round < ROUNDS_MAX && !search->request->fabric &&
            could_win(search, search->least_bound))
            rc = walk(search, &variant);
    }
    return rc;
}

/*
 * The most promising variant that could still win. Once effort is spent only the best strategy's
 * count, so that its memory plan is the best one.
 */
static int next_in_sweep(struct search *search, struct variant **next, bool *finished)
{
    struct candidates *candidates = &search->candidates;

    *next = NULL;
    *finished = true;
    for (struct candidate *candidate = candidates->list;
         candidate < candidates->list + candidates->count; candidate++) {
        bool is_open =
            spent(search) < search->effort_limit || &candidate->strategy == search->best.strategy;

        if (*next && candidate->estimate >= (*next)->estimate)
            break;
        if (!could_win(search, candidate->bound) || candidate->least_shortfall_bytes)
            continue;
        *finished &= is_open || candidate->expanded;

        int rc = is_open ? candidates_expand(candidates, candidate, search->err) : 0;

        if (rc < 0)
            return rc;
        for (uint32_t i = 0; i < candidate->variant_count; i++) {
            struct variant *variant = &candidate->variants[i];

            if (variant->judged || !could_win(search, variant->bound))
                continue;
            *finished = false;
            if (is_open && (!*next || variant->estimate < (*next)->estimate))
                *next = variant;
        }
    }
    return 0;
}

static int sweep(struct search *search, bool *finished)
{
    for (;;) {
        struct variant *next;
        int rc = next_in_sweep(search, &next, finished);

        if (rc == 0 && next)
            rc = judge(search, next);
        if (rc < 0 || !next)
            return rc;
    }
}

/* A search that starts with a score to beat only sweeps, and makes no plan unless it beats that. */
static int search_strategies(struct search *search, struct plan *plan)
{
    double to_beat = search->best_score;
    struct variant *start = NULL;
    bool finished = true;
    int rc = candidates_open(&search->candidates, search->request, search->err);

    for (uint32_t i = 0; rc == 0 && i < search->candidates.count; i++)
        if (!search->candidates.list[i].least_shortfall_bytes)
            search->least_bound = fmin(search->least_bound, search->candidates.list[i].bound);
    if (rc == 0)
        rc = candidates_guess(&search->candidates, &start, search->err);

    bool fits = rc == 0 && start;

    if (fits)
        search->best = *start;
    else if (rc == 0)
        rc = candidates_nearest_miss(&search->candidates, &search->best, search->err);
    if (fits && isinf(to_beat))
        rc = alternate(search, start);
    if (fits && rc == 0)
        rc = sweep(search, &finished);
    if (rc == 0 && (isinf(to_beat) || search->best_score < to_beat))
        rc = candidates_plan(&search->candidates, &search->best, plan, search->err);
    plan->strategy_count = search->candidates.count;
    plan->is_exhaustive = finished;
    candidates_close(&search->candidates);
    return rc;
}

/* A task graph leaves only the fabric to choose. */
static int search_splits(struct search *search, struct plan *plan)
{
    const struct fabric *fixed = search->request->fabric;
    int rc = plan_task_graph(search->request, plan, search->err);

    search->best.score = INFINITY;
    if (rc == 0)
        rc = fixed ? score_on(search, plan, &search->pricer, &search->best.score)
                   : lay_and_score(search, plan, &search->best);
    plan->is_exhaustive = true;
    return rc;
}

static int price_on(const struct fabric *fabric, struct plan *plan, struct error *err)
{
    struct pricer pricer;
    struct pricing pricing = {0};
    int rc = pricer_open(&pricer, fabric, err);

    if (rc == 0)
        rc = pricing_open(&pricing, &pricer, plan->work, err);
    plan->iteration_ns = pricing.iteration_ns;
    pricing_close(&pricing);
    pricer_close(&pricer);
    return rc;
}

/* The time is that of the best score, unless there is none or refining may have changed it. */
static int settle(const struct search *search, struct plan *plan)
{
    struct plan_request laying = *search->request;
    int rc = plan->work->traffic ? 0 : work_total(plan->work, search->err);

    laying.options.ring_ports = search->best.ring_ports ?: laying.options.ring_ports;
    if (rc == 0 && !laying.fabric)
        rc = plan_lay_fabric(&laying, plan->work->traffic, &plan->fabric, search->err);
    plan->iteration_ns = search->best.score * (double)MAX(plan->batch, 1);
    if (rc == 0 && (!plan->fits || (plan->fabric && laying.fabric_options.refine)))
        rc = price_on(laying.fabric ?: plan->fabric, plan, search->err);
    return rc;
}

/* What one search is to do, and then what it found besides its plan. */
struct search_terms {
    double to_beat;
    uint64_t effort_limit;
    double final_score;      /* at or below which no other fabric is worth a try */
    uint64_t pricing_effort; /* the mean */
};

static int search_once(const struct plan_request *request, struct search_terms *terms,
                       struct plan *plan, struct error *err)
{
    bool is_task_graph = request->model->kind == MODEL_TASK_GRAPH;
    struct search search = {.request = request,
                            .random = {request->fabric_options.seed},
                            .round = 1,
                            .effort_limit = terms->effort_limit,
                            .best_score = terms->to_beat,
                            .least_bound = is_task_graph ? 0 : INFINITY,
                            .err = err};
    int rc = request->fabric ? pricer_open(&search.pricer, request->fabric, err) : 0;

    *plan = (struct plan){0};
    gauge_begin();
    if (rc == 0)
        rc = is_task_graph ? search_splits(&search, plan) : search_strategies(&search, plan);
    gauge_end();
    pricer_close(&search.pricer);
    fabric_free(search.laid);
    if (rc == 0 && plan->work && (plan->fits || !request->is_quick))
        rc = settle(&search, plan);
    plan->priced_count = search.priced_count;
    terms->final_score = search.least_bound / cutoff(&search, 1);
    terms->pricing_effort = search.effort / MAX(search.priced_count, 1);
    return rc;
}

/* Replaces @p plan by the best on the fabric @p kind, if that is faster. */
static int challenge(struct plan_request request, const char *kind, struct plan *plan,
                     struct error *err)
{
    double to_beat = score_of(plan, plan->iteration_ns);
    struct plan other = {0};
    struct fabric *fabric;
    int rc = plan_load_fabric(&request, kind, &fabric, err);

    request.fabric = fabric;
    if (rc == 0)
        rc = search_once(
            &request,
            &(struct search_terms){to_beat, plan->is_exhaustive ? TOTAL_EFFORT : CHALLENGE_EFFORT},
            &other, err);
    other.fabric = fabric;
    other.priced_count = plan->priced_count += other.priced_count;
    other.is_exhaustive = plan->is_exhaustive &= other.is_exhaustive;
    if (rc == 0 && other.fits && score_of(&other, other.iteration_ns) < to_beat * WORTHWHILE) {
        plan_free(plan);
        *plan = other;
    } else {
        plan_free(&other);
    }
    return rc == -E2BIG ? 0 : rc;
}

static int search_fabrics(const struct plan_request *request, struct plan *plan, struct error *err)
{
    static const char *const kinds[] = {"ring", "expander"};
    struct search_terms terms = {INFINITY, TOTAL_EFFORT};
    /* Two hosts have only one wiring. */
    bool is_open = !request->fabric && !request->options.ring_ports && request->hosts > 2;
    size_t effort = TOTAL_EFFORT + (is_open ? ARRAY_SIZE(kinds) * CHALLENGE_EFFORT : 0);

    gauge_begin();
    gauge_grant(0, TOTAL_EFFORT, (double)effort);

    int rc = search_once(request, &terms, plan, err);

    if (is_open && terms.pricing_effort > CHALLENGE_EFFORT)
        is_open = plan->is_exhaustive = false;
    for (size_t i = 0; rc == 0 && is_open && plan->fits && i < ARRAY_SIZE(kinds) &&
                       score_of(plan, plan->iteration_ns) > terms.final_score;
         i++) {
        gauge_grant(TOTAL_EFFORT + (double)i * CHALLENGE_EFFORT, CHALLENGE_EFFORT, (double)effort);
        rc = challenge(*request, kinds[i], plan, err);
    }
    gauge_end();
    if (rc == 0 && plan->fits && plan->strategy.ep > 1 && !request->is_quick)
        rc = price_on(request->fabric ?: plan->fabric, plan, err);
    return rc;
}

/* A copy of a fabric of whole hosts, with the request's GPUs in them. */
static int copy_with_gpus(const struct plan_request *request, const struct fabric *of_hosts,
                          struct fabric **fabric, struct error *err)
{
    struct fabric_settings settings = of_hosts->settings;
    struct fabric_builder builder;

    settings.panel = request->fabric_options.settings.panel;
    plan_add_gpus(request, &settings);
    builder_start(&builder, of_hosts->origin, of_hosts->hosts, of_hosts->switches, &settings);
    for (uint32_t i = 0; i < of_hosts->circuit_count; i++)
        builder_circuit(&builder, of_hosts->circuits[i]);
    for (uint32_t i = 0; i < of_hosts->ring_count; i++)
        builder_ring(&builder, of_hosts->rings[i].hosts, of_hosts->rings[i].length);

    int rc = builder_finish(&builder, fabric, err);

    return rc < 0 ? rc : fabric_expand(fabric, err);
}

static int contract_work(struct plan *plan, const struct fabric *fabric, struct error *err)
{
    struct pricer pricer;
    struct pricing pricing = {0};
    struct work_graph *of_hosts = NULL;
    int rc = pricer_open(&pricer, fabric, err);

    if (rc == 0)
        rc = pricing_open(&pricing, &pricer, plan->work, err);
    if (rc == 0)
        rc = host_work_make(&pricing, fabric_gpus_per_host(fabric), ACTIVITIES_MAX, &of_hosts, err);
    pricing_close(&pricing);
    pricer_close(&pricer);
    work_graph_free(plan->work);
    plan->work = of_hosts;
    plan->change_count = 0;
    return rc;
}

/* The plan is chosen as any other is, GPU by GPU. A panel that is real changes no time. */
static int search_for_whole_hosts(const struct plan_request *whole, struct plan *plan,
                                  struct error *err)
{
    struct plan_request request = *whole;
    struct fabric *given = NULL;

    request.has_whole_hosts = false;
    if (request.fabric_options.settings.panel.kind == PANEL_EXTERNAL)
        request.fabric_options.settings.panel.kind = PANEL_UNSET;

    int rc = whole->fabric ? copy_with_gpus(&request, whole->fabric, &given, err) : 0;

    request.fabric = given;
    if (rc == 0)
        rc = search_fabrics(&request, plan, err);
    if (rc == 0 && plan->fits)
        rc = contract_work(plan, given ?: plan->fabric, err);
    if (plan->fabric) {
        fabric_contract(&plan->fabric);
        plan->fabric->settings.panel.kind = whole->fabric_options.settings.panel.kind;
        plan->fabric->settings.device = whole->fabric_options.settings.device;
    }
    fabric_free(given);
    return rc;
}

int plan_search(const struct plan_request *request, struct plan *plan, struct error *err)
{
    struct plan_request own = *request;
    int rc = planner_count_devices(request, err);

    *plan = (struct plan){0};
    if (own.has_whole_hosts && own.model->kind == MODEL_TASK_GRAPH)
        own.gpus_per_host = 1;
    if (rc > 0)
        rc = own.has_whole_hosts && own.gpus_per_host > 1 ? search_for_whole_hosts(&own, plan, err)
                                                          : search_fabrics(&own, plan, err);
    return rc == -E2BIG ? -EINVAL : rc;
}

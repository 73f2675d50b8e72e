/*
 * Jobs that have a circuit in common, at first hand or through others, are timed as one piece of
 * work. They start together, and each iterates for as long as the slowest needs for two iterations.
 */
#include "controller/scheduler/contention.h"

#include <math.h>
#include <stdlib.h>

#include "base/array.h"
#include "work/side_by_side.h"

#define SLOWEST_ITERATIONS 2
/* A job that is quicker than the slowest by more than this runs fewer and larger iterations. */
#define PACE_RATIO_MAX 4
#define SCALE_MAX 1024
/* Jobs whose ends lie this close count as ending together. */
#define END_TOLERANCE 0.05
#define TRIES_MAX 4

/* One job at one place, with the fabric to itself, by the model. */
struct lone_job {
    double iteration_ns;
    uint32_t circuit_count;
    uint32_t circuits[];
};

struct timing {
    struct contention *contention;
    struct runner *runner;
    struct span **spans;
    size_t count;
    struct placed_work *works;
    double *ends_ns; /* of each job's iterations, job after job */
};

static uint64_t span_key(const struct span *span)
{
    uint64_t key = (uintptr_t)span->job_plan;

    for (uint32_t i = 0; i < span->where.count; i++)
        key = hash_add(key, span->where.parts[i].host);
    return key;
}

/* The caller frees its ranks, which are NULL without memory. */
static struct placed_work place_work(const struct span *span, uint32_t scale)
{
    uint32_t *ranks = ARRAY_NEW(uint32_t, span->where.count);

    for (uint32_t i = 0; ranks && i < span->where.count; i++)
        ranks[i] = span->where.parts[i].host;
    return (struct placed_work){span->job_plan->work, ranks, 1, scale};
}

static int measure(struct contention *contention, struct engine *engine,
                   const struct work_graph *graph, struct measurement *measurement,
                   struct error *err)
{
    const struct collective_spec spec = {COLLECTIVE_ALLREDUCE, contention->algo, WEFT_FLOAT,
                                         WEFT_SUM};

    contention->context.graph = graph;

    int rc = engine_time(engine, &contention->context, &spec, measurement, err);

    if (engine->ops->is_measured)
        engine->ops->stop_ranks(engine);
    return rc;
}

static struct lone_job *describe_lone(const struct measurement *measurement, uint32_t circuit_count)
{
    uint32_t used = 0;

    for (uint32_t i = 0; i < circuit_count; i++)
        used += measurement->circuits[i].bytes > 0;

    struct lone_job *lone = calloc(1, sizeof(*lone) + used * sizeof(*lone->circuits));

    for (uint32_t i = 0; lone && i < circuit_count; i++)
        if (measurement->circuits[i].bytes)
            lone->circuits[lone->circuit_count++] = i;
    if (lone)
        lone->iteration_ns = fmax(measurement->times_ns[0], 1);
    return lone;
}

static int find_lone(struct contention *contention, const struct span *span, uint32_t scale,
                     const struct lone_job **found, struct error *err)
{
    const struct fabric *fabric = contention->context.fabric;
    uint64_t key = hash_add(span_key(span), scale);

    *found = map_get(&contention->alone, key);
    if (*found)
        return 0;

    struct placed_work work = place_work(span, scale);
    struct work_graph *graph = NULL;
    struct measurement measurement = {0};
    struct lone_job *lone = NULL;
    int rc =
        work.ranks ? work_side_by_side(&work, 1, fabric->hosts, &graph, err) : error_no_memory(err);

    if (rc == 0)
        rc = measure(contention, &(struct engine){&model_engine, {.iterations = 1}}, graph,
                     &measurement, err);
    if (rc == 0)
        lone = describe_lone(&measurement, fabric->circuit_count);
    measurement_free(&measurement);
    work_graph_free(graph);
    free((void *)work.ranks);
    if (lone && map_put(&contention->alone, key, lone)) {
        *found = lone;
        return 0;
    }
    free(lone);
    return rc < 0 ? rc : error_no_memory(err);
}

static void count_measurement(struct runner *runner, const struct measurement *measurement)
{
    runner->wrong += measurement->wrong;
    runner->retransmits += measurement->retransmits;
    runner->nic_drops += measurement->nic_drops;
    runner->host_limited |= measurement->host_limited;
    runner->dilation = fmax(runner->dilation, measurement->dilation);
    for (enum drop_reason reason = 0; reason < DROP_REASONS; reason++)
        runner->frames_lost += measurement->drops[reason];
}

static int run_together(struct timing *timing, struct error *err)
{
    struct call_log calls = {.limit = SIZE_MAX};
    struct measurement measurement = {.calls = &calls};
    struct work_graph *graph = NULL;
    size_t iterations = 0;

    for (size_t i = 0; i < timing->count; i++)
        iterations += timing->works[i].iterations;
    free(timing->ends_ns);
    timing->ends_ns = ARRAY_NEW(double, iterations);

    int rc = timing->ends_ns
                 ? work_side_by_side(timing->works, timing->count,
                                     timing->contention->context.fabric->hosts, &graph, err)
                 : error_no_memory(err);

    if (rc == 0)
        rc = measure(timing->contention, &timing->runner->engine, graph, &measurement, err);
    if (rc == 0 && calls.left_out)
        rc = error_no_memory(err);
    count_measurement(timing->runner, &measurement);
    for (size_t i = 0; i < calls.count && rc == 0; i++) {
        const struct work_node *node = &graph->nodes[calls.records[i].node];

        if (node->label)
            timing->ends_ns[node->tag] = fmax(timing->ends_ns[node->tag], calls.records[i].end_ns);
    }
    free(calls.records);
    measurement_free(&measurement);
    work_graph_free(graph);
    return rc;
}

/*
 * Gives each job the mean of the iterations that ended while all still ran, or else its first.
 * Returns whether each had one such. If not, it sets the iterations that would give it one.
 */
static bool take_means(struct timing *timing, double *mean_ns)
{
    double all_run_ns = INFINITY;
    double slowest_ns = 0;
    const double *ends_ns = timing->ends_ns;

    for (size_t i = 0; i < timing->count; ends_ns += timing->works[i++].iterations) {
        all_run_ns = fmin(all_run_ns, ends_ns[timing->works[i].iterations - 1]);
        slowest_ns = fmax(slowest_ns, ends_ns[0]);
    }
    all_run_ns *= 1 + END_TOLERANCE;
    ends_ns = timing->ends_ns;
    for (size_t i = 0; i < timing->count; i++) {
        uint32_t *iterations = &timing->works[i].iterations;
        uint32_t ended = *iterations;

        while (ended > 1 && ends_ns[ended - 1] > all_run_ns)
            ended--;
        mean_ns[i] = fmax(ends_ns[ended - 1] / ended, 1);
        ends_ns += *iterations;
        *iterations = (uint32_t)fmin(ceil(SLOWEST_ITERATIONS * slowest_ns / mean_ns[i]),
                                     PACE_RATIO_MAX * *iterations);
    }
    return slowest_ns <= all_run_ns;
}

/* Sets each job's work, and the share of a scaled iteration's time that a true one takes. */
static int plan_timing(struct timing *timing, double *shares, struct error *err)
{
    const struct lone_job *lone;
    double slowest_ns = 0;

    for (size_t i = 0; i < timing->count; i++) {
        int rc = find_lone(timing->contention, timing->spans[i], 1, &lone, err);

        if (rc != 0)
            return rc;
        shares[i] = lone->iteration_ns;
        slowest_ns = fmax(slowest_ns, lone->iteration_ns);
    }
    for (size_t i = 0; i < timing->count; i++) {
        uint32_t scale = 1;

        while (shares[i] * scale * PACE_RATIO_MAX < slowest_ns && scale < SCALE_MAX)
            scale *= 2;
        timing->works[i] = place_work(timing->spans[i], scale);

        int rc = timing->works[i].ranks
                     ? find_lone(timing->contention, timing->spans[i], scale, &lone, err)
                     : error_no_memory(err);

        if (rc != 0)
            return rc;
        shares[i] /= lone->iteration_ns;
        if (timing->count > 1)
            timing->works[i].iterations = (uint32_t)ceil(SLOWEST_ITERATIONS * (1 - END_TOLERANCE) *
                                                         slowest_ns / lone->iteration_ns);
    }
    return 0;
}

static int time_afresh(struct timing *timing, double *iteration_ns, struct error *err)
{
    double *shares = ARRAY_NEW(double, timing->count);

    timing->works = ARRAY_NEW(struct placed_work, timing->count);

    int rc = shares && timing->works ? plan_timing(timing, shares, err) : error_no_memory(err);

    for (int tries = 0; rc == 0 && tries < TRIES_MAX; tries++) {
        rc = run_together(timing, err);
        if (rc == 0 && take_means(timing, iteration_ns))
            break;
    }
    for (size_t i = 0; timing->works && i < timing->count; i++) {
        if (rc == 0)
            iteration_ns[i] *= shares[i] * timing->runner->run->settings.plan_cache->shrink;
        free((void *)timing->works[i].ranks);
    }
    free(timing->works);
    free(timing->ends_ns);
    free(shares);
    return rc;
}

static int find_together(struct timing timing, const double **found, struct error *err)
{
    uint64_t key = 0;

    for (size_t i = 0; i < timing.count; i++)
        key = hash_add(key, span_key(timing.spans[i]));
    *found = map_get(&timing.contention->together, key);
    if (*found)
        return 0;

    double *iteration_ns = ARRAY_NEW(double, timing.count);
    int rc = iteration_ns ? time_afresh(&timing, iteration_ns, err) : error_no_memory(err);

    if (rc == 0 && !map_put(&timing.contention->together, key, iteration_ns))
        rc = error_no_memory(err);
    if (rc < 0)
        free(iteration_ns);
    else
        *found = iteration_ns;
    return rc;
}

/* Gives jobs that meet one number in @p set_of, which is the place of one of them. */
static int find_sets(struct contention *contention, struct span *const *spans, size_t count,
                     size_t *set_of, struct error *err)
{
    /* One more than the place of a job that uses each circuit. */
    size_t *user = ARRAY_NEW(size_t, contention->context.fabric->circuit_count);
    int rc = user ? 0 : error_no_memory(err);

    for (size_t i = 0; i < count && rc == 0; i++) {
        const struct lone_job *lone;

        set_of[i] = i;
        rc = find_lone(contention, spans[i], 1, &lone, err);
        for (uint32_t k = 0; rc == 0 && k < lone->circuit_count; k++) {
            size_t *other = &user[lone->circuits[k]];
            size_t met = *other ? set_of[*other - 1] : i;

            for (size_t earlier = 0; earlier < i && met != i; earlier++)
                set_of[earlier] = set_of[earlier] == met ? i : set_of[earlier];
            *other = i + 1;
        }
    }
    free(user);
    return rc;
}

int contention_time(struct contention *contention, struct runner *runner, struct span *const *spans,
                    size_t count, double *iteration_ns, struct error *err)
{
    const struct run_settings *settings = &runner->run->settings;
    size_t *set_of = ARRAY_NEW(size_t, count);
    struct span **members = ARRAY_NEW(struct span *, count);
    int rc = set_of && members ? 0 : error_no_memory(err);

    if (rc == 0 && !contention->context.fabric) {
        contention->context =
            (struct work_context){settings->cluster->fixed, settings->plan_cache->costs};
        contention->algo = settings->plan_cache->algo;
        rc = work_context_open(&contention->context, err);
    }
    if (rc == 0)
        rc = find_sets(contention, spans, count, set_of, err);
    for (size_t set = 0; set < count && rc == 0; set++) {
        struct timing timing = {contention, runner, members};
        const double *times_ns = NULL;

        for (size_t i = 0; i < count; i++)
            if (set_of[i] == set)
                members[timing.count++] = spans[i];
        if (timing.count)
            rc = find_together(timing, &times_ns, err);
        for (size_t i = 0; i < count && times_ns; i++)
            if (set_of[i] == set)
                iteration_ns[i] = *times_ns++;
    }
    free(members);
    free(set_of);
    return rc;
}

void contention_close(struct contention *contention)
{
    map_clear(&contention->alone, free);
    map_clear(&contention->together, free);
    if (contention->context.fabric)
        work_context_close(&contention->context);
}

/* The live engine's way with a user's program. */
#include <math.h>

#include "base/array.h"
#include "controller/engines/dilation.h"
#include "controller/engines/program.h"

/* A dilation that would make one run longer than this is left for the user to ask for. */
#define AUTO_RUN_MAX_NS (300.0 * NS_PER_S)
/* There is no warm-up, and what a cold start costs must be lost in a run. */
#define AUTO_RUN_MIN_NS (3.0 * NS_PER_S)
/* Ranks compute all at once, and the fabric needs the cores too. */
#define COMPUTE_MARGIN 2

/* @p bound_ns may be NULL. */
static int price_recording(const struct program_run *recording, struct work_context *context,
                           enum algo algo, struct price *price, double *bound_ns, struct error *err)
{
    const struct collective_spec spec = {COLLECTIVE_ALLREDUCE, algo, WEFT_FLOAT, WEFT_SUM};
    struct work work;

    context->graph = recording->graph;

    int rc = work_prepare(context, &spec, &work, err);

    if (rc == 0 && bound_ns)
        rc = work_bound(&work, bound_ns, err);
    rc = rc ?: work_price(&work, price, err);
    work_free(&work);
    context->graph = NULL;
    return rc;
}

/* Data must be moved while it is under way, and not at any time between. */
static double choose_for_data(const struct rank_placement *placement, const struct fabric *fabric,
                              const struct price *price, double transfer_ns)
{
    struct machine_costs costs = machine_costs_guess(placement);

    if (!dilation_helps(fabric, price))
        return 1;
    costs.cpu_ns_per_byte *=
        fmax(price->time_ns / (transfer_ns + HOST_DELAY_SHARE_MAX / 2 * price->time_ns), 1);
    return fmax(dilation_choose_on(placement, costs, fabric, price),
                AUTO_RUN_MIN_NS / fmax(price->time_ns, 1));
}

int live_program_choose_dilation(const struct engine *engine, const struct program_run *recording,
                                 struct work_context *context, struct program_method method,
                                 double *dilation, struct error *err)
{
    const struct program_times *times = &recording->times;
    struct price price = {0};
    double bound_ns = 0;

    *dilation = 1;
    if (!recording->is_recorded) {
        fprintf(stderr, "dilation 1, since %s\n", recording->unrecorded.text);
        return 0;
    }
    int rc = price_recording(recording, context, method.algo, &price, &bound_ns, err);

    if (rc < 0)
        return rc;

    double for_cores = times->processor_ns / usable_cores() / fmax(times->compute_ns, 1);
    double wanted = choose_for_data(&engine->options.placement, context->fabric, &price,
                                    fmax(price.time_ns - recording->ideal_ns, bound_ns));

    if (wanted > 1 || method.compute_scale < 1)
        wanted = dilation_round_up(fmax(wanted, COMPUTE_MARGIN * for_cores));
    *dilation = fmin(wanted, dilation_round_up(fmax(AUTO_RUN_MAX_NS / fmax(price.time_ns, 1),
                                                    COMPUTE_MARGIN * for_cores)));
    fprintf(stderr, "dilation %g, so a run takes about %.1f s", *dilation,
            price.time_ns * *dilation / NS_PER_S);
    if (*dilation < wanted)
        fprintf(stderr, "; this machine may need --dilation %g to keep up", wanted);
    fputc('\n', stderr);
    price_free(&price);
    return 0;
}

/* Its recording tells how many hops waited for each other, as a replay's work does. */
static int weigh_again(struct live_job *job, const struct program_run *run,
                       struct work_context *context, enum algo algo, struct error *err)
{
    struct price price = {0};
    int rc = price_recording(run, context, algo, &price, NULL, err);

    if (rc < 0)
        return rc;
    job->chain_crossings = price.chain_crossings;
    price_free(&price);
    return live_job_weigh(job, err);
}

int live_program_measure(struct engine *engine, const struct program *program,
                         struct program_method method, struct work_context *context,
                         struct measurement *measurement, struct program_run *run,
                         struct error *err)
{
    const struct engine_options *options = &engine->options;
    struct fabric placed = *context->fabric;
    struct verdict verdict = {0};
    double compute_ns = 0;
    double ideal_ns = 0;
    int rc = measurement_reserve(measurement, options, &placed, 0, err);

    placed.job.ports = NULL;
    rc = rc ?: panel_driver_set_dilation(&engine->panel, &placed, measurement->dilation, err);
    measurement->has_queues = panel_driver_has_daemon(&engine->panel);
    measurement->sees_only_hosts = rank_placement_is_opaque(&options->placement);
    measurement->cpu_share = NAN;
    for (int64_t i = -(int64_t)options->warmup; i < options->iterations && rc == 0; i++) {
        struct live_job job = {0};

        work_graph_free(run->graph);
        rc = program_run(program, method, &engine->panel, &placed, &job, run, err);
        for (uint32_t rank = 0; rc == 0 && run->times.starts && rank < job.group.size; rank++)
            measurement_add_counters(measurement, job.group.ranks[rank].reply->usage.counters);
        /* Without the library, only the daemon has counted anything. */
        measurement->sees_only_hosts &= run->times.starts > 0;
        if (rc == 0)
            live_note_circuits(&job, i >= 0, measurement);
        if (rc == 0 && i >= 0 && run->is_recorded)
            rc = weigh_again(&job, run, context, method.algo, err);
        if (rc == 0 && i >= 0) {
            measurement->times_ns[i] = (double)job.wall_ns / measurement->dilation;
            verdict_add(&verdict, &job.evidence);
            compute_ns += run->times.compute_ns / options->iterations;
            ideal_ns += run->ideal_ns / options->iterations;
        }
        live_job_stop(&job);
    }
    run->times.compute_ns = compute_ns;
    run->ideal_ns = ideal_ns;
    measurement->nic_drops = verdict.nic_drops;
    measurement->host_limited = verdict_is_host_limited(&verdict);
    measurement->host_delay_share = verdict_delay_share(&verdict);
    measurement->transport_delay_share = verdict_held_share(&verdict);
    return rc;
}

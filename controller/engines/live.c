/* The live engine: a process for each rank, on the wall clock, wherever they are placed. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/gauge.h"
#include "controller/engines/dilation.h"
#include "controller/engines/engine.h"
#include "controller/engines/live_job.h"

#define AUTO_TRIES 5
#define HELD_SHARE_KEPT 0.8
/* Opaque hosts may never be cleared, so no try is made that would take longer than this. */
#define OPAQUE_TRY_MAX_NS (30.0 * NS_PER_S)

struct live {
    struct live_job job;
    struct fabric fabric; /* the patched one, with its ranks on the panel's first hosts */
    struct machine_costs costs;
    const struct fault_list *faults;
};

void live_note_circuits(const struct live_job *job, bool is_timed, struct measurement *measurement)
{
    for (uint32_t i = 0; i < job->fabric.circuit_count; i++) {
        struct interval circuit = live_job_circuit(job, i);
        struct port_ref from = job->fabric.circuits[i].from;
        struct port_count sent = {interval_growth(circuit, "frames"),
                                  interval_growth(circuit, "bytes"),
                                  interval_growth(circuit, "wire_bytes")};
        struct circuit_use *use = &measurement->circuits[i];

        measurement->frames += sent.frames;
        /* The daemon sees TCP's or RoCE's frames, and only their senders know Weft's own. */
        if (measurement->sees_only_hosts && from.node < job->group.size)
            sent = job->group.ranks[from.node].reply->usage.sent[from.port];
        if (!measurement->has_queues)
            measurement->frames += sent.frames;
        if (!is_timed)
            continue;
        use->bytes += sent.bytes;
        use->wire_bytes += sent.wire_bytes;
        use->peak_queue_bytes =
            MAX(use->peak_queue_bytes, status_count(circuit.after, "peak_queue_bytes"));
    }
    for (enum drop_reason reason = 0; reason < DROP_REASONS; reason++)
        measurement->drops[reason] +=
            interval_growth(interval_within(job->status, "drops"), drop_reason_name(reason));
}

/* A warm-up has a negative @p index. */
static int iterate(struct live *live, const struct work *work, int64_t index,
                   struct measurement *measurement, struct error *err)
{
    struct live_job *job = &live->job;
    uint64_t frames_before = measurement->frames;
    int rc = panel_driver_set_dilation(job->panel, &live->fabric, measurement->dilation, err);

    if (rc < 0)
        return rc;
    live_job_iterate(job);
    rc = live->faults ? live_job_wait_with_faults(job, live->faults, err) : live_job_wait(job, err);
    if (rc == 0)
        rc = live_job_calendar(job, 0, &measurement->light, err);
    if (rc < 0)
        return rc;
    live_note_circuits(job, index >= 0, measurement);
    measurement->nic_drops += job->evidence.nic_drops;
    for (uint32_t rank = 0; rank < job->group.size; rank++) {
        const struct reply *reply = job->group.ranks[rank].reply;
        size_t count;
        const struct call_record *calls = live_job_calls(job, rank, &count);

        measurement_add_counters(measurement, reply->usage.counters);
        measurement->wrong += reply->wrong;
        measurement_note_delivered(measurement, work, rank, live_job_delivered(job, rank));
        if (index >= 0)
            call_log_add(measurement->calls, calls, count, (uint32_t)index);
    }

    double bytes = 0;

    for (uint32_t i = 0; i < job->fabric.circuit_count; i++)
        bytes += (double)interval_growth(live_job_circuit(job, i), "wire_bytes");
    machine_costs_learn(&live->costs, &job->evidence, bytes,
                        (double)(measurement->frames - frames_before));
    return 0;
}

/* One try at a measurement. */
struct trial {
    const struct engine_options *options;
    const struct work *work;
    const struct price *price;
    bool chooses_dilation; /* after each warm-up, from what that showed of the machine */
    bool may_give_up;      /* once the remaining iterations could not make up for the delay */
    struct verdict verdict;
};

/* Of an earlier try, only its wrong elements are kept. */
static int run_trial(struct live *live, struct trial *trial, struct measurement *measurement,
                     struct error *err)
{
    const struct engine_options *options = trial->options;
    struct verdict *verdict = &trial->verdict;
    double cpu_ns = 0;
    int rc = 0;

    *verdict = (struct verdict){0};
    measurement_restart(measurement, live->fabric.circuit_count);
    gauge_begin();
    for (uint32_t i = 0; i < options->warmup && rc == 0; i++) {
        gauge_set(i, options->warmup + options->iterations);
        options->progress("warming up at dilation %g", measurement->dilation);
        rc = iterate(live, trial->work, -1, measurement, err);
        if (trial->chooses_dilation)
            measurement->dilation =
                dilation_choose_on(&options->placement, live->costs, &live->fabric, trial->price);
    }
    for (uint32_t i = 0; i < options->iterations && rc == 0; i++) {
        gauge_set(options->warmup + i, options->warmup + options->iterations);
        options->progress("iteration %u of %u at dilation %g", i + 1, options->iterations,
                          measurement->dilation);
        rc = iterate(live, trial->work, i, measurement, err);
        measurement->times_ns[i] = (double)live->job.wall_ns / measurement->dilation;
        verdict_add(verdict, &live->job.evidence);
        cpu_ns += live->job.evidence.cpu_ns;
        if (trial->may_give_up &&
            (verdict_delay_share(verdict) - verdict_held_share(verdict)) * (i + 1) >
                HOST_DELAY_SHARE_MAX * options->iterations)
            break;
    }
    gauge_end();
    measurement->cpu_share =
        measurement->sees_only_hosts ? NAN : cpu_ns / (fmax(verdict->wall_ns, 1) * usable_cores());
    return rc;
}

/*
 * Dilation shortens the queues that a transport must hold, but not the frames in flight. Where
 * those are too many, and the machine kept up, no further try would do better.
 */
static bool is_held_alike(const struct verdict *verdict, const struct verdict *earlier)
{
    double held_share = verdict_held_share(verdict);

    return held_share > fmax(HOST_DELAY_SHARE_MAX, HELD_SHARE_KEPT * verdict_held_share(earlier)) &&
           verdict_delay_share(verdict) - held_share <= HOST_DELAY_SHARE_MAX;
}

/* A try that the hosts could not keep up with is thrown away whole, never single iterations. */
static int run_trials(struct live *live, struct trial *trial, struct measurement *measurement,
                      struct error *err)
{
    const struct engine_options *options = trial->options;
    bool is_opaque = rank_placement_is_opaque(&options->placement);
    /* A lab's own cables, and unshaped circuits, are there to be measured as they are. */
    bool searches = options->dilation == DILATION_AUTO &&
                    live->fabric.settings.panel.kind != PANEL_EXTERNAL &&
                    dilation_helps(&live->fabric, trial->price);
    struct verdict earlier = {0};
    double factor = 1;

    measurement->dilation =
        searches ? dilation_choose_on(&options->placement, live->costs, &live->fabric, trial->price)
                 : fmax(options->dilation, 1);
    for (int tries = 1;; tries++) {
        trial->chooses_dilation = searches && tries == 1;
        trial->may_give_up = searches && tries < AUTO_TRIES && !is_opaque;

        int rc = run_trial(live, trial, measurement, err);
        struct verdict verdict = trial->verdict;
        double next =
            dilation_raise(measurement->dilation, verdict_delay_share(&verdict), is_opaque);

        if (is_opaque && tries > 1)
            verdict_compare(&verdict, &earlier, factor);
        verdict.nic_drops = measurement->nic_drops;
        measurement->host_delay_share = verdict_delay_share(&verdict);
        measurement->host_limited = verdict_is_host_limited(&verdict);
        measurement->transport_delay_share = verdict_held_share(&verdict);

        bool is_hopeless = tries > 1 && is_held_alike(&verdict, &earlier);

        earlier = trial->verdict;
        factor = next / measurement->dilation;

        double next_try_ns = factor * (earlier.wall_ns - earlier.delay_ns) *
                             (options->warmup + options->iterations) / options->iterations;

        if (rc < 0 || !measurement->host_limited || !searches || tries == AUTO_TRIES ||
            is_hopeless || (is_opaque && next_try_ns > OPAQUE_TRY_MAX_NS))
            return rc;
        measurement->dilation = next;
    }
}

/* Guests that are too small for the work are stopped, and larger ones take their place. */
static int require_memory(struct engine *engine, const struct work *work, struct error *err)
{
    struct live *live = engine->state;
    struct buffer_sizes sizes;
    int rc = work_require_memory(work, &sizes, err);

    if (rc == 0 && rank_placement_form(&engine->options.placement) == HOSTS_VM &&
        sizes.largest_bytes > engine->panel.buffer_bytes) {
        engine->panel.buffer_bytes = sizes.largest_bytes;
        live_job_stop(&live->job);
        panel_driver_close(&engine->panel);
    }
    return rc;
}

static int require_ranks(struct engine *engine, const struct work_context *context,
                         struct error *err)
{
    struct live *live = engine->state;
    const struct rank_config config = {
        .fabric = &live->fabric, .graph = context->graph, .schedule = context->schedule};
    int rc =
        engine->panel.ops ? 0 : engine_patch(engine, context->fabric, &(struct repatch){0}, err);

    if (rc < 0 || live->job.panel)
        return rc;
    engine->options.progress("starting %u ranks", context->fabric->hosts);
    live->fabric = *context->fabric;
    live->fabric.job.ports = NULL;
    rc = panel_driver_set_dilation(&engine->panel, &live->fabric, 1, err);
    if (rc == 0)
        rc = live_job_start(&live->job, &engine->panel, config, engine->options.seed, err);
    return rc < 0 ? rc : live_job_wait(&live->job, err);
}

static int live_measure(struct engine *engine, const struct work *work,
                        struct measurement *measurement, struct error *err)
{
    const struct rank_placement *placement = &engine->options.placement;
    struct live *live = engine->state;
    struct price price;

    if (!live) {
        engine->state = live = ARRAY_NEW(struct live, 1);
        if (!live)
            return error_no_memory(err);
        live->costs = machine_costs_guess(placement);
        live->faults = engine->options.faults;
    }

    int rc = placement->testbed ? 0 : require_memory(engine, work, err);

    if (rc == 0)
        rc = work_price(work, &price, err);
    if (rc != 0)
        return rc;
    rc = require_ranks(engine, work->context, err);
    measurement->is_checked = true;
    measurement->has_queues = panel_driver_has_daemon(&engine->panel);
    measurement->sees_only_hosts = rank_placement_is_opaque(placement);
    if (rc == 0) {
        live_job_prepare(&live->job, &work->spec, price.chain_crossings);
        rc = live_job_wait(&live->job, err);
    }
    if (rc == 0)
        rc = run_trials(live, &(struct trial){&engine->options, work, &price}, measurement, err);
    price_free(&price);
    if (rc < 0)
        live_job_stop(&live->job);
    if (rc == -EPIPE || rc == -ETIMEDOUT)
        panel_driver_close(&engine->panel);
    return rc;
}

static void live_stop_ranks(struct engine *engine)
{
    if (engine->state)
        live_job_stop(&((struct live *)engine->state)->job);
}

const struct engine_ops live_engine = {
    .name = "live",
    .is_measured = true,
    .default_warmup = 1,
    .default_iterations = 3,
    .measure = live_measure,
    .stop_ranks = live_stop_ranks,
};

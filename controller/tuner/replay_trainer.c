/* Trains nothing: it replays a plan's iterations on an engine, and gives a synthetic score. */
#include <math.h>
#include <stdlib.h>

#include "base/array.h"
#include "controller/tuner/layout.h"
#include "fabric/graph/fabric_file.h"

/* The synthetic score's constants. docs/reference/tuning.md states the function. */
#define BEST_LR 0.01
#define BEST_DECAY 0.95
#define LR_PENALTY 0.1
#define DECAY_PENALTY 4.0
#define LEARNING_EPOCHS 4.0

/* Shares are weighted so that a quarter counts as much as a doubling. */
#define SHARE_SCALE 4

struct replay {
    const struct tune_job *job;
    struct engine engine;
    uint32_t batch;   /* the job's own, which is held whatever the workers; 0 for a task graph */
    struct map times; /* of an iteration by fingerprint, on an engine that repeats itself */

    /* What the engine is patched for. */
    struct layout layout;
    struct work_context context;
};

static double hyper_or(const struct tune_job *job, const struct trial *trial, const char *name,
                       double fallback)
{
    int index = hypers_find(&job->hypers, name);

    return index < 0 ? fallback : trial->hypers[index];
}

/* The trial's batch over the job's own. */
static double batch_ratio(const struct trainer *trainer, const struct trial *trial)
{
    double batch = MAX(((const struct replay *)trainer->state)->batch, 1);

    return hyper_or(trainer->job, trial, "batch", batch) / batch;
}

static double synthetic_score(const struct trainer *trainer, const struct trial *trial)
{
    double lr_miss = log10(hyper_or(trainer->job, trial, "lr", BEST_LR) / BEST_LR);
    double decay_miss = hyper_or(trainer->job, trial, "decay", BEST_DECAY) - BEST_DECAY;
    double learnt =
        1 - exp(-(trial->epochs + 1.0) / (LEARNING_EPOCHS * sqrt(batch_ratio(trainer, trial))));

    return learnt / (1 + LR_PENALTY * lr_miss * lr_miss + DECAY_PENALTY * decay_miss * decay_miss);
}

static int start(struct trainer *trainer, struct error *err)
{
    const struct tune_job *job = trainer->job;
    const struct setup setup = space_default(&trainer->space);
    struct replay *replay = ARRAY_NEW(struct replay, 1);
    struct layout layout;

    if (!replay)
        return error_no_memory(err);
    trainer->state = replay;
    *replay = (struct replay){job, job->engine, job->request.options.batch};
    replay->engine.options.is_quick = true;
    if (replay->batch)
        return 0;

    int rc = layout_find(replay->job, 0, &setup, &layout, err);

    if (rc > 0)
        replay->batch = (uint32_t)layout.plan->batch;
    return rc ? MIN(rc, 0) : -EINVAL;
}

static int find_layout(struct trainer *trainer, const struct trial *trial,
                       const struct setup *setup, struct layout *layout, struct error *err)
{
    int rc = trainer->state ? 0 : start(trainer, err);
    struct replay *replay = trainer->state;

    if (rc == 0)
        rc = layout_find(replay->job,
                         (uint32_t)hyper_or(trainer->job, trial, "batch", replay->batch), setup,
                         layout, err);
    if (rc > 0 && replay->engine.ops->is_measured &&
        rank_placement_admit(&replay->engine.options.placement, &layout->fabric, err) < 0)
        return 0;
    return rc;
}

static int replay_admit(struct trainer *trainer, const struct trial *trial,
                        const struct setup *setup, uint64_t *fingerprint, struct error *err)
{
    struct layout layout;
    int rc = find_layout(trainer, trial, setup, &layout, err);

    if (rc > 0)
        *fingerprint = layout.fingerprint;
    return rc;
}

static int patch(struct replay *replay, const struct layout *layout, struct repatch *repatch,
                 struct error *err)
{
    if (replay->layout.plan && replay->layout.fingerprint == layout->fingerprint)
        return 0;

    work_context_close(&replay->context);
    replay->layout = *layout;
    replay->context =
        (struct work_context){&replay->layout.fabric, replay->job->costs, layout->plan->work};

    int rc = work_context_open(&replay->context, err);

    return rc < 0 ? rc : engine_patch(&replay->engine, &replay->layout.fabric, repatch, err);
}

/* Gives the median of the engine's iterations, at full size. */
static int measure(struct replay *replay, enum algo algo, struct epoch *epoch, struct error *err)
{
    const struct collective_spec spec = {COLLECTIVE_ALLREDUCE, algo, WEFT_FLOAT, WEFT_SUM};
    uint32_t count = replay->engine.options.iterations;
    struct measurement measurement = {0};
    int rc = engine_time(&replay->engine, &replay->context, &spec, &measurement, err);

    if (rc == 0 && measurement.wrong)
        rc = error_set(err, EIO, "an epoch with %s gave wrong elements", algo_name(algo));
    if (rc == 0) {
        qsort(measurement.times_ns, count, sizeof(double), compare_doubles);
        epoch->cost.iteration_ns =
            fmax(measurement.times_ns[(count - 1) / 2] * replay->job->shrink, 1);
        epoch->cost.host_limited = measurement.host_limited;
        epoch->dilation = measurement.dilation;
    }
    measurement_free(&measurement);
    return rc;
}

static int time_iteration(struct replay *replay, enum algo algo, struct epoch *epoch,
                          struct error *err)
{
    double *known_ns = map_get(&replay->times, replay->layout.fingerprint);

    if (known_ns) {
        epoch->cost.iteration_ns = *known_ns;
        epoch->is_recalled = true;
        return 0;
    }

    int rc = measure(replay, algo, epoch, err);

    if (rc < 0 || replay->engine.ops->is_measured)
        return rc;
    known_ns = ARRAY_NEW(double, 1);
    if (!known_ns || !map_put(&replay->times, replay->layout.fingerprint, known_ns)) {
        free(known_ns);
        return error_no_memory(err);
    }
    *known_ns = epoch->cost.iteration_ns;
    return 0;
}

static struct profile profile_of(const struct tune_job *job, const struct plan *plan,
                                 double iteration_ns)
{
    const struct traffic *traffic = plan->work->traffic;
    double reduced = traffic_allreduce_bytes(traffic) * job->shrink;
    double bytes = 1 + reduced + traffic_pair_bytes(traffic) * job->shrink;
    uint64_t peak_bytes = 0;

    for (uint32_t i = 0; i < plan->stage_count; i++)
        peak_bytes = MAX(peak_bytes, plan->stages[i].peak_bytes_before);
    return (struct profile){{
        log2(bytes),
        log2(1 + plan->compute_ns),
        log2(1 + (double)traffic->pair_count / traffic->hosts),
        SHARE_SCALE * reduced / bytes,
        SHARE_SCALE * fmax(1 - plan->compute_ns / iteration_ns, 0),
        log2(1 + (double)peak_bytes / (double)job->request.device->memory_bytes),
    }};
}

static int replay_train(struct trainer *trainer, const struct trial *trial,
                        const struct setup *setup, struct epoch *epoch, struct error *err)
{
    const struct tune_job *job = trainer->job;
    struct layout layout;
    int rc = find_layout(trainer, trial, setup, &layout, err);

    if (rc <= 0)
        return rc ? rc : -EINVAL;

    struct replay *replay = trainer->state;

    /* An epoch is a fixed count of samples, so a larger batch takes fewer iterations. */
    epoch->iterations = fmax(round(job->epoch_iterations / batch_ratio(trainer, trial)), 1);
    if (replay->engine.ops->is_measured)
        replay->engine.options.iterations = (uint32_t)epoch->iterations;
    rc = patch(replay, &layout, &epoch->repatch, err);
    if (rc == 0)
        rc = time_iteration(replay, (enum algo)setup->values[KNOB_ALGO], epoch, err);
    if (rc < 0)
        return rc;
    epoch->metric = synthetic_score(trainer, trial);
    epoch->profile = profile_of(job, layout.plan, epoch->cost.iteration_ns);
    epoch_price(epoch, &job->power, setup, &layout.fabric, layout.plan->compute_ns);
    return 0;
}

static char *replay_fabric_text(struct trainer *trainer, const struct trial *trial,
                                const struct setup *setup)
{
    struct layout layout;

    return find_layout(trainer, trial, setup, &layout, &(struct error){0}) > 0
               ? fabric_file_text(&layout.fabric)
               : NULL;
}

static struct forecast replay_forecast(struct trainer *trainer, const struct trial *trial,
                                       double count)
{
    const struct setup setup = space_default(&trainer->space);
    const struct collective_spec spec = {COLLECTIVE_ALLREDUCE, ALGO_AUTO, WEFT_FLOAT, WEFT_SUM};
    struct engine engine = trainer->job->engine;
    struct layout layout;

    if (engine.ops == &model_engine ||
        find_layout(trainer, trial, &setup, &layout, &(struct error){0}) <= 0)
        return (struct forecast){0};
    if (engine.ops->is_measured)
        engine.options.iterations = trainer->job->epoch_iterations;
    return forecast_graph(&engine, &layout.fabric, layout.plan->work, &spec, count);
}

static void replay_close(struct trainer *trainer)
{
    struct replay *replay = trainer->state;

    if (!replay)
        return;
    engine_close(&replay->engine);
    work_context_close(&replay->context);
    map_clear(&replay->times, free);
    free(replay);
}

const struct trainer_ops replay_trainer = {
    .admit = replay_admit,
    .train = replay_train,
    .fabric_text = replay_fabric_text,
    .close = replay_close,
    .forecast = replay_forecast,
};

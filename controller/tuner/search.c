#include "controller/tuner/search.h"

#include <math.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/gauge.h"
#include "base/system/interrupt.h"

/* If this many random setups are all refused, a v2 trial takes the default. */
#define SAMPLES_MAX 64

const char *const method_names[METHOD_COUNT] = {[METHOD_PIPETUNE] = "pipetune",
                                                [METHOD_V1] = "v1",
                                                [METHOD_V2] = "v2",
                                                [METHOD_EXHAUSTIVE] = "exhaustive"};

static int sample_setup(struct search *search, struct trial_record *record, uint64_t *fingerprint,
                        struct error *err)
{
    struct trainer *trainer = search->trainer;
    struct random random = {hash_add(search->seed, record->trial.number)};
    int rc = 0;

    for (int i = 0; i < SAMPLES_MAX && rc == 0; i++) {
        struct setup setup = space_sample(&trainer->space, &random);

        rc = trainer->ops->admit(trainer, &record->trial, &setup, fingerprint, err);
        if (rc > 0)
            record->result.setup = setup;
    }
    return MIN(rc, 0);
}

static struct tuner *find_tuner(struct search *search, uint64_t fingerprint)
{
    for (uint32_t i = 0; i < search->tuner_count; i++)
        if (search->tuners[i].fingerprint == fingerprint)
            return &search->tuners[i];
    search->tuners[search->tuner_count] =
        (struct tuner){search->trainer, search->store, fingerprint};
    return &search->tuners[search->tuner_count++];
}

static int add_trial(struct search *search, struct random *random, struct error *err)
{
    struct trainer *trainer = search->trainer;
    struct trial_record *record = &search->records[search->trial_count++];
    uint64_t fingerprint;

    record->trial.number = search->trial_count;
    hypers_sample(&trainer->job->hypers, random, record->trial.hypers);
    record->result.setup = space_default(&trainer->space);
    record->metrics = ARRAY_NEW(double, search->hyperband.max_epochs);
    if (!record->metrics)
        return error_no_memory(err);

    int rc = trainer->ops->admit(trainer, &record->trial, &record->result.setup, &fingerprint, err);

    if (rc <= 0)
        return rc ? rc : -EINVAL;
    if (search->method == METHOD_V2)
        rc = sample_setup(search, record, &fingerprint, err);
    else if (search->method != METHOD_V1)
        record->tuner = find_tuner(search, fingerprint);
    if (rc >= 0 && !map_put(&search->first_jobs, fingerprint, record))
        rc = error_no_memory(err);
    return MIN(rc, 0);
}

/* Many values make the same job as another, so this counts those of each knob that do not. */
static double count_setups(struct trainer *trainer, const struct trial *trial)
{
    double count = 1;

    for (enum knob knob = 0; knob < KNOB_COUNT; knob++) {
        struct setup setup = space_default(&trainer->space);
        struct map jobs = {0};
        uint64_t fingerprint;

        for (uint32_t i = 0; i < trainer->space.counts[knob]; i++) {
            setup.values[knob] = trainer->space.values[knob][i];
            if (trainer->ops->admit(trainer, trial, &setup, &fingerprint, &(struct error){0}) > 0)
                map_put(&jobs, fingerprint, trainer);
        }
        count *= (double)MAX(jobs.count, 1);
        map_clear(&jobs, NULL);
    }
    return count;
}

/* Only a real run takes time for an epoch that repeats an earlier one. */
static double count_epochs_to_time(const struct search *search)
{
    const struct trainer *trainer = search->trainer;
    double extra = search->tuner_count * search->setup_count;
    double count = trainer->totals.epochs_timed;

    if (trainer->job->command || trainer->job->engine.ops->is_measured)
        return (double)search->epoch_count + extra;
    if (search->method != METHOD_PIPETUNE)
        return fmax(extra, (double)search->first_jobs.count);
    for (uint32_t i = 0; i < search->tuner_count; i++)
        count += tuner_count_untried(&search->tuners[i]);
    return count;
}

static int forecast_search(struct search *search, struct error *err)
{
    struct trainer *trainer = search->trainer;
    const struct trial *trial = &search->records[0].trial;
    struct forecast forecast = {0};

    if (search->method == METHOD_EXHAUSTIVE)
        search->setup_count = count_setups(trainer, trial);

    double count = count_epochs_to_time(search);

    if (trainer->ops->forecast)
        forecast = trainer->ops->forecast(trainer, trial, count);

    int rc = forecast_require_memory(forecast, err);

    if (rc == 0 && search->expect)
        search->expect(search, count * forecast.seconds);
    return rc;
}

/* Higher is better. A trial that has diverged comes last. */
static double merit_of(const struct search *search, const struct epoch *epoch)
{
    const struct tune_job *job = search->trainer->job;
    double score = job->maximizes ? epoch->metric : -epoch->metric;
    double price = epoch->iterations * objective_of(job, epoch->cost);

    if (!isfinite(score))
        return -INFINITY;
    if (search->method != METHOD_V2 || price == 0)
        return score;
    return score > 0 ? score / price : score * price;
}

static int train(struct search *search, struct trial_record *record, struct error *err)
{
    struct trial *trial = &record->trial;
    struct tuner *tuner = record->tuner;
    struct epoch epoch = {0};
    int rc = interrupt_check(err);

    if (rc < 0)
        return rc;
    search->trainer->epochs_to_time = count_epochs_to_time(search);
    if (search->progress)
        search->progress("%s: trial %u of %u, epoch %u", method_names[search->method],
                         trial->number, search->trial_count, trial->epochs + 1);
    if (search->method == METHOD_EXHAUSTIVE && tuner->phase != TUNER_SETTLED)
        rc = tuner_exhaust(tuner, trial, err);
    if (rc == 0)
        rc = tuner ? tuner_run(tuner, trial, &epoch, err)
                   : trainer_run(search->trainer, trial, &record->result.setup, &epoch, err);
    if (rc < 0)
        return rc;
    record->result.cost = epoch.cost;
    record->result.iterations = epoch.iterations;
    record->metrics[trial->epochs - 1] = epoch.metric;
    record->merit = merit_of(search, &epoch);
    return 0;
}

static int compare_records(const void *a, const void *b)
{
    const struct trial_record *first = a;
    const struct trial_record *second = b;

    if (first->merit != second->merit)
        return first->merit > second->merit ? -1 : 1;
    return first->trial.number < second->trial.number ? -1 : 1;
}

/* Successive halving. A trial that goes on resumes from where it stopped. */
static int run_bracket(struct search *search, uint32_t bracket, struct trial_record *records,
                       struct error *err)
{
    int rc = 0;

    for (uint32_t level = 0; level <= bracket && rc == 0; level++) {
        struct rung rung = hyperband_rung(&search->hyperband, bracket, level);

        for (uint32_t i = 0; i < rung.trials; i++)
            while (rc == 0 && records[i].trial.epochs < rung.epochs)
                rc = train(search, &records[i], err);
        qsort(records, rung.trials, sizeof(*records), compare_records);
    }
    if (rc == 0 && (!search->winner || records->merit > search->winner->merit))
        search->winner = records;
    return rc;
}

static uint64_t count_epochs(const struct hyperband *hyperband, uint32_t bracket)
{
    uint64_t count = 0;
    uint32_t reached = 0;

    for (uint32_t level = 0; level <= bracket; level++) {
        struct rung rung = hyperband_rung(hyperband, bracket, level);

        count += (uint64_t)rung.trials * (rung.epochs - reached);
        reached = rung.epochs;
    }
    return count;
}

int search_run(struct search *search, struct error *err)
{
    uint32_t widest = hyperband_widest(&search->hyperband);
    struct random random = {search->seed};
    /* Each of v2's setups is planned first, which costs about as much as the model's timing. */
    double planning =
        search->method == METHOD_V2 && search->trainer->job->engine.ops == &model_engine ? 0.5 : 0;
    uint32_t trials = 0;
    int rc = 0;

    for (uint32_t bracket = 0; bracket <= widest; bracket++) {
        trials += hyperband_rung(&search->hyperband, bracket, 0).trials;
        search->epoch_count += count_epochs(&search->hyperband, bracket);
    }
    search->records = ARRAY_NEW(struct trial_record, trials);
    search->tuners = ARRAY_NEW(struct tuner, trials);
    if (!search->records || !search->tuners)
        return error_no_memory(err);
    gauge_begin();
    /* All are added first, so that one that cannot run is refused before any has. */
    while (rc == 0 && search->trial_count < trials) {
        /* The first one's plan is a search of its own, after which the gauge starts again. */
        gauge_grant(planning * search->trial_count, search->trial_count ? 0 : trials, trials);
        rc = add_trial(search, &random, err);
    }
    gauge_set(planning, 1);
    rc = rc ?: forecast_search(search, err);
    gauge_grant(planning, 1 - planning, 1);
    gauge_begin();

    struct trial_record *records = search->records;

    for (uint32_t bracket = widest + 1; bracket-- > 0 && rc == 0;) {
        rc = run_bracket(search, bracket, records, err);
        records += hyperband_rung(&search->hyperband, bracket, 0).trials;
    }
    gauge_end();
    gauge_end();
    return rc;
}

void search_close(struct search *search)
{
    for (uint32_t i = 0; i < search->trial_count; i++)
        free(search->records[i].metrics);
    for (uint32_t i = 0; i < search->tuner_count; i++)
        tuner_close(&search->tuners[i]);
    map_clear(&search->first_jobs, NULL);
    free(search->records);
    free(search->tuners);
}

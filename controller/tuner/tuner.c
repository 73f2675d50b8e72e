#include "controller/tuner/tuner.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/system/interrupt.h"
#include "controller/tuner/store_context.h"

/* A probe must beat the best so far by this share. */
#define MODELLED_NOISE 0.001
#define MEASURED_NOISE 0.02
/* A reused setup is slow when it is this much worse than it was, relative to the default. */
#define SLOW_SHARE 0.1
#define MEASURED_SLOW_EPOCHS 2

json_t *result_json(const struct result *result)
{
    return json_pack("{s:o, s:f, s:f, s:o*, s:o*}", "settings", setup_json(&result->setup),
                     "iteration_us", result->cost.iteration_ns / NS_PER_US, "energy_j",
                     result->cost.energy_j, "host_limited",
                     result->cost.host_limited ? json_true() : NULL, "skipped_fabric",
                     result->cost.skipped_fabric ? json_true() : NULL);
}

static struct cost cost_of(const json_t *result)
{
    return (struct cost){json_number_value(json_object_get(result, "iteration_us")) * NS_PER_US,
                         json_number_value(json_object_get(result, "energy_j")),
                         json_is_true(json_object_get(result, "host_limited")),
                         json_is_true(json_object_get(result, "skipped_fabric"))};
}

static double objective(const struct tuner *tuner, struct cost cost)
{
    return objective_of(tuner->trainer->job, cost);
}

static bool is_measured(const struct tuner *tuner)
{
    return tuner->trainer->job->engine.ops->is_measured;
}

static void keep_better(struct tuner *tuner, const struct result *result, double margin)
{
    if (objective(tuner, result->cost) < objective(tuner, tuner->best.cost) * (1 - margin))
        tuner->best = *result;
}

static void judge_probe(struct tuner *tuner, const struct result *result)
{
    keep_better(tuner, result, is_measured(tuner) ? MEASURED_NOISE : MODELLED_NOISE);
}

/* Returns 1 if the job can run with the setup, and no setup tried so far has made the same job. */
static int claim(struct tuner *tuner, const struct trial *trial, const struct setup *setup,
                 struct error *err)
{
    uint64_t fingerprint;
    int rc = tuner->trainer->ops->admit(tuner->trainer, trial, setup, &fingerprint, err);

    if (rc <= 0 || fingerprint == tuner->fingerprint || map_get(&tuner->tried, fingerprint))
        return MIN(rc, 0);
    return map_put(&tuner->tried, fingerprint, tuner) ? 1 : error_no_memory(err);
}

static bool recall_probe(struct tuner *tuner)
{
    for (size_t i = 0; i < json_array_size(tuner->saved_probes); i++) {
        const json_t *saved = json_array_get(tuner->saved_probes, i);
        struct result result = {.cost = cost_of(saved), .iterations = tuner->first.iterations};

        if (space_find(&tuner->trainer->space, json_object_get(saved, "settings"), &result.setup) &&
            memcmp(&result.setup, &tuner->next, sizeof(tuner->next)) == 0) {
            tuner->trainer->totals.host_limited |= result.cost.host_limited;
            judge_probe(tuner, &result);
            return true;
        }
    }
    return false;
}

/*
 * Workers come last, since a poor default elsewhere would make fewer of them look better than they
 * are. Fewer workers make another plan, so the other knobs then get a second turn.
 */
static uint32_t count_turns(const struct tuner *tuner)
{
    bool has_shrunk =
        tuner->best.setup.values[KNOB_WORKERS] != tuner->first.setup.values[KNOB_WORKERS];

    return has_shrunk ? 2 * KNOB_COUNT - 1 : KNOB_COUNT;
}

static enum knob knob_of(uint32_t turn)
{
    return (KNOB_WORKERS + 1 + turn) % KNOB_COUNT;
}

/* The best memory plan may not fit fewer workers, so each count also starts afresh. */
static uint32_t count_values(const struct space *space, enum knob knob)
{
    return space->counts[knob] * (knob == KNOB_WORKERS ? 2 : 1);
}

/* Turns one knob of the best setup so far. After the last knob, it saves the best. */
static int choose_probe(struct tuner *tuner, const struct trial *trial, struct error *err)
{
    const struct space *space = &tuner->trainer->space;

    for (; tuner->turn < count_turns(tuner); tuner->turn++, tuner->value = 0) {
        enum knob knob = knob_of(tuner->turn);
        uint32_t count = space->counts[knob];

        while (tuner->value < count_values(space, knob)) {
            tuner->next = tuner->value < count ? tuner->best.setup : tuner->first.setup;
            tuner->next.values[knob] = space->values[knob][tuner->value++ % count];

            int rc = claim(tuner, trial, &tuner->next, err);

            if (rc < 0 || (rc > 0 && !recall_probe(tuner)))
                return MIN(rc, 0);
        }
    }
    tuner->phase = TUNER_SETTLED;
    tuner->next = tuner->best.setup;
    return store_set_best(tuner->store, tuner->entry, result_json(&tuner->best), err);
}

uint32_t tuner_count_untried(const struct tuner *tuner)
{
    const struct space *space = &tuner->trainer->space;
    uint32_t count = 1;

    if (tuner->phase == TUNER_SETTLED || tuner->phase == TUNER_REUSING)
        return 0;
    for (uint32_t turn = tuner->turn; turn < count_turns(tuner); turn++) {
        uint32_t values = count_values(space, knob_of(turn));
        uint32_t kept = values / space->counts[knob_of(turn)];

        count += values - MAX(kept, turn == tuner->turn ? tuner->value : 0);
    }
    return count;
}

static int start_probing(struct tuner *tuner, const struct trial *trial, enum origin origin,
                         struct error *err)
{
    tuner->phase = TUNER_PROBING;
    tuner->origin = origin;
    tuner->best = tuner->first;
    return choose_probe(tuner, trial, err);
}

static int probe_again(struct tuner *tuner, const struct trial *trial, struct error *err)
{
    int rc = store_reset(tuner->store, tuner->entry, result_json(&tuner->first), err);

    json_array_clear(tuner->saved_probes);
    return rc < 0 ? rc : start_probing(tuner, trial, ORIGIN_REPROBED, err);
}

static const json_t *find_similar(const json_t *entries, const struct profile *profile)
{
    const json_t *members[KMEANS_POINTS_MAX];
    struct kmeans kmeans = {0};

    for (size_t i = 0; i < json_array_size(entries) && kmeans.point_count < KMEANS_POINTS_MAX;
         i++) {
        const json_t *entry = json_array_get(entries, i);
        const json_t *features = json_object_get(entry, "profile");

        if (!json_is_object(json_object_get(entry, "best")))
            continue;
        for (size_t at = 0; at < PROFILE_FEATURES; at++)
            kmeans.points[kmeans.point_count].features[at] =
                json_number_value(json_array_get(features, at));
        members[kmeans.point_count++] = entry;
    }
    kmeans_fit(&kmeans);

    struct kmeans_match match = kmeans_judge(&kmeans, profile);

    return match.is_hit ? members[match.neighbour] : NULL;
}

/* Returns 1 if the entry has a best setup that this job can run with, and takes it up. */
static int reuse(struct tuner *tuner, const struct trial *trial, const json_t *entry,
                 enum origin origin, struct error *err)
{
    struct trainer *trainer = tuner->trainer;
    const json_t *best = json_object_get(entry, "best");
    double expected_share = 1;
    uint64_t fingerprint;

    if (!space_find(&trainer->space, json_object_get(best, "settings"), &tuner->next))
        return 0;

    int rc = trainer->ops->admit(trainer, trial, &tuner->next, &fingerprint, err);

    if (rc <= 0)
        return rc;
    /* Another job's gain says little of this one's, which need only match the default. */
    if (origin == ORIGIN_SAME_JOB)
        expected_share = objective(tuner, cost_of(best)) /
                         objective(tuner, cost_of(json_object_get(entry, "default")));
    expected_share *= 1 + SLOW_SHARE;
    tuner->slow_above =
        objective(tuner, tuner->first.cost) *
        fmin(expected_share, 1 + (is_measured(tuner) ? SLOW_SHARE : MODELLED_NOISE));
    tuner->phase = TUNER_REUSING;
    tuner->origin = origin;
    return 1;
}

static int enter(struct tuner *tuner, const struct context *context, const struct profile *profile,
                 struct error *err)
{
    json_t *features = json_array();
    char digest[sizeof(uint64_t) * 2 + sizeof(STORE_GRAPH_MARK)];

    for (int i = 0; i < PROFILE_FEATURES; i++)
        json_array_append_new(features, json_real(profile->features[i]));
    snprintf(digest, sizeof(digest), "%016" PRIx64 "%s",
             hash_add(tuner->fingerprint, space_digest(&tuner->trainer->space)),
             tuner->trainer->job->command ? "" : STORE_GRAPH_MARK);
    return store_enter(tuner->store, context, digest, json_incref(tuner->name), features,
                       result_json(&tuner->first), &tuner->entry, err);
}

static int consult_store(struct tuner *tuner, const struct trial *trial,
                         const struct profile *profile, struct error *err)
{
    const struct context context = context_of(tuner->trainer->job);
    const json_t *own = NULL;
    json_t *entries = NULL;
    int rc = enter(tuner, &context, profile, err);

    if (rc == 0)
        rc = store_read(tuner->store, &context, &entries, err);
    for (size_t i = 0; i < json_array_size(entries); i++)
        if (json_integer_value(json_object_get(json_array_get(entries, i), "id")) == tuner->entry)
            own = json_array_get(entries, i);
    tuner->saved_probes = json_incref(json_object_get(own, "probes"));
    if (rc == 0)
        rc = reuse(tuner, trial, own, ORIGIN_SAME_JOB, err);
    if (rc == 0)
        rc = reuse(tuner, trial, find_similar(entries, profile), ORIGIN_SIMILAR_JOB, err);
    json_decref(entries);
    return rc ? MIN(rc, 0) : start_probing(tuner, trial, ORIGIN_PROBED, err);
}

static int watch(struct tuner *tuner, const struct trial *trial, const struct result *result,
                 struct error *err)
{
    if (objective(tuner, result->cost) > tuner->slow_above) {
        /* One measured epoch may be slow by chance. */
        if (is_measured(tuner) && ++tuner->slow_epochs < MEASURED_SLOW_EPOCHS)
            return 0;
        return probe_again(tuner, trial, err);
    }

    bool is_new = tuner->origin == ORIGIN_SIMILAR_JOB && !tuner->is_saved;

    tuner->slow_epochs = 0;
    tuner->best = *result;
    tuner->is_saved = true;
    return is_new ? store_set_best(tuner->store, tuner->entry, result_json(result), err) : 0;
}

static int train(struct tuner *tuner, struct trial *trial, struct epoch *epoch,
                 struct result *result, struct error *err)
{
    bool is_first = !tuner->probes;

    if (is_first) {
        tuner->next = space_default(&tuner->trainer->space);
        tuner->name = context_job_name(tuner->trainer->job, trial);
        tuner->probes = json_array();
    }

    int rc = tuner->name && tuner->probes
                 ? trainer_run(tuner->trainer, trial, &tuner->next, epoch, err)
                 : error_no_memory(err);

    if (rc < 0)
        return rc;
    *result = (struct result){tuner->next, epoch->cost, epoch->iterations};
    if (is_first)
        tuner->first = tuner->best = *result;
    if (tuner->phase == TUNER_PROBING &&
        json_array_append_new(tuner->probes, result_json(result)) != 0)
        return error_no_memory(err);
    return 0;
}

int tuner_run(struct tuner *tuner, struct trial *trial, struct epoch *epoch, struct error *err)
{
    struct result result;
    int rc = train(tuner, trial, epoch, &result, err);

    if (rc < 0)
        return rc;
    switch (tuner->phase) {
    case TUNER_PROFILING:
        return consult_store(tuner, trial, &epoch->profile, err);
    case TUNER_REUSING:
        return watch(tuner, trial, &result, err);
    case TUNER_PROBING:
        judge_probe(tuner, &result);
        rc = store_add_probe(tuner->store, tuner->entry, result_json(&result), err);
        return rc < 0 ? rc : choose_probe(tuner, trial, err);
    case TUNER_SETTLED:
        break;
    }
    return 0;
}

int tuner_exhaust(struct tuner *tuner, const struct trial *trial, struct error *err)
{
    struct trial extra = *trial;
    struct epoch epoch;
    struct result result;

    extra.number = 0;

    int rc = train(tuner, &extra, &epoch, &result, err);

    tuner->phase = TUNER_PROBING;
    while (rc == 0 && space_step(&tuner->trainer->space, &tuner->next)) {
        rc = interrupt_check(err) ?: claim(tuner, trial, &tuner->next, err);
        if (rc <= 0)
            continue;
        extra.epochs = 0;
        rc = train(tuner, &extra, &epoch, &result, err);
        if (rc == 0)
            keep_better(tuner, &result, 0);
    }
    tuner->phase = TUNER_SETTLED;
    tuner->origin = ORIGIN_PROBED;
    tuner->next = tuner->best.setup;
    return rc;
}

void tuner_close(struct tuner *tuner)
{
    json_decref(tuner->name);
    json_decref(tuner->probes);
    json_decref(tuner->saved_probes);
    map_clear(&tuner->tried, NULL);
}

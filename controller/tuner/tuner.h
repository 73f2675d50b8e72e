/*
 * PipeTune's loop for one job: profile an epoch, ask the store, and then either reuse a setup or
 * probe one setting in each epoch. Trials that make the same job share a tuner, so probing that one
 * trial leaves unfinished goes on in the next.
 */
#ifndef CONTROLLER_TUNER_TUNER_H
#define CONTROLLER_TUNER_TUNER_H

#include "base/map.h"
#include "controller/tuner/trainer.h"

enum tuner_phase {
    TUNER_PROFILING,
    TUNER_REUSING, /* and watching that the setup is as good as it was */
    TUNER_PROBING,
    TUNER_SETTLED,
};

enum origin {
    ORIGIN_DEFAULT,
    ORIGIN_PROBED,
    ORIGIN_SAME_JOB,
    ORIGIN_SIMILAR_JOB,
    ORIGIN_REPROBED, /* after a reused setup turned out slow */
};

struct result {
    struct setup setup;
    struct cost cost;
    double iterations; /* in an epoch */
};

/* Start with the first three set. */
struct tuner {
    struct trainer *trainer;
    struct store *store;
    uint64_t fingerprint; /* of the job with the default setup */

    enum tuner_phase phase;
    enum origin origin;
    struct result first; /* the default's */
    struct result best;
    json_t *name;
    json_t *probes; /* the results of those that this tuner ran */

    int64_t entry;
    json_t *saved_probes; /* by a tuner that did not finish */
    struct setup next;
    uint32_t turn;    /* each probes one knob */
    uint32_t value;   /* the index of its next one */
    struct map tried; /* by fingerprint */
    double slow_above;
    uint32_t slow_epochs; /* in a row */
    bool is_saved;        /* a similar job's setup, as this one's own */
};

/* Trains the trial for an epoch, with whichever setup is due. */
int tuner_run(struct tuner *tuner, struct trial *trial, struct epoch *epoch, struct error *err);

/* In place of all that, tries every setup in extra epochs and settles. It needs no store. */
int tuner_exhaust(struct tuner *tuner, const struct trial *trial, struct error *err);

/* At most how many setups tuner_run() has yet to try, in the turns that it knows of. */
uint32_t tuner_count_untried(const struct tuner *tuner);

void tuner_close(struct tuner *tuner);

static inline bool tuner_has_reused(const struct tuner *tuner)
{
    return tuner->origin == ORIGIN_SAME_JOB || tuner->origin == ORIGIN_SIMILAR_JOB;
}

/* A new object, as the store holds it. */
json_t *result_json(const struct result *result);

#endif

/* HyperBand over a job's hyperparameters, with one of four ways to choose its system settings. */
#ifndef CONTROLLER_TUNER_SEARCH_H
#define CONTROLLER_TUNER_SEARCH_H

#include "controller/tuner/tuner.h"

enum method {
    METHOD_PIPETUNE,
    METHOD_V1,         /* always the default setup */
    METHOD_V2,         /* a random setup for each trial, ranked by metric and cost together */
    METHOD_EXHAUSTIVE, /* every setup, in extra epochs */
    METHOD_COUNT,
};

extern const char *const method_names[METHOD_COUNT];

struct trial_record {
    struct trial trial;
    struct tuner *tuner;  /* NULL in v1 and v2 */
    struct result result; /* of its last epoch */
    double *metrics;      /* of each epoch */
    double merit;
};

/* Start with the first seven set. search_close() is safe after any result. */
struct search {
    struct trainer *trainer;
    struct store *store; /* only pipetune uses it */
    enum method method;
    struct hyperband hyperband;
    uint64_t seed;
    void (*progress)(const char *format, ...) PRINTF_LIKE(1, 2); /* may be NULL */
    void (*expect)(const struct search *search, double seconds); /* likewise; before any epoch */

    struct trial_record *records;
    uint32_t trial_count;
    struct tuner *tuners;
    uint32_t tuner_count;
    const struct trial_record *winner; /* the best of those that had all their epochs */
    uint64_t epoch_count;              /* of all trials */
    struct map first_jobs;             /* that trials start with, by fingerprint */
    double setup_count;                /* that an exhaustive search tries for each tuner */
};

int search_run(struct search *search, struct error *err);
void search_close(struct search *search);

/* The setup that the winner is to be trained with. */
static inline const struct result *search_best(const struct search *search)
{
    return search->winner->tuner ? &search->winner->tuner->best : &search->winner->result;
}

#endif

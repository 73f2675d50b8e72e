/* What trains a trial for one epoch: a replayed job, or the user's own command. */
#ifndef CONTROLLER_TUNER_TRAINER_H
#define CONTROLLER_TUNER_TRAINER_H

#include "controller/engines/forecast.h"
#include "controller/tuner/hyperband.h"
#include "controller/tuner/kept_plans.h"
#include "controller/tuner/kmeans.h"
#include "controller/tuner/setup.h"
#include "controller/tuner/store.h"

/* Energy is always modelled. */
struct power {
    double busy_watts; /* of a device */
    double idle_watts;
    double port_watts;
};

#define POWER_DEFAULT ((struct power){.busy_watts = 300, .idle_watts = 60, .port_watts = 10})

enum objective {
    OBJECTIVE_TIME,
    OBJECTIVE_ENERGY,
    OBJECTIVE_COUNT,
};

extern const char *const objective_names[OBJECTIVE_COUNT];

/* What it points to is borrowed. */
struct tune_job {
    struct plan_request request; /* a command has no model and no device */
    struct kept_plans *plans;
    char **command;
    const struct fabric *shard; /* if set, the job runs on it and none is laid */
    unsigned fixed_knobs;
    struct hypers hypers;
    bool maximizes; /* its metric; otherwise a lower one is better */
    uint32_t epoch_iterations;
    struct engine engine;
    struct host_costs costs;
    double shrink;
    enum objective objective;
    struct power power;
};

struct trial {
    uint32_t number; /* from 1; the extra epochs of an exhaustive search are trial 0's */
    double hypers[HYPERS_MAX];
    uint32_t epochs; /* that it has had */
};

struct epoch {
    struct cost cost;
    double iterations;
    double metric;
    struct profile profile;
    struct repatch repatch; /* that came before it */
    double dark_energy_j;
    double dilation;  /* if it was measured */
    bool is_untrue;   /* see live_job_is_untrue() */
    bool is_recalled; /* from an earlier one of the same job, so it took no time */
};

struct trainer;

struct trainer_ops {
    /*
     * Returns 1 and a fingerprint, which is equal where trial and setup make the same job; or 0,
     * with the reason in @p err, for a setup that the job cannot run with.
     */
    int (*admit)(struct trainer *trainer, const struct trial *trial, const struct setup *setup,
                 uint64_t *fingerprint, struct error *err);

    /* Runs the trial's next epoch with an admitted setup, and fills in a zeroed @p epoch. */
    int (*train)(struct trainer *trainer, const struct trial *trial, const struct setup *setup,
                 struct epoch *epoch, struct error *err);

    /* The fabric file of an admitted setup, which the caller frees. NULL without memory. */
    char *(*fabric_text)(struct trainer *trainer, const struct trial *trial,
                         const struct setup *setup);

    void (*close)(struct trainer *trainer);

    /* What one of @p count epochs that are not recalled will cost this machine. May be NULL. */
    struct forecast (*forecast)(struct trainer *trainer, const struct trial *trial, double count);
};

/* Sums over all epochs, which run one after another. */
struct trainer_totals {
    uint32_t epochs;
    uint32_t epochs_timed; /* and not recalled */
    uint32_t repatches;
    double dark_ns;
    double time_ns; /* with the dark time */
    double energy_j;
    bool host_limited;
    uint32_t epochs_untrue;
    uint32_t epochs_off_fabric; /* whose circuits carried nothing */
};

struct trainer {
    const struct trainer_ops *ops;
    const struct tune_job *job;
    struct space space;
    struct trainer_totals totals;
    void *state;
    double epochs_to_time; /* in all. If it is set, epochs move the gauge. */

    /* If set, it is told of each epoch once that has been counted. */
    void (*note)(const struct trainer *trainer, const struct trial *trial,
                 const struct setup *setup, const struct epoch *epoch);
    void *listener;
};

extern const struct trainer_ops replay_trainer;
extern const struct trainer_ops command_trainer;

/* Nothing starts until it is used. End it with ops->close(). */
struct trainer trainer_for(const struct tune_job *job);

/* Trains for an epoch, and counts it in the trial and in the totals. */
int trainer_run(struct trainer *trainer, struct trial *trial, const struct setup *setup,
                struct epoch *epoch, struct error *err);

/* Sets the epoch's energies from its times. Devices are busy for @p busy_ns of an iteration. */
void epoch_price(struct epoch *epoch, const struct power *power, const struct setup *setup,
                 const struct fabric *fabric, double busy_ns);

static inline double objective_of(const struct tune_job *job, struct cost cost)
{
    return job->objective == OBJECTIVE_ENERGY ? cost.energy_j : cost.iteration_ns;
}

static inline uint32_t setup_hosts(const struct setup *setup, const struct plan_request *request)
{
    return request->idle_gpus
               ? request->hosts
               : (uint32_t)setup->values[KNOB_WORKERS] / MAX(request->gpus_per_host, 1);
}

#endif

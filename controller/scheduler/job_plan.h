/* The progress model: a job at one shape has a plan, a shard, and a time for each iteration. */
#ifndef CONTROLLER_SCHEDULER_JOB_PLAN_H
#define CONTROLLER_SCHEDULER_JOB_PLAN_H

#include "base/map.h"
#include "controller/engines/engine.h"
#include "controller/scheduler/cluster/cluster.h"
#include "controller/scheduler/jobs/jobs.h"
#include "controller/tuner/kept_plans.h"
#include "controller/tuner/shard_tuning.h"

/* What a trace's durations are taken to have run on. */
#define REFERENCE_FABRIC "one ideal switch, with one 100G port for each host"

/* Jobs that are planned alike share these. */
struct job_plan {
    const struct fabric *shard;    /* of its ranks, one to a host */
    const struct work_graph *work; /* shrunk; NULL for a job with no model */
    struct collective_spec spec;   /* how its all-reduces run */
    uint64_t batch;                /* samples in an iteration */
    double iteration_ns;           /* modelled */
    const char *refusal;           /* why the job cannot run at this shape */
    bool is_bad_input;             /* its flags are the reason, not its memory */
    struct fabric *given;          /* the shard, unless the planner found it */
    struct fabric sliced;          /* a tuned shard: a shallow copy of another, with its own MTU */
};

/* Start with the first five set. */
struct plan_cache {
    const struct cluster *cluster;
    double shrink;
    struct host_costs costs;
    enum algo algo;
    struct store *store; /* NULL unless jobs are tuned */
    struct map models;
    struct kept_plans plans;
    struct map job_plans;
};

/* Job plans last as long as the cache. */
void plan_cache_close(struct plan_cache *plan_cache);

int job_plan_find(struct plan_cache *plan_cache, const struct job *job, const struct shape *shape,
                  uint32_t hosts, const struct job_plan **job_plan, struct error *err);

/*
 * Tunes a job that has a model over the first of its @p iterations, and replaces @p job_plan, which
 * job_plan_find() gave for this shape, by one with the same circuits and the settings that won.
 */
int job_plan_tune(struct plan_cache *plan_cache, const struct job *job, const struct shape *shape,
                  const struct engine_ops *engine, uint64_t iterations,
                  const struct job_plan **job_plan, struct shard_tuning *tuning, struct error *err);

/* The job on the reference fabric, on the cluster's largest hosts. */
int job_plan_of_reference(struct plan_cache *plan_cache, const struct job *job, uint32_t workers,
                          const struct job_plan **job_plan, struct error *err);

/* Whether the job's model, which has a job plan, is a rough table and not a real profile. */
bool job_plan_is_stand_in(const struct plan_cache *plan_cache, const struct job *job);

/* One iteration on a virtual clock, at full size. Adds to @p wrong if the engine checks. */
int job_plan_measure(const struct plan_cache *plan_cache, const struct job_plan *job_plan,
                     struct engine *engine, double *iteration_ns, uint64_t *wrong,
                     struct error *err);

#endif

#include "controller/scheduler/job_plan.h"

#include <math.h>
#include <stdlib.h>

#include "base/array.h"
#include "controller/tuner/layout.h"
#include "fabric/graph/builder.h"

#define REFERENCE_RATE_BPS UINT64_C(100000000000)

struct loaded_model {
    struct model *model;
    struct device device;
};

struct job_plan_request {
    const struct job *job;
    struct shape shape; /* with no ports, on the reference fabric */
    uint32_t hosts;
};

static void free_model(void *loaded)
{
    if (loaded)
        model_free(((struct loaded_model *)loaded)->model);
    free(loaded);
}

static void free_job_plan(void *value)
{
    struct job_plan *job_plan = value;

    fabric_free(job_plan->given);
    free(job_plan);
}

void plan_cache_close(struct plan_cache *plan_cache)
{
    kept_plans_close(&plan_cache->plans);
    map_clear(&plan_cache->models, free_model);
    map_clear(&plan_cache->job_plans, free_job_plan);
}

static int find_model(struct plan_cache *plan_cache, const struct job *job,
                      struct loaded_model **found, struct error *err)
{
    *found = map_get(&plan_cache->models, job_plan_digest(job));
    if (*found)
        return 0;

    struct loaded_model *loaded = ARRAY_NEW(struct loaded_model, 1);
    int rc = loaded ? model_load_for(&(struct work_request){job->model, .ranks = job->work_ranks},
                                     &loaded->model, err)
                    : error_no_memory(err);

    if (rc == 0)
        rc = device_load(job->plan.device, &loaded->device, err);
    if (rc == 0 && !map_put(&plan_cache->models, job_plan_digest(job), loaded))
        rc = error_no_memory(err);
    if (rc < 0)
        free_model(loaded);
    else
        *found = loaded;
    return rc;
}

bool job_plan_is_stand_in(const struct plan_cache *plan_cache, const struct job *job)
{
    const struct loaded_model *loaded = map_get(&plan_cache->models, job_plan_digest(job));

    return loaded && loaded->model->kind == MODEL_STAND_IN;
}

static int lay_lone_host(const struct fabric_options *options, struct fabric **shard,
                         struct error *err)
{
    struct fabric_settings settings = options->settings;
    struct fabric_builder builder;

    settings.degree = 1;
    builder_start(&builder, "one host", 1, 0, &settings);
    return builder_finish(&builder, shard, err);
}

/* What the planner is to count on, and the shard is made of. */
static struct fabric_options options_for(const struct cluster *cluster, const struct shape *shape)
{
    struct fabric_options options = shape->ports ? cluster->options : FABRIC_OPTIONS_DEFAULT;

    options.settings.degree = MAX(shape->ports, 1);
    if (!shape->ports)
        options.settings.rate_bps = REFERENCE_RATE_BPS;
    else if (shape->rate_bps)
        options.settings.rate_bps = shape->rate_bps / (shape->rate_bps == RATE_UNLIMITED ? 1 : 2);
    return options;
}

/* Gives no shard where the planner is to find one. */
static int give_shard(const struct cluster *cluster, const struct job_plan_request *wanted,
                      const struct plan_request *request, struct fabric **shard, struct error *err)
{
    if (wanted->hosts == 1)
        return lay_lone_host(&request->fabric_options, shard, err);
    if (!wanted->shape.ports || cluster_is_shared(cluster))
        return plan_load_fabric(request, "switch", shard, err);
    if (cluster->fixed)
        return plan_load_fabric(request, "ring", shard, err);
    return request->model ? 0 : plan_load_fabric(request, "topoopt", shard, err);
}

static int describe_request(struct plan_cache *plan_cache, const struct job_plan_request *wanted,
                            struct plan_request *request, struct error *err)
{
    const struct shape *shape = &wanted->shape;
    struct loaded_model *loaded;

    *request = (struct plan_request){.options = wanted->job->plan,
                                     .hosts = wanted->hosts,
                                     .has_whole_hosts = true,
                                     .fabric_options = options_for(plan_cache->cluster, shape)};
    request->options.ring_ports = MIN(request->options.ring_ports, shape->ports);
    if (!wanted->job->model)
        return 0;

    int rc = find_model(plan_cache, wanted->job, &loaded, err);

    if (rc < 0)
        return rc;
    request->gpus_per_host = MIN(shape->per_host, shape->workers);
    request->idle_gpus = wanted->hosts * request->gpus_per_host - shape->workers;
    request->model = loaded->model;
    request->device = &loaded->device;
    return 0;
}

static int make_job_plan(struct plan_cache *plan_cache, const struct job_plan_request *wanted,
                         struct job_plan *job_plan, struct error *err)
{
    const struct shape *shape = &wanted->shape;
    struct plan_request request;
    struct engine engine = {&model_engine, {.iterations = 1, .is_quick = true}};
    /* The reference is the same whatever the run's options. */
    const struct plan_cache *terms = shape->ports ? plan_cache : &(struct plan_cache){.shrink = 1};
    const struct kept_plan *kept;
    int rc = describe_request(plan_cache, wanted, &request, err);

    if (rc == 0)
        rc = give_shard(plan_cache->cluster, wanted, &request, &job_plan->given, err);
    job_plan->shard = request.fabric = job_plan->given;
    if (rc < 0 || !request.model)
        return rc;
    rc = kept_plans_find(&plan_cache->plans, &request, terms->shrink, &kept, err);
    if (rc < 0)
        return rc;
    job_plan->refusal = kept->refusal;
    job_plan->is_bad_input = kept->refusal && !kept->is_misfit;
    if (kept->refusal)
        return 0;
    job_plan->shard = job_plan->given ?: kept->plan.fabric;
    job_plan->work = kept->plan.work;
    job_plan->batch = MAX(kept->plan.batch, 1);
    return job_plan_measure(terms, job_plan, &engine, &job_plan->iteration_ns, NULL, err);
}

int job_plan_find(struct plan_cache *plan_cache, const struct job *job, const struct shape *shape,
                  uint32_t hosts, const struct job_plan **job_plan, struct error *err)
{
    const uint64_t numbers[] = {hosts, shape->ports, shape->rate_bps,
                                job->model ? shape->workers : 0, job->model ? shape->per_host : 0};
    uint64_t key = job_plan_digest(job);

    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
        key = hash_add(key, numbers[i]);
    *job_plan = map_get(&plan_cache->job_plans, key);
    if (*job_plan)
        return 0;

    struct job_plan *made = ARRAY_NEW(struct job_plan, 1);

    if (!made)
        return error_no_memory(err);

    made->spec = (struct collective_spec){
        COLLECTIVE_ALLREDUCE, shape->ports ? plan_cache->algo : ALGO_AUTO, WEFT_FLOAT, WEFT_SUM};

    int rc = make_job_plan(plan_cache, &(struct job_plan_request){job, *shape, hosts}, made, err);

    if (rc == 0 && !map_put(&plan_cache->job_plans, key, made))
        rc = error_no_memory(err);
    if (rc < 0)
        free_job_plan(made);
    else
        *job_plan = made;
    return rc;
}

static int find_tuned(struct plan_cache *plan_cache, const struct tune_job *tuned,
                      const struct shard_tuning *tuning, const struct job_plan **job_plan,
                      struct error *err)
{
    const struct job_plan *plain = *job_plan;
    const uint64_t *values = tuning->setup.values;
    uint64_t key = (uintptr_t)plain;

    for (enum knob knob = 0; knob < KNOB_COUNT; knob++)
        key = hash_add(key, values[knob]);
    *job_plan = map_get(&plan_cache->job_plans, key);
    if (*job_plan)
        return 0;

    struct layout layout;
    int rc = layout_find(tuned, 0, &tuning->setup, &layout, err);

    if (rc <= 0)
        return rc ? rc : -EINVAL;

    struct job_plan *made = ARRAY_NEW(struct job_plan, 1);

    if (!made || !map_put(&plan_cache->job_plans, key, made)) {
        free(made);
        return error_no_memory(err);
    }
    *made = (struct job_plan){.shard = &made->sliced,
                              .work = layout.plan->work,
                              .spec = plain->spec,
                              .batch = plain->batch,
                              .iteration_ns = tuning->iteration_ns,
                              .sliced = layout.fabric};
    made->spec.algo = (enum algo)values[KNOB_ALGO];
    *job_plan = made;
    return 0;
}

int job_plan_tune(struct plan_cache *plan_cache, const struct job *job, const struct shape *shape,
                  const struct engine_ops *engine, uint64_t iterations,
                  const struct job_plan **job_plan, struct shard_tuning *tuning, struct error *err)
{
    const struct fabric *shard = (*job_plan)->shard;
    struct tune_job tuned = {
        .plans = &plan_cache->plans,
        .shard = shard,
        .epoch_iterations = 1,
        .engine = {engine, {.iterations = 1}},
        .costs = plan_cache->costs,
        .shrink = plan_cache->shrink,
        .power = POWER_DEFAULT,
    };
    int rc = describe_request(plan_cache, &(struct job_plan_request){job, *shape, shard->hosts},
                              &tuned.request, err);

    if (rc < 0)
        return rc;
    tuned.request.fabric = (*job_plan)->given;
    rc = shard_tune(plan_cache->store, &tuned, iterations, tuning, err);
    return rc < 0 ? rc : find_tuned(plan_cache, &tuned, tuning, job_plan, err);
}

int job_plan_of_reference(struct plan_cache *plan_cache, const struct job *job, uint32_t workers,
                          const struct job_plan **job_plan, struct error *err)
{
    const struct shape shape = {workers, plan_cache->cluster->most_gpus};

    return job_plan_find(plan_cache, job, &shape, DIV_ROUND_UP(workers, shape.per_host), job_plan,
                         err);
}

int job_plan_measure(const struct plan_cache *plan_cache, const struct job_plan *job_plan,
                     struct engine *engine, double *iteration_ns, uint64_t *wrong,
                     struct error *err)
{
    struct work_context context = {job_plan->shard, plan_cache->costs, job_plan->work};
    struct measurement measurement = {0};
    int rc = work_context_open(&context, err);

    if (rc == 0)
        rc = engine_time(engine, &context, &job_plan->spec, &measurement, err);
    if (rc == 0)
        *iteration_ns = fmax(measurement.times_ns[0] * plan_cache->shrink, 1);
    if (wrong)
        *wrong += measurement.wrong;
    measurement_free(&measurement);
    work_context_close(&context);
    return rc;
}

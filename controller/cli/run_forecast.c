#include "controller/cli/run_forecast.h"

#include <math.h>

#include "controller/engines/forecast.h"
#include "controller/scheduler/live_needs.h"

/* No job ends before its own time has passed, nor all before the GPUs have done their work. */
static double least_makespan_ns(const struct run *run)
{
    const struct job_list *list = run->settings.list;
    double gpus = run->settings.cluster->gpus;
    double last_ns = 0;
    double busy_until_ns = 0;

    for (const struct job_run *job = run->jobs; job < run->jobs + list->count; job++) {
        if (job->status == JOB_REJECTED)
            continue;

        double arrival_ns = (double)job->job->arrival_ns;
        double work_ns = job->budget.reference_ns * job->job->max_workers;

        last_ns = fmax(last_ns, arrival_ns + job->budget.reference_ns);
        busy_until_ns = fmax(busy_until_ns, arrival_ns) + work_ns / gpus;
    }
    return fmin(fmax(last_ns, busy_until_ns), (double)list->horizon_ns);
}

/* The jobs run in dilated time. A cluster that cannot run live is refused when it starts. */
static double forecast_live_s(const struct run *run)
{
    struct panel_driver panel = {.placement = &run->runner->engine.options.placement};

    if (live_needs_find(run->runner, &panel, &(struct error){0}) != 0)
        return 0;
    return least_makespan_ns(run) / NS_PER_S * panel.dilation / run->settings.plan_cache->shrink;
}

/* Jobs that are planned alike are timed once. */
static double forecast_plans_s(const struct run *run)
{
    const struct map *plans = &run->settings.plan_cache->job_plans;
    double seconds = 0;

    for (size_t i = 0; i < plans->capacity; i++) {
        const struct job_plan *plan = plans->slots[i].value;

        if (plan && plan->work && !plan->refusal)
            seconds += forecast_graph(&run->runner->engine, plan->shard, plan->work, &plan->spec,
                                      (double)plans->count)
                           .seconds;
    }
    return seconds;
}

double run_forecast_s(const struct run *run)
{
    if (run->runner->engine.ops == &model_engine)
        return 0;
    return run->runner->ops == &live_runner ? forecast_live_s(run) : forecast_plans_s(run);
}

#include "controller/report/run_result.h"

#include <math.h>
#include <stdlib.h>

#include "base/array.h"
#include "controller/report/json.h"

/* Each distinct shard is listed once, and spans give its number. */
struct shard_list {
    json_t *list;
    struct map numbers;
};

const char *job_status_name(enum job_status status)
{
    static const char *const names[] = {
        [JOB_UNFINISHED] = "unfinished",
        [JOB_FINISHED] = "finished",
        [JOB_FAILED] = "failed",
        [JOB_REJECTED] = "rejected",
    };

    return names[status];
}

static double utility_earned(const struct job_run *job)
{
    return job->status == JOB_REJECTED
               ? 0
               : utility_of(&job->utility, job->done, (double)job->budget.iterations);
}

int run_summarise(const struct run *run, struct run_summary *summary, struct error *err)
{
    const struct job_list *list = run->settings.list;
    double *times = ARRAY_NEW(double, list->count);
    size_t finished = 0;
    double sum = 0;

    *summary = (struct run_summary){.mean_jct_s = NAN, .p99_jct_s = NAN, .makespan_s = NAN};
    if (!times)
        return error_no_memory(err);
    for (size_t i = 0; i < list->count; i++) {
        const struct job_run *job = &run->jobs[i];

        summary->by_status[job->status]++;
        summary->utility += utility_earned(job);
        for (const struct span *span = job->spans; span; span = span->next) {
            summary->probes += span->tuning.probes;
            summary->reused += span->tuning.reused;
        }
        if (job->status != JOB_FINISHED)
            continue;
        sum += times[finished++] = seconds_of(job->finish_ns - job->job->arrival_ns);
        summary->makespan_s =
            fmax(summary->makespan_s, seconds_of(job->finish_ns - list->jobs[0].arrival_ns));
    }
    qsort(times, finished, sizeof(*times), compare_doubles);
    if (finished) {
        summary->mean_jct_s = sum / (double)finished;
        summary->p99_jct_s = times[DIV_ROUND_UP(finished * 99, 100) - 1];
    }
    for (size_t i = 0; i < run->repatch_count; i++)
        summary->circuits_moved += run->repatches[i].repatch.circuits_moved;
    for (enum skip_reason reason = 0; reason < SKIP_REASONS; reason++)
        summary->skipped += list->skipped[reason];
    free(times);
    return 0;
}

static void release_json(void *value)
{
    json_decref(value);
}

static json_t *shard_number(struct shard_list *shards, const struct fabric *shard)
{
    json_t *number = shard ? map_get(&shards->numbers, (uintptr_t)shard) : json_null();

    if (number)
        return json_incref(number);
    number = json_integer((json_int_t)json_array_size(shards->list));
    json_array_append_new(shards->list,
                          json_pack("{s:i, s:i, s:o}", "hosts", shard->hosts, "degree",
                                    shard->settings.degree, "circuits", report_circuits(shard)));
    return map_put(&shards->numbers, (uintptr_t)shard, number) ? json_incref(number) : number;
}

static json_t *describe_tuning(const struct shard_tuning *tuning)
{
    if (!tuning->setup.values[KNOB_WORKERS])
        return json_null();
    return report_join(setup_json(&tuning->setup),
                       json_pack("{s:i, s:b, s:f, s:f}", "probes", tuning->probes, "reused",
                                 tuning->reused, "iteration_us", tuning->iteration_ns / NS_PER_US,
                                 "lost_s", tuning->lost_ns / NS_PER_S));
}

static json_t *describe_span(const struct span *span, struct shard_list *shards)
{
    json_t *workers = json_array();
    json_t *ports = json_array();

    for (uint32_t i = 0; i < span->where.count; i++)
        for (uint32_t k = 0; k < span->where.parts[i].workers; k++)
            json_array_append_new(workers, json_integer(span->where.parts[i].host));
    for (uint32_t i = 0; i < lease_port_count(&span->lease); i++)
        json_array_append_new(ports, json_integer(span->lease.ports[i].port));
    return json_pack("{s:o, s:f, s:f, s:f, s:o, s:I, s:f, s:o, s:o}", "tuning",
                     describe_tuning(&span->tuning), "start_s", seconds_of(span->start_ns),
                     "ready_s", seconds_of(MIN(span->ready_ns, span->end_ns)), "end_s",
                     seconds_of(span->end_ns), "workers", workers, "iterations",
                     (json_int_t)span->iterations, "share", span->choice.share, "shard",
                     shard_number(shards, span->lease.shard), "ports", ports);
}

static json_t *describe_job(const struct run *run, const struct job_run *state,
                            struct shard_list *shards)
{
    const struct job *job = state->job;
    json_t *spans = json_array();

    for (const struct span *span = state->spans; span; span = span->next)
        json_array_append_new(spans, describe_span(span, shards));
    return json_pack(
        "{s:o, s:s, s:o, s:o, s:b, s:b, s:I, s:I, s:o, s:f, s:f, s:f, s:o, s:b, s:b, s:o}", "id",
        report_text(job->id), "status", job_status_name(state->status), "reason",
        report_text(state->reason), "model", report_text(job->model), "synthetic",
        job->is_synthetic, "stand_in", job_plan_is_stand_in(run->settings.plan_cache, job),
        "min_workers", (json_int_t)job->min_workers, "max_workers", (json_int_t)job->max_workers,
        "iterations", report_count_if(state->budget.iterations, state->budget.iterations),
        "iterations_done", state->done, "utility", utility_earned(state), "arrival_s",
        seconds_of(job->arrival_ns), "finish_s",
        report_number(state->status == JOB_FINISHED ? seconds_of(state->finish_ns) : NAN),
        "skipped_fabric", state->skipped_fabric, "untrue", state->is_untrue, "spans", spans);
}

json_t *run_summary_json(const struct run *run, const struct run_summary *summary)
{
    const struct runner *runner = run->runner;
    bool is_measured = runner->engine.ops->is_measured;
    json_t *result = json_pack(
        "{s:s, s:s, s:b, s:f, s:f, s:b, s:f, s:f, s:f, s:o, s:o, s:o, s:o, s:I, s:I, s:I, s:o, "
        "s:o, s:o}",
        "policy", run->policy->name, "engine", runner->engine.ops->name, "measured", is_measured,
        "shrink", run->settings.plan_cache->shrink, "dilation", fmax(runner->dilation, 1),
        "host_limited", runner->host_limited, "slot_s", seconds_of(run->settings.round_ns),
        "restart_s", seconds_of(run->settings.restart_ns), "utility", summary->utility, "lp_share",
        report_number(run->gain / run->relaxed_gain), "mean_jct_s",
        report_number(summary->mean_jct_s), "p99_jct_s", report_number(summary->p99_jct_s),
        "makespan_s", report_number(summary->makespan_s), "commits", (json_int_t)run->repatch_count,
        "circuits_moved", (json_int_t)summary->circuits_moved, "skipped",
        (json_int_t)summary->skipped, "wrong", report_count_if(runner->is_checked, runner->wrong),
        "frames_lost", report_count_if(runner_emulates_panel(runner), runner->frames_lost),
        "retransmits", report_count_if(is_measured, runner->retransmits));

    if (is_measured)
        json_object_update_new(result,
                               json_pack("{s:s, s:I, s:I}", "transport",
                                         transport_name(runner->engine.options.placement.transport),
                                         "nic_drops", (json_int_t)runner->nic_drops,
                                         "jobs_off_fabric", (json_int_t)runner->jobs_off_fabric));
    if (run->settings.plan_cache->store)
        json_object_update_new(result,
                               json_pack("{s:I, s:I}", "probes", (json_int_t)summary->probes,
                                         "reused", (json_int_t)summary->reused));
    return result;
}

json_t *run_result_json(const struct run *run, const struct run_summary *summary)
{
    const struct job_list *list = run->settings.list;
    struct shard_list shards = {json_array()};
    json_t *skipped = json_object();
    json_t *repatches = json_array();
    json_t *jobs = json_array();

    for (enum skip_reason reason = 0; reason < SKIP_REASONS; reason++)
        json_object_set_new(skipped, skip_reason_name(reason),
                            json_integer((json_int_t)list->skipped[reason]));
    for (size_t i = 0; i < run->repatch_count; i++) {
        const struct repatch_record *record = &run->repatches[i];

        json_array_append_new(repatches,
                              json_pack("{s:f, s:i, s:f}", "at_s", seconds_of(record->at_ns),
                                        "circuits_moved", record->repatch.circuits_moved, "dark_us",
                                        (double)record->repatch.dark_ns / (double)NS_PER_US));
    }
    for (size_t i = 0; i < list->count; i++)
        json_array_append_new(jobs, describe_job(run, &run->jobs[i], &shards));
    map_clear(&shards.numbers, release_json);
    return report_join(run_summary_json(run, summary),
                       json_pack("{s:o, s:o, s:o, s:o}", "skipped_by_reason", skipped, "repatches",
                                 repatches, "jobs", jobs, "shards", shards.list));
}

json_t *run_cluster_json(const struct cluster *cluster)
{
    const struct fabric_settings *settings = &cluster->options.settings;
    const struct panel_settings *panel = &settings->panel;
    json_t *gpus = json_array();

    for (uint32_t host = 0; host < cluster->hosts; host++)
        json_array_append_new(gpus, json_integer(cluster->kinds.gpus[host % cluster->kinds.count]));
    if (!cluster->fixed)
        return json_pack("{s:o, s:i, s:{s:s, s:I, s:I, s:b, s:I}, s:n}", "gpus", gpus, "degree",
                         settings->degree, "panel", "kind", panel_name(panel->kind), "switch_ns",
                         (json_int_t)panel->switch_ns, "link_up_ns", (json_int_t)panel->link_up_ns,
                         "lookahead", panel->lookahead == LOOKAHEAD_ON, "flip_ns",
                         (json_int_t)panel->flip_ns, "fabric");
    return json_pack("{s:o, s:i, s:n, s:{s:o, s:b, s:o}}", "gpus", gpus, "degree", settings->degree,
                     "panel", "fabric", "name", report_text(cluster->fixed->origin), "reserved",
                     cluster->reserves, "circuits", report_circuits(cluster->fixed));
}

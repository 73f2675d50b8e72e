#include <stdlib.h>

#include "base/flags.h"
#include "base/gauge.h"
#include "base/note.h"
#include "base/plain_text.h"
#include "base/system/interrupt.h"
#include "controller/cli/commands.h"
#include "controller/cli/run_forecast.h"
#include "controller/cli/run_options.h"
#include "controller/engines/forecast.h"
#include "controller/report/json.h"
#include "controller/report/progress.h"
#include "controller/report/run_result.h"
#include "fabric/graph/calendar.h"
#include "fabric/graph/gpus.h"
#include "topologies/load.h"
#include "topologies/unused_flags.h"

/* More jobs than this are listed only with --json, and more messages are only counted. */
#define JOBS_LISTED_MAX 40
#define COMPLAINTS_MAX 10

struct session {
    struct run_options options;
    struct job_list list;
    struct fabric *fixed;
    struct plan_cache plan_cache;
    struct report_files files;
    json_t *runs;
    size_t reported;
    bool has_failure;
    bool has_bad_input;
};

static int load_fixed_fabric(struct session *session, struct error *err)
{
    struct cluster *cluster = &session->options.cluster;
    int rc = fabric_load(session->options.fabric, &cluster->options, &session->fixed, err);

    if (rc == 0)
        rc =
            fabric_require_fixed(session->fixed, "jobs share only fixed ones: use weft bench", err);
    if (rc < 0)
        return rc;
    if (!cluster->kinds.count)
        cluster->kinds = (struct gpu_counts){{fabric_gpus_per_host(session->fixed)}, 1};
    if (cluster->kinds.gpus[0] > PLAN_GPUS_PER_HOST_MAX)
        return error_input(err, "%s: a job is planned for up to %d GPUs in a host, not %u",
                           session->fixed->origin, PLAN_GPUS_PER_HOST_MAX, cluster->kinds.gpus[0]);
    /* A job's plan accounts for what its GPUs send within a host. */
    fabric_contract(&session->fixed);
    if (cluster->hosts && cluster->hosts != session->fixed->hosts)
        return error_input(err, "--hosts is %u, but %s has %u", cluster->hosts,
                           session->fixed->origin, session->fixed->hosts);
    cluster->hosts = session->fixed->hosts;
    cluster->fixed = session->fixed;
    return 0;
}

/* The paper's jobs send nothing. Tuning and a live command need circuits of a job's own. */
static void settle_reserving(struct session *session)
{
    struct run_options *options = &session->options;
    const char *cause = options->tune ? "--tune" : NULL;

    if (!options->fabric) {
        flags_note_unused("reserve", "on a panel each job has circuits of its own");
        options->cluster.reserves = false;
        return;
    }
    for (size_t i = 0; i < session->list.count; i++) {
        options->cluster.reserves |= session->list.jobs[i].fixed_pace_ns > 0;
        if (session->list.jobs[i].command && options->engine.ops->is_measured)
            cause = "a live command";
    }
    if (cause && !options->cluster.reserves)
        fprintf(stderr, "weft: %s needs circuits of a job's own, so this runs with --reserve\n",
                cause);
    options->cluster.reserves |= cause != NULL;
}

static bool has_model(const struct job_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->jobs[i].model)
            return true;
    return false;
}

static int load_inputs(struct session *session, struct error *err)
{
    struct run_options *options = &session->options;
    int rc = job_list_load(options->jobs, options->cluster.options.seed, &session->list, err);

    if (rc == 0)
        rc = job_list_thin(&session->list, options->limit, options->load, err);
    session->list.horizon_ns = MIN(session->list.horizon_ns, options->until_ns);
    if (rc == 0 && options->fabric)
        rc = load_fixed_fabric(session, err);
    if (rc == 0)
        settle_reserving(session);
    if (rc == 0 && !has_model(&session->list))
        flags_note_unused("algo", "no job has a model or work");
    if (!options->cluster.kinds.count)
        options->cluster.kinds = (struct gpu_counts){{1}, 1};
    if (rc == 0)
        unused_flags_note(&(struct flag_uses){.options = &options->cluster.options,
                                              .names = &options->fabric,
                                              .fabrics = &session->fixed,
                                              .fabric_count = options->fabric != NULL,
                                              .times_work = true,
                                              .is_live = options->engine.ops->is_measured,
                                              .plans = true,
                                              .repatches = !options->fabric,
                                              .is_random = true});
    session->plan_cache =
        (struct plan_cache){&options->cluster, options->shrink, options->costs, options->algo};
    if (rc == 0)
        rc = report_files_open(&session->files, options->paths, "run",
                               options->cluster.options.seed, err);
    if (rc == 0)
        rc = cluster_open(&options->cluster, err);
    return rc == 0 && options->tune
               ? store_open(options->store, true, &session->plan_cache.store, err)
               : rc;
}

static void print_note(int64_t at_ns, const char *text)
{
    fflush(stdout);
    flockfile(stderr);
    progress_hide();
    fprintf(stderr, "%10.3f s  ", seconds_of(at_ns));
    print_plain(stderr, text, 0);
    fputc('\n', stderr);
    funlockfile(stderr);
}

static void name_rejected(const struct run *run)
{
    const struct job_list *list = run->settings.list;
    size_t count = 0;

    for (size_t i = 0; i < list->count; i++) {
        const struct job_run *job = &run->jobs[i];
        struct error line;

        if (job->status != JOB_REJECTED || ++count > COMPLAINTS_MAX)
            continue;
        error_format(&line, "weft: %s:%u: job '%s' is rejected: %s", list->name, job->job->line,
                     job->job->id, job->reason);
        print_plain(stderr, line.text, 0);
        fputc('\n', stderr);
    }
    if (count > COMPLAINTS_MAX)
        fprintf(stderr, "weft: %zu more jobs are rejected: see --json\n", count - COMPLAINTS_MAX);
}

static int report(struct session *session, const struct run *run, size_t index, bool is_cut_short,
                  struct error *err)
{
    const struct run_options *options = &session->options;
    struct run_summary summary;

    if (run_summarise(run, &summary, err) < 0)
        return -ENOMEM;
    session->has_failure |= summary.by_status[JOB_FAILED] || run->runner->wrong;
    session->has_bad_input |= run->runner->has_bad_input;
    if (index == 0)
        name_rejected(run);
    session->reported++;
    if (session->files.timeline)
        run_timeline_add(session->files.timeline, run);
    if (session->files.page &&
        report_files_append(&session->files, "runs", run_result_for_page(run, &summary), err) < 0)
        return -ENOMEM;
    if (is_cut_short)
        note_print("%s stopped at %.3f s, so its figures count only what had finished",
                   run->policy->name, seconds_of(run->now));
    if (options->json)
        return json_array_append_new(session->runs, report_join(run_result_json(run, &summary),
                                                                json_pack("{s:b}", "stopped_early",
                                                                          is_cut_short))) == 0
                   ? 0
                   : error_no_memory(err);
    if (options->policies.count == 1 && session->list.count <= JOBS_LISTED_MAX)
        run_print_jobs(stdout, run);
    if (index == 0)
        run_print_columns(stdout);
    run_print_row(stdout, run, &summary);
    fflush(stdout);
    if (run->runner->host_limited)
        fputs("weft: this machine or the transport slowed the jobs of that run: raise --dilation\n",
              stderr);
    return 0;
}

static int run_policy(struct session *session, size_t index, struct error *err)
{
    struct run_options *options = &session->options;
    bool is_live = options->engine.ops->is_measured;
    double policies = (double)options->policies.count;
    struct run run = {
        {&session->list, &options->cluster, &session->plan_cache, options->round_ns,
         options->restart_ns, options->cluster.options.seed, is_live ? print_note : NULL},
        options->policies.policies[index],
        &(struct runner){is_live && !cluster_is_shared(&options->cluster) ? &live_runner
                                                                          : &virtual_runner,
                         options->engine, &run},
    };

    progress_topic("sizing %zu jobs", session->list.count);
    gauge_grant((double)index, index == 0, policies);

    int rc = run_prepare(&run, err);

    if (rc == 0 && index == 0) {
        gauge_set(0, 1);
        progress_expect(policies * run_forecast_s(&run),
                        forecast_advice(&options->engine) ?: "--limit or --until takes a part");
    }
    progress_clear();
    if (rc == 0 && index == 0 && !options->json)
        run_print_heading(stdout, &run);
    if (rc == 0) {
        fflush(stdout);
        progress_topic("policy %zu of %zu, %s", index + 1, options->policies.count,
                       run.policy->name);
        /* Counting jobs says less of a live run's time than its forecast does. */
        gauge_grant((double)index, run.runner->ops != &live_runner, policies);
        rc = run_execute(&run, err);
        progress_clear();
        /* What had finished is worth having, unless the input was at fault. */
        if (rc != -EINVAL && report(session, &run, index, rc < 0, err) < 0)
            rc = -ENOMEM;
    }
    run_free(&run);
    return rc;
}

static int print_json(struct session *session, struct error *err)
{
    const struct cluster *cluster = &session->options.cluster;
    json_t *object = report_start(cluster->options.seed);

    json_object_set_new(object, "hosts", json_integer(cluster->hosts));
    json_object_set_new(object, "cluster", run_cluster_json(cluster));
    json_object_set_new(object, "kind", json_string(session->list.kind));
    json_object_set_new(object, "reference_fabric", json_string(REFERENCE_FABRIC));
    report_add_testbed(object, session->options.engine.options.placement.testbed);
    json_object_set(object, "runs", session->runs);
    return report_print(object, err);
}

static int write_files(struct session *session, int rc, struct error *err)
{
    const struct cluster *cluster = &session->options.cluster;
    json_t *page = session->files.page;

    if (page) {
        json_t *described = run_cluster_json(cluster);

        json_object_del(json_object_get(described, "fabric"), "circuits");
        json_object_update_new(page, json_pack("{s:o, s:s, s:o, s:o}", "jobs",
                                               report_text(session->list.name), "kind",
                                               session->list.kind, "cluster", described, "rate_bps",
                                               report_rate(cluster->options.settings.rate_bps)));
    }
    return report_files_write(&session->files, rc, err);
}

static int run_policies(struct session *session, struct error *err)
{
    int rc = 0;

    interrupt_catch();
    gauge_begin();
    for (size_t i = 0; i < session->options.policies.count && rc == 0; i++)
        rc = run_policy(session, i, err);
    gauge_end();
    if (json_array_size(session->runs) && print_json(session, err) < 0)
        rc = -EIO;
    if (session->reported)
        rc = write_files(session, rc, err);
    interrupt_raise();
    if (rc == 0 && session->has_failure)
        return session->has_bad_input ? EXIT_BAD_INPUT : EXIT_RUN_FAILED;
    return rc;
}

int command_run(int argc, char **argv, struct error *err)
{
    struct session session = {0};
    int rc = run_options_parse(argc, argv, &session.options, err);

    if (rc <= 0)
        return rc;
    session.runs = json_array();
    progress_topic("reading the input");
    rc = load_inputs(&session, err);
    progress_clear();
    if (rc == 0)
        rc = run_policies(&session, err);
    json_decref(session.runs);
    report_files_close(&session.files);
    store_close(session.plan_cache.store);
    plan_cache_close(&session.plan_cache);
    cluster_close(&session.options.cluster);
    testbed_free(session.options.engine.options.placement.testbed);
    fabric_free(session.fixed);
    job_list_free(&session.list);
    return rc;
}

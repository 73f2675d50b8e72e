/* `weft plan` with lists: a plan for each point, side by side. */
#include "controller/cli/plan.h"

#include <math.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/hash_text.h"
#include "base/plain_text.h"
#include "base/system/interrupt.h"
#include "controller/report/json.h"
#include "controller/report/progress.h"
#include "fabric/graph/fabric_file.h"

/* A guess at one search, which grows with the devices until it meets its limit of effort. */
#define SEARCH_DEVICE_S 0.05
#define SEARCH_MAX_S 20.0

struct sweep {
    const struct plan_flags *flags;
    struct plan_job first; /* of the first point that has sound input */
    struct report_files files;
    json_t *swept; /* the fields that say which point a plan is of */
    json_t *plans;
    enum exit_code status;
};

static json_t *compute_plan(void *context, size_t point, struct error *err)
{
    struct sweep *sweep = context;
    struct plan_job job;
    int rc =
        plan_job_open(&job, sweep->flags, point, &sweep->first, err) ?: plan_job_find(&job, err);
    json_t *plan = rc == 0 ? plan_summary_json(&job.result) : json_object();

    rc = rc ?: plan_job_require_fit(&job, err);
    json_object_set_new(plan, "error", report_text(rc < 0 ? err->text : NULL));
    plan_job_close(&job);
    return json_pack("{s:o, s:b}", "plan", plan, "blames_input", rc == -EINVAL);
}

static int take_plan(void *context, size_t point, json_t *result, const char *failure,
                     struct error *err)
{
    struct sweep *sweep = context;
    json_t *plan = report_join(json_incref(json_object_get(result, "plan"))
                                   ?: json_pack("{s:o}", "error", report_text(failure)),
                               sweep_point_json(&sweep->flags->lists, point));
    json_t *rows = plan_rows_json(plan);
    const char *error = report_text_at(plan, "error");
    int rc = plan && rows ? 0 : error_no_memory(err);

    if (*error) {
        fprintf(stderr, "weft: %s: %s\n", plain(report_text_at(plan, "swept")).text,
                plain_lines(error).text);
        sweep->status =
            MAX(sweep->status,
                report_flag_at(result, "blames_input") ? EXIT_BAD_INPUT : EXIT_RUN_FAILED);
    }
    if (sweep->flags->csv)
        plan_print_csv_rows(rows, sweep->swept);
    else
        json_array_append(sweep->plans, plan);
    for (size_t i = 0; sweep->files.page && i < json_array_size(rows) && rc == 0; i++)
        rc = report_files_append(&sweep->files, "rows", json_incref(json_array_get(rows, i)), err);
    json_decref(rows);
    json_decref(plan);
    return fflush(stdout) == 0 ? rc : error_system(err, "cannot write to standard output");
}

static uint64_t digest_input(void *context)
{
    const struct plan_job *job = &((const struct sweep *)context)->first;
    const struct work_graph *graph = job->model->task_graph;
    char *fabric = job->given ? fabric_file_text(job->given) : NULL;
    uint64_t digest = hash_text(hash_text(0, fabric), job->result.prices.name);

    free(fabric);
    digest = hash_add(hash_add(digest, job->model->parameters), graph ? graph->sent_bytes : 0);
    return hash_add(hash_text(digest, job->device.name), job->device.memory_bytes);
}

/* Input that is sound at no point is a mistake, and the first point's error says why. */
static int open_first(struct sweep *sweep, size_t point_count, struct error *err)
{
    int rc = plan_job_open(&sweep->first, sweep->flags, 0, NULL, err);

    for (size_t point = 1; rc == -EINVAL && point < point_count; point++) {
        plan_job_close(&sweep->first);
        if (plan_job_open(&sweep->first, sweep->flags, point, NULL, &(struct error){0}) == 0)
            return 0;
    }
    return rc;
}

static void forecast_plans(const struct sweep *sweep, struct forecast *forecasts, size_t count)
{
    const struct plan_flags *flags = sweep->flags;
    const struct plan_request *first = &sweep->first.result.request;

    for (size_t point = 0; point < count; point++) {
        double hosts =
            sweep_point_at(&flags->lists, point, &flags->fabric_options).hosts ?: first->hosts;

        forecasts[point].seconds =
            fmin(hosts * first->gpus_per_host * SEARCH_DEVICE_S, SEARCH_MAX_S) *
            (flags->compare ? PLAN_FABRICS_MAX : 1);
    }
}

static int find_and_report(struct sweep *sweep, const struct pool_tasks *tasks, struct error *err)
{
    const struct plan_flags *flags = sweep->flags;

    plan_job_note_unused(&sweep->first, flags);
    progress_expect(pool_forecast_s(&flags->pool, tasks), POOL_ADVICE);
    if (flags->csv)
        plan_print_csv_header(sweep->swept);

    int rc = pool_run(&flags->pool, tasks, err);

    if (flags->json && (rc == 0 || interrupted || json_array_size(sweep->plans)) &&
        report_print(report_join(report_start(flags->fabric_options.seed),
                                 json_pack("{s:O}", "plans", sweep->plans)),
                     err) < 0)
        rc = -EIO;
    if (json_object_get(sweep->files.page, "rows"))
        rc = report_files_write(&sweep->files, rc, err);
    interrupt_raise();
    return rc ?: (int)sweep->status;
}

int plan_sweep(const struct plan_flags *flags, size_t point_count, struct error *err)
{
    if (!flags->json && !flags->csv)
        return error_input(err, "a list gives a plan for each value: add --csv or --json");
    if (flags->out_path)
        return error_input(err, "--out writes one fabric, so it goes with no list: --json has the "
                                "file of each");

    struct sweep sweep = {flags, .swept = sweep_point_json(&flags->lists, 0),
                          .plans = json_array()};
    struct forecast *forecasts = ARRAY_NEW(struct forecast, point_count);
    const struct pool_tasks tasks = {point_count,  forecasts, false,       &sweep,
                                     compute_plan, take_plan, digest_input};

    progress_topic("reading the input");

    int rc = forecasts && sweep.swept && sweep.plans ? open_first(&sweep, point_count, err)
                                                     : error_no_memory(err);

    progress_clear();
    if (rc == 0 && !launched_worker_input())
        rc = report_files_open(&sweep.files, flags->paths, "plan", flags->fabric_options.seed, err);
    if (rc == 0) {
        forecast_plans(&sweep, forecasts, point_count);
        rc = find_and_report(&sweep, &tasks, err);
    }
    report_files_close(&sweep.files);
    plan_job_close(&sweep.first);
    json_decref(sweep.swept);
    json_decref(sweep.plans);
    free(forecasts);
    return rc;
}

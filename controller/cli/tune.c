/* weft tune: one search for each method. */
#include "base/flags.h"
#include "base/gauge.h"
#include "base/system/interrupt.h"
#include "controller/cli/commands.h"
#include "controller/cli/tune_options.h"
#include "controller/report/json.h"
#include "controller/report/progress.h"
#include "controller/report/tune_history.h"
#include "controller/report/tune_report.h"

static void expect(const struct search *search, double seconds)
{
    const struct tune_job *job = search->trainer->job;
    const char *advice = job->command ? NULL : forecast_advice(&job->engine);

    progress_expect(seconds,
                    advice ?: "--fix leaves settings out, and --epochs makes fewer trials");
}

static int run_method(const struct tune_options *options, enum method method, struct store *store,
                      json_t *runs, struct report_files *files, struct error *err)
{
    struct trainer trainer = trainer_for(&options->job);
    struct search search = {
        &trainer,       store, method, options->hyperband, options->job.request.fabric_options.seed,
        progress_topic, expect};
    struct tune_history history;

    tune_history_start(&history, files, &search);

    int rc = search_run(&search, err);

    progress_clear();
    if (rc == 0 && json_array_append_new(runs, tune_run_json(&search)) != 0)
        rc = error_no_memory(err);
    if (rc == 0)
        rc = tune_history_finish(&history, &search, json_array_get(runs, json_array_size(runs) - 1),
                                 err);
    if (rc == 0 && !options->json) {
        if (json_array_size(runs) == 1)
            tune_print_heading(&options->job);
        tune_print_run(json_array_get(runs, json_array_size(runs) - 1));
        fflush(stdout);
    }
    json_decref(history.epochs);
    search_close(&search);
    trainer.ops->close(&trainer);
    return rc;
}

static int print_json(const struct tune_job *job, json_t *runs, struct error *err)
{
    json_t *report = report_start(job->request.fabric_options.seed);

    json_object_set_new(report, "power",
                        json_pack("{s:f, s:f, s:f}", "busy_w", job->power.busy_watts, "idle_w",
                                  job->power.idle_watts, "port_w", job->power.port_watts));
    report_add_testbed(report, job->engine.options.placement.testbed);
    json_object_set(report, "runs", runs);
    return report_print(report, err);
}

static int run_methods(const struct tune_options *options, struct error *err)
{
    const struct method_list *list = &options->methods;
    struct store *store = NULL;
    json_t *runs = json_array();
    struct report_files files;
    int rc = report_files_open(&files, options->paths, "tune",
                               options->job.request.fabric_options.seed, err);

    for (size_t i = 0; i < list->count && rc == 0; i++)
        if (list->methods[i] == METHOD_PIPETUNE)
            rc = store_open(options->store, true, &store, err);
    gauge_begin();
    for (size_t i = 0; i < list->count && rc == 0; i++) {
        progress_topic("planning the trials");
        gauge_grant((double)i, 1, (double)list->count);
        rc = run_method(options, list->methods[i], store, runs, &files, err);
    }
    gauge_end();
    if (options->json && json_array_size(runs) && print_json(&options->job, runs, err) < 0)
        rc = -EIO;
    if (json_array_size(runs))
        rc = report_files_write(&files, rc, err);
    report_files_close(&files);
    json_decref(runs);
    store_close(store);
    return rc;
}

static int tune_model(struct tune_options *options, struct error *err)
{
    struct plan_request *request = &options->job.request;
    struct kept_plans plans = {0};
    struct model *model = NULL;
    const struct work_request work = {options->model, request->fabric_options.groups_path,
                                      request->hosts};
    int rc = model_load_for(&work, &model, err);

    if (rc < 0)
        return rc;
    request->model = model;
    options->job.plans = &plans;
    if (!request->hosts && model->task_graph)
        request->hosts = model->task_graph->ranks;
    /* Further GPUs would do none of its work, yet count as workers and draw power. */
    if (model->task_graph && !model->task_graph->counts_hosts && request->gpus_per_host > 1) {
        flags_note_unused("gpus-per-host", "each rank of this work is tuned on a host of its own");
        request->gpus_per_host = 1;
    }
    rc = request->hosts ? run_methods(options, err)
                        : error_input(err, "say how many --hosts the job may use");
    options->job.plans = NULL;
    kept_plans_close(&plans);
    model_free(model);
    return rc;
}

int command_tune(int argc, char **argv, struct error *err)
{
    struct tune_options options;
    struct device device;
    int rc = tune_options_parse(argc, argv, &options, err);

    if (rc <= 0)
        return rc;
    options.job.engine.options.progress = progress_step;
    interrupt_catch();
    progress_topic("reading the input");
    options.job.request.device = options.model ? &device : NULL;
    rc = options.model ? device_load(options.job.request.options.device, &device, err) : 0;
    if (rc == 0)
        rc = options.model ? tune_model(&options, err) : run_methods(&options, err);
    interrupt_raise();
    testbed_free(options.job.engine.options.placement.testbed);
    return rc;
}

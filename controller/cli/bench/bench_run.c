/* Has the results of `weft bench` worked out, and reports each in its turn. */
#include "controller/cli/bench/bench.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash_text.h"
#include "base/plain_text.h"
#include "base/system/interrupt.h"
#include "controller/report/json.h"
#include "controller/report/page_parts.h"
#include "controller/report/progress.h"
#include "fabric/graph/fabric_file.h"
#include "fabric/packet/evidence.h"

struct session {
    struct bench *bench;
    struct report_files files;
    json_t *swept; /* the fields that say which point a row is of */
    int name_width;

    size_t cases_entered;
    const struct bench_case *patched; /* the last one that the panel was given */
    int patch_rc;                     /* a failure there ends the run */
    struct error patch_error;

    json_t *results;
    json_t *repatches;
    size_t cells_reported;
    size_t cells_failed;
    size_t cells_limited; /* by the machine */
    size_t cells_held;    /* by the transport */
    size_t cells_lossy;
    bool has_bad_input; /* that only a cell could find */
};

static int open_files(struct session *session, struct error *err)
{
    const struct bench *bench = session->bench;
    const struct bench_options *options = &bench->options;
    struct report_files *files = &session->files;
    int rc = report_files_open(files, options->paths, "bench", options->fabric.seed, err);

    if (rc < 0 || !files->page)
        return rc;
    json_object_update_new(files->page,
                           json_pack("{s:f, s:o, s:O, s:[], s:[], s:o*}", "shrink", options->shrink,
                                     "prices", report_text(bench->prices.name), "repatches",
                                     session->repatches, "results", "left_out", "traffic",
                                     bench->graph ? page_traffic(bench->graph) : NULL));
    json_object_set_new(files->page, "work",
                        report_text(options->program.command ? options->program.command[0]
                                                             : options->fabric.traffic_path));
    for (size_t i = 0; i < bench->case_count && rc == 0; i++) {
        const struct bench_case *at = &bench->cases[i];
        const struct fabric *fabric = at->error ? NULL : bench->fabrics[at->fabric];

        rc = report_files_append(files, fabric ? "fabrics" : "left_out",
                                 fabric ? page_fabric(at->label, fabric,
                                                      cost_of_fabric(&bench->prices, fabric),
                                                      json_object_get(files->page, "fabrics"))
                                        : report_format("%s: %s", at->label, at->error),
                                 err);
    }
    return rc;
}

static void print_header(const struct session *session)
{
    const struct bench *bench = session->bench;
    const struct bench_options *options = &bench->options;
    const struct collective_spec *spec = &options->spec;
    char subject[PATH_MAX];

    if (options->program.command)
        snprintf(subject, sizeof(subject), "%s, with its compute %s", options->program.command[0],
                 options->engine.ops->is_measured ? "stretched" : "as recorded");
    else if (bench->graph)
        snprintf(subject, sizeof(subject), "traffic of %s, shrink %g%s",
                 options->fabric.traffic_path, options->shrink,
                 work_has_compute(bench->graph) ? ", with compute modelled as timed waits" : "");
    else
        snprintf(subject, sizeof(subject), "%s, %s%s%s", collective_name(spec->collective),
                 dtype_name(spec->type), collective_reduces(spec->collective) ? " " : "",
                 collective_reduces(spec->collective) ? op_name(spec->op) : "");
    if (options->csv)
        bench_print_csv_header(session->swept);
    else if (!options->json)
        bench_print_table_header(&options->engine, subject, session->name_width);
}

static json_t *add_point(const struct session *session, const struct bench_case *at, json_t *object)
{
    json_object_update_new(object, sweep_point_json(&session->bench->options.lists, at->point));
    return object;
}

static void report_repatch(struct session *session, const struct bench_case *at,
                           const struct repatch *repatch)
{
    const struct bench_options *options = &session->bench->options;
    const struct fabric *fabric = session->bench->fabrics[at->fabric];
    double dark_us = (double)repatch->dark_ns / NS_PER_US;
    double shrink = options->engine.ops->is_measured
                        ? panel_settings_complete(fabric->settings.panel).shrink
                        : 1;

    json_array_append_new(
        session->repatches,
        add_point(session, at,
                  json_pack("{s:o, s:I, s:f, s:f}", "fabric", report_text(at->name),
                            "circuits_moved", (json_int_t)repatch->circuits_moved, "dark_us",
                            dark_us, "panel_shrink", shrink)));
    if (session->files.timeline)
        bench_timeline_add_repatch(session->files.timeline, fabric, repatch);
    /* In a sweep, most such lines would only repeat the last. */
    if (options->json || (json_object_size(session->swept) && !repatch->dark_ns))
        return;

    FILE *out = options->csv ? stderr : stdout;

    progress_clear();
    fprintf(out, "re-patched: %u circuits moved, dark for %.1f us", repatch->circuits_moved,
            dark_us);
    if (shrink != 1)
        fprintf(out, " (the panel's times were divided by %g)", shrink);
    fputc('\n', out);
}

/* Each point of a sweep starts with a panel of its own, as that run would alone. */
static int enter_case(struct session *session, const struct bench_case *at, struct error *err)
{
    struct bench_options *options = &session->bench->options;
    struct engine *engine = &options->engine;
    bool is_first = !session->patched || session->patched->point != at->point;
    struct repatch repatch = {0};

    if (session->files.timeline)
        timeline_start_group(session->files.timeline,
                             report_origin(at->label, engine->ops->name, engine->ops->is_measured,
                                           options->shrink, ""));
    if (engine->ops->is_measured)
        progress_topic("%s", at->label);
    if (is_first && session->patched)
        engine_close(engine);
    session->patched = at;

    int rc = engine_patch(engine, session->bench->fabrics[at->fabric], &repatch, err);

    if (rc == 0 && !is_first)
        report_repatch(session, at, &repatch);
    return rc;
}

/* Patches the panel for each fabric up to that of @p cell. */
static int reach_cell(struct session *session, size_t cell, struct error *err)
{
    const struct bench_case *cases = session->bench->cases;

    while (session->patch_rc == 0 &&
           cases + session->cases_entered <= bench_case_of(session->bench, cell)) {
        const struct bench_case *at = &cases[session->cases_entered++];

        session->patch_rc = at->error ? 0 : enter_case(session, at, &session->patch_error);
    }
    if (session->patch_rc < 0)
        *err = session->patch_error;
    return session->patch_rc;
}

static json_t *compute_cell(void *context, size_t cell, struct error *err)
{
    struct session *session = context;

    if (session->bench->options.engine.ops->is_measured && reach_cell(session, cell, err) < 0)
        return NULL;
    return bench_cell_run(session->bench, cell, NULL);
}

static int file_cell(struct session *session, const struct bench_case *at, json_t *result,
                     struct error *err)
{
    json_t *page = json_object_get(result, "page");

    if (session->files.timeline)
        timeline_add_json(session->files.timeline, json_object_get(result, "timeline"));
    if (!json_is_object(page))
        return 0;
    json_object_set_new(page, "series", report_text(at->name));
    return report_files_append(&session->files, "results",
                               add_point(session, at, json_incref(page)), err);
}

static int report_row(struct session *session, const struct bench_case *at, json_t *row,
                      struct error *err)
{
    const struct bench_options *options = &session->bench->options;
    const char *error = json_string_value(json_object_get(row, "error"));
    bool is_wrong = report_integer_at(row, "wrong");

    progress_clear();
    if (error || is_wrong)
        fprintf(stderr, "weft: %s: %s\n", plain(at->label).text,
                plain_lines(error ?: "the result has wrong elements").text);
    session->cells_reported++;
    session->cells_failed += error || is_wrong;
    if (report_integer_at(row, "nic_drops"))
        session->cells_lossy++;
    else if (report_number_at(row, "transport_delay_share") > HOST_DELAY_SHARE_MAX)
        session->cells_held++;
    else if (report_flag_at(row, "host_limited"))
        session->cells_limited++;
    if (options->json || options->program.command)
        json_array_append(session->results, row);
    if (options->csv)
        bench_print_csv_row(row, session->swept);
    else if (!options->json)
        bench_print_table_row(row, session->name_width);
    return fflush(stdout) == 0 ? 0 : error_system(err, "cannot write to standard output");
}

/* A cell that fails is reported and the run goes on, so this fails only if the run must end. */
static int take_cell(void *context, size_t cell, json_t *found, const char *failure,
                     struct error *err)
{
    struct session *session = context;
    const struct bench_case *at = bench_case_of(session->bench, cell);
    int rc = reach_cell(session, cell, err);

    if (rc < 0)
        return rc;

    json_t *result = json_incref(found) ?: bench_cell_run(session->bench, cell, failure);

    if (!result)
        return error_no_memory(err);
    session->has_bad_input |= report_flag_at(result, "blames_input");
    rc =
        file_cell(session, at, result, err)
            ?: report_row(session, at, add_point(session, at, json_object_get(result, "row")), err);
    json_decref(result);
    return rc;
}

static uint64_t digest_input(void *context)
{
    const struct bench *bench = ((const struct session *)context)->bench;
    const struct work_graph *graph = bench->graph;
    uint64_t digest = hash_add(0, (uint64_t)bench->ideal_ns);

    for (size_t i = 0; i < bench->options.fabric_count; i++) {
        char *text = fabric_file_text(bench->fabrics[i]);
        double cost_usd = cost_of_fabric(&bench->prices, bench->fabrics[i]);

        digest = hash_add(hash_text(digest, text), isnan(cost_usd) ? 0 : (uint64_t)cost_usd);
        free(text);
    }
    for (uint32_t i = 0; graph && i < graph->node_count; i++)
        digest = hash_add(digest, graph->nodes[i].bytes);
    return digest;
}

static int print_json(struct session *session, struct error *err)
{
    const struct bench *bench = session->bench;
    const struct bench_options *options = &bench->options;
    json_t *report = report_start(options->fabric.seed);
    json_t *fabrics = json_array();

    for (const struct bench_case *at = bench->cases; at < bench->cases + bench->case_count; at++) {
        char *text = at->error ? NULL : fabric_file_text(bench->fabrics[at->fabric]);

        json_array_append_new(fabrics, add_point(session, at,
                                                 json_pack("{s:o, s:s?}", "fabric",
                                                           report_text(at->name), "file", text)));
        free(text);
    }
    json_object_set_new(report, "shrink", json_real(options->shrink));
    report_add_testbed(report, options->engine.options.placement.testbed);
    json_object_set(report, "results", session->results);
    json_object_set(report, "repatches", session->repatches);
    json_object_set_new(report, "fabrics", fabrics);
    return report_print(report, err);
}

static int finish(struct session *session, int rc, struct error *err)
{
    const struct bench_options *options = &session->bench->options;

    if (options->program.command)
        bench_rank_results(session->results, !options->json && !options->csv);
    if (options->json && (rc == 0 || interrupted || json_array_size(session->results)) &&
        print_json(session, err) < 0)
        rc = -EIO;
    if (session->cells_reported &&
        (!session->files.page || json_array_size(json_object_get(session->files.page, "results"))))
        rc = report_files_write(&session->files, rc, err);
    if (session->cells_limited && !options->json)
        fputs("weft: this machine set the pace of the rows marked host_limited, so they say little "
              "about the fabric: raise --dilation\n",
              stderr);
    if (session->cells_lossy && !options->json)
        fputs("weft: a NIC or a switch lost frames in rows marked host_limited: raise --dilation, "
              "or check the switch\n",
              stderr);
    if (session->cells_held && !options->json)
        fputs("weft: the transport set the pace of rows marked host_limited, as it cannot keep so "
              "many frames in flight: use --engine sim\n",
              stderr);
    interrupt_raise();
    if (rc == 0 && session->cells_failed)
        return session->has_bad_input ? EXIT_BAD_INPUT : EXIT_RUN_FAILED;
    return rc;
}

static int run_cells(struct session *session, struct error *err)
{
    struct bench *bench = session->bench;
    struct bench_options *options = &bench->options;
    struct pool_tasks tasks = {bench_cell_count(bench),
                               bench->forecasts,
                               options->engine.ops->is_measured,
                               session,
                               compute_cell,
                               take_cell,
                               digest_input};

    if (options->pool.launcher && options->program.command &&
        bench_program_pack(options, bench->recordings, &tasks.input, err) < 0)
        return -ENOMEM;
    if (tasks.runs_here)
        interrupt_catch();
    options->engine.options.progress = progress_step;
    progress_clear();
    progress_expect(pool_forecast_s(&options->pool, &tasks),
                    forecast_advice(&options->engine) ?: POOL_ADVICE);
    print_header(session);
    fflush(stdout);

    int rc = pool_run(&options->pool, &tasks, err);

    engine_close(&options->engine);
    bench_close_case(bench);
    free(tasks.input.bytes);
    return finish(session, rc, err);
}

int bench_run(struct bench *bench, struct error *err)
{
    struct session session = {bench, .swept = sweep_point_json(&bench->options.lists, 0),
                              .name_width = (int)strlen("fabric"), .results = json_array(),
                              .repatches = json_array()};
    int rc = session.swept && session.results && session.repatches ? bench_forecast(bench, err)
                                                                   : error_no_memory(err);

    for (size_t i = 0; i < bench->case_count; i++)
        session.name_width = MAX(session.name_width, (int)strlen(bench->cases[i].label));
    if (rc == 0 && !launched_worker_input())
        rc = open_files(&session, err);
    if (rc == 0)
        rc = run_cells(&session, err);
    report_files_close(&session.files);
    json_decref(session.swept);
    json_decref(session.results);
    json_decref(session.repatches);
    free(bench->forecasts);
    return rc;
}

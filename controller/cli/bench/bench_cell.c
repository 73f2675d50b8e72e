/* One result of `weft bench`: a size and an algorithm on a fabric. It prints nothing. */
#include "controller/cli/bench/bench.h"

#include <math.h>
#include <stdlib.h>

#include "base/gauge.h"
#include "controller/engines/phase_plan.h"
#include "controller/report/json.h"
#include "controller/report/progress.h"
#include "fabric/graph/gpus.h"
#include "fabric/graph/work_time.h"
#include "work/hosts.h"
#include "work/pack.h"

/* Past this many loads on one fabric, the page has only those of the largest size. */
#define PAGE_LOADS_MAX 65536

struct collective_spec bench_spec_of(const struct bench *bench, size_t cell)
{
    const struct bench_options *options = &bench->options;
    struct collective_spec spec = options->spec;

    spec.bytes = options->sizes.bytes[cell / options->algos.count % options->sizes.count];
    spec.algo = options->algos.algos[cell % options->algos.count];
    return spec;
}

/* Gives the case its own work, unless its fabric has that as it was read. */
static int suit_work(const struct bench *bench, struct open_case *open, struct error *err)
{
    const struct fabric *fabric = open->context.fabric;
    const struct device *device = &fabric->settings.device;
    int rc = 0;

    if (bench->graph->ranks != fabric->hosts)
        return work_spread(bench->graph, fabric_gpus_per_host(fabric), &open->own, err);
    if (!work_has_ops(bench->graph))
        return 0;
    if (device->name[0])
        rc = work_copy(bench->graph, &open->own, err)
                 ?: work_time_on(open->own, device,
                                 bench->options.shrink / bench->options.compute_scale, err);
    return rc ?: work_ideal_ns(open->own ?: bench->graph, &open->ideal_ns, err);
}

int bench_plan_phases(struct bench *bench, size_t index, struct error *err)
{
    const struct bench_options *options = &bench->options;
    const struct program_run *recording =
        bench_program_recording(bench->fabrics, bench->recordings, index);
    struct phase_request request = {bench->graph, options->spec, options->costs,
                                    options->fabric.seed};
    struct open_case open = {.context.fabric = bench->fabrics[index]};

    if (!bench->fabrics[index]->settings.wants_phases)
        return 0;

    int rc = bench->graph ? suit_work(bench, &open, err) : 0;

    request.graph = recording ? recording->graph : open.own ?: bench->graph;
    request.spec.algo = options->algos.algos[0];
    rc = rc ?: phase_plan(&request, &bench->fabrics[index], err);
    work_graph_free(open.own);
    return rc;
}

void bench_close_case(struct bench *bench)
{
    work_context_close(&bench->open.context);
    work_graph_free(bench->open.own);
    bench->open = (struct open_case){0};
}

int bench_open_case(struct bench *bench, const struct bench_case *wanted, struct error *err)
{
    const struct bench_options *options = &bench->options;
    struct open_case *open = &bench->open;

    if (open->of == wanted)
        return 0;
    bench_close_case(bench);
    open->context = (struct work_context){bench->fabrics[wanted->fabric], options->costs,
                                          bench->graph, bench->schedule};
    open->ideal_ns = bench->ideal_ns;
    if (options->program.command && !options->engine.ops->is_measured)
        open->context.graph =
            bench_program_recording(bench->fabrics, bench->recordings, wanted->fabric)->graph;

    int rc = bench->graph ? suit_work(bench, open, err) : 0;

    if (rc == 0 && open->own)
        open->context.graph = open->own;
    rc = rc ?: work_context_open(&open->context, err);
    open->of = rc == 0 ? wanted : NULL;
    return rc;
}

/* NULL when there is no memory. */
static json_t *list_events(const struct bench_result *result)
{
    struct timeline timeline = {0};
    json_t *events = bench_timeline_add(&timeline, result, &(struct error){0}) == 0
                         ? timeline_to_json(&timeline)
                         : NULL;

    timeline_free(&timeline);
    return events;
}

static json_t *describe(const struct bench *bench, const struct bench_case *at,
                        const struct bench_result *result, bool blames_input)
{
    const struct bench_options *options = &bench->options;
    const struct work *work = result->work;
    size_t loads = bench_cells_per_case(bench) * work->context->fabric->circuit_count;
    bool with_loads = loads <= PAGE_LOADS_MAX || work->spec.bytes == options->largest_bytes;

    return json_pack(
        "{s:o, s:b, s:o, s:o}", "row", bench_result_json(result, options->json), "blames_input",
        blames_input, "page",
        options->paths.html
            ? bench_result_for_page(result, at->fabric, bench_cell_count(bench), with_loads)
            : json_null(),
        "timeline", options->paths.timeline ? list_events(result) : json_null());
}

static int measure(struct bench *bench, struct work *work, struct measurement *measurement,
                   struct error *err)
{
    /* Choosing a schedule runs the model too, which is no part of the result's progress. */
    gauge_grant(0, 1, 1);

    int rc = engine_measure(&bench->options.engine, work, measurement, err);

    gauge_set(1, 1);
    return rc;
}

static json_t *run_cell(struct bench *bench, size_t cell, const char *given_failure)
{
    struct bench_options *options = &bench->options;
    const struct bench_case *at = bench_case_of(bench, cell);
    const struct collective_spec spec = bench_spec_of(bench, cell);
    struct work_context *context = &bench->open.context;
    struct engine *engine = &options->engine;
    struct error failure;
    int rc = bench_open_case(bench, at, &failure);
    const struct program_run *recording =
        bench_program_recording(bench->fabrics, bench->recordings, at->fabric);
    bool runs_program = options->program.command && engine->ops->is_measured;
    struct program_run run = {0};
    bool has_groups = context->graph && context->graph->partition_count;
    bool shows_calls =
        options->paths.timeline || (options->paths.html && (context->graph || runs_program));
    struct call_spans spans = {0};
    struct call_log calls = {shows_calls ? TIMELINE_EVENTS_MAX : 0, has_groups ? &spans : NULL};
    struct measurement measurement = {.calls = calls.limit || has_groups ? &calls : NULL};
    struct work work = {context, spec};
    struct bench_result result = {at->name,
                                  engine,
                                  &work,
                                  &measurement,
                                  .bound_ns = NAN,
                                  .cost_usd =
                                      round(cost_of_fabric(&bench->prices, context->fabric)),
                                  .ideal_ns = bench->open.ideal_ns,
                                  .program = runs_program ? &run : recording,
                                  .compute_scale = options->compute_scale};
    int64_t started_at = clock_now();

    if (given_failure)
        rc = error_set(&failure, EIO, "%s", given_failure);
    if (rc == 0)
        rc = forecast_require_memory(bench->forecasts[cell], &failure);
    if (rc == 0)
        rc = runs_program ? bench_program_measure(options, recording, at->label, &work,
                                                  &measurement, &run, &failure)
                          : work_prepare(context, &spec, &work, &failure);
    if (rc == 0)
        rc = work_bound(&work, &result.bound_ns, &failure);
    if (rc == 0 && has_groups)
        rc = call_spans_open(&spans, context->graph, &failure);
    if (rc == 0 && !runs_program)
        rc = measure(bench, &work, &measurement, &failure);
    if (rc == 0 && has_groups)
        rc = call_spans_rank_groups(&spans, &result.groups, &failure);
    if (rc < 0)
        result.error = failure.text;
    result.wall_s = (double)(clock_now() - started_at) / NS_PER_S;

    json_t *described = describe(bench, at, &result, rc == -EINVAL);

    work_free(&work);
    if (runs_program)
        context->graph = NULL;
    work_graph_free(run.graph);
    measurement_free(&measurement);
    free(calls.records);
    call_spans_close(&spans);
    return described;
}

json_t *bench_cell_run(struct bench *bench, size_t cell, const char *failure)
{
    const struct bench_options *options = &bench->options;
    const struct bench_case *at = bench_case_of(bench, cell);
    const struct collective_spec spec = bench_spec_of(bench, cell);
    bool has_size = !bench->graph && !options->program.command;

    if (at->error)
        return json_pack("{s:{s:o, s:s, s:o, s:s, s:b, s:n, s:n, s:o}, s:b}", "row", "fabric",
                         report_text(at->name), "algo", algo_name(spec.algo), "bytes",
                         report_count_if(has_size, spec.bytes), "engine", options->engine.ops->name,
                         "measured", options->engine.ops->is_measured, "time_us", "cost_usd",
                         "error", report_text(at->error), "blames_input", true);
    progress_topic("%zu of %zu: %s %s %s", cell + 1, bench_cell_count(bench), at->label,
                   algo_name(spec.algo), has_size ? format_size(spec.bytes).text : "");
    gauge_begin();

    json_t *result = run_cell(bench, cell, failure);

    gauge_end();
    return result;
}

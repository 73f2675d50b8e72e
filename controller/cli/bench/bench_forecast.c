/* What each result of `weft bench` will cost this machine. */
#include "controller/cli/bench/bench.h"

#include "base/array.h"
#include "base/note.h"
#include "controller/report/progress.h"

static const struct work_graph *graph_of(const struct bench *bench, const struct bench_case *at)
{
    const struct program_run *recording =
        bench_program_recording(bench->fabrics, bench->recordings, at->fabric);

    return recording ? recording->graph : bench->graph;
}

static void guess_cells(struct bench *bench)
{
    struct path_lengths paths = {0};

    for (size_t cell = 0; cell < bench_cell_count(bench); cell++) {
        const struct bench_case *at = bench_case_of(bench, cell);

        if (at->error)
            continue;

        const struct fabric *fabric = bench->fabrics[at->fabric];
        const struct collective_spec spec = bench_spec_of(bench, cell);

        if (cell % bench_cells_per_case(bench) == 0)
            paths = forecast_paths(fabric);
        bench->forecasts[cell] =
            forecast_work(&bench->options.engine, fabric, paths, graph_of(bench, at), &spec);
    }
}

static void refine_cell(struct bench *bench, size_t cell, double count)
{
    const struct bench_case *at = bench_case_of(bench, cell);
    const struct collective_spec spec = bench_spec_of(bench, cell);

    if (at->error || bench_open_case(bench, at, &(struct error){0}) < 0)
        return;

    const struct work_graph *graph = bench->open.context.graph ?: graph_of(bench, at);

    /* Nothing is known of a program that was not recorded. */
    if (graph || !bench->options.program.command)
        forecast_refine(&bench->forecasts[cell], count, &bench->options.engine,
                        bench->open.context.fabric, graph, &spec);
}

/* The model may need seconds for each, so the longest that fits in memory corrects them all. */
static void refine_longest(struct bench *bench)
{
    struct forecast *forecasts = bench->forecasts;
    double longest_s = 0;
    double total_s = 0;
    size_t longest = 0;

    for (size_t cell = 0; cell < bench_cell_count(bench); cell++) {
        if (forecast_require_memory(forecasts[cell], &(struct error){0}) < 0)
            continue;
        total_s += forecasts[cell].seconds;
        longest = forecasts[cell].seconds > longest_s ? cell : longest;
        longest_s = MAX(longest_s, forecasts[cell].seconds);
    }
    if (total_s <= FORECAST_REFINE_ABOVE_S)
        return;
    refine_cell(bench, longest, total_s / longest_s);

    double factor = forecasts[longest].seconds / longest_s;

    for (size_t cell = 0; cell < bench_cell_count(bench); cell++)
        forecasts[cell].seconds *= cell == longest ? 1 : factor;
}

int bench_forecast(struct bench *bench, struct error *err)
{
    const struct engine_ops *engine = bench->options.engine.ops;
    size_t count = bench_cell_count(bench);
    struct error reason;

    bench->forecasts = ARRAY_NEW(struct forecast, count);
    if (!bench->forecasts)
        return error_no_memory(err);
    guess_cells(bench);
    if (launched_worker_input())
        return 0;
    progress_topic("forecasting the time");
    for (size_t cell = 0; engine->is_measured && cell < count; cell++)
        refine_cell(bench, cell, 1);
    if (engine == &sim_engine)
        refine_longest(bench);
    bench_close_case(bench);
    progress_clear();
    /* A result alone says so itself, at once. */
    for (size_t cell = 0; count > 1 && cell < count; cell++)
        if (forecast_require_memory(bench->forecasts[cell], &reason) < 0)
            note_print("%s will fail: %s", bench_case_of(bench, cell)->label, reason.text);
    return 0;
}

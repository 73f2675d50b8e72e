/* weft bench: reads the fabrics and the work, and checks them before anything starts. */
#include "controller/cli/bench/bench.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/gauge.h"
#include "base/system/interrupt.h"
#include "collectives/algorithms/verify/schedule_file.h"
#include "controller/cli/commands.h"
#include "controller/report/progress.h"
#include "fabric/graph/gpus.h"
#include "fabric/graph/work_time.h"
#include "topologies/load.h"
#include "work/hosts.h"

/* It is read once, since it may be a pipe. */
static int load_work(struct bench *bench, uint32_t hosts, uint32_t gpus, struct error *err)
{
    struct fabric_options *options = &bench->options.fabric;
    int rc = fabric_options_read_work(options, hosts, gpus, &bench->graph, err);

    options->traffic = rc == 0 ? bench->graph->traffic : NULL;
    return rc;
}

/* A file may not say how many ranks it has, and topoopt cannot be made without the file. */
static int load_with_work(struct bench *bench, size_t index, struct error *err)
{
    const struct fabric_options *options = &bench->options.fabric;
    const char *name = bench->options.fabric_names[index];
    struct fabric **fabric = &bench->fabrics[index];
    bool needs_work = options->traffic_path && !bench->graph;
    int rc = 0;

    if (needs_work && bench_is_laid_for_work(name)) {
        unsigned long hosts = strtoul(strchr(name, ':') + 1, NULL, 10);
        struct fabric_options own = *options;
        char *spec;

        rc = fabric_split(name, &own, &spec, err);
        if (rc == 0)
            rc = load_work(bench, hosts <= HOSTS_MAX ? (uint32_t)hosts : 0,
                           own.settings.gpus_per_host, err);
        free(spec);
    }
    if (rc == 0)
        rc = bench_load_fabric(&bench->options, index, options->traffic, fabric, err);
    if (rc < 0 || !needs_work || bench->graph)
        return rc;
    return load_work(bench, fabric_of_hosts(*fabric)->hosts, fabric_gpus_per_host(*fabric), err);
}

static int load_schedule(struct bench *bench, struct error *err)
{
    struct bench_options *options = &bench->options;
    int rc = schedule_file_load(options->schedule_path, bench->fabrics[0], &bench->schedule, err);

    if (rc < 0)
        return rc;
    if (options->names_collective && options->spec.collective != bench->schedule->collective)
        return error_input(err, "%s is a schedule for %s, not %s", options->schedule_path,
                           collective_name(bench->schedule->collective),
                           collective_name(options->spec.collective));
    options->spec.collective = bench->schedule->collective;
    return 0;
}

static int load_fabric(struct bench *bench, size_t index, struct error *err)
{
    const struct bench_options *options = &bench->options;
    const char *name = options->fabric_names[index];
    int rc = load_with_work(bench, index, err);
    const struct fabric *fabric = bench->fabrics[index];

    if (rc == 0)
        rc = fabric_require_connected(fabric, err);
    if (rc == 0)
        rc = faults_check(&options->faults, fabric, err);
    if (rc == 0 && options->engine.ops->is_measured)
        rc = rank_placement_admit(&options->engine.options.placement, fabric, err);
    if (rc == 0 && options->schedule_path && !bench->schedule)
        rc = load_schedule(bench, err);
    if (rc < 0)
        return rc;
    if (bench->graph && work_require_fit(bench->graph, options->fabric.traffic_path, fabric->hosts,
                                         fabric_gpus_per_host(fabric), err) < 0) {
        error_prefix(err, "%s", name);
        return -EINVAL;
    }
    if (bench->schedule && bench->schedule->ranks != fabric->hosts)
        return error_input(err, "%s is for %u ranks, but %s has %u", options->schedule_path,
                           bench->schedule->ranks, name, fabric->hosts);
    return 0;
}

/* A FABRIC may have no form at some point of a sweep, such as a torus at too low a degree. */
static int load_case(struct bench *bench, struct bench_case *at, struct error *err)
{
    struct bench_options *options = &bench->options;
    size_t index = at->fabric = options->fabric_count;
    bool lacked_work = options->fabric.traffic_path && !bench->graph;

    if (asprintf(&at->label, "%s%s", at->name,
                 sweep_point_at(&options->lists, at->point, &options->fabric).label) < 0) {
        at->label = NULL;
        return error_no_memory(err);
    }
    progress_topic("making %s", at->label);
    options->fabric_names[index] = at->name;
    options->fabric_points[index] = at->point;

    int rc = load_fabric(bench, index, err);

    options->fabric_count += rc == 0;
    if (rc == 0)
        return 0;
    fabric_free(bench->fabrics[index]);
    bench->fabrics[index] = NULL;
    /* Work that was read in part is never used. */
    if (rc != -EINVAL || options->point_count == 1 ||
        (lacked_work && bench->graph && !options->fabric.traffic))
        return rc;
    at->error = strdup(err->text);
    return at->error ? 0 : error_no_memory(err);
}

static int load_cases(struct bench *bench, struct error *err)
{
    const struct bench_options *options = &bench->options;
    int rc = 0;

    gauge_begin();
    for (size_t i = 0; i < bench->case_count && rc == 0; i++) {
        bench->cases[i] = (struct bench_case){options->typed_names[i % options->typed_count],
                                              i / options->typed_count};
        gauge_grant((double)i, 1, (double)bench->case_count);
        rc = load_case(bench, &bench->cases[i], err);
    }
    gauge_end();
    /* One that has no form at any point is a mistake. */
    for (size_t first = 0; first < options->typed_count && rc == 0; first++) {
        size_t i = first;

        while (i < bench->case_count && bench->cases[i].error)
            i += options->typed_count;
        if (i >= bench->case_count)
            rc = error_input(err, "%s", bench->cases[first].error);
    }
    return rc;
}

/* All input is checked before anything starts. */
static int load_inputs(struct bench *bench, struct error *err)
{
    struct bench_options *options = &bench->options;
    int rc = prices_read(options->fabric.prices_path, &bench->prices, err);

    if (rc == 0)
        rc = load_cases(bench, err);
    if (rc == 0 && bench->graph)
        rc = work_shrink(bench->graph, options->shrink, err);
    if (rc == 0 && bench->graph && options->compute_scale != 1)
        rc = work_scale_compute(bench->graph, options->compute_scale, err);
    if (rc == 0 && bench->graph && work_has_compute(bench->graph))
        rc = work_ideal_ns(bench->graph, &bench->ideal_ns, err);
    return rc;
}

static bool allocate_lists(struct bench *bench)
{
    struct bench_options *options = &bench->options;
    size_t count = options->typed_count * options->point_count;

    bench->cases = ARRAY_NEW(struct bench_case, count);
    bench->case_count = bench->cases ? count : 0;
    bench->fabrics = ARRAY_NEW(struct fabric *, count);
    bench->recordings = ARRAY_NEW(struct program_run, count);
    options->fabric_names = ARRAY_NEW(const char *, count);
    options->fabric_points = ARRAY_NEW(size_t, count);
    return bench->cases && bench->fabrics && bench->recordings && options->fabric_names &&
           options->fabric_points;
}

static void bench_free(struct bench *bench)
{
    for (size_t i = 0; i < bench->case_count; i++) {
        free(bench->cases[i].label);
        free(bench->cases[i].error);
    }
    for (size_t i = 0; i < bench->options.fabric_count; i++) {
        fabric_free(bench->fabrics[i]);
        work_graph_free(bench->recordings[i].graph);
    }
    free(bench->cases);
    free(bench->fabrics);
    free(bench->recordings);
    free(bench->options.fabric_names);
    free(bench->options.fabric_points);
    work_graph_free(bench->graph);
    testbed_free(bench->options.engine.options.placement.testbed);
    schedule_file_free(bench->schedule);
}

int command_bench(int argc, char **argv, struct error *err)
{
    struct bench bench = {0};
    int rc = bench_options_parse(argc, argv, &bench.options, err);

    if (rc <= 0)
        return rc;
    progress_topic("reading the input");
    rc = allocate_lists(&bench) ? load_inputs(&bench, err) : error_no_memory(err);
    progress_clear();
    if (rc == 0)
        bench_options_note_unused(&bench.options, bench.fabrics,
                                  bench.graph && work_has_ops(bench.graph));
    if (rc == 0 && bench.options.program.command) {
        interrupt_catch();
        rc = bench_program_record(&bench.options, bench.fabrics, bench.recordings, err);
        interrupt_raise();
    }
    progress_topic("finding the phases");
    for (size_t i = 0; i < bench.options.fabric_count && rc == 0; i++)
        rc = bench_plan_phases(&bench, i, err);
    progress_clear();
    if (rc == 0)
        rc = bench_run(&bench, err);
    bench_free(&bench);
    return rc;
}

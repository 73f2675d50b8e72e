#include "controller/cli/bench/bench_program.h"

#include <math.h>
#include <string.h>

#include "base/plain_text.h"
#include "controller/report/progress.h"
#include "work/import/work_file.h"
#include "work/pack.h"

const struct program_run *bench_program_recording(struct fabric *const *fabrics,
                                                  const struct program_run *recordings,
                                                  size_t index)
{
    for (size_t i = 0; i <= index; i++)
        if (recordings[i].graph && recordings[i].graph->ranks == fabrics[index]->hosts)
            return &recordings[i];
    return NULL;
}

/* Live, a recording only serves to choose a dilation or a wiring. */
static bool needs_recording(const struct bench_options *options, const char *name,
                            const struct fabric *fabric)
{
    const struct engine *engine = &options->engine;

    return !engine->ops->is_measured ||
           (fabric->settings.panel.kind != PANEL_EXTERNAL &&
            (engine->options.dilation == DILATION_AUTO || bench_is_laid_for_work(name)));
}

static int record(const struct bench_options *options, const struct fabric *fabric,
                  struct program_run *run, struct error *err)
{
    const struct rank_placement *placement = &options->engine.options.placement;
    const char *name = options->program.command[0];
    bool is_live = options->engine.ops->is_measured;
    struct program program = options->program;

    /* Times that it prints now would be taken for those of the runs that follow. */
    program.is_quiet = is_live;
    fprintf(stderr, "weft: recording %s on %u ranks, at full speed\n", plain(name).text,
            fabric->hosts);

    int rc =
        program_record(&program, fabric->hosts, rank_placement_is_opaque(placement) ? fabric : NULL,
                       placement, options->compute_scale, run, err);

    if (rc < 0 || is_live)
        return rc;
    if (!run->is_recorded)
        return error_set(err, EIO, "cannot record %s: %.600s", name, run->unrecorded.text);
    work_print_notes(run->graph, name);
    program_note_gaps(run);
    return 0;
}

static int lay_for(const struct bench_options *options, size_t index,
                   const struct work_graph *graph, struct fabric **fabric, struct error *err)
{
    const struct engine *engine = &options->engine;

    fabric_free(*fabric);
    *fabric = NULL;

    int rc = bench_load_fabric(options, index, graph->traffic, fabric, err)
                 ?: fabric_require_connected(*fabric, err);

    return rc == 0 && engine->ops->is_measured
               ? rank_placement_admit(&engine->options.placement, *fabric, err)
               : rc;
}

int bench_program_pack(const struct bench_options *options, const struct program_run *recordings,
                       struct input *packed, struct error *err)
{
    FILE *out = open_memstream(&packed->bytes, &packed->length);

    for (size_t i = 0; out && i < options->fabric_count; i++) {
        if (!recordings[i].graph)
            continue;
        fwrite(&recordings[i], sizeof(*recordings), 1, out);
        work_pack(out, recordings[i].graph);
    }
    return out && fclose(out) == 0 ? 0 : error_no_memory(err);
}

static int unpack(FILE *in, struct program_run *run, struct error *err)
{
    bool is_read = fread(run, sizeof(*run), 1, in) == 1;

    run->graph = NULL;
    return is_read ? work_unpack(in, &run->graph, err)
                   : error_set(err, EIO, "a recording did not arrive");
}

int bench_program_record(const struct bench_options *options, struct fabric **fabrics,
                         struct program_run *recordings, struct error *err)
{
    /* No two runs are alike, so a launched worker has the controller's recordings. */
    const struct input *given = launched_worker_input();
    FILE *in = given ? fmemopen(given->bytes, given->length, "r") : NULL;
    int rc = given && !in ? error_no_memory(err) : 0;

    for (size_t i = 0; i < options->fabric_count && rc == 0; i++) {
        const char *name = options->fabric_names[i];

        if (!needs_recording(options, name, fabrics[i]))
            continue;
        if (!bench_program_recording(fabrics, recordings, i))
            rc = in ? unpack(in, &recordings[i], err)
                    : record(options, fabrics[i], &recordings[i], err);

        const struct program_run *run = bench_program_recording(fabrics, recordings, i);

        if (rc == 0 && run->graph->sent_bytes && bench_is_laid_for_work(name))
            rc = lay_for(options, i, run->graph, &fabrics[i], err);
    }
    if (in)
        fclose(in);
    return rc;
}

/* The ranks chose them by the same rule. */
static int find_algorithms(const struct work *work, struct error *err)
{
    const struct work_graph *graph = work->graph;
    struct sized_schedule sized;
    int rc = 0;

    for (const struct work_node *node = graph->nodes;
         node < graph->nodes + graph->node_count && rc == 0; node++)
        if (node_has_group(node))
            rc = work_schedule(&work->context->catalogs, &work->method, node,
                               work_group_of(graph, node->partition, node->role), &sized, err);
    return rc;
}

int bench_program_measure(struct bench_options *options, const struct program_run *recording,
                          const char *fabric_name, struct work *work,
                          struct measurement *measurement, struct program_run *run,
                          struct error *err)
{
    struct engine *engine = &options->engine;
    struct work_context *context = work->context;
    const struct collective_spec spec = work->spec;
    const struct program_method method = {spec.algo, options->compute_scale, .is_timed = true};
    int rc = 0;

    progress_clear();
    measurement->dilation = fmax(engine->options.dilation, 1);
    if (recording && engine->options.dilation == DILATION_AUTO) {
        fprintf(stderr, "weft: %s: ", plain(fabric_name).text);
        rc = live_program_choose_dilation(engine, recording, context, method,
                                          &measurement->dilation, err);
    }
    rc = rc
             ?: live_program_measure(engine, &options->program, method, context, measurement, run,
                                     err);
    if (rc < 0)
        return rc;
    program_note_gaps(run);
    context->graph = run->graph;
    return work_prepare(context, &spec, work, err) ?: find_algorithms(work, err);
}

#include "controller/engines/forecast.h"

#include <math.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "base/array.h"
#include "collectives/algorithms/bandwidth.h"
#include "controller/engines/dilation.h"
#include "controller/ranks/rank_work.h"
#include "fabric/graph/wire.h"
#include "work/pack.h"

/* Each is near the geometric mean of what rings, trees and all-to-alls cost on one core. */
#define LIVE_FRAME_S 5e-6
#define LIVE_START_S 1.0
#define SIM_FRAME_S 2e-7
#define MODEL_TRANSFER_S 1e-6
#define LEAST_S 1e-3
/* Samples grow while they stay short, and a small part of their work. */
#define SAMPLE_FRAMES_MIN (1U << 18)
#define SAMPLE_FRAMES_MAX (1U << 22)
#define SAMPLE_GROWTH 4
#define SAMPLE_SHARE_MAX 0.02
#define SAMPLE_MAX_S 1.0
/* For two ranks that send to each other. It is low, so as to refuse nothing that would fit. */
#define SIM_PAIR_BYTES 1000
/* It saves asking the kernel. */
#define SURE_TO_FIT_BYTES 0x1p24

struct path_lengths forecast_paths(const struct fabric *fabric)
{
    uint32_t *queue = ARRAY_NEW(uint32_t, fabric_nodes(fabric));
    uint32_t *lengths = ARRAY_NEW(uint32_t, fabric_nodes(fabric));
    struct path_lengths paths = {0};

    for (uint32_t next = 0, count = 1; queue && lengths && next < count; next++) {
        uint32_t node = queue[next];

        for (uint32_t i = fabric->first_out[node]; i < fabric->first_out[node + 1]; i++) {
            uint32_t far = fabric->circuits[i].to.node;

            if (!far || lengths[far])
                continue;
            lengths[far] = lengths[node] + 1;
            queue[count++] = far;
        }
        if (node && !fabric_is_switch(fabric, node)) {
            paths.least = paths.least > 0 ? paths.least : lengths[node];
            paths.mean += (double)lengths[node] / (fabric->hosts - 1);
        }
    }
    free(queue);
    free(lengths);
    return paths;
}

/* Those of the largest all-to-all, or those of the messages if they are more. */
static double count_pairs(const struct work_graph *graph)
{
    double pairs = graph->traffic ? (double)graph->traffic->pair_count : 0;

    for (uint32_t i = 0; i < graph->node_count; i++) {
        const struct work_node *node = &graph->nodes[i];

        if (node->kind == NODE_COLLECTIVE && node->collective == COLLECTIVE_ALLTOALL)
            pairs = fmax(pairs, pow(graph->partitions[node->partition].size, 2));
    }
    return pairs;
}

/* Between hosts that are not neighbours, and so over paths of the mean length. */
static double count_far_bytes(const struct work_graph *graph)
{
    double bytes = 0;

    for (size_t i = 0; graph->traffic && i < graph->traffic->pair_count; i++)
        bytes += (double)graph->traffic->pairs[i].bytes;
    return fmin(bytes, (double)graph->sent_bytes);
}

struct forecast forecast_work(const struct engine *engine, const struct fabric *fabric,
                              struct path_lengths paths, const struct work_graph *graph,
                              const struct collective_spec *spec)
{
    const struct engine_options *options = &engine->options;
    double ranks = fabric->hosts;
    double runs = (double)options->warmup + options->iterations;
    bool is_alltoall = spec->collective == COLLECTIVE_ALLTOALL;
    bool has_root = spec->collective == COLLECTIVE_GATHER || spec->collective == COLLECTIVE_SCATTER;
    double bytes = graph ? (double)graph->sent_bytes
                         : (double)spec->bytes * bus_factor(spec->collective, fabric->hosts) *
                               (has_root ? 1 : ranks);
    double far_bytes = graph ? count_far_bytes(graph) : is_alltoall || has_root ? bytes : 0;
    double pairs = graph ? count_pairs(graph) : is_alltoall ? ranks * ranks : ranks;
    double transfers = fmax(pairs * paths.mean, graph ? graph->node_count : ranks * ranks);
    double frames = transfers + ((bytes - far_bytes) * paths.least + far_bytes * paths.mean) /
                                    wire_slice_bytes(fabric->settings.mtu);

    if (engine->ops->is_measured)
        return (struct forecast){LIVE_START_S + runs * frames * LIVE_FRAME_S};
    if (engine->ops == &sim_engine)
        return (struct forecast){LEAST_S + runs * frames * SIM_FRAME_S, pairs * SIM_PAIR_BYTES};
    /* Past its limit the model folds the work or refuses it, which also bounds its memory. */
    return (struct forecast){LEAST_S + fmin(transfers, FLOWS_TASKS_MAX) * MODEL_TRANSFER_S};
}

/* For each frame. 0 if the work fails, or has too many small messages to shrink to a sample. */
static double time_sample_s(const struct work *work, double most_frames)
{
    struct engine sim = {&sim_engine, {.iterations = 1}};
    struct measurement measurement = {0};
    struct price price;
    struct error err;

    if (work_price(work, &price, &err) != 0)
        return 0;

    double frames = (double)price.frames;
    int64_t started_at = clock_read(CLOCK_THREAD_CPUTIME_ID);
    bool has_run =
        frames > 0 && frames <= most_frames && engine_measure(&sim, work, &measurement, &err) == 0;
    int64_t ns = clock_read(CLOCK_THREAD_CPUTIME_ID) - started_at;

    measurement_free(&measurement);
    price_free(&price);
    return has_run ? (double)ns / NS_PER_S / frames : 0;
}

static double shrink_and_time_s(const struct fabric *fabric, const struct work_graph *graph,
                                struct collective_spec spec, double shrink, double most_frames)
{
    struct work_graph *shrunk = NULL;
    struct work work = {0};
    struct error err;
    int rc = graph ? work_copy(graph, &shrunk, &err) ?: work_shrink(shrunk, shrink, &err) : 0;
    struct work_context context = {.fabric = fabric, .graph = shrunk};

    spec.bytes = (uint64_t)((double)spec.bytes / shrink);
    rc = rc ?: work_context_open(&context, &err) ?: work_prepare(&context, &spec, &work, &err);

    double frame_s = rc == 0 ? time_sample_s(&work, most_frames) : 0;

    work_free(&work);
    work_context_close(&context);
    work_graph_free(shrunk);
    return frame_s;
}

/* What a frame of this work costs `sim` on this machine, from the same work with fewer bytes. */
static double sample_frame_s(const struct fabric *fabric, const struct work_graph *graph,
                             const struct collective_spec *spec, double frames)
{
    double frame_s = 0;

    for (uint64_t size = SAMPLE_FRAMES_MIN; size <= SAMPLE_FRAMES_MAX; size *= SAMPLE_GROWTH) {
        if ((double)size > frames * SAMPLE_SHARE_MAX || (double)size * frame_s > SAMPLE_MAX_S)
            break;
        frame_s = shrink_and_time_s(fabric, graph, *spec, frames / (double)size,
                                    (double)size * SAMPLE_GROWTH);
    }
    return frame_s > 0 ? frame_s : SIM_FRAME_S;
}

static double live_iteration_s(const struct engine_options *options, const struct fabric *fabric,
                               const struct price *price)
{
    const struct rank_placement *placement = &options->placement;

    if (options->dilation != DILATION_AUTO || fabric->settings.panel.kind == PANEL_EXTERNAL ||
        !dilation_helps(fabric, price))
        return fmax(fmax(options->dilation, 1) * price->time_ns / NS_PER_S,
                    placement->testbed ? 0 : (double)price->frames * LIVE_FRAME_S);
    return dilation_choose_on(placement, machine_costs_guess(placement), fabric, price) *
           price->time_ns / NS_PER_S;
}

void forecast_refine(struct forecast *forecast, double count, const struct engine *engine,
                     const struct fabric *fabric, const struct work_graph *graph,
                     const struct collective_spec *spec)
{
    static double frame_s; /* one sample serves a command */
    bool is_long =
        engine->ops == &sim_engine && count * forecast->seconds > FORECAST_REFINE_ABOVE_S;
    double runs = (double)engine->options.warmup + engine->options.iterations;
    struct price price;
    struct error err;

    if (!(is_long || engine->ops->is_measured) || forecast_require_memory(*forecast, &err) < 0 ||
        graph_price(fabric, graph, spec, &price, NULL, &err) != 0)
        return;
    if (is_long && frame_s == 0)
        frame_s = sample_frame_s(fabric, graph, spec, (double)price.frames);
    forecast->seconds =
        is_long ? LEAST_S + runs * (double)price.frames * frame_s
                : LIVE_START_S + runs * live_iteration_s(&engine->options, fabric, &price);
    price_free(&price);
}

struct forecast forecast_graph(const struct engine *engine, const struct fabric *fabric,
                               const struct work_graph *graph, const struct collective_spec *spec,
                               double count)
{
    struct forecast forecast = forecast_work(engine, fabric, forecast_paths(fabric), graph, spec);

    forecast_refine(&forecast, count, engine, fabric, graph, spec);
    return forecast;
}

const char *forecast_advice(const struct engine *engine)
{
    if (engine->ops == &model_engine)
        return NULL;
    return engine->ops->is_measured ? "--engine sim is quicker, and --engine model far more so"
                                    : "--engine model is far quicker";
}

int forecast_require_memory(struct forecast forecast, struct error *err)
{
    struct rlimit limit = {RLIM_INFINITY};

    if (forecast.bytes < SURE_TO_FIT_BYTES)
        return 0;
    getrlimit(RLIMIT_AS, &limit);

    double usable = fmin(usable_memory_bytes(), (double)limit.rlim_cur);

    if (forecast.bytes <= usable)
        return 0;
    return error_set(err, ENOMEM,
                     "it would need over %.1f GiB of memory, and this machine has %.1f GiB for it: "
                     "use --engine model",
                     forecast.bytes / 0x1p30, usable / 0x1p30);
}

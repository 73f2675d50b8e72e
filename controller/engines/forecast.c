#include "controller/engines/forecast.h"

#include <math.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "base/array.h"
#include "collectives/algorithms/bandwidth.h"
#include "controller/ranks/rank_work.h"
#include "fabric/graph/wire.h"

/* Each is near the geometric mean of what rings, trees and all-to-alls cost on one core. */
#define LIVE_FRAME_S 5e-6
#define LIVE_START_S 1.0
#define SIM_FRAME_S 2e-7
#define MODEL_TRANSFER_S 1e-6
#define LEAST_S 1e-3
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

/* A rank that sends its share at the rate of all its circuits. */
static double least_time_s(const struct fabric *fabric, const struct work_graph *graph,
                           double bytes)
{
    double rate_bps = 0;

    for (uint32_t i = 0; i < fabric->first_out[fabric->hosts]; i++)
        rate_bps += (double)fabric->circuits[i].rate_bps;
    return fmax(bytes * CHAR_BIT / fmax(rate_bps, 1),
                graph ? (double)work_busiest_compute_ns(graph) / NS_PER_S : 0);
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
        return (struct forecast){
            LIVE_START_S +
            runs * fmax(options->dilation == DILATION_AUTO ? frames * LIVE_FRAME_S : 0,
                        fmax(options->dilation, 1) * least_time_s(fabric, graph, bytes))};
    if (engine->ops == &sim_engine)
        return (struct forecast){LEAST_S + runs * frames * SIM_FRAME_S, pairs * SIM_PAIR_BYTES};
    /* Past its limit the model folds the work or refuses it, which also bounds its memory. */
    return (struct forecast){LEAST_S + fmin(transfers, FLOWS_TASKS_MAX) * MODEL_TRANSFER_S};
}

const char *forecast_advice(const struct engine *engine)
{
    if (engine->ops == &model_engine)
        return "no engine is quicker, but --launcher spreads results over machines";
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

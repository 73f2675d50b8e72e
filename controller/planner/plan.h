/*
 * From a model and some hosts to a strategy, a memory plan, traffic and a fabric. Every time here
 * is modelled. docs/reference/planner.md gives the method.
 */
#ifndef CONTROLLER_PLANNER_PLAN_H
#define CONTROLLER_PLANNER_PLAN_H

#include "controller/planner/models/model.h"
#include "controller/planner/options.h"
#include "fabric/graph/device.h"
#include "topologies/options.h"
#include "work/totals.h"

#define PLAN_GPUS_PER_HOST_MAX 1024
#define PLAN_DEVICES_MAX 16384
#define STAGE_LENDERS_MAX 8
#define PLAN_QUICK_TOLERANCE 0.03
/* Times that are closer than this are a tie. */
#define PLAN_TIE 1e-9

/* What it points to is borrowed. */
struct plan_request {
    const struct model *model;
    const struct device *device;
    struct plan_options options;
    uint32_t hosts;
    uint32_t gpus_per_host; /* 0 is 1 */
    uint32_t idle_gpus;     /* of those, on the last host */
    /* Degree, rate, seed and the rest. Start from FABRIC_OPTIONS_DEFAULT. */
    struct fabric_options fabric_options;
    const struct fabric *fabric; /* if set, the job must run on it, and none is laid */
    /* Skips what cannot gain PLAN_QUICK_TOLERANCE, and gives a nearest miss no fabric or time. */
    bool is_quick;
    /* The fabrics, given or found, and the work have one rank for each host: see host_work.h. */
    bool has_whole_hosts;
    void (*progress)(const char *format, ...) PRINTF_LIKE(1, 2); /* may be NULL */
};

static inline uint32_t plan_gpus_on(const struct plan_request *request, uint32_t host)
{
    return MAX(request->gpus_per_host, 1) - (host + 1 == request->hosts ? request->idle_gpus : 0);
}

struct strategy {
    uint32_t dp;
    uint32_t pp;
    uint32_t tp;
    uint32_t ep;
    uint32_t micro_batch_size;
    uint32_t micro_batches;
    bool stages_adjacent; /* a pipeline's devices are neighbours, rather than a stage's */
    uint32_t cp;
    uint32_t interleave;
    enum zero_level zero;
    bool sequence_parallel;
    enum recompute recompute;
};

/* Sets options that allow only that strategy, but for its recomputation, which is a saving. */
void plan_hold_strategy(struct plan_options *options, const struct strategy *strategy);

/* One stripe of a stage's device-to-device swap. */
struct loan {
    uint32_t lender; /* a stage */
    uint64_t bytes;  /* of each pass over a chunk */
};

/* Bytes are those of one of the stage's devices. */
struct stage {
    uint32_t first_layer;
    uint32_t layers;
    uint32_t place;     /* along its pipeline's devices */
    uint32_t host;      /* of its first device */
    uint32_t in_flight; /* the most passes over a chunk that it holds */
    uint64_t parameters;
    uint32_t recomputed_layers;
    uint32_t host_swapped_layers;
    uint32_t d2d_swapped_layers;
    uint64_t offloaded_bytes; /* optimizer state that lives in host memory */
    struct loan loans[STAGE_LENDERS_MAX];
    uint32_t loan_count;
    uint64_t lent_bytes;
    uint64_t state_bytes; /* weights, gradients and the optimizer state that stays */
    uint64_t peak_bytes_before;
    uint64_t peak_bytes; /* with its savings, and with what it lends */
};

/* A step in the memory of a stage's first device, at one of the graph's nodes. */
struct memory_change {
    uint32_t stage;
    uint32_t node;
    bool at_start; /* of a compute; otherwise at the node's end */
    double bytes;
};

struct plan {
    struct strategy strategy;
    uint32_t devices;
    uint64_t batch; /* samples in an iteration */
    uint32_t seq;   /* 0 unless the model is a transformer */
    bool is_flash;
    bool fits;
    uint64_t shortfall_bytes; /* on the fullest device */
    unsigned savings;         /* the bits of enum saving that it uses */
    struct stage *stages;     /* none for a task graph */
    uint32_t stage_count;
    double compute_ns;             /* of the busiest device */
    struct work_graph *work;       /* with its totals, and a rank for each GPU */
    uint32_t folded_micro_batches; /* that the graph holds as one long pass */
    struct memory_change *changes;
    size_t change_count;
    uint32_t strategy_count; /* that the options allow */
    uint32_t priced_count;   /* of iterations that it priced */
    bool is_exhaustive;      /* every other strategy was priced, or ruled out by its bound */
    struct fabric *fabric;   /* NULL if the request gave one */
    double iteration_ns;
};

/*
 * TopoOpt's alternating search, with the flow model as its judge. A model that does not fit is no
 * failure: the plan is then the nearest miss. -EINVAL if the fixed options allow no strategy on
 * these devices. The same request always gives the same plan. plan_free() is safe after any result.
 */
int plan_search(const struct plan_request *request, struct plan *plan, struct error *err);
void plan_free(struct plan *plan);

/* The plan of a model that is a task graph, with no fabric and no time. */
int plan_task_graph(const struct plan_request *request, struct plan *plan, struct error *err);

/*
 * The fabric @p kind:HOSTS with the request's ports, or as many of them as a ring can use, and with
 * its GPUs unless it has whole hosts.
 */
int plan_load_fabric(const struct plan_request *request, const char *kind, struct fabric **fabric,
                     struct error *err);

/* The settings that give a fabric of hosts the request's GPUs. */
void plan_add_gpus(const struct plan_request *request, struct fabric_settings *settings);

/* TopologyFinder's fabric for the traffic, with options.ring_ports. The caller frees it. */
int plan_lay_fabric(const struct plan_request *request, const struct traffic *traffic,
                    struct fabric **fabric, struct error *err);

#endif

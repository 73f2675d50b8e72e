#include "controller/planner/savings.h"

#include <math.h>

#include "controller/planner/bound.h"
#include "controller/planner/stripes.h"

/* The fitting of one stage. */
struct fitting {
    struct costed_strategy *costed;
    unsigned allowed;
    uint32_t index;
    struct stage *stage;
    struct layer_cost *layers;
    struct stage_load load;
    struct lenders lenders;
    double slowest_other_ns; /* for a micro-batch's two passes */
};

struct move {
    struct layer_cost *layer; /* NULL to offload optimizer state */
    enum saving saving;
    double ns_per_byte;
};

static double overflow_bytes(const struct fitting *fitting)
{
    return stage_peak_bytes(fitting->stage, &fitting->load) - fitting->costed->planner->capacity;
}

static double host_spare_bytes(const struct fitting *fitting, const struct stage_load *load)
{
    return (double)fitting->costed->planner->device->host_memory_bytes -
           (double)fitting->stage->offloaded_bytes - fitting->stage->in_flight * load->host_bytes;
}

/* Of one chunk, with its share of the embedding and the head. */
static double passes_ns(const struct costed_strategy *costed, uint32_t stage,
                        const struct stage_load *load)
{
    struct pass_cost forward = strategy_stage_pass(costed, stage, load, false);
    struct pass_cost backward = strategy_stage_pass(costed, stage, load, true);

    return (bound_pass_ns(&costed->least, &forward) + bound_pass_ns(&costed->least, &backward)) /
           costed->strategy.interleave;
}

/* A swap hides if it is back, one slot after the last one, for the stage's first layer. */
static double slot_ns(const struct fitting *fitting, const struct stage_load *load)
{
    double swap_ns = fmax(load->host_bytes / fitting->costed->planner->pcie_rate,
                          stripes_cut(fitting->costed, &fitting->lenders, load->d2d_bytes).ns);

    return fmax(passes_ns(fitting->costed, fitting->index, load),
                swap_ns + fitting->layers[0].backward.ns);
}

/* The stage's part in an iteration: one micro-batch meets every stage, and the rest the slowest. */
static double cost_ns(const struct fitting *fitting, const struct stage_load *load)
{
    const struct strategy *strategy = &fitting->costed->strategy;
    double slot = slot_ns(fitting, load);

    if (isinf(slot) || host_spare_bytes(fitting, load) < 0)
        return INFINITY;
    return slot + ((double)strategy->micro_batches * strategy->interleave - 1) *
                      fmax(slot, fitting->slowest_other_ns);
}

static struct stage_load load_after(const struct fitting *fitting, struct move move)
{
    struct stage_load load = fitting->load;

    stage_load_add(&load, move.layer, move.layer->saving, -1);
    stage_load_add(&load, move.layer, move.saving, 1);
    return load;
}

/* Workspace is left out, since later recomputed layers share it. */
static double freed_bytes(const struct fitting *fitting, const struct stage_load *load)
{
    return stage_peak_bytes(fitting->stage, &fitting->load) - fitting->load.workspace_bytes -
           (stage_peak_bytes(fitting->stage, load) - load->workspace_bytes);
}

static double offloadable_bytes(const struct fitting *fitting)
{
    if (!(fitting->allowed & SAVING_HOST))
        return 0;
    return fmin(fitting->load.optimizer_bytes - (double)fitting->stage->offloaded_bytes,
                host_spare_bytes(fitting, &fitting->load));
}

static bool is_like(const struct layer_cost *first, const struct layer_cost *second)
{
    return first->saving == second->saving && first->kept_bytes == second->kept_bytes &&
           first->input_bytes == second->input_bytes && first->forward.ns == second->forward.ns;
}

/* Of savings that cost alike, the first here is taken. */
static struct move cheapest_move(const struct fitting *fitting)
{
    static const enum saving order[] = {SAVING_HOST, SAVING_D2D, SAVING_RECOMPUTE};
    double now_ns = cost_ns(fitting, &fitting->load);
    struct move best = {.ns_per_byte = offloadable_bytes(fitting) > 0
                                           ? 1 / fitting->costed->planner->pcie_rate
                                           : INFINITY};

    for (size_t kind = 0; kind < ARRAY_SIZE(order); kind++) {
        for (uint32_t i = 0; i < fitting->stage->layers && fitting->allowed & order[kind]; i++) {
            if (i > 0 && is_like(&fitting->layers[i - 1], &fitting->layers[i]))
                continue;

            struct move move = {&fitting->layers[i], order[kind]};
            struct stage_load load = load_after(fitting, move);
            double freed = fmin(freed_bytes(fitting, &load), overflow_bytes(fitting));

            if (freed <= 0)
                continue;
            move.ns_per_byte = round(cost_ns(fitting, &load) - now_ns) / freed;
            if (move.ns_per_byte < best.ns_per_byte)
                best = move;
        }
    }
    return best;
}

/* Starts again from no savings but @p offloaded bytes. Returns the overflow that is left. */
static double fit_from(struct fitting *fitting, double offloaded)
{
    struct stage *stage = fitting->stage;

    for (uint32_t i = 0; i < stage->layers; i++)
        fitting->layers[i].saving = SAVING_NONE;
    fitting->load = strategy_load(fitting->costed, fitting->index);
    stage->offloaded_bytes = 0;
    stage->offloaded_bytes = (uint64_t)fmin(offloaded, offloadable_bytes(fitting));
    while (overflow_bytes(fitting) > 0) {
        struct move move = cheapest_move(fitting);

        if (isinf(move.ns_per_byte))
            break;
        if (move.layer) {
            bool had_none = move.layer->saving == SAVING_NONE;

            fitting->load = load_after(fitting, move);
            move.layer->saving = move.saving;
            /* Only a new sum gives back the workspace of an earlier saving. */
            if (!had_none)
                fitting->load = strategy_load(fitting->costed, fitting->index);
        } else {
            stage->offloaded_bytes +=
                (uint64_t)fmin(overflow_bytes(fitting), offloadable_bytes(fitting));
        }
    }
    if (overflow_bytes(fitting) < 0)
        stage->offloaded_bytes -=
            (uint64_t)fmin(-overflow_bytes(fitting), (double)stage->offloaded_bytes);
    return overflow_bytes(fitting);
}

/* Returns the stage's new slot time. */
static double fit_stage(struct costed_strategy *costed, uint32_t index, unsigned allowed,
                        double slowest_ns)
{
    struct stage *stage = &costed->stages[index];
    struct fitting fitting = {
        costed,
        allowed,
        index,
        stage,
        costed->layers + stage->first_layer,
        .lenders = stripes_find_lenders(costed, index),
        .slowest_other_ns = slowest_ns,
    };

    /* Host memory frees most when it holds optimizer state, so that is the second try. */
    if (fit_from(&fitting, 0) > 0 && allowed & SAVING_HOST)
        fit_from(&fitting, INFINITY);
    /* Recomputing a lone layer for a lone micro-batch only adds its input. */
    if (overflow_bytes(&fitting) > 0 && stage->in_flight == 1 && stage->layers == 1) {
        fitting.allowed &= ~(unsigned)SAVING_RECOMPUTE;
        fit_from(&fitting, INFINITY);
    }

    struct stripes stripes = stripes_cut(costed, &fitting.lenders, fitting.load.d2d_bytes);

    stage->loan_count = stripes.count;
    for (uint32_t i = 0; i < stripes.count; i++)
        stage->loans[i] = stripes.loans[i];
    if (stripes.count)
        strategy_settle(costed);
    return slot_ns(&fitting, &fitting.load);
}

void savings_choose(struct costed_strategy *costed, unsigned allowed)
{
    bool fitted[MODEL_LAYERS_MAX] = {0};
    double slowest_ns = 0;

    mapping_choose(costed, allowed & SAVING_D2D);
    for (uint32_t i = 0; i < costed->strategy.pp; i++) {
        struct stage_load load = strategy_load(costed, i);

        slowest_ns = fmax(slowest_ns, passes_ns(costed, i, &load));
    }
    /* The fullest stage has first call on lenders. */
    for (;;) {
        uint32_t fullest = 0;

        for (uint32_t i = 1; i < costed->strategy.pp; i++)
            if (fitted[fullest] || (!fitted[i] && costed->stages[i].peak_bytes_before >
                                                      costed->stages[fullest].peak_bytes_before))
                fullest = i;
        if (fitted[fullest] ||
            (double)costed->stages[fullest].peak_bytes_before <= costed->planner->capacity)
            break;
        fitted[fullest] = true;
        slowest_ns = fmax(slowest_ns, fit_stage(costed, fullest, allowed, slowest_ns));
    }
    strategy_settle(costed);
}

uint64_t savings_least_shortfall(const struct costed_strategy *costed, unsigned allowed)
{
    const struct planner *planner = costed->planner;
    double fullest = planner->capacity;

    for (uint32_t i = 0; i < costed->strategy.pp; i++) {
        const struct stage *stage = &costed->stages[i];
        const struct layer_cost *layers = costed->layers + stage->first_layer;
        struct stage_load load = strategy_load(costed, i);
        double bytes = stage_peak_bytes(stage, &load);

        /* A swapped layer still has its two buffers. */
        for (const struct layer_cost *layer = layers; layer < layers + stage->layers; layer++) {
            double held = stage->in_flight * layer->kept_bytes;
            double swapped = allowed & (SAVING_HOST | SAVING_D2D) ? 2 * layer->kept_bytes : held;
            double recomputed =
                allowed & SAVING_RECOMPUTE ? stage->in_flight * layer->input_bytes : held;

            bytes -= held - MIN(held, MIN(swapped, recomputed));
        }
        if (allowed & SAVING_HOST)
            bytes -= fmin(load.optimizer_bytes, (double)planner->device->host_memory_bytes);
        fullest = fmax(fullest, floor(bytes) - 1);
    }
    return (uint64_t)(fullest - planner->capacity);
}

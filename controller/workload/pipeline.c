/*
 * Where micro-batches are too many for a small graph, those of the steady state are folded into one
 * long forward and backward pass, which all stages run at the same time.
 */
#include "controller/workload/pipeline.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "controller/workload/mapping.h"
#include "controller/workload/script.h"

#define DEFAULT_BUCKET_BYTES (25 << 20)
#define BUCKETS_MIN 4U
#define BUCKETS_MAX 64U
#define BUCKET_ALIGNMENT 4
/* A lender cannot see its borrower's progress, so a swap's last byte is the call to send it back.
 */
#define RECALL_BYTES 1
#define SWAP_TARGETS (STAGE_LENDERS_MAX + 1)
#define HOST_MEMORY STAGE_LENDERS_MAX

struct pass {
    uint32_t micro_batch;
    bool backward;
};

/* The runs that one micro-batch leaves on one stage; NO_RUN until they are written. */
struct trail {
    uint32_t activations;
    uint32_t gradients;
    uint32_t swapped_out[SWAP_TARGETS];
};

struct lane {
    uint32_t index;
    const struct stage *stage;
    const struct stage_squads *squads;
    struct stage_load load;
    struct pass *passes;
    uint32_t pass_count;
    uint32_t done;
    struct trail *trails;
    const struct trail *leaving;     /* the last forward pass's */
    uint32_t arriving[SWAP_TARGETS]; /* for the next backward pass */
};

struct pipeline {
    const struct draft *draft;
    struct plan *plan;
    size_t change_capacity;
    struct script script;
    struct lane *lanes;
    uint32_t singles; /* micro-batches that are not folded; also the folded one's number */
    bool is_gpipe;
};

static bool is_folded(const struct pipeline *pipeline, uint32_t micro_batch)
{
    return micro_batch == pipeline->singles;
}

static double weight_of(const struct pipeline *pipeline, uint32_t micro_batch)
{
    return is_folded(pipeline, micro_batch) ? pipeline->plan->folded_micro_batches : 1;
}

/* In the steady state of 1F1B, each micro-batch takes the place of another. */
static double held_count(const struct pipeline *pipeline, uint32_t micro_batch)
{
    return is_folded(pipeline, micro_batch) && !pipeline->is_gpipe
               ? 0
               : weight_of(pipeline, micro_batch);
}

static void note_memory(struct pipeline *pipeline, struct memory_change change)
{
    struct plan *plan = pipeline->plan;

    if (change.bytes == 0)
        return;
    if (ARRAY_RESERVE(plan->changes, pipeline->change_capacity, plan->change_count + 1))
        plan->changes[plan->change_count++] = change;
    else
        pipeline->script.failure = -ENOMEM;
}

static struct script_route route_to(const struct pipeline *pipeline, const struct lane *lane,
                                    const struct traffic *pairs, uint32_t other, bool backwards)
{
    const struct draft *draft = pipeline->draft;
    struct place_link link = mapping_link(draft, lane->stage->place, draft->stages[other].place);

    return (struct script_route){
        pairs, backwards, link.is_local && link.rate > 0 ? link.rate : draft->planner->pcie_rate};
}

static struct script_route route_ahead(const struct pipeline *pipeline, const struct lane *lane,
                                       bool backwards)
{
    return route_to(pipeline, lane, lane->squads->next,
                    (lane->index + 1) % pipeline->draft->strategy.pp, backwards);
}

static struct script_route route_loan(const struct pipeline *pipeline, const struct lane *lane,
                                      uint32_t loan, bool backwards)
{
    return route_to(pipeline, lane, lane->squads->lenders[loan], lane->stage->loans[loan].lender,
                    backwards);
}

static double swapped_bytes(const struct lane *lane)
{
    return lane->load.host_bytes + lane->load.d2d_bytes;
}

static double host_swap_ns(const struct pipeline *pipeline, const struct lane *lane,
                           uint32_t micro_batch)
{
    return weight_of(pipeline, micro_batch) * lane->load.host_bytes /
           pipeline->draft->planner->pcie_rate;
}

/* @p compute is the run that has just ended. */
static void swap_out(struct pipeline *pipeline, struct lane *lane, uint32_t micro_batch,
                     uint32_t compute)
{
    uint32_t *runs = lane->trails[micro_batch].swapped_out;
    double buffered = !is_folded(pipeline, micro_batch);

    for (uint32_t i = 0; i < lane->stage->loan_count; i++) {
        struct loan loan = lane->stage->loans[i];
        double bytes = (double)loan.bytes;

        runs[i] = script_send(&pipeline->script, route_loan(pipeline, lane, i, false),
                              weight_of(pipeline, micro_batch) * bytes - RECALL_BYTES, CARGO_SWAP);
        note_memory(pipeline, (struct memory_change){loan.lender, compute, false,
                                                     held_count(pipeline, micro_batch) * bytes});
        note_memory(pipeline,
                    (struct memory_change){lane->index, runs[i], false, -buffered * bytes});
    }
    if (lane->load.host_bytes > 0) {
        runs[HOST_MEMORY] = script_aside(&pipeline->script, lane->index,
                                         host_swap_ns(pipeline, lane, micro_batch), NO_RUN);
        note_memory(pipeline, (struct memory_change){lane->index, runs[HOST_MEMORY], false,
                                                     -buffered * lane->load.host_bytes});
    }
    lane->leaving = &lane->trails[micro_batch];
}

/* Calls back what the stage's next backward pass needs, if there is one. */
static void swap_in(struct pipeline *pipeline, struct lane *lane, uint32_t compute)
{
    uint32_t next = lane->done + 1;

    while (next < lane->pass_count && !lane->passes[next].backward)
        next++;
    if (next == lane->pass_count)
        return;

    uint32_t micro_batch = lane->passes[next].micro_batch;
    const uint32_t *left = lane->trails[micro_batch].swapped_out;

    for (uint32_t i = 0; i < lane->stage->loan_count; i++) {
        struct loan loan = lane->stage->loans[i];
        const uint32_t after[] = {left[i], script_send(&pipeline->script,
                                                       route_loan(pipeline, lane, i, false),
                                                       RECALL_BYTES, CARGO_SWAP)};

        lane->arriving[i] =
            script_answer(&pipeline->script, route_loan(pipeline, lane, i, true),
                          weight_of(pipeline, micro_batch) * (double)loan.bytes, CARGO_SWAP, after);
        note_memory(pipeline, (struct memory_change){loan.lender, lane->arriving[i], false,
                                                     -held_count(pipeline, micro_batch) *
                                                         (double)loan.bytes});
    }
    if (lane->load.host_bytes > 0)
        lane->arriving[HOST_MEMORY] =
            script_aside(&pipeline->script, lane->index, host_swap_ns(pipeline, lane, micro_batch),
                         left[HOST_MEMORY]);
    if (!is_folded(pipeline, micro_batch))
        note_memory(pipeline,
                    (struct memory_change){lane->index, compute, false, swapped_bytes(lane)});
}

/* Either way, the borrower waits at the near end of its route to each lender. */
static void await_swaps(struct pipeline *pipeline, const struct lane *lane,
                        const uint32_t runs[SWAP_TARGETS])
{
    for (uint32_t i = 0; i < lane->stage->loan_count; i++)
        script_await_sent(&pipeline->script, route_loan(pipeline, lane, i, false), runs[i]);
    if (lane->load.host_bytes > 0)
        script_await_aside(&pipeline->script, lane->index, runs[HOST_MEMORY]);
}

/* A pass waits for each of its layers' collectives, so they are written as one, before it. */
static void write_collectives(struct pipeline *pipeline, const struct lane *lane,
                              const struct pass_cost *cost, double weight)
{
    struct script *script = &pipeline->script;
    struct script_allreduce tensor = {lane->index, lane->squads->tensor, CARGO_TENSOR_PARALLEL,
                                      NO_RUN, NO_RUN};
    const struct script_route experts = {lane->squads->experts};

    script_allreduce(script, &tensor, weight * cost->tensor_bytes);
    script_await_allreduce(script, &tensor);
    if (cost->expert_bytes > 0)
        script_await_arrival(
            script, experts,
            script_send(script, experts, weight * cost->expert_bytes, CARGO_EXPERT));
}

static void write_forward(struct pipeline *pipeline, struct lane *lane, uint32_t micro_batch)
{
    double weight = weight_of(pipeline, micro_batch);
    double ns = weight * lane->load.forward.ns;
    bool swaps = swapped_bytes(lane) > 0;
    double first_ns =
        swaps ? weight * pipeline->draft->layers[lane->stage->first_layer].forward.ns : ns;

    if (lane->leaving)
        await_swaps(pipeline, lane, lane->leaving->swapped_out);

    uint32_t compute = script_compute(&pipeline->script, lane->index, first_ns);

    note_memory(pipeline, (struct memory_change){
                              lane->index, compute, true,
                              held_count(pipeline, micro_batch) * lane->load.resident_bytes +
                                  !is_folded(pipeline, micro_batch) * swapped_bytes(lane)});
    if (!swaps)
        return;
    swap_out(pipeline, lane, micro_batch, compute);
    if (lane->done == 0)
        swap_in(pipeline, lane, compute);
    script_compute(&pipeline->script, lane->index, ns - first_ns);
}

/* A backward pass, which is written in pieces. */
struct descent {
    double ns;       /* written so far */
    double stall_ns; /* from here on it needs what was swapped */
    uint32_t first;
    uint32_t last;
};

static void descend_to(struct pipeline *pipeline, const struct lane *lane, struct descent *descent,
                       double ns)
{
    if (ns > descent->stall_ns) {
        if (descent->stall_ns > descent->ns)
            descend_to(pipeline, lane, descent, descent->stall_ns);
        await_swaps(pipeline, lane, lane->arriving);
        descent->stall_ns = INFINITY;
    }
    descent->last = script_compute(&pipeline->script, lane->index, ns - descent->ns);
    descent->first = MIN(descent->first, descent->last);
    descent->ns = ns;
}

/* How far into a backward pass the gradients of so many parameters are ready. */
static double ready_ns(const struct draft *draft, const struct lane *lane, double parameters)
{
    const struct layer_cost *layers = draft->layers + lane->stage->first_layer;
    double ns = 0;

    for (uint32_t i = lane->stage->layers + (lane->index + 1 == draft->strategy.pp); i-- > 0;) {
        const struct layer_cost *layer = i == lane->stage->layers ? &draft->head : &layers[i];
        double own = layer->dense_parameters + layer->expert_parameters;
        double own_ns =
            layer->backward.ns + (layer->saving == SAVING_RECOMPUTE) * layer->forward.ns;

        if (parameters < own)
            return ns + own_ns * parameters / own;
        parameters -= own;
        ns += own_ns;
    }
    return ns;
}

static double bucket_edge(double bytes, uint32_t bucket, uint32_t count)
{
    return bucket == count ? bytes
                           : floor(bytes * bucket / count / BUCKET_ALIGNMENT) * BUCKET_ALIGNMENT;
}

static double bucket_bytes(double bytes, uint32_t bucket, uint32_t count)
{
    return bucket_edge(bytes, bucket + 1, count) - bucket_edge(bytes, bucket, count);
}

/* What the stage waits for before it updates its weights. */
struct reduction {
    struct script_allreduce dense;
    struct script_allreduce experts;
};

static void descend_in_buckets(struct pipeline *pipeline, const struct lane *lane,
                               struct descent *descent, struct reduction *reduction)
{
    const struct draft *draft = pipeline->draft;
    const struct planner *planner = draft->planner;
    double dense = planner->model->value_bytes * lane->load.dense_parameters;
    double experts = planner->model->value_bytes * lane->load.expert_parameters;
    double size = planner->options->bucket_bytes ? (double)planner->options->bucket_bytes
                                                 : DEFAULT_BUCKET_BYTES;
    uint32_t limit = CLAMP(planner->activity_budget / 2 / pipeline->script.squads.count,
                           BUCKETS_MIN, BUCKETS_MAX);
    uint32_t count = (uint32_t)CLAMP(ceil((dense + experts) / size), 1, limit);
    double local_ns = dense * draft->local.dense_gradient + experts * draft->local.expert_gradient;

    for (uint32_t i = 0; i < count; i++) {
        descend_to(pipeline, lane, descent,
                   i + 1 == count
                       ? lane->load.backward.ns
                       : ready_ns(draft, lane, (double)lane->stage->parameters * (i + 1) / count));
        if (local_ns > 0)
            reduction->dense.aside = reduction->experts.aside = script_aside(
                &pipeline->script, lane->index, local_ns / count, reduction->dense.aside);
        script_allreduce(&pipeline->script, &reduction->dense, bucket_bytes(dense, i, count));
        script_allreduce(&pipeline->script, &reduction->experts, bucket_bytes(experts, i, count));
    }
}

static void write_backward(struct pipeline *pipeline, struct lane *lane, uint32_t micro_batch,
                           struct reduction *reduction)
{
    const struct stage_load *load = &lane->load;
    double weight = weight_of(pipeline, micro_batch);
    double tail_ns = pipeline->draft->layers[lane->stage->first_layer].backward.ns;
    bool swaps = swapped_bytes(lane) > 0;
    struct descent descent = {
        0, swaps ? weight * load->backward.ns - fmax(weight * tail_ns, 1) : INFINITY, NO_RUN};

    if (lane->done + 1 == lane->pass_count && pipeline->draft->strategy.dp > 1)
        descend_in_buckets(pipeline, lane, &descent, reduction);
    else
        descend_to(pipeline, lane, &descent, weight * load->backward.ns);
    note_memory(pipeline,
                (struct memory_change){lane->index, descent.first, true, load->workspace_bytes});
    note_memory(pipeline, (struct memory_change){
                              lane->index, descent.last, false,
                              -load->workspace_bytes -
                                  held_count(pipeline, micro_batch) * load->resident_bytes -
                                  !is_folded(pipeline, micro_batch) * swapped_bytes(lane)});
    if (swaps)
        swap_in(pipeline, lane, descent.last);
}

/* Offloaded optimizer state streams in and out while the weights are updated. */
static void write_update(struct pipeline *pipeline, const struct lane *lane,
                         const struct reduction *reduction)
{
    const struct planner *planner = pipeline->draft->planner;
    const struct transformer *shape = &planner->model->shape;
    const struct lane *last = &pipeline->lanes[pipeline->draft->strategy.pp - 1];
    double table = ceil((double)shape->vocabulary * shape->hidden / pipeline->draft->strategy.tp);

    if (shape->tied && last->index > 0 && (lane->index == 0 || lane == last))
        script_send(&pipeline->script, route_ahead(pipeline, last, lane != last),
                    planner->model->value_bytes * table, CARGO_EMBEDDING);
    if (!lane->stage->offloaded_bytes)
        return;
    script_await_aside(&pipeline->script, lane->index, reduction->dense.aside);
    script_await_allreduce(&pipeline->script, &reduction->dense);
    script_await_allreduce(&pipeline->script, &reduction->experts);
    script_compute(&pipeline->script, lane->index,
                   (double)lane->stage->offloaded_bytes / planner->pcie_rate);
}

/* Sends a pass's result to the stage that is next for it, if any. */
static void hand_on(struct pipeline *pipeline, struct lane *lane, struct pass pass)
{
    if (pass.backward ? lane->index == 0 : lane->index + 1 == pipeline->draft->strategy.pp)
        return;

    const struct lane *earlier = lane - pass.backward;
    const struct stage *stage = earlier->stage;
    struct trail *trail = &lane->trails[pass.micro_batch];
    struct script_route route = route_ahead(pipeline, earlier, pass.backward);
    double bytes = pipeline->draft->layers[stage->first_layer + stage->layers - 1].sent_bytes;
    uint32_t run =
        script_send(&pipeline->script, route, weight_of(pipeline, pass.micro_batch) * bytes,
                    pass.backward ? CARGO_GRADIENTS : CARGO_ACTIVATIONS);

    *(pass.backward ? &trail->gradients : &trail->activations) = run;
}

static void await_handed_on(struct pipeline *pipeline, const struct lane *lane, struct pass pass)
{
    const struct trail *trail = &lane->trails[pass.micro_batch];
    uint32_t run = pass.backward ? trail->gradients : trail->activations;

    if (run != NO_RUN)
        script_await_sent(&pipeline->script,
                          route_ahead(pipeline, lane - pass.backward, pass.backward), run);
}

/* False if the pass's input is not written yet. */
static bool await_input(struct pipeline *pipeline, const struct lane *lane, struct pass pass)
{
    if (is_folded(pipeline, pass.micro_batch) ||
        (pass.backward ? lane->index + 1 == pipeline->draft->strategy.pp : lane->index == 0))
        return true;

    uint32_t run = pass.backward ? lane[1].trails[pass.micro_batch].gradients
                                 : lane[-1].trails[pass.micro_batch].activations;

    if (run != NO_RUN)
        script_await_arrival(&pipeline->script,
                             route_ahead(pipeline, lane - !pass.backward, pass.backward), run);
    return run != NO_RUN;
}

/*
 * GPipe sends while it computes. In 1F1B a micro-batch must be back before its stage can go on, so
 * sending takes time in every slot. A folded pass shows each of these by itself.
 */
static void write_pass(struct pipeline *pipeline, struct lane *lane, struct pass pass)
{
    bool folded = is_folded(pipeline, pass.micro_batch);
    bool sends_early = folded && pipeline->is_gpipe;
    struct reduction reduction = {
        {lane->index, lane->squads->replicas, CARGO_DATA_PARALLEL, NO_RUN, NO_RUN},
        {lane->index, lane->squads->expert_copies, CARGO_DATA_PARALLEL, NO_RUN, NO_RUN},
    };

    if (sends_early)
        hand_on(pipeline, lane, pass);
    write_collectives(pipeline, lane, pass.backward ? &lane->load.backward : &lane->load.forward,
                      weight_of(pipeline, pass.micro_batch));
    if (pass.backward)
        write_backward(pipeline, lane, pass.micro_batch, &reduction);
    else
        write_forward(pipeline, lane, pass.micro_batch);
    if (!sends_early)
        hand_on(pipeline, lane, pass);
    if (folded)
        await_handed_on(pipeline, lane, pass);
    if (++lane->done == lane->pass_count)
        write_update(pipeline, lane, &reduction);
}

static void write_passes(struct pipeline *pipeline)
{
    struct lane *lanes = pipeline->lanes;

    while (lanes->done < lanes->pass_count && !pipeline->script.failure)
        for (struct lane *lane = lanes; lane < lanes + pipeline->draft->strategy.pp; lane++)
            if (lane->done < lane->pass_count &&
                await_input(pipeline, lane, lane->passes[lane->done]))
                write_pass(pipeline, lane, lane->passes[lane->done]);
}

static void list_pass(struct lane *lane, uint32_t micro_batch, bool backward)
{
    lane->passes[lane->pass_count++] = (struct pass){micro_batch, backward};
}

static void list_folded(const struct pipeline *pipeline, struct lane *lane, bool forward,
                        bool backward)
{
    if (pipeline->plan->folded_micro_batches && forward)
        list_pass(lane, pipeline->singles, false);
    if (pipeline->plan->folded_micro_batches && backward)
        list_pass(lane, pipeline->singles, true);
}

/* The last pass is never the folded one, since the gradients' all-reduce overlaps it. */
static void list_passes(const struct pipeline *pipeline, struct lane *lane)
{
    uint32_t singles = pipeline->singles;
    uint32_t ahead = MIN(lane->stage->in_flight, singles);

    if (singles == 1)
        list_folded(pipeline, lane, true, true);
    for (uint32_t i = 0; i < ahead; i++) {
        list_pass(lane, i, false);
        list_folded(pipeline, lane, i == 0 && pipeline->is_gpipe, false);
    }
    for (uint32_t i = 0; i < singles; i++) {
        list_pass(lane, i, true);
        if (i == 0 && singles > 1)
            list_folded(pipeline, lane, !pipeline->is_gpipe, true);
        if (i + ahead < singles)
            list_pass(lane, i + ahead, false);
    }
}

static uint32_t count_singles(const struct pipeline *pipeline)
{
    const struct draft *draft = pipeline->draft;
    size_t each = 0;

    /* With one stage, folding changes nothing. */
    if (draft->strategy.pp == 1 && !pipeline->is_gpipe)
        return 1;
    for (uint32_t i = 0; i < draft->strategy.pp; i++) {
        const struct stage_squads *squads = &pipeline->script.squads.stages[i];
        size_t swaps = draft->stages[i].loan_count + (draft->stages[i].host_swapped_layers > 0);

        each += 2 * (squads->experts->pair_count + squads->tensor->group_count) +
                (4 + 3 * swaps) * (squads->end - squads->first);
    }
    return (uint32_t)MIN(MAX(draft->planner->activity_budget / each, MAX(draft->strategy.pp, 2)),
                         draft->strategy.micro_batches);
}

static bool open_lane(struct pipeline *pipeline, uint32_t index)
{
    struct lane *lane = &pipeline->lanes[index];
    size_t count = (size_t)pipeline->singles + 1;

    *lane = (struct lane){index,
                          &pipeline->draft->stages[index],
                          &pipeline->script.squads.stages[index],
                          draft_load(pipeline->draft, index),
                          ARRAY_NEW(struct pass, 2 * count),
                          .trails = ARRAY_NEW(struct trail, count)};
    if (!lane->passes || !lane->trails)
        return false;
    memset(lane->trails, UINT8_MAX, count * sizeof(*lane->trails));
    list_passes(pipeline, lane);
    pipeline->plan->stages[index] = *lane->stage;
    pipeline->plan->compute_ns =
        fmax(pipeline->plan->compute_ns, pipeline->draft->strategy.micro_batches *
                                             (lane->load.forward.ns + lane->load.backward.ns));
    return true;
}

int draft_to_plan(const struct draft *draft, struct plan *plan, struct error *err)
{
    uint32_t stages = draft->strategy.pp;
    struct pipeline pipeline = {draft, plan, .lanes = ARRAY_NEW(struct lane, stages),
                                .is_gpipe = draft->planner->options->pipeline == PIPELINE_GPIPE};

    *plan = (struct plan){
        .strategy = draft->strategy,
        .devices = draft->planner->devices,
        .batch = strategy_batch(&draft->strategy),
        .seq = draft->planner->seq,
        .fits = draft_shortfall(draft) == 0,
        .shortfall_bytes = draft_shortfall(draft),
        .savings = draft_savings(draft),
        .stages = ARRAY_NEW(struct stage, stages),
        .stage_count = stages,
    };

    bool ready = script_open(&pipeline.script, draft) && pipeline.lanes && plan->stages;

    pipeline.singles = ready ? count_singles(&pipeline) : 0;
    plan->folded_micro_batches = draft->strategy.micro_batches - pipeline.singles;
    for (uint32_t i = 0; ready && i < stages; i++)
        ready = open_lane(&pipeline, i);
    if (ready)
        write_passes(&pipeline);
    else
        pipeline.script.failure = -ENOMEM;
    for (uint32_t i = 0; pipeline.lanes && i < stages; i++) {
        free(pipeline.lanes[i].passes);
        free(pipeline.lanes[i].trails);
    }
    free(pipeline.lanes);
    return script_close(&pipeline.script, &plan->traffic, err);
}

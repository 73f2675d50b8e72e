/* The figures for GPT-2 XL on eight stages were worked out apart from this code. */
#include <math.h>

#include "controller/planner/pipeline.h"
#include "controller/planner/savings.h"
#include "controller/planner/stripes.h"
#include "tests/support/plans.h"
#include "tests/support/support.h"
#include "work/hosts.h"

#define LAYER_KEPT_BYTES UINT64_C(373555200)
#define HOP_BYTES 209715200

struct bench {
    struct plan_request request;
    struct device device;
    struct planner planner;
    struct costed_strategy costed;
};

/* Those figures take compute to be flat, and the head to cost none: each stage has six layers. */
static void open_bench(struct bench *bench, struct plan_options options, uint32_t hosts,
                       uint32_t gpus)
{
    struct error err;

    bench->request = make_request("gpt2-xl", hosts, options);
    bench->request.gpus_per_host = gpus;
    bench->device = *bench->request.device;
    bench->device.compute.memory_bps = 0;
    bench->request.device = &bench->device;
    assert_ok(planner_open(&bench->planner, &bench->request, &err), err);
    assert_ok(strategy_create(&bench->costed, &bench->planner, bench->planner.strategies, &err),
              err);
    bench->costed.head.forward.ns = bench->costed.head.backward.ns = 0;
    strategy_partition(&bench->costed);
}

static struct plan close_bench(struct bench *bench)
{
    struct plan plan;
    struct error err;

    strategy_settle(&bench->costed);
    assert_ok(strategy_to_plan(&bench->costed, &plan, &err), err);
    assert_ok(work_total(plan.work, &err), err);
    strategy_free(&bench->costed);
    planner_close(&bench->planner);
    return plan;
}

/* Stages 0 and 1 each swap a layer to the host, and stage 0 treats two more as given. */
static struct plan worked_plan(struct plan_options options, uint32_t hosts, uint32_t gpus,
                               enum saving saving)
{
    struct bench bench;

    open_bench(&bench, options, hosts, gpus);
    bench.costed.layers[0].saving = bench.costed.layers[6].saving = SAVING_HOST;
    bench.costed.layers[1].saving = bench.costed.layers[2].saving = saving;
    if (saving == SAVING_D2D) {
        bench.costed.stages[0].loans[0] = (struct loan){7, LAYER_KEPT_BYTES};
        bench.costed.stages[0].loans[1] = (struct loan){6, LAYER_KEPT_BYTES};
        bench.costed.stages[0].loan_count = 2;
    }
    return close_bench(&bench);
}

Test(memory_plan, peaks_match_the_worked_figures)
{
    static const uint64_t rows[][4] = {
        {266494400, 22194560000, 14454758400, 15470566400},
        {184444800, 18640435200, 16772659200, 16772659200},
        {184444800, 16399104000, 16399104000, 16399104000},
        {184444800, 14157772800, 14157772800, 14157772800},
        {184444800, 11916441600, 11916441600, 11916441600},
        {184444800, 9675110400, 9675110400, 9675110400},
        {184444800, 7433779200, 7433779200, 10422220800},
        {264859200, 6903890944, 6903890944, 9892332544},
    };
    struct plan seed = worked_plan(GPT2_XL_OPTIONS, 8, 1, SAVING_RECOMPUTE);
    struct plan final = worked_plan(GPT2_XL_OPTIONS, 8, 1, SAVING_D2D);
    struct plan_options options = GPT2_XL_OPTIONS;

    for (uint32_t i = 0; i < 8; i++) {
        cr_assert_eq(seed.stages[i].parameters, rows[i][0]);
        cr_assert_eq(seed.stages[i].peak_bytes_before, rows[i][1]);
        cr_assert_eq(seed.stages[i].peak_bytes, rows[i][2]);
        cr_assert_eq(final.stages[i].peak_bytes, rows[i][3]);
    }
    plan_free(&seed);
    plan_free(&final);
    options.pipeline = PIPELINE_GPIPE;
    seed = worked_plan(options, 8, 1, SAVING_NONE);
    cr_assert_eq(seed.stages[0].peak_bytes_before, 75986508800);
    plan_free(&seed);
}

Test(memory_plan, the_matrix_matches_the_worked_figures)
{
    struct plan plan = worked_plan(GPT2_XL_OPTIONS, 8, 1, SAVING_D2D);

    cr_assert_eq(plan.work->traffic->pair_count, 18);
    cr_assert_eq(traffic_pair_bytes(plan.work->traffic), 51072723200);
    for (uint32_t i = 0; i < 7; i++) {
        cr_assert_eq(bytes_sent(plan.work, i, i + 1, PURPOSE_ACTIVATIONS), HOP_BYTES);
        cr_assert_eq(bytes_sent(plan.work, i + 1, i, PURPOSE_GRADIENTS), HOP_BYTES);
    }
    cr_assert_eq(bytes_sent(plan.work, 0, 6, PURPOSE_SWAP), 11953766400);
    cr_assert_eq(bytes_sent(plan.work, 6, 0, PURPOSE_SWAP), 11953766400);
    cr_assert_eq(bytes_sent(plan.work, 0, 7, PURPOSE_COUNT), 12114588800);
    cr_assert_eq(bytes_sent(plan.work, 7, 0, PURPOSE_EMBEDDING), 160822400);
    plan_free(&plan);
}

Test(memory_plan, traffic_inside_a_host_stays_off_the_fabric)
{
    struct plan plan = worked_plan(GPT2_XL_OPTIONS, 2, 4, SAVING_D2D);
    struct traffic *traffic = traffic_between_hosts(plan.work->traffic, 4);

    cr_assert_eq(traffic->pair_count, 2);
    cr_assert_eq(traffic->pairs[0].bytes, 24278070400);
    cr_assert_eq(traffic->pairs[1].bytes, 24278070400);
    traffic_free(traffic);
    plan_free(&plan);
}

Test(memory_plan, replicas_reduce_each_stage_s_gradients)
{
    struct plan_options options = GPT2_XL_OPTIONS;

    options.dp = 2;

    struct plan plan = worked_plan(options, 16, 1, SAVING_D2D);

    cr_assert_eq(plan.work->traffic->group_count, 8);
    for (uint32_t i = 0; i < 8; i++)
        cr_assert_eq(plan.work->traffic->groups[i].bytes, i == 0   ? 532988800
                                                          : i == 7 ? 529718400
                                                                   : 368889600);
    plan_free(&plan);
}

static double time_on(const struct plan *plan, const char *spec)
{
    struct fabric *fabric = load_fabric(spec);
    double ns = priced_ns(plan->work, fabric);

    fabric_free(fabric);
    return ns;
}

Test(memory_plan, a_hidden_swap_is_free_and_an_exposed_one_stalls)
{
    const double worked_ns = 1955.1e6;
    struct bench bench;

    open_bench(&bench, GPT2_XL_OPTIONS, 8, 1);
    savings_choose(&bench.costed, SAVINGS_ALL);

    struct plan plan = close_bench(&bench);
    /* The worked time leaves out the embedding's 12.9 ms and the pipeline's own transfers. */
    double hidden_ns = time_on(&plan, "complete:8");

    cr_assert(plan.fits);
    cr_assert_eq(plan.stages[0].peak_bytes, 15470566400);
    cr_assert_eq(plan.stages[7].peak_bytes, 9892332544);
    cr_assert_float_eq(time_on(&plan, "complete:8@rate=unlimited,latency=0s"), worked_ns, 0.1e6);
    cr_assert_float_eq(hidden_ns, worked_ns + 12.9e6 + 39 * 0.53e6 * 2, 15e6, "%f", hidden_ns);
    /* At 25 Gb/s a stripe takes 120 ms, where a slot is 50. */
    cr_assert_gt(time_on(&plan, "complete:8@rate=25G"), 32 * 120e6);
    plan_free(&plan);
}

Test(memory_plan, stripes_follow_the_links_of_a_dgx_1)
{
    static const uint32_t places[] = {0, 4, 5, 7, 6, 2, 3, 1};
    struct bench bench;

    open_bench(&bench, GPT2_XL_OPTIONS, 1, 8);
    for (uint32_t i = 0; i < 8; i++)
        bench.costed.stages[i].place = places[i];

    struct lenders lenders = stripes_find_lenders(&bench.costed, 0);
    struct stripes stripes = stripes_cut(&bench.costed, &lenders, LAYER_KEPT_BYTES);

    cr_assert_eq(stripes.count, 3);
    for (uint32_t i = 0; i < 3; i++) {
        cr_assert_eq(stripes.loans[i].lender, 7 - i);
        cr_assert_float_eq((double)stripes.loans[i].bytes, i ? 93388800 : 186777600, 2);
    }
    lenders.list[0].spare_bytes = 1000;
    stripes = stripes_cut(&bench.costed, &lenders, LAYER_KEPT_BYTES);
    cr_assert_eq(stripes.loans[0].bytes, 1000);
    cr_assert_eq(stripes.loans[1].bytes + stripes.loans[2].bytes, LAYER_KEPT_BYTES - 1000);
    cr_assert(isinf(stripes_cut(&bench.costed, &lenders, 100 * LAYER_KEPT_BYTES).ns));

    /* In their own order, stages 3 and 4 would have no link. */
    double to_lenders = 0;

    mapping_choose(&bench.costed, true);
    for (uint32_t i = 1; i < 8; i++) {
        const struct stage *stages = bench.costed.stages;

        cr_assert_gt(mapping_link(&bench.costed, stages[i - 1].place, stages[i].place).rate, 0);
        to_lenders +=
            i > 1 ? mapping_link(&bench.costed, stages[0].place, stages[i].place).rate : 0;
    }
    cr_assert_geq(to_lenders, 100);

    struct plan plan = close_bench(&bench);

    plan_free(&plan);
}

Test(memory_plan, tensor_and_expert_bytes_follow_their_formulas)
{
    const uint64_t input = 2 * 512 * 4096;
    struct plan_request request = make_request(
        "mixtral", 16,
        (struct plan_options){"h100-80g", .dp = 8, .pp = 1, .tp = 2, .ep = 4, .micro_batch_size = 1,
                              .micro_batches = 3, .seq = 512, .zero = {ZERO_NONE, true},
                              .barred_savings = SAVINGS_ALL});
    struct plan plan = searched_plan(&request);
    const struct traffic *traffic = plan.work->traffic;
    uint64_t experts = UINT64_C(32) * 8 * 3 * 4096 * 14336;

    cr_assert_eq(input_bytes(plan.work, COLLECTIVE_ALLTOALL, PURPOSE_EXPERT),
                 32 * 4 * 3 * 2 * input / 2);
    cr_assert_eq(traffic->pair_count, 16 * 3);
    cr_assert_eq(traffic->groups[traffic_find_group(traffic, (uint32_t[]){0, 1}, 2)].bytes,
                 (32 * 4 + 2) * 3 * input);
    cr_assert_eq(traffic->groups[traffic_find_group(traffic, (uint32_t[]){0, 8}, 2)].bytes,
                 2 * experts / 4 / 2);
    cr_assert_eq(traffic->groups[0].bytes, 2 * (request.model->parameters - experts) / 2);
    plan_free(&plan);
}

Test(memory_plan, folding_keeps_the_bytes_and_nearly_the_time)
{
    for (enum pipeline_order order = PIPELINE_1F1B; order <= PIPELINE_GPIPE; order++) {
        struct plan_options options = GPT2_XL_OPTIONS;
        struct plan plans[2];

        options.pipeline = order;
        options.device = order == PIPELINE_GPIPE ? "v100-32g" : NULL;
        for (uint32_t folds = 0; folds < 2; folds++) {
            struct bench bench;

            open_bench(&bench, options, 8, 1);
            savings_choose(&bench.costed, SAVINGS_ALL);
            bench.planner.node_budget = folds ? 1 : 1 << 20;
            plans[folds] = close_bench(&bench);
            cr_assert_eq(plans[folds].folded_micro_batches, folds * 24);
        }
        cr_assert_eq(traffic_pair_bytes(plans[0].work->traffic),
                     traffic_pair_bytes(plans[1].work->traffic));
        for (size_t i = 0; i < 2; i++) {
            const char *spec = i ? "complete:8" : "complete:8@rate=25G";
            double ratio = time_on(&plans[1], spec) / time_on(&plans[0], spec);

            cr_assert_float_eq(ratio, 1, 0.05, "%s on %s: %f", pipeline_name(order), spec, ratio);
        }
        plan_free(&plans[0]);
        plan_free(&plans[1]);
    }
}

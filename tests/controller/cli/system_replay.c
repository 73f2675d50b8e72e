/* Work from a file, as `weft bench`, `plan` and `run` take it. */
#include "tests/support/support.h"

/* Two groups overlap in h1. The first waits 5 ms for h0, and then takes 4 ms; the second takes 1.
 */
static void write_work(void)
{
    scratch_file("work.json",
                 "{\"traffic\": {\"allreduce\": [{\"hosts\": [1, 2], \"bytes\": 1000000},"
                 "{\"hosts\": [0, 1], \"bytes\": 4000000}], \"iteration\": ["
                 "{\"host\": 0, \"compute_ns\": 5000000}, {\"allreduce\": 0, \"bytes\": 1000000},"
                 "{\"allreduce\": 1, \"bytes\": 4000000, \"after\": [0]}]}}");
}

static json_t *result_of(const char *arguments)
{
    return json_array_get(
        json_object_get(json_output(run("weft bench %s --json", arguments)), "results"), 0);
}

#define FABRIC "switch:4@degree=1,rate=8G"

Test(replay, results_say_where_the_time_went)
{
    static const char *const engines[] = {"model", "sim --check"};

    write_work();
    for (size_t i = 0; i < ARRAY_SIZE(engines); i++) {
        json_t *result =
            result_of(format_text(FABRIC " --traffic work.json --engine %s", engines[i]));
        json_t *groups = json_object_get(result, "groups");

        cr_assert_eq(json_number_at(result, "ranks"), 4);
        cr_assert_eq(json_number_at(result, "cost_usd"),
                     json_number_at(json_output(run("weft topo " FABRIC " --json")), "cost_usd"));
        cr_assert_eq(json_number_at(result, "compute_us"), 5000);
        cr_assert_float_eq(json_number_at(result, "exposed_us"),
                           json_number_at(result, "time_us") - 5000, 1e-3);
        cr_assert_eq(json_array_size(groups), 2);
        cr_assert_eq(json_number_at(json_array_get(groups, 0), "first_rank"), 0);
        cr_assert_float_eq(json_number_at(json_array_get(groups, 0), "time_us"), 4050, 100);
        /* In sim, h1 has begun to send for the other group. */
        cr_assert_float_eq(json_number_at(json_array_get(groups, 1), "time_us"), 1500, 500);
    }
    assert_contains(run("weft bench " FABRIC " --traffic work.json --engine model").out,
                    "compute 5000.00 us, exposed 40");
    assert_contains(run("weft bench " FABRIC " --traffic work.json --engine model --csv").out,
                    ",2 ranks from 0,40");
}

Test(replay, the_table_rounds_the_size_of_work_and_of_no_collective)
{
    write_work();
    /* Each group of two sends its buffer twice. */
    cr_assert(strstr(run("weft bench ring:3 --engine model --traffic work.json").out, " 9.5M "));
    cr_assert(strstr(run("weft bench ring:3 --engine model --size 10000000").out, " 10000000 "));
}

Test(replay, groups_that_overlap_are_right_live)
{
    write_work();

    json_t *result =
        result_of("ring:4@degree=2,rate=8G --traffic work.json --shrink 8 --dilation 20");

    cr_assert_eq(json_number_at(result, "wrong"), 0);
    cr_assert_geq(json_number_at(result, "time_us"), (5000 + 4000) / 8.0);
    cr_assert_eq(json_array_size(json_object_get(result, "groups")), 2);
}

Test(replay, plan_and_run_take_work_and_agree_with_bench)
{
    write_work();

    json_t *plan =
        json_output(run("weft plan work.json --hosts 4 --compare --out found.yaml --json"));
    double us =
        json_number_at(result_of("found.yaml --traffic work.json --engine model"), "time_us");

    cr_assert_float_eq(json_number_at(plan, "iteration_us"), us, 1e-6 * us);
    cr_assert_gt(json_array_size(json_object_get(plan, "fabrics")), 1);
    scratch_file("jobs.yaml", "weft: 1\njobs: [{work: work.json, workers: 4, iterations: 1000}]\n");
    assert_contains(run("weft run jobs.yaml --hosts 4 --json").out, "\"finished\"");
    scratch_file("both.yaml", "weft: 1\njobs: [{work: work.json, model: gpt2, workers: 4}]\n");
    assert_fails(run("weft run both.yaml --hosts 4"), 2, "or else work");
}

Test(replay, a_task_graph_has_its_compute_as_in_plan)
{
    const char *path = shared_data("taskgraphs/100dlrm_16.fbuf");
    json_t *plan = json_output(run("weft plan %s --out found.yaml --json", path));
    json_t *result = result_of(format_text("found.yaml --traffic %s --engine model", path));

    cr_assert_float_eq(json_number_at(result, "compute_us"), 17567.6, 0.1);
    cr_assert_float_eq(json_number_at(result, "time_us"), json_number_at(plan, "iteration_us"),
                       0.1);
}

/* Lists of fabric options, results side by side, and progress. */
#include "tests/support/browser.h"
#include "tests/support/lab/lab.h"

#define NO_WALL_TIMES " | sed -E 's/\"wall_s\": ?[-+.e0-9]+//g'"
#define MPIRUN_HERE                                                     \
    "export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 " \
    "OMPI_MCA_oob_tcp_if_include=lo WEFT_CONTROLLER_ADDRESS=127.0.0.1; "
/* No machine ends it within a test's time. */
#define ENDLESS "--engine sim --algo ring --size 100T"
#define WAIT_FOR(text, file) "until grep -q '" text "' " file "; do sleep 0.05; done; "

static json_t *parse_output(struct outcome outcome)
{
    outcome.status = 0;
    return json_output(outcome);
}

Test(sweep, each_point_gives_what_the_command_gives_alone)
{
    static const char command[] = "weft bench rotor:8 topoopt:8 --engine model --size 1M --json";
    json_t *swept = json_output(
        run("%s --degree 2,4 --rate '25G, 100G' --time-slot 50us,200us --latency 2us", command));

    cr_assert_eq(json_array_size(path_value(swept, "results")), 16);
    for (size_t point = 0; point < 8; point++) {
        json_t *alone = json_output(run("%s --degree %d --rate %s --time-slot %s --latency 2us",
                                        command, point & 4 ? 4 : 2, point & 2 ? "100G" : "25G",
                                        point & 1 ? "200us" : "50us"));

        for (size_t i = 0; i < 2; i++) {
            json_t *row = json_array_get(path_value(swept, "results"), 2 * point + i);
            json_t *wanted = json_array_get(path_value(alone, "results"), i);

            cr_assert_eq(path_number(row, "swept_rate_bps"), point & 2 ? 100e9 : 25e9);
            cr_assert_eq(path_number(row, "swept_time_slot_ns"), point & 1 ? 200e3 : 50e3);
            cr_assert_null(json_object_get(row, "swept_latency_ns"));
            cr_assert_gt(path_number(row, "cost_usd"), 0);
            json_object_update_missing(wanted, row);
            json_object_set(wanted, "wall_s", json_object_get(row, "wall_s"));
            cr_assert(json_equal(row, wanted), "point %zu differs", point);
        }
    }
}

Test(sweep, the_output_does_not_depend_on_who_works_it_out)
{
    static const char *const ways[] = {"--parallel 1", "--par=3", "--launcher mpirun --parallel 2"};
    const char *first = NULL;

    for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
        struct outcome outcome =
            run(MPIRUN_HERE "weft bench ring:6 switch:6 --engine sim --algo ring,tree -b 4K -e 64K "
                            "--rate 25G,100G --panel mems-3d %s --json --html p --timeline t >j && "
                            "cat j p t" NO_WALL_TIMES,
                ways[i]);

        cr_assert_str_empty(outcome.err, "%s", outcome.err);
        assert_contains(outcome.out, "traceEvents");
        first = first ?: outcome.out;
        cr_assert(strcmp(outcome.out, first) == 0, "%s changes the output", ways[i]);
    }
}

Test(sweep, a_fabric_that_cannot_be_made_at_one_point_loses_no_other)
{
    struct outcome outcome = run("weft bench torus:4x4 ring:16 --degree 2,4 --engine model --json");
    json_t *json = parse_output(outcome);

    assert_fails(outcome, 2, "torus:4x4 degree=2: ");
    cr_assert(json_is_string(path_value(json, "results.0.error")));
    for (int i = 1; i < 4; i++)
        cr_assert_gt(path_number(json, format_text("results.%d.time_us", i)), 0);

    outcome = run("weft bench ring:16 torus:4x4 --degree 2,3 --engine model --csv");
    assert_fails(outcome, 2, "torus:4x4");
    cr_assert_str_empty(outcome.out);
    assert_fails(run("weft bench ring:4 --rate 25G,fast"), 2, "--rate: 'fast'");
    assert_fails(run("weft bench ring:4 --degree $(seq -s, 99) --latency $(seq -s, -f %%gus 99)"),
                 2, "limit of 4096");
}

/* The kernel kills a process at its limit of CPU time as it does one when memory runs out. */
Test(sweep, a_worker_that_is_killed_loses_only_its_own_result)
{
    static const char *const ways[] = {"--parallel 2", "--parallel 1 --launcher mpirun"};

    for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
        struct outcome outcome = run(MPIRUN_HERE "ulimit -t 1; weft bench ring:4 --size 4K " ENDLESS
                                                 " --size 8K --json %s",
                                     ways[i]);
        json_t *json = parse_output(outcome);

        assert_fails(outcome, 1, "its worker was ended by signal");
        cr_assert_gt(path_number(json, "results.0.time_us"), 0);
        cr_assert(json_is_null(path_value(json, "results.1.time_us")));
        cr_assert_gt(path_number(json, "results.2.time_us"), 0);
    }
}

Test(sweep, long_work_warns_and_shows_progress_and_ctrl_c_keeps_what_finished)
{
    struct outcome outcome = run(
        "set -m; touch log; WEFT_PROGRESS=on weft bench ring:64 " ENDLESS " --size 4K --parallel 2 "
        "--json --html page.html 2>log & " WAIT_FOR(
            "left] 1 of 2 results done", "log") "kill -INT -- -$!; wait $!; echo $? >>log; grep -o "
                                                "'Weft' page.html >>log; cat log >&2");
    json_t *json = json_output(outcome);

    assert_contains(outcome.err, "this may take hours");
    assert_contains(outcome.err, "--engine model is far quicker");
    assert_contains(outcome.err, "\n130\nWeft");
    cr_assert_eq(json_array_size(path_value(json, "results")), 1);
    cr_assert_eq(path_number(json, "results.0.bytes"), 4096);
}

/* Returns the log of a command that is killed once it has said @p text. */
static const char *run_until(const char *command, const char *text)
{
    return run("touch log; WEFT_PROGRESS=on weft %s >/dev/null 2>log & "
               "until grep -q '%s' log || ! kill -0 $!; do sleep 0.05; done; "
               "kill $!; wait $!; cat log",
               command, text)
        .out;
}

Test(sweep, run_and_tune_warn_of_hours_before_they_start)
{
    scratch_file("jobs.yaml",
                 "weft: 1\njobs:\n  - {model: resnet50, workers: 2, duration: 100h}\n");

    const char *warning = "this may take hours";
    const char *run_log = run_until("run jobs.yaml --hosts 2 --engine live --dilation 12", warning);

    assert_contains(run_log, "at a guess 50 days: --engine sim is quicker");
    assert_contains(
        run_until("tune resnet50 --hosts 2 --engine live --dilation 1000 --method v1", warning),
        warning);
}

Test(sweep, a_run_that_ctrl_c_stops_says_that_its_figures_are_partial)
{
    scratch_file("jobs.yaml", "weft: 1\njobs:\n  - {command: [sleep, 100], workers: 2}\n");

    struct outcome outcome = run(
        "set -m; touch log; weft run jobs.yaml --hosts 2 --engine live --json 2>log & " WAIT_FOR(
            "starts on", "log") "kill -INT $!; wait $!; cat log >&2");

    cr_assert(json_is_true(path_value(json_output(outcome), "runs.0.stopped_early")));
    assert_contains(outcome.err, "so its figures count only what had finished");
}

/* Its frames are few, but its compute is dilated. */
Test(sweep, a_live_forecast_counts_the_dilated_compute)
{
    scratch_file("job.work", "weft-work 1\nranks 2\ngroup both 0-1\nrole 0-1\n"
                             "compute 900s\nallreduce 8 group=both\nend\n");
    assert_contains(run_until("bench ring:2 --traffic job.work --dilation 10 --iters 3", "hours"),
                    "at a guess 10 h");
}

Test(sweep, ctrl_c_keeps_the_fabrics_that_plan_has_compared)
{
    /* On a terminal, each search is named as it starts. */
    struct outcome outcome = run(
        "set -m; touch log; WEFT_PROGRESS=on script -qefc 'echo $$ >pid; exec weft plan dlrm "
        "--hosts 48 --compare "
        "--csv >rows' log </dev/null >/dev/null & " WAIT_FOR(
            "planning for switch", "log") "kill -INT $(cat pid); wait $!; echo $?; cat rows log");

    assert_contains(outcome.out, "130\n");
    assert_contains(outcome.out, ",topoopt,");
    assert_contains(outcome.out, "any fabric after it are left out");
    cr_assert_null(strstr(outcome.out, ",ring,"));
}

Test(sweep, what_cannot_fit_in_memory_fails_before_it_starts)
{
    assert_fails(run("ulimit -v 2000000; weft bench ring:2048 --engine sim --collective alltoall"),
                 1, "1.9 GiB for it: use --engine model");
}

Test(sweep, a_launcher_that_starts_nothing_is_an_error)
{
    assert_fails(
        run("printf '#!/bin/sh\\nexit 1' >srun; chmod +x srun; PATH=.:$PATH "
            "WEFT_CONTROLLER_ADDRESS=127.0.0.1 weft bench ring:4 --engine model --launcher srun"),
        1, "srun ended before any worker was ready");
}

/* The lab's servers are namespaces, each with a name and an address of its own. */
Test(sweep, mpirun_and_slurm_spread_results_over_machines)
{
    struct outcome outcome =
        lab_run("mpirun srun slurmctld slurmd munged",
                "start_slurm servers; printf 'n%d slots=1\\n' 1 2 >machines\n"
                "sweep='weft bench ring:8 switch:8 --engine sim --rate 10G,25G,100G --size 1M'\n"
                "$sweep >here; export WEFT_CONTROLLER_ADDRESS=192.0.2.100\n"
                "OMPI_MCA_orte_default_hostfile=machines PRTE_MCA_prte_default_hostfile=machines "
                "$sweep --launcher mpirun | cmp - here\n"
                "salloc -Q -N2 $sweep --launcher srun | cmp - here\n"
                "$sweep --launcher srun --parallel 5 | cmp - here; grep -c auto here");

    cr_assert_str_eq(outcome.out, "6\n", "%s%s", outcome.out, outcome.err);
    cr_assert_null(strstr(outcome.err, "weft:"), "%s", outcome.err);
}

Test(sweep, the_page_plots_time_against_the_swept_value_and_against_cost)
{
    json_t *json = json_output(run("weft bench ring:8@degree=2 topoopt:8 --rate 25G,100G,400G "
                                   "--latency 1us,9us --engine model --json --html page.html"));
    json_t *seen = browse();

    cr_assert_str_eq(path_text(seen, "headline"), "topoopt:8 is fastest at 6 of 6 settings");
    cr_assert_eq(json_object_size(path_value(seen, "sweep.series")), 2);
    cr_assert_eq(json_array_size(path_value(seen, "cost.series.topoopt:8")), 3);
    for (int rate = 0; rate < 3; rate++)
        cr_assert_float_eq(path_number(seen, format_text("sweep.series.topoopt:8.%d", rate)) * 1e6,
                           path_number(json, format_text("results.%d.time_us", 4 * rate + 1)),
                           1e-3);
}

Test(sweep, plan_gives_a_plan_for_each_point_and_one_that_fails_loses_no_other)
{
    static const char job[] = "weft plan bert-large --dp 2 --tp 1 --micro-batch-size 4";
    struct outcome outcome =
        run("%s --hosts 3,4 --rate 10G,100G --json --html page.html --parallel 3", job);
    json_t *swept = parse_output(outcome);
    json_t *alone = json_output(run("%s --hosts 4 --rate 100G --json", job));
    const char *key;
    json_t *value;

    assert_fails(outcome, 2, "hosts=3 rate=10G: ");
    cr_assert_eq(json_array_size(path_value(swept, "plans")), 4);
    cr_assert_gt(path_number(swept, "plans.2.iteration_us"),
                 path_number(swept, "plans.3.iteration_us"));
    json_object_foreach (path_value(swept, "plans.3"), key, value)
        if (strncmp(key, "swept", strlen("swept")) != 0 && strcmp(key, "error") != 0)
            cr_assert(json_equal(value, json_object_get(alone, key)), "%s differs", key);
    cr_assert_eq(json_array_size(path_value(browse(), "sweep.series.topoopt")), 2);
    assert_fails(run("%s --hosts 2,4", job), 2, "add --csv or --json");
}

Test(sweep, plan_has_a_csv_row_for_each_fabric_wherever_it_is_planned)
{
    static const char job[] = "weft plan resnet50 --hosts 2,4 --pp 1 --compare --csv";
    struct outcome here = run("%s --parallel 1 | tee rows.csv", job);

    cr_assert_str_eq(run(MPIRUN_HERE "%s --launcher mpirun --parallel 2", job).out, here.out);
    cr_assert_str_eq(run("cut -d, -f2,3 rows.csv | sed -n '1,3p; $p'").out,
                     "fabric,hosts\ntopoopt,2\nswitch,2\nring,4\n");
    assert_contains(here.out, ",cost_usd,");
}

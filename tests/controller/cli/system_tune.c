#include <sqlite3.h>

#include "tests/support/support.h"

#define TUNE "weft tune --store s.db --json "
#define JOB "vgg16 --hosts 8 --rate 10G "
#define BRIEFLY " --method v1 --epochs 1"
#define EXAMPLES "'" WEFT_SOURCE_DIR "'/examples/"
#define EXAMPLE WEFT_BUILD_DIR "/tests/programs/tune/train"

static json_t *run_at(struct outcome outcome, size_t index)
{
    return json_array_get(json_object_get(json_output(outcome), "runs"), index);
}

static json_t *tune(const char *arguments)
{
    return run_at(run(TUNE "%s", arguments), 0);
}

static double best_at(const json_t *result, const char *key)
{
    return json_number_at(json_object_get(result, "best"), key);
}

static json_t *job_at(const json_t *result, const char *key)
{
    return json_object_get(json_array_get(json_object_get(result, "jobs"), 0), key);
}

static json_t *entries(void)
{
    return json_object_get(json_output(run("weft store --store s.db export")), "entries");
}

static void edit_store(const char *sql)
{
    sqlite3 *db;

    cr_assert_eq(sqlite3_open(format_text("%s/s.db", scratch_folder()), &db), SQLITE_OK);
    cr_assert_eq(sqlite3_exec(db, sql, NULL, NULL, NULL), SQLITE_OK, "%s", sqlite3_errmsg(db));
    sqlite3_close(db);
}

Test(tune, ends_near_exhaustive_search_on_ten_real_models_jobs)
{
    static const char *const jobs[] = {
        "bert-large.json --hosts 4 --rate 1G",
        "bert-large.json --hosts 8 --rate 10G --degree 6 --latency 50us", /* workers mislead */
        "gnmt.graph.txt --hosts 8 --rate 10G",
        "gpt2-xl-graphcore.json --hosts 8 --rate 25G",
        "mixtral-8x7b.json --hosts 16 --device a100-80g",
        "qwen3-30b-a3b.json --hosts 8 --device h100-80g --pp 2 --rate 25G",
        "qwen3-8b.json --hosts 4 --device a100-80g",
        "resnet50.graph.txt --hosts 6 --rate 1G",
        "vgg16.graph.txt --hosts 4 --rate 10G",
        "vgg16.graph.txt --hosts 6 --latency 50us",
    };
    double piped_probes = 0;
    double full_probes = 0;

    for (size_t i = 0; i < ARRAY_SIZE(jobs); i++) {
        struct outcome outcome = run("rm -f s.db; " TUNE "%s/%s --method pipetune,exhaustive",
                                     shared_data("models"), jobs[i]);
        double gap = best_at(run_at(outcome, 0), "iteration_us") /
                     best_at(run_at(outcome, 1), "iteration_us");

        cr_assert(gap >= 1 && gap <= 1.03, "%s: %f", jobs[i], gap);
        piped_probes += json_number_at(run_at(outcome, 0), "probes");
        full_probes += json_number_at(run_at(outcome, 1), "probes");
    }
    cr_assert_leq(4 * piped_probes, full_probes);
}

Test(tune, a_traces_workers_and_energy_are_those_of_its_ranks)
{
    const json_t *alone = tune(EXAMPLES "ddp-trace.json" BRIEFLY);
    struct outcome paired = run(TUNE EXAMPLES "ddp-trace.json --gpus-per-host 2" BRIEFLY);

    cr_assert_eq(best_at(run_at(paired, 0), "workers"), 8);
    cr_assert_eq(best_at(run_at(paired, 0), "energy_j"), best_at(alone, "energy_j"));
    cr_assert(strstr(paired.err, "--gpus-per-host"), "%s", paired.err);
}

Test(tune, reads_a_chakra_traces_groups_from_the_file_that_is_named)
{
    cr_assert_eq(run("mkdir set && weft work " EXAMPLES "experts.work --chakra set/x").status, 0);

    double beside_us = best_at(tune("set" BRIEFLY), "iteration_us");

    cr_assert_eq(run("mv set/x.groups.json named").status, 0);
    cr_assert_eq(best_at(tune("set --groups named" BRIEFLY), "iteration_us"), beside_us);
    cr_assert_eq(run(TUNE "set --groups absent" BRIEFLY).status, 2);
}

Test(tune, the_winners_whole_fabric_is_in_the_result)
{
    const json_t *result = tune(JOB);
    const json_t *file = json_object_get(json_object_get(result, "best"), "fabric_file");
    struct fabric *fabric = load_fabric(scratch_file("best.yaml", json_string_value(file)));

    cr_assert_eq(fabric->hosts, best_at(result, "hosts"));
    cr_assert_eq(fabric->settings.mtu, best_at(result, "mtu"));
    cr_assert_eq(fabric->circuit_count, 4 * fabric->hosts);
    fabric_free(fabric);
}

Test(tune, a_job_seen_before_needs_no_probe_until_it_is_forgotten)
{
    json_t *first = tune(JOB);
    json_t *second = tune(JOB "--seed 2");

    cr_assert(json_is_false(json_object_get(first, "reused")));
    cr_assert(json_is_true(json_object_get(second, "reused")));
    cr_assert_gt(json_number_at(first, "probes"), 0);
    cr_assert_eq(json_number_at(second, "probes"), 0);
    cr_assert_eq(best_at(second, "iteration_us"), best_at(first, "iteration_us"));
    cr_assert_eq(json_array_size(entries()), 1);
    assert_contains(run("weft store list --store s.db").out, "1    vgg16");
    cr_assert_eq(run("weft store --store s.db forget 2").status, 2);
    cr_assert_eq(run("weft store --store s.db forget 1").status, 0);
    cr_assert_eq(json_number_at(tune(JOB), "probes"), json_number_at(first, "probes"));
}

Test(tune, a_similar_job_reuses_and_an_unlike_one_probes)
{
    for (int seq = 448; seq < 512; seq += 24)
        cr_assert_gt(
            json_number_at(tune(format_text("bert-large --hosts 8 --seq %d", seq)), "probes"), 0);

    json_t *similar = tune("bert-large --hosts 8 --seq 512");

    cr_assert_eq(json_number_at(similar, "probes"), 0);
    cr_assert_str_eq(json_string_value(job_at(similar, "origin")), "similar job");
    cr_assert_gt(json_number_at(tune("resnet50 --hosts 8"), "probes"), 0);
}

Test(tune, fabrics_devices_and_engines_are_kept_apart)
{
    static const char *const changes[] = {"",
                                          "--rate 25G",
                                          "--degree 6",
                                          "--mtu 4096",
                                          "--device v100-32g",
                                          "--engine sim",
                                          "--objective energy",
                                          "--reduce-rate 10G"};

    for (size_t i = 0; i < ARRAY_SIZE(changes); i++)
        cr_assert_gt(
            json_number_at(tune(format_text("resnet18 --hosts 4 --shrink 10 %s", changes[i])),
                           "probes"),
            0, "%s", changes[i]);
    cr_assert_eq(json_array_size(entries()), ARRAY_SIZE(changes));
}

Test(tune, a_stored_setting_that_is_slow_is_probed_again)
{
    double best_us = best_at(tune(JOB), "iteration_us");

    edit_store("UPDATE entries SET best_result = json_set(best_result, '$.settings.workers', 2)");

    json_t *again = tune(JOB);

    cr_assert_str_eq(json_string_value(job_at(again, "origin")), "probed again");
    cr_assert_eq(best_at(again, "iteration_us"), best_us);
    cr_assert_eq(json_number_at(tune(JOB), "probes"), 0);
}

Test(tune, only_a_repatch_pays_dark_time)
{
    json_t *instant = tune(JOB);
    json_t *slow = run_at(run("rm s.db; " TUNE JOB "--panel mems-3d --switch-time 7s"), 0);
    json_t *fixed = tune(JOB "--panel mems-3d --switch-time 7s --fix workers,ring-ports,savings");

    cr_assert_gt(json_number_at(slow, "repatches"), 0);
    cr_assert_float_eq(json_number_at(slow, "tuning_s") - json_number_at(instant, "tuning_s"),
                       7 * json_number_at(slow, "repatches"), 1e-6);
    cr_assert_gt(json_number_at(fixed, "probes"), 0);
    cr_assert_eq(json_number_at(fixed, "dark_s"), 0);
}

Test(tune, pipetune_keeps_v1s_hyperparameters_and_says_that_its_score_is_synthetic)
{
    struct outcome outcome = run(TUNE JOB "--method pipetune,v1,v2 --hyper batch=256,512");

    cr_assert_eq(best_at(run_at(outcome, 0), "score"), best_at(run_at(outcome, 1), "score"));
    cr_assert_eq(json_array_size(json_object_get(run_at(outcome, 0), "jobs")), 2);
    cr_assert_eq(json_number_at(run_at(outcome, 2), "epochs"),
                 json_number_at(run_at(outcome, 0), "epochs"));
    cr_assert_str_eq(json_string_value(json_object_get(run_at(outcome, 2), "score")), "synthetic");
    assert_contains(run("weft tune --method v1 " JOB).out, "synthetic");
}

Test(tune, what_the_user_gives_is_never_overridden)
{
    json_t *probes =
        job_at(tune("gpt2-xl --hosts 4 --mtu 2000 --bucket 7M --savings recompute"), "probes");

    cr_assert_gt(json_array_size(probes), 0);
    for (size_t i = 0; i < json_array_size(probes); i++) {
        json_t *settings = json_object_get(json_array_get(probes, i), "settings");

        cr_assert_lt(json_number_at(settings, "slice_bytes"), 2000);
        cr_assert_eq(json_number_at(settings, "bucket_bytes"), 7 << 20);
        assert_contains("recompute none", json_string_value(json_object_get(settings, "savings")));
    }
}

Test(tune, bad_usage_is_refused_with_its_cause)
{
    static const char *const cases[][2] = {
        {"vgg16", "--hosts"},
        {"--hosts 4", "MODEL"},
        {JOB "--method v3", "exhaustive"},
        {JOB "--hyper width=1,2", "decay"},
        {JOB "--hyper batch=1:9", "whole numbers"},
        {JOB "--eta 1", "at least 2"},
        {JOB "--epochs 1001", "1000"},
        {"llama3-70b --hosts 2", "GiB more"},
        {"--hosts 2 --engine sim -- true", "live"},
        {"--hosts 2 --pp 2 -- true", "for a MODEL"},
        {JOB "--transport tcp", "runs no ranks"},
        {JOB "--store no/such/folder/s.db", "no/such/folder"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct outcome outcome = run(TUNE "%s", cases[i][0]);

        cr_assert_eq(outcome.status, 2, "%s", cases[i][0]);
        assert_contains(outcome.err, cases[i][1]);
        cr_assert_str_empty(outcome.out);
    }
}

Test(store, tuners_share_one_from_its_creation)
{
    struct outcome outcome =
        run("for i in 1 2 3 4 5 6; do " TUNE "resnet18 --hosts $((3 + i / 2)) >$i.json & "
            "started+=($!); done; for id in ${started[@]}; do wait $id || exit; done");
    json_t *all = entries();

    cr_assert_eq(outcome.status, 0, "%s", outcome.err);
    cr_assert_eq(json_array_size(all), 4);
    for (size_t i = 0; i < json_array_size(all); i++)
        cr_assert(json_is_object(json_object_get(json_array_get(all, i), "best")));
}

static void check_refused(const char *cause)
{
    static const char *const commands[] = {TUNE JOB, "weft store --store s.db list",
                                           "weft store --store s.db forget 1"};

    for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
        struct outcome outcome = run("cp s.db before; %s", commands[i]);

        cr_assert_eq(outcome.status, 2, "%s", outcome.err);
        assert_contains(outcome.err, cause);
        cr_assert_eq(run("cmp s.db before").status, 0);
    }
    cr_assert_eq(run("cp good s.db").status, 0);
}

Test(store, a_damaged_or_newer_one_is_refused_and_left_as_it_is)
{
    static const char *const damage[] = {
        "printf x >s.db", "yes | head -c 9000 >s.db", "truncate -s 6000 s.db",
        "truncate -s -100 s.db",
        "yes | dd of=s.db bs=4096 seek=2 count=1 conv=notrunc iflag=fullblock"};
    static const char *const edits[] = {"DROP TABLE probes", "UPDATE probes SET result = '{'",
                                        "PRAGMA application_id = 0",
                                        "UPDATE entries SET default_result = '[]'"};

    tune(JOB);
    run("cp s.db good");
    for (size_t i = 0; i < ARRAY_SIZE(damage); i++) {
        run("%s", damage[i]);
        check_refused("damaged");
    }
    for (size_t i = 0; i < ARRAY_SIZE(edits); i++) {
        edit_store(edits[i]);
        check_refused("damaged");
    }
    edit_store("PRAGMA user_version = 2");
    check_refused("newer");
}

Test(store, names_are_only_names)
{
    cr_assert_eq(
        run("HOME=$PWD XDG_STATE_HOME= weft tune " JOB "&& test -s .local/state/weft/tune.db")
            .status,
        0);
    cr_assert_eq(run("weft tune --store :memory: " JOB "&& test -s :memory:").status, 0);
    cr_assert_eq(run("weft store --store absent list && test ! -e absent").status, 0);
}

/* Its epochs report times that depend on the algorithm alone. It ends the tuner once, when asked.
 */
static const char scripted[] =
    "if [ $WEFT_RANK = 0 ]; then echo \"$WEFT_ALGO\" >>seen\n"
    "  if [ $WEFT_ALGO = tree ] && [ -e victim ]; then kill -9 $(cat victim); rm victim; fi\n"
    "  [ $WEFT_ALGO = ring ] && seconds=1 || seconds=2\n"
    "  echo chatter; printf 'epoch 1 metric=0.5 seconds=%s\\r\\n' $seconds; fi\n";
#define SCRIPTED TUNE "--hosts 2 --epochs 6 --eta 7 --fix slice,bucket -- sh \"it's.sh\""

Test(store, sigkill_loses_no_finished_probe)
{
    scratch_file("it's.sh", scripted);
    scratch_file("tuner.sh", "echo $$ >victim; exec " SCRIPTED);
    cr_assert_eq(run("sh tuner.sh; exit $?").status, 137);
    cr_assert_eq(json_array_size(json_object_get(json_array_get(entries(), 0), "probes")), 2);

    struct outcome outcome = run("rm -f seen victim; " SCRIPTED);

    cr_assert_eq(best_at(run_at(outcome, 0), "iteration_us"), 1e6);
    assert_contains(outcome.err, "chatter");
    cr_assert_eq(json_number_at(run_at(outcome, 0), "epochs_off_fabric"), 6);
    assert_contains(run("weft store --store s.db list").out, "its circuits carried nothing");
    cr_assert_str_eq(run("xargs <seen").out, "auto tree bfb ring ring ring\n");
}

Test(tune, a_command_that_fails_or_gives_no_metric_fails_the_run)
{
    struct outcome silent = run(TUNE "--hosts 2 -- true");
    struct outcome failing = run(TUNE "--hosts 2 -- false");

    cr_assert(silent.status == 1 && failing.status == 1);
    assert_contains(silent.err, "metric=NUMBER");
    assert_contains(failing.err, "false failed in epoch 0 of trial 1");
}

static void check_choice_is_the_measured_best(const json_t *result)
{
    json_t *probes = job_at(result, "probes");

    cr_assert(json_is_true(json_object_get(result, "measured")));
    cr_assert_gt(json_array_size(probes), 0);
    cr_assert_leq(best_at(result, "iteration_us"),
                  json_number_at(job_at(result, "default"), "iteration_us"));
    for (size_t i = 0; i < json_array_size(probes); i++)
        cr_assert_leq(0.98 * best_at(result, "iteration_us"),
                      json_number_at(json_array_get(probes, i), "iteration_us"));
}

Test(tune, the_example_learns_while_it_is_tuned)
{
    json_t *result = tune("--hosts 2 --epochs 4 --eta 5 --hyper lr=0.1 -- " EXAMPLE);
    json_t *losses = json_object_get(json_object_get(result, "best"), "scores");

    check_choice_is_the_measured_best(result);
    cr_assert_eq(json_array_size(losses), 4);
    for (size_t i = 1; i < 4; i++)
        cr_assert_lt(json_number_value(json_array_get(losses, i)),
                     json_number_value(json_array_get(losses, i - 1)));
}

Test(tune, a_replayed_job_runs_live)
{
    check_choice_is_the_measured_best(
        tune("resnet18 --hosts 4 --engine live --dilation 10 --shrink 200 --epochs 4 --eta 5 "
             "--iters 1 --fix algo,bucket,savings"));
}

#define RUN "weft run jobs.yaml --hosts 8 --rate 10G --policy fifo --json "

static json_t *first_span(const json_t *result, size_t job)
{
    return json_array_get(
        json_object_get(json_array_get(json_object_get(result, "jobs"), job), "spans"), 0);
}

Test(tune, run_tunes_every_job_and_charges_its_probes)
{
    scratch_file("jobs.yaml", "weft: 1\njobs:\n"
                              "  - {id: a, model: resnet50, workers: 8, iterations: 5000}\n"
                              "  - {id: b, model: resnet50, workers: 8, iterations: 5000}\n"
                              "  - {id: c, model: resnet18, workers: 1, iterations: 1}\n");

    json_t *plain = run_at(run(RUN), 0);
    json_t *cold = run_at(run(RUN "--tune --store s.db"), 0);
    json_t *warm = run_at(run(RUN "--tune --store s.db"), 0);
    json_t *span = first_span(cold, 0);
    json_t *probed = json_object_get(span, "tuning");

    cr_assert(json_is_null(json_object_get(first_span(plain, 0), "tuning")));
    cr_assert_gt(json_number_at(probed, "probes"), 0);
    cr_assert_eq(json_number_at(cold, "probes"), json_number_at(probed, "probes"));
    cr_assert(
        json_is_true(json_object_get(json_object_get(first_span(cold, 1), "tuning"), "reused")));
    cr_assert_float_eq(json_number_at(span, "end_s") - json_number_at(span, "start_s"),
                       json_number_at(probed, "lost_s") +
                           5000 * json_number_at(probed, "iteration_us") / 1e6,
                       1e-3);
    cr_assert_eq(json_number_at(warm, "probes"), 0);
    cr_assert_eq(json_number_at(warm, "reused"), 3);
    cr_assert_lt(json_number_at(warm, "makespan_s"), json_number_at(cold, "makespan_s"));
    cr_assert_lt(json_number_at(cold, "makespan_s"), json_number_at(plain, "makespan_s"));
    cr_assert_eq(run(RUN "--store s.db").status, 2);
}

Test(tune, live_jobs_run_with_their_tuned_settings)
{
    scratch_file("jobs.yaml",
                 "weft: 1\njobs:\n  - {id: a, model: resnet18, workers: 3, iterations: 10}\n");

    json_t *result =
        run_at(run(RUN "--tune --store s.db --engine live --shrink 200 --dilation 10"), 0);

    cr_assert_gt(json_number_at(result, "probes"), 0);
    cr_assert_eq(json_number_at(first_span(result, 0), "iterations"), 10);
    cr_assert_eq(json_number_at(result, "wrong"), 0);
}

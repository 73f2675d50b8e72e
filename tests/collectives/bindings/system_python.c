/* The Python package and its back end for PyTorch, on a fabric. */
#include "tests/support/hosts_rig.h"
#include "tests/support/json_path.h"
#include "tests/support/python.h"
#include "tests/support/ranks.h"

#define WITHIN "of a single process's"

static void assert_all_print(const char *ranks, const char *python, const char *program,
                             const char *text, int count)
{
    /* Unbuffered, a line is written in parts, between which another rank's may come. */
    const char *out = succeed(
        format_text("env -u PYTHONUNBUFFERED weft exec %s -- '%s' %s", ranks, python, program));

    cr_assert_eq(occurrences(out, text), count, "%s", out);
}

Test(python, each_shard_has_its_own_ranks_and_rendezvous)
{
    static const char print[] =
        "-- sh -c 'echo $RANK $WORLD_SIZE $LOCAL_RANK $MASTER_ADDR; echo $MASTER_PORT >>ports'";

    rig_start_file(TWO_PAIRS);
    cr_assert_str_eq(
        succeed(format_text("MASTER_ADDR=stale weft exec --hosts h2,h3 all %s | sort", print)),
        "0 2 0 127.0.0.1\n1 2 0 127.0.0.1\n");
    cr_assert_str_eq(succeed(format_text("weft exec --hosts h2,h3 h3 %s", print)),
                     "1 2 0 127.0.0.1\n");
    cr_assert_str_eq(succeed("sort -u ports | wc -l"), "1\n");
    succeed(format_text("weft exec --hosts h0,h1 all %s", print));
    cr_assert_str_eq(succeed("sort -u ports | wc -l"), "2\n");
}

Test(python, the_gpus_of_a_host_have_local_ranks)
{
    struct outcome outcome = run_on_fabric(
        "ring:2@gpus-per-host=2",
        "weft exec --dir d all -- sh -c 'echo $RANK $LOCAL_RANK $LOCAL_WORLD_SIZE' | sort");

    cr_assert_str_eq(outcome.out, "0 0 2\n1 1 2\n2 0 2\n3 1 2\n", "%s", outcome.err);
}

Test(python, a_shard_of_namespaces_finds_its_first_rank)
{
    const char *python = debians_torch();

    require_root();
    hosts_rig_start(format_text("%s --as netns", scratch_file("pairs.yaml", TWO_PAIRS)));
    cr_assert_str_eq(succeed("weft exec --hosts h2,h3 h3 -- printenv MASTER_ADDR"), "10.0.0.3\n");
    assert_all_print("--hosts h2,h3 all", python, EXAMPLES "/ddp.py --width 32 --check", WITHIN, 2);
}

Test(python, the_clock_needs_no_pytorch_and_pip_installs_it)
{
    static const char script[] = "-c 'import weft; weft.compute(0.125); "
                                 "print(weft.size(), weft.now() >= 0.125, weft.__file__)'";

    if (run("/usr/bin/python3 -c 'import setuptools, wheel, pip'").status != 0)
        cr_skip_test("Debian's python3-pip, python3-setuptools and python3-wheel are not all here");
    rig_start("ring:2");
    assert_all_print("all", "/usr/bin/python3", script, "2 True " WEFT_BUILD_DIR, 2);
    succeed("cp -r '" WEFT_SOURCE_DIR "'/collectives/bindings/python source && /usr/bin/python3 "
            "-m pip install -q --no-index --no-build-isolation --target site ./source && "
            "diff -r -x __pycache__ source/weft site/weft && test -d site/weft-" WEFT_VERSION
            ".dist-info");
    setenv("PYTHONPATH", "site", 1);
    setenv("LD_LIBRARY_PATH", WEFT_BUILD_DIR, 1);
    assert_all_print("all", "/usr/bin/python3", script, "site/weft/__init__.py", 2);
    assert_fails(run("/usr/bin/python3 %s", script), 1, "start the program with 'weft exec'");
}

static void check_calls(const char *python)
{
    rig_start("ring:3");
    assert_all_print("all", python, TORCH_PROGRAMS "/calls.py", "done", 3);
    assert_all_print("all", python, EXAMPLES "/ddp.py --width 32 --check", WITHIN, 3);
}

Test(python, every_call_and_ddp_are_right_on_debians_pytorch)
{
    check_calls(debians_torch());
}

Test(python, every_call_and_ddp_are_right_on_pytorch_2)
{
    check_calls(torch_2());
}

Test(python, fsdp_with_tensor_parallelism_matches_one_process)
{
    const char *python = torch_2();

    if (run("'%s' -c 'import torch; exit(7 * (torch.__version__ < \"2.7\"))'", python).status == 7)
        cr_skip_test(
            "PyTorch 2.6 cannot run FSDP2 on a CPU: WEFT_TEST_TORCH2 may name a later one");
    rig_start("complete:4");
    assert_all_print("all", python, EXAMPLES "/fsdp_tp.py --steps 3 --check", WITHIN, 4);
}

Test(python, a_pipeline_matches_one_process)
{
    const char *python = torch_2();

    rig_start("complete:4");
    assert_all_print("all", python, TORCH_PROGRAMS "/pipeline.py check", WITHIN, 4);
}

/*
 * Each of the three buckets takes about 8.4 s, and so does the broadcast of each at the start. Two
 * are hidden behind 10 s of compute.
 */
static void check_overlap(const char *python)
{
    json_t *report = json_output(run("weft bench complete:2 --degree 1 --rate 1M --engine model "
                                     "--json -- '%s' " TORCH_PROGRAMS "/overlap.py",
                                     python));

    cr_assert_float_eq(path_number(report, "results.0.compute_us"), 30e6, 2e6);
    cr_assert_float_eq(path_number(report, "results.0.exposed_us"), 4 * 8.45e6, 2e6);
}

Test(python, ddp_overlaps_its_backward_pass_on_debians_pytorch)
{
    check_overlap(debians_torch());
}

Test(python, ddp_overlaps_its_backward_pass_on_pytorch_2)
{
    check_overlap(torch_2());
}

Test(python, a_rank_that_fails_hangs_or_disagrees_is_reported)
{
    const char *command =
        format_text("weft exec all -- %s " TORCH_PROGRAMS "/failing.py", debians_torch());

    rig_start("ring:2");

    struct outcome outcome = run("%s raises", command);

    assert_fails(outcome, 1, "the loss is not a number");
    assert_contains(outcome.err, "rank 1 on h1");
    assert_fails(run("%s exits", command), 7, "rank 1 on h1");
    assert_fails(run("%s hangs", command), 1,
                 "all_reduce has not ended within its group's timeout");
    assert_fails(run("%s disagrees", command), 1, "weft.library.Error: all_reduce: ");
}

/* Real ranks on the daemon, while things go wrong. weft-perf checks every element. */
#include "tests/support/rig.h"

/* Slow enough that a fault lands in the middle of the run. */
#define SLOW_RING "ring:3 --rate 1G --dilation 4"
#define ALLREDUCE "weft-perf -b 4M -e 4M -n 4 -w 0 -c 1"

static void start_job(const char *name, const char *options, const char *environment)
{
    run("{ %s weft exec %s all -- " ALLREDUCE
        "; echo $? >%s.tmp; mv %s.tmp %s.status; } >%s.out 2>%s.err &",
        environment, options, name, name, name, name, name);
}

static void await_traffic(void)
{
    assert_soon(json_number_at(rig_circuit("h0.0"), "bytes") +
                    json_number_at(rig_circuit("h0.1"), "bytes") >
                1e6);
}

static struct outcome await_job(const char *name)
{
    return run("until [ -e %s.status ]; do sleep 0.05; done; cat %s.out; cat %s.err >&2; exit "
               "$(cat %s.status)",
               name, name, name, name);
}

static void assert_exact(const char *name)
{
    struct outcome outcome = await_job(name);

    cr_assert_eq(outcome.status, 0, "%s", outcome.err);
    assert_contains(outcome.out, "Out of bounds values : 0 OK");
}

Test(daemon_allreduce, ranks_map_each_others_frames_and_only_to_read)
{
    rig_start("complete:2");

    struct outcome outcome =
        run("weft exec all -- sh -c 'echo $$ >pid$WEFT_RANK; exec weft-perf -b 1M -e 1M -N 0' "
            ">rows & until grep -q float rows; do sleep 0.05; done; "
            "inode=$(awk '/rw-s.*nohuge/ { print $5; exit }' /proc/$(<pid1)/maps); "
            "awk -v inode=$inode '$5 == inode { print $2 }' /proc/$(<pid0)/maps; kill $!; wait");

    cr_assert_str_eq(outcome.out, "r--s\n", "%s%s", outcome.out, outcome.err);
}

Test(daemon_allreduce, survives_one_percent_loss_on_every_circuit)
{
    rig_start(SLOW_RING);
    cr_assert_eq(
        run("for port in h{0,1,2}.{0,1}; do weft ctl impair $port --loss 1%% || exit; done").status,
        0);
    start_job("job", "", "");
    assert_exact("job");
    cr_assert_gt(rig_drops("impaired"), 0);
}

Test(daemon_allreduce, survives_a_cut_that_is_restored)
{
    rig_start(SLOW_RING);
    start_job("job", "", "");
    await_traffic();
    cr_assert_eq(run("weft ctl cut h0.0 && weft ctl cut h0.1").status, 0);
    /* The ranks keep sending into the cut. */
    for (json_int_t round = 0, dropped = 0; round < 4; round++, dropped = rig_drops("cut"))
        assert_soon(rig_drops("cut") > dropped);
    cr_assert_eq(
        run("test ! -e job.status && weft ctl restore h0.0 && weft ctl restore h0.1").status, 0);
    assert_exact("job");
}

Test(daemon_allreduce, survives_a_restart_of_the_daemon)
{
    rig_start(SLOW_RING);
    start_job("job", "", "");
    await_traffic();
    rig_kill();
    rig_start("");
    await_traffic();
    assert_exact("job");
}

Test(daemon_allreduce, a_cut_that_stays_names_the_unreachable_host)
{
    rig_start(SLOW_RING);
    start_job("job", "", "WEFT_TIMEOUT=3s");
    await_traffic();
    cr_assert_eq(run("weft ctl cut h1.0 && weft ctl cut h1.1").status, 0);
    assert_fails(await_job("job"), 1, "h1");
}

Test(daemon_allreduce, a_job_comes_and_goes_beside_another)
{
    rig_start(SLOW_RING " --panel mems-3d");
    start_job("first", "--hosts h0-h2", "");
    await_traffic();
    cr_assert_eq(run("weft ctl apply ring:3 --hosts h5,h3,h4 --rate 1G").status, 0);
    start_job("second", "--hosts h5,h3,h4", "");
    assert_exact("first");
    assert_exact("second");
    cr_assert_eq(rig_drops("dark"), 0);
}

Test(daemon_allreduce, a_rank_that_is_turned_away_again_and_again_leaks_nothing)
{
    rig_start("complete:2");
    scratch_file("refuse.py", "import os, socket\n"
                              "os.unlink('panel/h0.0.sock')\n"
                              "port = socket.socket(socket.AF_UNIX)\n"
                              "port.bind('panel/h0.0.sock')\n"
                              "port.listen()\n"
                              "for _ in range(5):\n"
                              "    port.accept()[0].close()\n");

    struct outcome outcome = run(
        "weft exec all -- sh -c 'echo $$ >pid$WEFT_RANK; exec weft-perf -b 8 -e 8 -N 0' >rows & "
        "until grep -q float rows; do sleep 0.05; done; "
        "descriptors() { ls /proc/$(<pid0)/fd | wc -l; }; before=$(descriptors); "
        "kill -KILL %d; python3 refuse.py && echo $(($(descriptors) - before)); kill $!; wait",
        rig.pid);

    cr_assert_str_not_empty(outcome.out, "%s", outcome.err);
    cr_assert_leq(strtol(outcome.out, NULL, 10), 0);
}

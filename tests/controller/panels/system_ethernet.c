/* --panel ethernet, on namespaces that one Linux bridge joins. */
#include "tests/support/hosts_rig.h"
#include "tests/support/lab/lab.h"

#define ON_SWITCH "--panel ethernet --testbed lab.yaml "
#define BENCH "weft bench --size 1M --algo ring --rate 1G --iters 2 --json " ON_SWITCH
#define DISCOVER "switch_all; weft doctor --discover n0 n1 n2 >lab.yaml\n"

static const char *const transports[] = {"dpdk", "tcp"};

static const json_t *first_result(struct outcome outcome)
{
    const json_t *result = json_array_get(json_object_get(json_output(outcome), "results"), 0);

    cr_assert_eq(json_number_at(result, "wrong"), 0);
    cr_assert_geq(json_number_at(result, "time_us"), json_number_at(result, "bound_us"));
    return result;
}

/* A result that fails is in the JSON. */
static void assert_named(struct outcome outcome, int status, const char *part)
{
    cr_assert_eq(outcome.status, status, "%s%s", outcome.out, outcome.err);
    assert_contains(format_text("%s%s", outcome.out, outcome.err), part);
}

/* Each server answers ARP on both its NICs, which must not lead TCP to the wrong one. */
Test(ethernet, data_passes_only_between_patched_ports)
{
    scratch_file("odd.yaml", "weft: 1\nhosts: 3\nlinks: [h0.1 -- h1.1, h1.0 -- h2.1]\n");
    for (size_t i = 0; i < ARRAY_SIZE(transports); i++) {
        first_result(lab_run(
            "python3",
            format_text(DISCOVER
                        "python3 " LAB_FOLDER "/sniff.py >pairs 2>began & sniffer=$!\n"
                        "until test -s began; do sleep 0.02; done\n" BENCH
                        "odd.yaml --dilation 4 --transport %s; kill $sniffer; wait; rm began",
                        transports[i])));
        cr_assert_str_eq(run("cat pairs").out, "d01 d11\nd10 d21\nd11 d01\nd21 d10\n");
    }
}

Test(ethernet, ports_share_nics_and_circuits_keep_their_latency_and_dark_time)
{
    scratch_file("round.yaml",
                 "weft: 1\nhosts: 3\nlinks: [h0.2 -> h1.3, h1.2 -> h2.1, h2.0 -> h0.0]\n");
    for (size_t i = 0; i < ARRAY_SIZE(transports); i++) {
        struct outcome outcome = lab_run(
            "",
            format_text(DISCOVER "sed -i 's/mac: [^ ]* //' lab.yaml\n" BENCH
                                 "round.yaml ring:3 --dilation 1 --latency 10ms --switch-time 50ms "
                                 "--transport %s",
                        transports[i]));
        const json_t *repatch =
            json_array_get(json_object_get(json_output(outcome), "repatches"), 0);

        /* A ring of three has four steps. */
        cr_assert_geq(json_number_at(first_result(outcome), "time_us"), 4 * 10000);
        cr_assert_eq(json_number_at(repatch, "dark_us"), 50000);
    }
}

Test(ethernet, a_switch_that_drops_frames_marks_the_result)
{
    for (size_t i = 0; i < ARRAY_SIZE(transports); i++) {
        const json_t *result = first_result(lab_run(
            "tc",
            format_text(DISCOVER
                        "tc qdisc add dev d11 root tbf rate 200mbit burst 20k limit 60k\n" BENCH
                        "ring:3 --dilation 1 --transport %s",
                        transports[i])));

        cr_assert_gt(json_number_at(result, "nic_drops"), 0);
        cr_assert(json_is_true(json_object_get(result, "host_limited")));
    }
}

Test(ethernet, a_switch_with_a_small_mtu_is_named)
{
    assert_named(lab_run("", DISCOVER "ip link set d11 mtu 1500\n" BENCH
                                      "ring:3 --dilation 1 >raw 2>&1 &\n" BENCH
                                      "ring:3 --dilation 1 --transport tcp || wait $!"),
                 1, "but not those of MTU 9000");
    assert_contains(run("cat raw").out, "but not those of MTU 9000");
}

/* The port is named at half of the timeout, which leaves a busy machine a quarter of it to spare.
 */
Test(ethernet, a_cable_to_elsewhere_or_to_nowhere_is_named)
{
    struct outcome outcome =
        lab_run("", DISCOVER "ip link set d11 nomaster\n"
                             "weft doctor " ON_SWITCH ">doctor & WEFT_TIMEOUT=12s " BENCH
                             "ring:3 || wait $!");

    assert_named(outcome, 1, "but hears nothing");
    assert_contains(format_text("%s%s", outcome.out, outcome.err), "h1.1");
    assert_contains(run("cat doctor").out, "h1.1 should hear h1.0, but hears nothing");
    assert_named(lab_run("", DISCOVER "ip link set d11 down; WEFT_TIMEOUT=3s " BENCH
                                      "ring:3 --transport tcp"),
                 1, "h1.1 has had no link");
}

Test(ethernet, ranks_wait_for_a_slow_link_and_a_host_that_dies_is_named)
{
    assert_named(lab_run("pgrep", DISCOVER
                         "ip link set d11 down\n" BENCH "ring:3 --dilation 5000 & bench=$!\n"
                         "until rank=$(pgrep -f '^[^ ]*weft-rank placed 1'); do sleep 0.05; done\n"
                         "sleep 0.5; ip link set d11 up\n"
                         "until ip -s -j link show d11 | grep -Eq '\"bytes\":[0-9]{6}'; do kill -0 "
                         "$bench; sleep 0.05; done\n"
                         "kill -KILL $rank; wait $bench"),
                 1, "rank 1 died");
}

/* No host hands a frame on in the microsecond that this fabric takes. */
Test(ethernet, a_plain_mpi_program_runs_and_is_marked_where_the_hosts_set_its_pace)
{
    const json_t *result = json_array_get(
        json_object_get(
            json_output(lab_run("mpirun",
                                "switch_all; offer_mpirun; weft doctor --discover n0 n1 n2 "
                                "--launcher mpirun >lab.yaml\n"
                                "OMPI_MCA_btl_tcp_if_include=manage weft bench ring:3 --dilation 1 "
                                "--compute-scale 0.01 --json " ON_SWITCH "--mpi -- " WEFT_BUILD_DIR
                                "/tests/programs/library/stencil")),
            "results"),
        0);

    cr_assert_geq(json_number_at(result, "time_us"), json_number_at(result, "bound_us"));
    cr_assert(json_is_true(json_object_get(result, "host_limited")));
}

Test(ethernet, what_it_cannot_emulate_is_refused)
{
    lab_write("", LAB_VIA, "device: af_packet:ethP");
    assert_fails(run(BENCH "switch:3"), 2, "emulates only circuits");
    assert_fails(run(BENCH "ring:3 --gpus-per-host 2"), 2, "NVLink");
    assert_fails(run(BENCH "complete:3 --degree 4"), 2, "share-nics");
    assert_fails(run("weft bench ring:3 " ON_SWITCH "--mpi -- true"), 2,
                 "needs this host's 'machine'");
    assert_fails(run("weft bench ring:3 --testbed lab.yaml"), 2, "give --panel ethernet");
    assert_fails(run("weft bench ring:3 --panel ethernet"), 2, "needs --testbed");
}

/* The third job takes the second's hosts and one more, while the first runs on. */
static void assert_jobs_run_side_by_side(const char *programs, const char *prepare,
                                         const char *launch)
{
    scratch_file("jobs.yaml", "weft: 1\njobs:\n- {model: resnet18, workers: 2, iterations: 30}\n"
                              "- {model: resnet18, workers: 2, iterations: 2}\n"
                              "- {model: resnet18, workers: 3, iterations: 2}\n");

    const json_t *report = json_output(lab_run(
        programs, format_text("add_server; add_server; switch_all; %s\n%s weft run jobs.yaml "
                              "--hosts 5 --degree 2 --policy fifo "
                              "--engine live --shrink 100 --rate 1G --dilation 2 --json " ON_SWITCH,
                              prepare, launch)));
    const json_t *result = json_array_get(json_object_get(report, "runs"), 0);
    const json_t *jobs = json_object_get(result, "jobs");

    cr_assert_eq(json_number_at(result, "commits"), 2);
    cr_assert_eq(json_number_at(result, "wrong"), 0);
    cr_assert_eq(json_number_at(result, "retransmits"), 0);
    cr_assert_eq(json_array_size(json_object_get(json_array_get(jobs, 0), "spans")), 1);
    cr_assert_gt(
        json_number_at(json_array_get(jobs, 0), "finish_s"),
        json_number_at(json_array_get(json_object_get(json_array_get(jobs, 2), "spans"), 0),
                       "start_s"));
}

Test(ethernet, mpirun_starts_jobs_side_by_side)
{
    assert_jobs_run_side_by_side(
        "mpirun", "offer_mpirun; weft doctor --discover n{0..4} --launcher mpirun >lab.yaml",
        "with() { \"$@\" --launcher mpirun --transport tcp; }; with");
}

Test(ethernet, srun_starts_jobs_side_by_side_on_the_allocation_that_was_discovered)
{
    assert_jobs_run_side_by_side(
        "srun slurmctld slurmd munged",
        "start_slurm servers; salloc -N5 weft doctor --discover >lab.yaml",
        "with() { \"$@\" --launcher srun; squeue -ht all -o %C >cpus; }; with");
    assert_contains(run("cat lab.yaml").out, "- machine: 'n4'");
    /* The first allocation, and then two for each rank. */
    cr_assert_str_eq(run("sort cpus").out, "4\n4\n5\n6\n");
}

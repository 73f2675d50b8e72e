/* One suite that every transport passes, and `weft bench` on the hosts that it brings up. */
#include <stdlib.h>

#include "tests/support/hosts_rig.h"
#include "tests/support/ranks.h"

static void assert_ranks_say(const char *command, const char *part, int count)
{
    const char *said = succeed(
        format_text("PATH='" LIBRARY_PROGRAMS "':$PATH weft exec all -- sh -c '%s'", command));

    cr_assert_eq(occurrences(said, part), count, "%s: %s", command, said);
}

/*
 * Each scenario opens the transport afresh. On the line of three, h1 relays; behind the switch,
 * connections are made on first use. Last, rank 2 is killed and both others must name it.
 */
static void check_transport(const char *transport, const char *form, const char *timeout)
{
    scratch_file("line.yaml", "weft: 1\nhosts: 3\nlinks: [h0 -- h1, h1 -- h2]\n");
    setenv("WEFT_TRANSPORT", transport, 1);
    hosts_rig_start(format_text("line.yaml --as %s", form));
    assert_ranks_say("library-rank matrix=100 point-to-point requests", "ok\n", 3 * 3);
    succeed("weft ctl apply switch:3 --degree 2");
    assert_ranks_say("library-rank alltoallv", "ok\n", 3);
    setenv("WEFT_TIMEOUT", timeout, 1);
    assert_ranks_say("library-rank signal; true", "ETIMEDOUT: rank 2 ", 2);
}

Test(transports, dpdk_passes_the_suite)
{
    check_transport("dpdk", "sockets", "4s");
}

Test(transports, tcp_passes_the_suite)
{
    require_root();
    check_transport("tcp", "netns", "4s");
}

Test(transports, verbs_passes_the_suite)
{
    require_guests();
    check_transport("verbs", "vm", "12s");
}

static const json_t *exact_result(const json_t *report, size_t index)
{
    const json_t *result = json_array_get(json_object_get(report, "results"), index);

    cr_assert_eq(json_number_at(result, "wrong"), 0);
    cr_assert_eq(json_number_at(result, "retransmits"), 0);
    cr_assert_geq(json_number_at(result, "time_us"), json_number_at(result, "bound_us"));
    return result;
}

Test(transports, bench_over_tcp_relays_and_is_re_patched)
{
    require_root();

    json_t *report = json_output(run("weft bench ring:4@one-way switch:5 --transport tcp --size 1M "
                                     "--algo tree --dilation 200 --json"));
    const json_t *circuits = json_object_get(exact_result(report, 1), "circuits");

    cr_assert_str_eq(json_string_value(json_object_get(exact_result(report, 0), "transport")),
                     "tcp");
    cr_assert_geq(json_number_at(json_array_get(circuits, 0), "bytes"), 3 << 20);
    cr_assert(json_is_null(json_object_get(json_array_get(circuits, 5), "bytes")),
              "no rank sees what leaves the switch");
}

Test(transports, bench_over_tcp_replays_traffic_and_marks_what_the_hosts_slowed)
{
    require_root();
    scratch_file("pairs.csv", "0,0,300000,0\n0,0,0,0\n0,0,0,0\n0,70000,0,0\n");

    const json_t *result = exact_result(
        json_output(
            run("weft bench ring:4 --transport tcp --traffic pairs.csv --dilation 1 --json")),
        0);
    const json_t *pairs = json_object_get(result, "pairs");

    cr_assert_eq(json_number_at(json_array_get(pairs, 0), "delivered_bytes"), 300000);
    cr_assert_eq(json_number_at(json_array_get(pairs, 1), "delivered_bytes"), 70000);
    cr_assert(json_is_true(json_object_get(result, "host_limited")));
}

/* The ranks send 44 full frames, which the daemon must see as three times as many of RoCE's. */
Test(transports, bench_over_verbs_brings_up_guests_and_is_re_patched)
{
    require_guests();
    scratch_file("crossed.yaml", "weft: 1\nhosts: 2\nlinks: [h0.0 -- h1.1, h0.1 -- h1.0]\n");

    struct outcome outcome = run("weft bench ring:2 crossed.yaml --transport verbs --size 192K "
                                 "--algo ring --iters 1 --warmup 0 --dilation 1000 --json");

    const json_t *report = json_output(outcome);
    const json_t *repatch = json_array_get(json_object_get(report, "repatches"), 0);

    cr_assert_geq(json_number_at(exact_result(report, 0), "frames"), 3 * 44);
    cr_assert_geq(json_number_at(exact_result(report, 1), "frames"), 3 * 44);
    cr_assert_eq(json_number_at(repatch, "circuits_moved"), 4);
}

Test(transports, what_cannot_run_is_refused_with_the_remedy)
{
    assert_fails(run("weft bench ring:4 --one-way --transport verbs"), 2, "make the link duplex");
    assert_fails(run("weft bench ring:4 --engine sim --transport tcp"), 2, "runs no ranks");
    assert_fails(run("weft bench ring:4 --panel external"), 2, "needs --testbed");
    assert_fails(run("weft bench ring:4 --launcher ssh"), 2, "mpirun");
    assert_fails(run("PATH=/absent '%s/weft' bench ring:2 --launcher srun", WEFT_BUILD_DIR), 1,
                 "cannot run srun");
    assert_fails(run("weft-rank placed 0 0.0.9/2"), 2, "the same Weft on every machine");
    scratch_file("far.yaml", "weft: 1\nhosts:\n- {machine: localhost, ports: [{}, {}]}\n"
                             "- {ports: [{}, {}]}\n");
    assert_fails(run("weft bench ring:2 --testbed far.yaml"), 2, "far.yaml:3: to start a rank");
    assert_fails(run("weft bench ring:3 --testbed far.yaml"), 2, "has only 2 hosts");
    assert_contains(run_on_ranks("ring:2", "WEFT_TRANSPORT=tcp library-rank barrier").out,
                    "EINVAL: no interface here has 10.1.0.0, the address of h0.0");
}

Test(transports, a_host_with_no_rdma_device_is_told_how_to_get_one)
{
    if (run("ls /sys/class/infiniband/*").status == 0)
        cr_skip_test("this machine has an RDMA device");
    scratch_file("here.yaml", "weft: 1\nhosts: [{ports: [{}, {}]}, {ports: [{}, {}]}]\n");
    assert_fails(run("weft bench ring:2 --testbed here.yaml --panel ethernet --transport verbs"), 2,
                 "no RDMA device");
    assert_contains(run_on_ranks("ring:2", "WEFT_TRANSPORT=verbs library-rank barrier").out,
                    "EINVAL: this host has no RDMA device: add Soft-RoCE with 'rdma link add");
}

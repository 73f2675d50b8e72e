/* weft bench on a testbed, through launchers, and with no daemon. lab/lab.sh stands for the lab. */
#include <sys/socket.h>
#include <unistd.h>

#include "tests/system/rig.h"

#define VIA "'via: [ip, netns, exec, nN]' "
#define BENCH "; weft bench --testbed lab.yaml --size 1M --algo ring --rate 1G --json "
#define EXTERNAL BENCH "--panel external "

static struct outcome run_in_lab(const char *programs, const char *command)
{
    if (geteuid() != 0)
        cr_skip_test("a lab of namespaces needs root");
    if (run("type ip unshare %s", programs).status != 0)
        cr_skip_test("this needs the programs: ip unshare %s", programs);
    scratch_file("line.yaml", "weft: 1\nhosts: 3\nlinks: [h0 -- h2, h2 -- h1]\n");
    return run("bash '%s/tests/system/lab/lab.sh' \"$(cat %s)\"", WEFT_SOURCE_DIR,
               scratch_file("command", command));
}

/* The cables are faster than the fabric, so only pacing keeps a time above its bound. */
static void assert_exact_and_paced(struct outcome outcome, size_t count)
{
    const json_t *results = json_object_get(json_output(outcome), "results");

    cr_assert_eq(json_array_size(results), count);
    for (size_t i = 0; i < count; i++) {
        const json_t *result = json_array_get(results, i);

        cr_assert_eq(json_number_at(result, "wrong"), 0);
        cr_assert_geq(json_number_at(result, "time_us"), json_number_at(result, "bound_us"));
    }
}

Test(lab, one_testbed_serves_two_topologies_on_an_external_panel)
{
    struct outcome outcome =
        run_in_lab("", "write_testbed " VIA "'device: af_packet:ethP'" EXTERNAL "ring:3 line.yaml");
    const json_t *repatches = json_object_get(json_output(outcome), "repatches");

    assert_exact_and_paced(outcome, 2);
    cr_assert_gt(json_number_at(json_array_get(repatches, 0), "circuits_moved"), 0);
}

Test(lab, ranks_use_af_xdp_and_the_cores_that_they_are_given)
{
    int probe = socket(AF_XDP, SOCK_RAW, 0);

    if (probe < 0)
        cr_skip_test("this kernel or user has no AF_XDP sockets");
    close(probe);
    assert_exact_and_paced(run_in_lab("", "write_testbed " VIA "'device: af_xdp:ethP'" EXTERNAL
                                          "line.yaml --mtu 1500"),
                           1);
    assert_fails(run_in_lab("", "write_testbed 'cores: 1023, '" VIA "'device: af_xdp:ethP'" EXTERNAL
                                "line.yaml --mtu 1500"),
                 1, "none of the cores 1023");
}

/* A rank is stopped, again and again, while more frames come than its ring holds. */
Test(lab, frames_that_a_nic_drops_are_counted_and_mark_the_run)
{
    scratch_file("crowd.py", "import socket\n"
                             "cable = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)\n"
                             "for port in ('eth0', 'eth1'):\n"
                             "    for _ in range(700):\n"
                             "        cable.sendto(bytes([2] * 60), (port, 0))\n");

    const json_t *report = json_output(run_in_lab(
        "python3 pgrep", "write_testbed " VIA "'device: af_packet:ethP'" EXTERNAL
                         "line.yaml --dilation 40 & bench=$!\n"
                         "for _ in {1..400}; do\n"
                         "  kill -0 $bench || break; sleep 0.2\n"
                         "  rank=$(pgrep -f '^[^ ]*weft-rank placed 1') || continue\n"
                         "  kill -STOP $rank; ip netns exec n2 python3 crowd.py; kill -CONT $rank\n"
                         "done || true; wait $bench"));
    const json_t *result = json_array_get(json_object_get(report, "results"), 0);

    cr_assert_eq(json_number_at(result, "wrong"), 0);
    cr_assert_gt(json_number_at(result, "nic_drops"), 0);
    cr_assert(json_is_true(json_object_get(result, "host_limited")));
}

Test(lab, mpirun_starts_ranks_on_separate_servers)
{
    assert_exact_and_paced(
        run_in_lab("mpirun",
                   "offer_mpirun; write_testbed 'machine: nN, via: [ip, netns, exec, nN]' "
                   "'interface: ethP'" EXTERNAL "line.yaml --transport tcp --launcher mpirun"),
        1);
}

Test(lab, a_one_node_slurm_starts_ranks)
{
    assert_exact_and_paced(run_in_lab("srun slurmctld slurmd munged",
                                      "start_slurm; weft bench ring:3 --size 1M --rate 1G "
                                      "--dilation 2 --launcher srun --json"),
                           1);
}

/* Each server has one cable to the daemon, and a VLAN on it for each port. */
Test(lab, vlans_carry_two_ports_over_one_cable_to_the_daemon)
{
    assert_exact_and_paced(
        run_in_lab("", "for n in 0 1 2; do\n"
                       "  ip link add cable$n mtu 9000 up type veth peer eth0 netns n$n\n"
                       "  ip -n n$n link set eth0 mtu 9000 up\n"
                       "done\n"
                       "write_testbed " VIA "'device: af_packet:eth0, vlan: 1P, "
                       "daemon: af_packet:cableN, daemon-vlan: 1P'" BENCH
                       "ring:3 line.yaml --dilation 4"),
        2);
}

Test(lab, a_mismatched_mtu_is_named_with_its_remedy)
{
    assert_fails(run_in_lab("", "weft up ring:2 --as netns --dir d\n"
                                "weft exec --dir d h1 -- ip link set weft1 mtu 1500\n"
                                "weft exec --dir d all -- weft-perf"),
                 2,
                 "weft1 has MTU 1500, but the fabric's is 9000: run 'ip link set weft1 mtu 9000'");
}

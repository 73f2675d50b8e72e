"""One core between two vhost-user ports: Weft, shaped and not, dpdk-testpmd and OVS-DPDK."""
import contextlib
import functools
import json
import os
import signal
import statistics
import subprocess
from pathlib import Path

from programs import BUILD, UNSHAPED, CannotRun, daemon, output, running, scratch, wait_until
from rounds import Comparison

LENGTHS = (64, 1500)
PORTS = ("h0.0.sock", "h1.0.sock")
OUT_OF_REACH = ("--rate", "1000G")
VSWITCHD = "/usr/lib/openvswitch-switch-dpdk/ovs-vswitchd-dpdk"
ON_HUGEPAGES = "--no-pci --no-telemetry --in-memory"
ON_SMALL_PAGES = "--no-pci --no-telemetry --no-huge --no-shconf --legacy-mem"
HUGEPAGES = Path("/sys/kernel/mm/hugepages/hugepages-2048kB")
TESTPMD_MIB = 128
OVS_MIB = 512

# The client chooses the rings. Peers get those on which testpmd is fastest; it also gets Weft's.
WEFT_LAYOUT = "split"
RINGS = {
    "layout": ("packed,in-order", "packed", "split", "split,in-order", "split,mergeable"),
    "slots": (256, 1024),
}
TESTPMD = {"burst": (128, 64, 32), "mbcache": (250, 512)}
OVS = {"tx-flush-interval": (0, 50)}
OVS_FOUND = {64: {"tx-flush-interval": 50}}


def cores():
    """The forwarder's and the generator's."""
    allowed = sorted(os.sched_getaffinity(0))
    if len(allowed) < 2:
        raise CannotRun("it needs two cores")
    return allowed[-2:]


@contextlib.contextmanager
def peers_memory():
    """Yields DPDK's flags. Root reserves the hugepages that are lacking, and gives them back."""
    def lacking():
        return (TESTPMD_MIB + OVS_MIB) // 2 - int((HUGEPAGES / "free_hugepages").read_text())

    reserved = HUGEPAGES / "nr_hugepages"
    with contextlib.ExitStack() as stack:
        if os.access(reserved, os.W_OK) and lacking() > 0:
            before = reserved.read_text()
            stack.callback(reserved.write_text, before)
            reserved.write_text(str(int(before) + lacking()))
        yield ON_HUGEPAGES if HUGEPAGES.exists() and lacking() <= 0 else ON_SMALL_PAGES


def stream(folder, length, seconds, rings, ports=PORTS):
    return json.loads(output("taskset", "-c", cores()[1], BUILD / "tests/bench/frame-stream",
                             length, seconds, rings["slots"], rings["layout"], *ports, cwd=folder))


@contextlib.contextmanager
def stopped_between_turns(process, folder):
    """A peer polls without rest, on the core that the others need."""
    def turn(*arguments):
        process.send_signal(signal.SIGCONT)
        try:
            return stream(folder, *arguments)
        finally:
            process.send_signal(signal.SIGSTOP)

    wait_until(lambda: (folder / PORTS[1]).exists(), "a peer's sockets")
    turn(LENGTHS[0], 0.01, {setting: values[0] for setting, values in RINGS.items()})
    try:
        yield turn
    finally:
        process.kill()  # testpmd would take seconds to go


@contextlib.contextmanager
def switchd(*options):
    with daemon("complete:2", "--cores", cores()[0], *options) as folder:
        yield functools.partial(stream, folder)


@contextlib.contextmanager
def testpmd(eal, settings):
    command = (f"dpdk-testpmd {eal} -m {TESTPMD_MIB} --lcores (0,1)@{cores()[0]} "
               f"--vdev net_vhost0,iface={PORTS[0]} --vdev net_vhost1,iface={PORTS[1]} -- "
               f"--forward-mode io --total-num-mbufs 4096 --no-mlockall "
               f"--burst {settings['burst']} --mbcache {settings['mbcache']}")
    with scratch() as folder, running(
            *command.split(), cwd=folder, env=os.environ | {"RUNTIME_DIRECTORY": str(folder)},
            stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        with stopped_between_turns(process, folder) as turn:
            yield turn


@contextlib.contextmanager
def ovs(eal, settings):
    """It gets a folder for its database and sockets, and a namespace for its TAP interfaces."""
    with scratch() as folder, contextlib.ExitStack() as stack:
        places = ("OVS_RUNDIR", "OVS_DBDIR", "OVS_LOGDIR", "OVS_SYSCONFDIR", "RUNTIME_DIRECTORY")
        env = os.environ | dict.fromkeys(places, str(folder))
        env["PATH"] += ":/usr/sbin"
        quiet = {"env": env, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        vsctl = functools.partial(output, "ovs-vsctl", "--timeout=20", env=env)
        config = settings | {"dpdk-init": "true", "dpdk-extra": f'"{eal} -m {OVS_MIB}"',
                             "pmd-cpu-mask": f"{1 << cores()[0]:x}", "per-port-memory": "true"}

        output("ovsdb-tool", "create", env=env)
        stack.enter_context(running("ovsdb-server", f"--remote=punix:{folder}/db.sock", **quiet))
        vsctl("--retry", "--no-wait", "init", "--", "set", "Open_vSwitch", ".",
              *(f"other_config:{key}={value}" for key, value in config.items()))
        process = stack.enter_context(
            running("unshare", "--map-root-user", "--net", VSWITCHD, **quiet))
        vsctl(*"add-br panel -- set bridge panel datapath_type=netdev fail_mode=secure".split())
        for number, port in enumerate(PORTS, 1):
            vsctl("add-port", "panel", port, "--", "set", "interface", port, "type=dpdkvhostuser",
                  f"ofport_request={number}")
        # A flow that matches only the port is found by OVS's quickest look-up, the simple match.
        output("ovs-ofctl", "add-flow", "panel", "in_port=1,actions=output:2", env=env)
        yield stack.enter_context(stopped_between_turns(process, folder))


def compare_at(plan, eal, length):
    def speed(forwarder, rings):
        with forwarder as turn:
            return statistics.median(turn(length, plan.seconds / 3, rings)["frames_per_s"] / 1e6
                                     for _ in range(3))

    best = plan.settings(f"testpmd, {length} B", RINGS | TESTPMD,
                         lambda settings: speed(testpmd(eal, settings), settings))
    best_ovs = plan.settings(f"OVS, {length} B", OVS,
                             lambda settings: speed(ovs(eal, settings), best),
                             **OVS_FOUND.get(length, {}))
    common = best | {"layout": WEFT_LAYOUT}
    with contextlib.ExitStack() as stack:
        pmd, unshaped, shaped, vswitch = map(stack.enter_context, (
            testpmd(eal, best), switchd(*UNSHAPED), switchd(*OUT_OF_REACH), ovs(eal, best_ovs)))
        turns = (pmd, common), (pmd, best), (unshaped, common), (shaped, common), (vswitch, best)
        results = plan.alternate(15, *(functools.partial(turn, length, plan.seconds / 4, rings)
                                       for turn, rings in turns))
    if any(run["lost"] for run in results[2] + results[3]):
        raise RuntimeError("weft-switchd lost frames")
    pmd_split, pmd, unshaped, shaped, vswitch = ([run["frames_per_s"] / 1e6 for run in runs]
                                                 for runs in results)
    idle = [statistics.median(run["idle_share"] for run in runs) for runs in results]
    work = f"Forwarding, {length} B"
    yield Comparison(work, "Mpps", unshaped, "testpmd", pmd, 1.0, 1.3,
                     f"the generator was idle for {idle[2]:.0%} of Weft's time, "
                     f"and {idle[1]:.0%} of testpmd's")
    yield Comparison(work, "Mpps", unshaped, "testpmd, split", pmd_split)
    yield Comparison(work, "Mpps", unshaped, "OVS-DPDK", vswitch, 1.15, 1.5,
                     "" if eal == ON_HUGEPAGES else "the peers lacked hugepages, which need root")
    yield Comparison(f"{work}, shaped", "Mpps", shaped, "Weft unshaped", unshaped, 0.9, 1.0)


def forward(plan):
    with peers_memory() as eal:
        for length in LENGTHS:
            yield from compare_at(plan, eal, length)

"""The highest rate that circuits hold within 3%: libweft through the daemon, and TCP through tbf."""
import contextlib
import functools
import subprocess
import time

from namespaces import namespace
from programs import MIB, daemon, perf_us, running, wait_until
from rounds import Comparison

TOLERANCE = 0.03
MTU = 9000
WEFT_PAYLOAD_SHARE = 8960 / (8960 + 48 + 24)
TCP_HEADER_BYTES = 14 + 40 + 32  # Ethernet, IPv6, and TCP with timestamps
TCP_PAYLOAD_SHARE = (MTU + 14 - TCP_HEADER_BYTES) / (MTU + 14)
OUT_OF_REACH_GBPS = 400
HALVINGS = 4
# For each number of circuits: a fabric, a collective that fills them all, and each one's share of it.
WEFT_LOADS = {1: ("complete:2", "broadcast", 1), 16: ("ring:8", "allgather", 7 / 16)}
TBF = {
    "iperf3": ("--zerocopy --length 1M", "--zerocopy --length 128K", "--length 128K"),
    "gso_max_size": (65536, 185000, 500000),
    "congestion": ("cubic", "reno"),
    "burst_ms": (10, 1),
    "latency": ("50ms", "2ms"),
}


def highest_held(carried):
    """`carried(gbps)` sets the circuits' rate, and returns what the slowest then carries."""
    # What is held lies under what comes through at full tilt, give or take the machine's drift.
    high = 1.15 * carried(OUT_OF_REACH_GBPS)

    def holds(gbps):
        return abs(carried(gbps) / gbps - 1) <= TOLERANCE

    for _ in range(6):
        if holds(low := 0.6 * high):
            break
        high = low
    else:
        raise RuntimeError(f"no rate was held, down to {low:.2f} Gb/s")
    for _ in range(HALVINGS):
        middle = (low * high) ** 0.5
        low, high = (middle, high) if holds(middle) else (low, middle)
    return low


def weft_carried(circuits, seconds, gbps):
    fabric, collective, share = WEFT_LOADS[circuits]
    size = 16 * MIB
    wire_bits = 8 * size * share / WEFT_PAYLOAD_SHARE
    calls = max(2, round(seconds * min(gbps, 40 / circuits) * 1e9 / wire_bits))
    with daemon(fabric, "--rate", f"{gbps:.3f}G") as folder:
        return wire_bits / perf_us(folder, size, 1, calls, "--collective", collective) / 1000


def tbf_carried(senders, receivers, circuits, settings, seconds, gbps):
    burst = max(round(gbps * 1e6 / 8 * float(settings["burst_ms"])), 2 * int(settings["gso_max_size"]))
    senders.batch("tc", (f"qdisc replace dev port{n} root tbf rate {gbps:.3f}gbit burst {burst} "
                         f"latency {settings['latency']}" for n in range(circuits)))
    # The bucket starts full.
    time.sleep(0.1)
    before, start = receivers.received(), time.monotonic()
    time.sleep(seconds)
    after, span = receivers.received(), time.monotonic() - start

    def payload(counts):
        return counts[0] - TCP_HEADER_BYTES * counts[1]

    least = min(payload(after[f"port{n}"]) - payload(before[f"port{n}"]) for n in range(circuits))
    return 8 * least / TCP_PAYLOAD_SHARE / span / 1e9


def lay_links(panel, senders, receivers, circuits, settings):
    sizes = f"mtu {MTU} gso_max_size {settings['gso_max_size']}"
    panel.add_bridges(f"link{n}" for n in range(circuits))
    for end, hosts in enumerate((senders, receivers), 1):
        panel.batch("ip", (f"link add end{end}-{n} up master link{n} {sizes} type veth "
                           f"peer name port{n} {sizes} netns {hosts.pid}" for n in range(circuits)))
        hosts.batch("ip", (line for n in range(circuits) for line in (
            f"link set port{n} up", f"address add fd00:{n}::{end}/64 dev port{n} nodad")))


@contextlib.contextmanager
def tbf(circuits, settings, seconds):
    with contextlib.ExitStack() as stack:
        panel = stack.enter_context(namespace())
        senders, receivers = (stack.enter_context(namespace(panel)) for _ in range(2))
        lay_links(panel, senders, receivers, circuits, settings)

        def start_iperf3(hosts, options):
            for n in range(circuits):
                stack.enter_context(running(
                    *hosts.enter, "iperf3", "--interval", 0, *options.format(n).split(),
                    stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL))

        start_iperf3(receivers, "--server --one-off --bind fd00:{}::2")
        wait_until(lambda: len(receivers.run("ss", "-Hltn").splitlines()) == circuits, "iperf3")
        start_iperf3(senders, f"--client fd00:{{}}::2 --time 120 {settings['iperf3']} "
                              f"--congestion {settings['congestion']}")
        wait_until(lambda: all(receivers.received()[f"port{n}"][0] > MIB for n in range(circuits)),
                   "iperf3's streams")
        yield functools.partial(tbf_carried, senders, receivers, circuits, settings, seconds)


def compare(plan, circuits):
    seconds = plan.seconds * 0.6

    def tbf_held(settings):
        with tbf(circuits, settings, seconds) as carried:
            return highest_held(carried)

    best = plan.settings(f"tbf, {circuits} circuits", TBF, tbf_held)
    ours, theirs = plan.alternate(
        3, lambda: highest_held(functools.partial(weft_carried, circuits, seconds)),
        lambda: tbf_held(best))
    work = "Rate held, one circuit" if circuits == 1 else f"Rate held, each of {circuits}"
    return Comparison(work, "Gb/s", ours, "tbf", theirs, 1.25, 2)


def held(plan):
    for circuits in WEFT_LOADS:
        yield compare(plan, circuits)

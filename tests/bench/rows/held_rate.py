"""The highest rate that circuits hold within 3%: weft-switchd, and veth, bridge and tbf.

With libweft as the load, the peer is an earlier release.
"""
import contextlib
import functools
import subprocess
import time

from namespaces import namespace
from programs import (BUILD, MIB, RELEASE, daemon, perf_us, release_weft, running, scratch,
                      wait_until, weft)
from rounds import Comparison
from rows.forwarding import cores, stream

TOLERANCE = 0.03
MTU = 9000
WIRE_BITS = 8 * (MTU + 14 + 24)  # of a full frame, with its checksum, preamble and gap
SLICE_BYTES = 8960
TCP_HEADER_BYTES = 14 + 40 + 32  # Ethernet, IPv6, and TCP with timestamps
TCP_PAYLOAD_SHARE = (MTU + 14 - TCP_HEADER_BYTES) / (MTU + 14)
OUT_OF_REACH_GBPS = 400
HALVINGS = 4
WORKS = {1: "Rate held, 1 circuit", 16: "Rate held, 16 circuits"}
JUMBO_RINGS = {"jumbo_slots": ("256,256", "256,64", "128,16", "32,32")}
JUMBO_FOUND = {16: {"jumbo_slots": "128,16"}}
# By circuits: a fabric, a collective that fills them all, its size, and each one's share of that.
# The sizes are large enough that a call's start and end take little of the 3%.
RANK_LOADS = {1: ("complete:2", "broadcast", 128 * MIB, 1),
              16: ("ring:8", "allgather", 32 * MIB, 7 / 16)}
TBF = {
    "iperf3": ("--zerocopy --length 1M", "--zerocopy --length 128K", "--length 128K"),
    "gso_max_size": (65536, 185000, 500000),
    "congestion": ("reno", "cubic"),
    "burst_ms": (10, 1),
    "latency": ("50ms", "2ms"),
}
TBF_FOUND = {16: {"iperf3": "--zerocopy --length 128K"}}


def highest_held(carried):
    """`carried(gbps)` sets the circuits' rate, and returns what the slowest then carries."""
    # What is held is near what comes through at full tilt.
    high = 1.15 * carried(OUT_OF_REACH_GBPS)

    def holds(gbps):
        """One stall of the machine would spoil the search, so a miss gets a second try."""
        return any(abs(carried(gbps) / gbps - 1) <= TOLERANCE for _ in range(2))

    # It can be more: at full tilt, ranks' windows fill and their frames leave the cache.
    while holds(high):
        high /= 0.6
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


@contextlib.contextmanager
def frames(circuits, settings, seconds):
    """Like iperf3 --zerocopy, the sender rewrites no payload and the receiver copies all of it."""
    ports = [f"h{host}.0.sock" for host in range(2 * circuits)]
    rings = {"slots": settings["jumbo_slots"], "layout": "split,copy"}
    links = ", ".join(f"h{2 * n} -> h{2 * n + 1}" for n in range(circuits))

    def carried(gbps):
        weft(folder, "ctl", "apply", fabric, "--rate", f"{gbps:.3f}G")
        return stream(folder, MTU + 14, seconds, rings, ports)["frames_per_s"] * WIRE_BITS / 1e9

    with scratch() as files:
        fabric = files / "pairs.yaml"
        fabric.write_text(f"weft: 1\nhosts: {2 * circuits}\nlinks: [{links}]\n")
        with daemon(fabric, "--cores", cores()[0]) as folder:
            yield carried


@contextlib.contextmanager
def ranks(circuits, seconds, build):
    fabric, collective, size, share = RANK_LOADS[circuits]
    wire_bits = size * share / SLICE_BYTES * WIRE_BITS

    def carried(gbps):
        calls = max(2, round(seconds * min(gbps, 50 / circuits) * 1e9 / wire_bits))
        weft(folder, "ctl", "apply", fabric, "--rate", f"{gbps:.3f}G", build=build)
        call_us = perf_us(folder, size, 1, calls, "--collective", collective, build=build)
        return wire_bits / call_us / 1000

    with daemon(fabric, build=build) as folder:
        yield carried


def tbf_carried(senders, receivers, circuits, settings, seconds, gbps):
    burst = max(round(gbps * 1e6 / 8 * float(settings["burst_ms"])), MIB)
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


def held_by(rig):
    with rig as carried:
        return highest_held(carried)


def held(plan):
    seconds = plan.seconds / 2
    for circuits, work in WORKS.items():
        def by_tbf(settings):
            return held_by(tbf(circuits, settings, seconds))

        def by_frames(settings):
            return held_by(frames(circuits, settings, seconds))

        best_tbf = plan.settings(f"tbf, {circuits}", TBF, by_tbf, **TBF_FOUND.get(circuits, {}))
        best_rings = plan.settings(f"Weft's client, {circuits}", JUMBO_RINGS, by_frames,
                                   **JUMBO_FOUND.get(circuits, {}))
        ours, theirs = plan.alternate(3, lambda: by_frames(best_rings), lambda: by_tbf(best_tbf))
        yield Comparison(work, "Gb/s", ours, "tbf", theirs, 1.25, 2)


def held_by_library(plan):
    release = release_weft().parent
    for circuits, work in WORKS.items():
        def by_ranks(build):
            return held_by(ranks(circuits, plan.seconds / 2, build))

        ours, theirs = plan.alternate(3, lambda: by_ranks(BUILD), lambda: by_ranks(release))
        yield Comparison(f"{work}, libweft", "Gb/s", ours, f"Weft {RELEASE}", theirs, 1.4, 3)

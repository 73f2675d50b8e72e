#!/usr/bin/env python3
"""Compares the sim engine with ns-3 on a ring all-reduce: the same answer, and how fast.

Needs ns-3: run `scripts/install-packages.sh pkg.weft.bench` first. Exits with 1 if the two
disagree by more than 2%, or if sim is less than five times as fast.
"""
import json
import pathlib
import subprocess
import sys
import time

BUILD = pathlib.Path(__file__).resolve().parents[2] / "build"
MIB = 1 << 20
# ns-3's list and calendar schedulers are slower than the best of these on this work.
SCHEDULERS = ["Map", "Heap", "PriorityQueue"]
TRIALS = 3


def timed(*command):
    """Returns the command's JSON output, and the wall time of its whole process."""
    start = time.perf_counter()
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    return json.loads(output), time.perf_counter() - start


def sim(hosts, size, gbps=100):
    output, seconds = timed(
        BUILD / "weft", "bench", f"ring:{hosts}", "--engine=sim", "--algo=ring", f"--size={size}",
        f"--rate={gbps}G", "--warmup=0", "--iters=1", "--json")
    return output["results"][0], seconds


def ns3(hosts, size, gbps=100, scheduler="Map"):
    return timed(
        BUILD / "tests/bench/ns3-ring", f"--hosts={hosts}", f"--bytes={size}",
        f"--rate={gbps * 10**9}", f"--SchedulerType=ns3::{scheduler}Scheduler")


def agreement():
    print("ring:8, 16 MiB; modelled times")
    print(f"{'Gb/s':>6} {'sim us':>12} {'ns-3 us':>12} {'difference':>11}")
    worst = 0
    for gbps in [1, 25, 100, 800]:
        ours, theirs = (engine(8, 16 * MIB, gbps)[0]["time_us"] for engine in (sim, ns3))
        worst = max(worst, abs(ours / theirs - 1))
        print(f"{gbps:6} {ours:12.2f} {theirs:12.2f} {ours / theirs - 1:+11.2%}")
    return worst <= 0.02


def speed():
    hosts, size = 128, 64 * MIB
    first = {name: ns3(hosts, size, scheduler=name) for name in SCHEDULERS}
    scheduler = min(first, key=lambda name: first[name][1])
    # sim also carries acknowledgements. They cost it time, and are not counted for it.
    frames = first[scheduler][0]["frames"]
    trials = [(sim(hosts, size)[1], ns3(hosts, size, scheduler=scheduler)[1])
              for _ in range(TRIALS)]
    ours, theirs = map(min, zip(*trials))
    print(f"\nring:128, 64 MiB, {frames} data frames; measured, best of {TRIALS}")
    for name, seconds in [("sim", ours), (f"ns-3 with {scheduler}Scheduler", theirs)]:
        print(f"{name:34} {seconds:6.3f} s {frames / seconds / 1e6:6.2f} million frames a second")
    ratio = theirs / ours
    print(f"sim is {ratio:.1f} times as fast as ns-3 at its best")
    return ratio >= 5


def main():
    # Configure again, in case ns-3 was installed after the first build.
    for target in (["reconfigure"], ["weft", "tests/bench/ns3-ring"]):
        subprocess.run(["ninja", "-C", BUILD, *target], check=True, stdout=sys.stderr)
    return 0 if all([agreement(), speed()]) else 1


if __name__ == "__main__":
    sys.exit(main())

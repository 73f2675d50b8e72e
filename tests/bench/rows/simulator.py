"""The sim engine on several shapes, beside ns-3 on a ring. Each is timed as a whole process."""
import functools
import json
import time

from programs import BUILD, MIB, CannotRun, bench, output
from rounds import Comparison

NS3_RING = BUILD / "tests/bench/ns3-ring"
NS3 = {"scheduler": ("Map", "Heap", "PriorityQueue", "Calendar", "List")}
DISAGREEMENT_MAX = 0.02
MULTIRING = ("--algo=multiring", "--size=64M")
ALLTOALL = ("--collective=alltoall", "--size=16M")
SHAPES = {
    "multiring, topoopt:1024": ("topoopt:1024", *MULTIRING),
    "all-to-all, topoopt:128": ("topoopt:128", *ALLTOALL),
    "tree, fattree:128": ("fattree:128", "--algo=tree", "--size=64M"),
    "all-to-all, rotor:64": ("rotor:64", *ALLTOALL),
}


def sim(hosts, size, gbps=100):
    return bench("sim", f"ring:{hosts}", "--algo=ring", f"--size={size}", f"--rate={gbps}G")[0]


def ns3(hosts, size, gbps=100, scheduler="Map"):
    if not NS3_RING.exists():
        raise CannotRun("it needs ns-3, which `make bench` installs")
    return json.loads(output(NS3_RING, f"--hosts={hosts}", f"--bytes={size}",
                             f"--rate={gbps * 10**9}",
                             f"--SchedulerType=ns3::{scheduler}Scheduler"))


def timed(engine, **settings):
    start = time.perf_counter()
    return engine(128, 64 * MIB, **settings) | {"seconds": time.perf_counter() - start}


def simulate(plan):
    best = plan.settings("ns-3", NS3, lambda settings: 1 / timed(ns3, **settings)["seconds"])
    ours, theirs = plan.alternate(5, lambda: timed(sim), lambda: timed(ns3, **best))
    if abs(ours[0]["time_us"] / theirs[0]["time_us"] - 1) > DISAGREEMENT_MAX:
        raise RuntimeError("sim and ns-3 disagree on the all-reduce's time")
    # sim also carries acknowledgements. They cost it time, and are not counted for it.
    ours, theirs = ([theirs[0]["frames"] / run["seconds"] / 1e6 for run in runs]
                    for runs in (ours, theirs))
    yield Comparison("sim, ring:128, 64 MiB", "Mpps", ours, "ns-3", theirs, 30, 100)


def frame_rate(*arguments):
    """Millions a second, of all that circuits carried."""
    start = time.perf_counter()
    return bench("sim", *arguments)[0]["frames"] / (time.perf_counter() - start) / 1e6


def ns3_frame_rate(**settings):
    run = timed(ns3, **settings)
    return run["frames"] / run["seconds"] / 1e6


def shapes(plan):
    best = plan.settings("ns-3", NS3, lambda settings: ns3_frame_rate(**settings))
    theirs, small, *ours = plan.alternate(
        3, lambda: ns3_frame_rate(**best), lambda: frame_rate("topoopt:128", *MULTIRING),
        *(functools.partial(frame_rate, *arguments) for arguments in SHAPES.values()))
    for name, rates in zip(SHAPES, ours):
        yield Comparison(f"sim, {name}", "Mpps", rates, "ns-3", theirs, 6, 25)
    yield Comparison("sim, multiring, 1,024 hosts", "Mpps", ours[0], "128 hosts", small,
                     round(1 / 1.5, 3), round(1 / 1.1, 3))

"""A ring all-reduce in the sim engine and in ns-3. Each is timed as a whole process."""
import json
import time

from programs import BUILD, MIB, CannotRun, bench, output
from rounds import Comparison

NS3_RING = BUILD / "tests/bench/ns3-ring"
NS3 = {"scheduler": ("Map", "Heap", "PriorityQueue", "Calendar", "List")}
DISAGREEMENT_MAX = 0.02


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
    yield Comparison("sim, ring:128, 64 MiB", "Mpps", ours, "ns-3", theirs, 10, 50)

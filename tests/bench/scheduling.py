#!/usr/bin/env python3
"""Gives the figures of docs/results.md. Exits with 1 if one misses its target.

Usage: scheduling.py live | traces FOLDER [KIND]... | speed TRACE
FOLDER has a trace of each kind, whose name starts with the kind's. TRACE is Gavel's 2869ce.
"""
import itertools
import json
import pathlib
import statistics
import subprocess
import sys
import tempfile
import time

ROOT = pathlib.Path(__file__).resolve().parents[2]
WEFT = ROOT / "build" / "weft"
SECONDS_MAX = 30
SCALING_MAX = 15
LIVE_ERROR_MAX = 0.1
GAVEL_ARRIVAL = 5
TRACE_KINDS = ["philly", "gavel", "tiresias", "alibaba", "helios", "acme"]
CLUSTERS = ["--hosts 12", "--hosts 32", "--hosts 8 --gpus-per-host 8"]
LOADS = ["0.5", "1", "4"]
PANELS = ["--panel patch-panel", "--panel mems-3d --restart 30s"]
TRACE_JOBS = 150
TIE = 0.001


def run(arguments, policies, stderr=None):
    """Returns the runs by policy, once the checker has passed them."""
    output = subprocess.run(
        [WEFT, "run", *arguments, "--policy", ",".join(policies), "--json"],
        check=True, stdout=subprocess.PIPE, stderr=stderr).stdout
    subprocess.run([ROOT / "scripts" / "check-run.py"], input=output, check=True,
                   stdout=subprocess.DEVNULL)
    return {result["policy"]: result for result in json.loads(output)["runs"]}


def traces(folder, *kinds):
    """The default policy's mean completion time over each baseline's, on every cluster and load."""
    met = True
    print("| Trace | Runs | Over `drf` | Over `las` | Behind either |\n|---|--:|--:|--:|--:|")
    for kind in kinds or TRACE_KINDS:
        ratios = []
        for trace, *flags in itertools.product(sorted(pathlib.Path(folder).glob(f"{kind}*")),
                                               CLUSTERS, PANELS, LOADS):
            words = "{} {} --load {}".format(*flags).split()
            runs = run([trace, f"--limit={TRACE_JOBS}", *words], ["gadget", "drf", "las"],
                       stderr=subprocess.DEVNULL)
            if runs["gadget"]["mean_jct_s"] is None:
                continue
            ratios.append([runs["gadget"]["mean_jct_s"] / runs[name]["mean_jct_s"]
                           for name in ("drf", "las")])
            if max(ratios[-1]) > 1 + TIE:
                print(trace.name, *words, ratios[-1], file=sys.stderr)
        behind = sum(max(pair) > 1 + TIE for pair in ratios)
        cells = [f"{statistics.geometric_mean(column):.2f} ({max(column):.3f})"
                 for column in zip(*ratios)]
        print("|", " | ".join(map(str, [kind.title(), len(ratios), *cells, behind])), "|",
              flush=True)
        met &= bool(ratios) and not behind
    return met


def seconds_for(trace):
    start = time.monotonic()
    subprocess.run([WEFT, "run", trace, "--hosts=64", "--panel=patch-panel"], check=True,
                   stdout=subprocess.DEVNULL)
    return time.monotonic() - start


def speed(trace):
    rows = [line.split("\t") for line in pathlib.Path(trace).read_text().splitlines()]
    span = float(rows[-1][GAVEL_ARRIVAL])
    with tempfile.NamedTemporaryFile("w") as tenfold:
        for turn in range(10):
            for row in rows:
                arrival = str(float(row[GAVEL_ARRIVAL]) + turn * span)
                print(*row[:GAVEL_ARRIVAL], arrival, *row[GAVEL_ARRIVAL + 1:], sep="\t",
                      file=tenfold)
        tenfold.flush()
        once, ten_times = seconds_for(trace), seconds_for(tenfold.name)
    print(f"{len(rows)} jobs: {once:.2f} s; ten times as many: {ten_times:.2f} s")
    return once < SECONDS_MAX and ten_times < SCALING_MAX * once


def live():
    arguments = [ROOT / "examples" / "demo.yaml", "--hosts=12", "--panel=mems-3d", "--shrink=100"]
    (model,) = run(arguments, ["gadget-sticky"]).values()
    (real,) = run([*arguments, "--engine=live", "--dilation=400"], ["gadget-sticky"]).values()
    errors = []
    for modelled, measured in zip(model["jobs"], real["jobs"]):
        times = [job["finish_s"] - job["arrival_s"] for job in (modelled, measured)]
        errors.append(times[1] / times[0] - 1)
        print(f"  {modelled['id']:10} model {times[0]:.3f} s, live {times[1]:.3f} s,"
              f" {errors[-1]:+.1%}")
    print({key: real[key] for key in ("commits", "wrong", "frames_lost", "host_limited")})
    return max(map(abs, errors)) < LIVE_ERROR_MAX and not real["wrong"] + real["frames_lost"]


if __name__ == "__main__":
    parts = {part.__name__: part for part in (traces, speed, live)}
    if len(sys.argv) < 2 or sys.argv[1] not in parts:
        sys.exit(__doc__)
    sys.exit(0 if parts[sys.argv[1]](*sys.argv[2:]) else 1)

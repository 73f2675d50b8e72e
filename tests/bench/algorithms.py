#!/usr/bin/env python3
"""The figures of docs/results.md for algorithms: the model against sim, auto and scale.

Exits with 1 if one misses its target.
"""
import json
import os
import pathlib
import subprocess
import sys
import time

WEFT = pathlib.Path(__file__).resolve().parents[2] / "build" / "weft"
ALGOS = ["ring", "multiring", "tree", "bfb", "forest"]
RATE_BPS = 100e9
SECONDS_MAX = 10


def bench(fabric, engine, algos, *sizes):
    """Returns the results by algorithm and size."""
    output = subprocess.run(
        [WEFT, "bench", fabric, f"--engine={engine}", f"--algo={','.join(algos)}", *sizes,
         f"--rate={RATE_BPS / 1e9:g}G", "--warmup=0", "--iters=1", "--json"],
        check=True, stdout=subprocess.PIPE).stdout
    return {(result["algo"], result["bytes"]): result for result in json.loads(output)["results"]}


def one(fabric, algo, size):
    (result,) = bench(fabric, "sim", [algo], f"--size={size}").values()
    return result


def model_against_sim():
    print("The model's largest difference from sim, from 16 MiB to 256 MiB")
    sizes = ["-b", "16M", "-e", "256M", "-f", "4"]
    worst = 0
    for fabric in ["ring:8", "topoopt:12", "fattree:16"]:
        sim, model = (bench(fabric, engine, ALGOS, *sizes) for engine in ("sim", "model"))
        print(f"  {fabric:12}", end="")
        for algo in ALGOS:
            error = max((model[key]["time_us"] / sim[key]["time_us"] - 1
                         for key in sim if key[0] == algo), key=abs)
            worst = max(worst, abs(error))
            print(f" {algo} {error:+6.1%}", end="")
        print()
    return worst <= 0.05


def bfb():
    print("bfb in sim")
    ours, rings = (one("topoopt:12", algo, "1K")["time_us"] for algo in ("bfb", "multiring"))
    print(f"  topoopt:12 at 1 KiB: {ours:.1f} us, {rings / ours:.2f} times as fast as multiring")
    met = rings / ours >= 2
    for fabric, of_bound, of_loads in [("topoopt:12", 0.9, 0), ("torus:4x4", 0.85, 0),
                                       ("expander:32", 0, 0.9)]:
        result = one(fabric, "bfb", "64M")
        busiest_us = max(circuit["bytes"] for circuit in result["circuits"]) * 8e6 / RATE_BPS
        shares = result["bound_us"] / result["time_us"], busiest_us / result["time_us"]
        print(f"  {fabric} at 64 MiB: {shares[0]:.1%} of the bound, "
              f"{shares[1]:.1%} of what its busiest circuit allows")
        met = met and shares[0] >= of_bound and shares[1] >= of_loads
    return met


def auto():
    print("auto in sim, from 8 B to 256 MiB")
    worst = 0
    for fabric in ["topoopt:12", "torus:4x4", "expander:32", "fattree:16"]:
        results = bench(fabric, "sim", ALGOS + ["auto"], "-b", "8", "-e", "256M", "-f", "2")
        sizes = sorted({size for _, size in results})
        loss = max(results["auto", size]["time_us"] /
                   min(results[algo, size]["time_us"] for algo in ALGOS) - 1 for size in sizes)
        worst = max(worst, loss)
        print(f"  {fabric:12} at most {loss:.1%} slower than the best")
    return worst <= 0.05


def scale():
    print("Wall time of the model at 16 MiB, with the making of the fabric and the output")
    worst = 0
    for fabric in ["ring:4096", "topoopt:4096", "expander:4096", "fattree:4096"]:
        print(f"  {fabric:14}", end="")
        for algo in ["ring", "multiring", "tree", "auto"]:
            start = time.perf_counter()
            bench(fabric, "model", [algo], "--size=16M")
            seconds = time.perf_counter() - start
            worst = max(worst, seconds)
            print(f" {algo} {seconds:.2f} s", end="")
        print()
    return worst <= SECONDS_MAX


def upgrades():
    print("Random fabrics of mixed rates, with one more link or port, or a higher rate")
    run = subprocess.run([WEFT.parent / "unit-tests", "--filter=upgrades/*"], check=False,
                         env=os.environ | {"WEFT_UPGRADE_CASES": "3000"}, text=True,
                         stderr=subprocess.PIPE)
    print("", *(line for line in run.stderr.splitlines() if "upgrades cost" in line), sep="  ")
    return run.returncode == 0


def gpus():
    print("auto in the model at 1 GiB, with 8 a100-80g a host")
    shares = []
    for fabric in ["rails:16", "rail-only:16", "topoopt:16"]:
        print(f"  {fabric:14}", end="")
        for collective in ["allreduce", "allgather", "reducescatter"]:
            (result,) = bench(fabric, "model", ["auto"], "--size=1G", "--gpus-per-host=8",
                              f"--collective={collective}").values()
            shares.append(result["bound_us"] / result["time_us"])
            print(f" {collective} {shares[-1]:.1%}", end="")
        print(" of the bound")
    return min(shares) >= 0.9


def largest():
    print("Wall time of the model's largest cases")
    for fabric, algo, *flags in [("rails:2048", "auto", "--gpus-per-host=8", "--size=1G"),
                                 ("topoopt:2048", "auto", "--gpus-per-host=8", "--size=1G"),
                                 ("topoopt:4096", "auto", "--collective=alltoall"),
                                 ("topoopt:4096", "bfb")]:
        start = time.perf_counter()
        bench(fabric, "model", [algo], *flags)
        print(" ", fabric, algo, *flags, f"{time.perf_counter() - start:.1f} s")
    return True


if __name__ == "__main__":
    parts = model_against_sim, bfb, auto, upgrades, gpus, scale, largest
    missed = [part.__name__ for part in parts if not part()]
    sys.exit(f"missed its target: {', '.join(missed)}" if missed else 0)

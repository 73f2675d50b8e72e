#!/usr/bin/env python3
"""Gives the live figures of docs/results.md. Run it on an idle machine.

  live.py capacity   ring and multiring from 2 to 16 ranks, against the ports that they use
  live.py engines    live and model against sim
  live.py sizes      live against sim from 8 B up

Exits with 1 if a figure misses its target.
"""
import sys

from programs import bench

CAPACITY_MIN = 0.93
LIVE_ERROR_MAX = 0.03
MODEL_ERROR_MAX = 0.05


def is_sound(result):
    return (not result["host_limited"] and result["wrong"] == 0 and result["retransmits"] == 0
            and min(result["times_us"]) >= result["bound_us"])


def capacity():
    """Circuits are idle while ranks check their data, so every iteration starts after a pause."""
    print("| Ranks | Algorithm | Ports used | Of their capacity | Of the bound | Dilation |")
    fabrics = [f"topoopt:{ranks}" for ranks in (2, 3, 4, 6, 8, 12, 16)]
    good = True
    for result in bench("live", *fabrics, "--algo=ring,multiring", "--size=16M", "--rate=25G"):
        most = max(circuit["bytes"] for circuit in result["circuits"])
        ports = sum(circuit["bytes"] > most / 2 for circuit in result["circuits"]) / result["hosts"]
        share = result["busbw_GBps"] * 8e9 / (ports * result["rate_bps"])
        good &= share >= CAPACITY_MIN and is_sound(result)
        print(f"| {result['hosts']} | {result['algo']} | {ports:g} | {share:.1%} "
              f"| {result['bound_share']:.1%} | {result['dilation']:g} |"
              f"{'' if is_sound(result) else ' unsound'}")
    return good


def compare(*arguments):
    print("| Fabric | Algorithm | Bytes | sim, us | live | Dilation | model |")
    errors = []
    results = [bench(engine, *arguments) for engine in ("live", "sim", "model")]
    for live, sim, model in zip(*results):
        live_error, model_error = (it["time_us"] / sim["time_us"] - 1 for it in (live, model))
        errors.append((abs(live_error) if is_sound(live) else 1, abs(model_error)))
        print(f"| `{sim['fabric']}` | {sim['algo']} | {sim['bytes']} | {sim['time_us']:.1f} "
              f"| {live_error:+.1%} | {live['dilation']:g} | {model_error:+.1%} |"
              f"{'' if is_sound(live) else ' unsound'}")
    return [max(column) for column in zip(*errors)]


def engines():
    live, model = compare("ring:8", "topoopt:12", "fattree:16", "--algo=ring,multiring,tree",
                          "--size=16M", "--size=64M")
    return live <= LIVE_ERROR_MAX and model <= MODEL_ERROR_MAX


def sizes():
    compare("topoopt:12", "--algo=multiring,tree", "-b", "8", "-e", "2M", "-f", "64")
    return True


if __name__ == "__main__":
    parts = {part.__name__: part for part in (capacity, engines, sizes)}
    if not set(sys.argv[1:]) <= set(parts):
        sys.exit(__doc__)
    sys.exit(not all([parts[name]() for name in sys.argv[1:] or parts]))

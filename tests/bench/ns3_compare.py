#!/usr/bin/env python3
"""Compares the sim engine's answer with ns-3's on a ring all-reduce. Exits with 1 if they differ.

`make bench BENCH=sim` builds what it needs, and compares their speed.
"""
import sys

from programs import MIB
from rows.simulator import DISAGREEMENT_MAX, ns3, sim


def main():
    print("ring:8, 16 MiB; modelled times")
    print(f"{'Gb/s':>6} {'sim us':>12} {'ns-3 us':>12} {'difference':>11}")
    worst = 0
    for gbps in [1, 25, 100, 800]:
        ours, theirs = (engine(8, 16 * MIB, gbps)["time_us"] for engine in (sim, ns3))
        worst = max(worst, abs(ours / theirs - 1))
        print(f"{gbps:6} {ours:12.2f} {theirs:12.2f} {ours / theirs - 1:+11.2%}")
    return 0 if worst <= DISAGREEMENT_MAX else 1


if __name__ == "__main__":
    sys.exit(main())

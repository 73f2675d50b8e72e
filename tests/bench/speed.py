#!/usr/bin/env python3
"""Runs Weft beside its peers in alternating rounds. docs/results.md gives each row's method.

`make bench` installs and builds what it needs. Exits with 1 if a row fails or falls short.
"""
import argparse
import os
import platform
import re
import signal
import statistics
import subprocess
import sys
from pathlib import Path

from programs import CannotRun
from rounds import Plan
from rows import (allreduce, ddp, forwarding, held_rate, model, repatch, shaped, simulator, sweep,
                  tuning)

ROWS = {
    "forward": forwarding.forward,
    "large": allreduce.large,
    "shared": allreduce.shared,
    "small": allreduce.small,
    "ddp": ddp.ddp,
    "shaped": shaped.shaped,
    "held": held_rate.held,
    "library": held_rate.held_by_library,
    "sim": simulator.simulate,
    "shapes": simulator.shapes,
    "model": model.model,
    "sweep": sweep.sweep,
    "repatch": repatch.repatch,
    "tune": tuning.tune,
}
COLUMNS = {"Work": 32, "Weft": 20, "Peer": 14, "Peer's": 20, "Ratio": 7, "Rounds' ratios": 14,
           "Must reach": 10, "Aim": 5, "Verdict": 0}


def hardware():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, "
            f"{platform.freedesktop_os_release()['PRETTY_NAME']}, Linux {platform.release()}")


def rounded(value):
    return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def figure(values, unit):
    """The median, and the median distance from it."""
    median = statistics.median(values)
    spread = statistics.median(abs(value / median - 1) for value in values)
    return f"{rounded(median)} {unit} ±{spread:.0%}"


def cells(line):
    targets = ["", "", ""]
    if line.must_reach is not None:
        verdict = "short" if line.is_short() else "aim met" if line.ratio() >= line.aim else "met"
        targets = [f"{line.must_reach:g}x", f"{line.aim:g}x", verdict]
    return [line.work, figure(line.ours, line.unit), line.peer, figure(line.theirs, line.unit),
            f"{rounded(line.ratio())}x",
            f"{rounded(min(line.ratios()))} to {rounded(max(line.ratios()))}", *targets]


def show(texts, markdown):
    padded = (text.ljust(width) for text, width in zip(texts, COLUMNS.values()))
    print(f"| {' | '.join(texts)} |" if markdown else " ".join(padded).rstrip(), flush=True)


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(ROWS)} (all)")
    parser.add_argument("--rounds", type=int, help="turns for each side (3 to 15, by the row)")
    parser.add_argument("--seconds", type=float, default=0.5, help="of one turn, roughly (0.5)")
    parser.add_argument("--search", action="store_true",
                        help="first try the peers' other settings, and use the fastest")
    parser.add_argument("--set", type=lambda text: text.partition("=")[::2], action="append",
                        default=[], metavar="SETTING=VALUE",
                        help="replace a setting that --search names, such as burst=32")
    parser.add_argument("--markdown", action="store_true", help="print a Markdown table")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(ROWS):
        parser.error(f"no row is named {unknown.pop()}: choose from {', '.join(ROWS)}")
    if options.seconds <= 0 or (options.rounds is not None and options.rounds < 1):
        parser.error("--rounds and --seconds must be above 0")
    return options


def main():
    options = parse_options()
    plan = Plan(options.rounds, options.seconds, options.search, dict(options.set))
    notes = []
    good = True
    # Leave through the blocks that stop what was started.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    print(f"Measured on {hardware()}.\n")
    show(COLUMNS, options.markdown)
    if options.markdown:
        print("|---" * len(COLUMNS) + "|")
    for name in options.rows or ROWS:
        try:
            for line in ROWS[name](plan):
                show(cells(line), options.markdown)
                good &= not line.is_short()
                notes += [f"{line.work}: {line.note}."] if line.note else []
        except CannotRun as reason:
            notes.append(f"`{name}` did not run: {reason}.")
        except (subprocess.SubprocessError, OSError, RuntimeError) as failure:
            notes.append(f"`{name}` failed: {failure} {getattr(failure, 'stderr', None) or ''}")
            good = False
    print("", *(f"- {note}" for note in notes), sep="\n")
    return 0 if good else 1


if __name__ == "__main__":
    sys.exit(main())

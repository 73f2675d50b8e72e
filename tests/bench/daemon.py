#!/usr/bin/env python3
"""Times weft-switchd from outside. Run it after `make`, on two idle cores.

  daemon.py dark    how long a moved circuit is dark, against the panel's setting
  daemon.py delay   one frame over an idle circuit, with and without --busy-poll
"""
import os
import statistics
import subprocess
import sys

from programs import PROBE, UNSHAPED, daemon, output, running, scratch, weft

DARK_RUNS = 5
DARK_TOLERANCE = 0.05

# The options of the daemon, and the dark time in milliseconds that they set for two fibres.
PANELS = (
    ("--panel mems-3d", 10),
    ("--panel mems-3d --switch-time 45ms --link-up-time 55ms", 100),
    ("--panel mems-3d --dilation 10", 100),
    ("--panel patch-panel --panel-shrink 20", 500),
    ("--panel patch-panel --switch-time 100ms --link-up-time 5ms --lookahead", 15),
)


def link_to(folder, host):
    path = folder / f"to{host}.yaml"
    path.write_text(f"weft: 1\nhosts: 3\nlinks: [h2.0 -- h{host}.0]\n")
    return path


def dark_ms(options):
    with scratch() as files, daemon(link_to(files, 1), *options.split()) as folder:
        for run in range(DARK_RUNS):
            old, new = 1 - run % 2, run % 2
            weft(folder, "ctl", "stage", link_to(files, new), "--wait")
            with running(PROBE, "h2.0.sock", f"h{old}.0.sock", "gap", f"h{new}.0.sock",
                         cwd=folder, stdout=subprocess.PIPE) as gap:
                gap.stdout.readline()
                weft(folder, "ctl", "apply", link_to(files, new))
                yield float(gap.stdout.readline()) / 1000


def report_dark():
    print(f"{'set ms':>7} {'median ms':>10} {'worst error':>12}  options")
    all_close = True
    for options, set_ms in PANELS:
        times = list(dark_ms(options))
        worst = max((each / set_ms - 1 for each in times), key=abs)
        all_close &= abs(worst) <= DARK_TOLERANCE
        print(f"{set_ms:7} {statistics.median(times):10.2f} {worst:12.2%}  {options}", flush=True)
    return 0 if all_close else 1


def report_delay():
    daemon_core, probe_core = sorted(os.sched_getaffinity(0))[:2]
    for name, options in ("sleeping", ()), ("--busy-poll", ("--busy-poll",)):
        with daemon("complete:2", *UNSHAPED, "--cores", daemon_core, *options) as folder:
            delay = output("taskset", "-c", probe_core, PROBE, "h0.0.sock", "h1.0.sock", "delay",
                           cwd=folder)
        print(f"{name:12}{float(delay):6.1f} us")
    return 0


if __name__ == "__main__":
    REPORTS = {"dark": report_dark, "delay": report_delay}
    sys.exit(REPORTS[sys.argv[1]]() if sys.argv[1:] and sys.argv[1] in REPORTS else __doc__)

#!/usr/bin/env python3
"""Measures weft-switchd from outside: dark time, and forwarding beside dpdk-testpmd.

Usage: tests/bench/daemon.py dark|forward      Run it after `make`, on two idle cores.
"""
import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BUILD = Path(__file__).resolve().parents[2] / "build"
PROBE = BUILD / "tests/programs/daemon/port-probe"
DARK_RUNS = 5
DARK_TOLERANCE = 0.05
FORWARD_RUNS = 3
LENGTHS = (64, 1500, 9000)

# The options of the daemon, and the dark time in milliseconds that they set for two fibres.
PANELS = (
    ("--panel mems-3d", 10),
    ("--panel mems-3d --switch-time 45ms --link-up-time 55ms", 100),
    ("--panel mems-3d --dilation 10", 100),
    ("--panel patch-panel --panel-shrink 20", 500),
    ("--panel patch-panel --switch-time 100ms --link-up-time 5ms --lookahead", 15),
)


def weft(folder, command, *arguments):
    subprocess.run([BUILD / "weft", command, "--dir", folder, *arguments], check=True,
                   stdout=subprocess.DEVNULL)


def link_to(folder, host):
    path = folder / f"to{host}.yaml"
    path.write_text(f"weft: 1\nhosts: 3\nlinks: [h2.0 -- h{host}.0]\n")
    return path


@contextlib.contextmanager
def daemon(options):
    """Yields a directory in which h2.0.sock is patched to h1.0.sock."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        weft(folder, "up", link_to(folder, 1), *options.split())
        try:
            yield folder
        finally:
            weft(folder, "down")


@contextlib.contextmanager
def testpmd(core):
    """The same two sockets, joined by DPDK's own forwarder."""
    with tempfile.TemporaryDirectory() as name:
        command = (f"dpdk-testpmd --no-huge -m 512 --no-pci --no-shconf --no-telemetry "
                   f"--lcores (0,1)@{core} --vdev net_vhost0,iface=h2.0.sock "
                   f"--vdev net_vhost1,iface=h1.0.sock -- --total-num-mbufs 2048 --mbuf-size 9344")
        with subprocess.Popen(command.split(), cwd=name, stdin=subprocess.PIPE,
                              stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
                              env={**os.environ, "RUNTIME_DIRECTORY": name}) as process:
            while process.poll() is None and not Path(name, "h1.0.sock").exists():
                time.sleep(0.05)
            yield Path(name)


def dark_ms(options):
    with daemon(options) as folder:
        for run in range(DARK_RUNS):
            old, new = 1 - run % 2, run % 2
            weft(folder, "ctl", "stage", link_to(folder, new), "--wait")
            with subprocess.Popen([PROBE, "h2.0.sock", f"h{old}.0.sock", "gap", f"h{new}.0.sock"],
                                  cwd=folder, stdout=subprocess.PIPE, text=True) as gap:
                gap.stdout.readline()
                weft(folder, "ctl", "apply", link_to(folder, new))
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


def probe(folder, *arguments):
    return float(subprocess.check_output([PROBE, "h2.0.sock", "h1.0.sock", *arguments], cwd=folder))


def report_forward():
    forwarder_core, probe_core = sorted(os.sched_getaffinity(0))[:2]
    unshaped = f"--rate unlimited --latency 0ns --cores {forwarder_core}"
    os.sched_setaffinity(0, {probe_core})
    print(f"{'':26}" + "".join(f"{f'{length} B, Mpps':>18}" for length in LENGTHS) + "  delay, us")
    peer = None
    for name, forwarder in (("dpdk-testpmd", testpmd(forwarder_core)),
                            ("weft-switchd", daemon(unshaped)),
                            ("weft-switchd --busy-poll", daemon(unshaped + " --busy-poll"))):
        with forwarder as folder:
            rates = [statistics.median(probe(folder, "rate", str(length)) / 1e6
                                       for _ in range(FORWARD_RUNS)) for length in LENGTHS]
            delay = probe(folder, "delay")
        peer = peer or rates
        cells = (f"{rate:10.2f} ({rate / base:4.2f}x)" for rate, base in zip(rates, peer))
        print(f"{name:26}{''.join(cells)}{delay:11.1f}", flush=True)
    return 0


if __name__ == "__main__":
    REPORTS = {"dark": report_dark, "forward": report_forward}
    sys.exit(REPORTS[sys.argv[1]]() if sys.argv[1:] and sys.argv[1] in REPORTS else __doc__)

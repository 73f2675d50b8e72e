#!/usr/bin/env python3
"""What Weft costs its machine. Run it on an idle one, after `make bench`.

  footprint.py idle     the share of a core that an idle daemon and an idle rank take
  footprint.py memory   what 12 ranks and their daemon need beside their buffers
  footprint.py ranks    64 live ranks
  footprint.py scale    each engine's time and memory, at ten times the usual hosts and size

Exits with 1 if a figure is over its limit.
"""
import contextlib
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from programs import BUILD, MIB, WEFT, daemon, running, status

IDLE_SHARE_MAX = 0.01
IDLE_SPAN_S = 4
OVERHEAD_MAX = 2048 * MIB
USUAL_HOSTS = 12
USUAL_SIZE = 16 * MIB
IDLE_RANK = f"""
import ctypes, os, sys, time
if ctypes.CDLL({str(BUILD / "libweft.so")!r}).weft_init(ctypes.byref(ctypes.c_void_p())) < 0:
    sys.exit("weft_init failed")
os.write(1, b"%d\\n" % os.getpid())
time.sleep(60)
"""


def cpu_s(pid):
    return sum(int(path.read_text().split()[0])
               for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def core_shares(*pids):
    before = list(map(cpu_s, pids))
    time.sleep(IDLE_SPAN_S)
    return [(cpu_s(pid) - start) / IDLE_SPAN_S for pid, start in zip(pids, before)]


def idle():
    hosts = 16
    with daemon(f"topoopt:{hosts}") as folder:
        pid = status(folder)["pid"]
        alone, = core_shares(pid)
        with running(WEFT, "exec", "--dir", folder, "all", "--", sys.executable, "-c", IDLE_RANK,
                     stdout=subprocess.PIPE) as job:
            attached, *ranks = core_shares(pid, *(int(job.stdout.readline()) for _ in range(hosts)))
    print(f"An idle daemon with 64 ports takes {alone:.2%} of a core, and {attached:.2%} with "
          f"{hosts} idle ranks attached. The busiest of those takes {max(ranks):.2%}.")
    return max(alone, attached, *ranks) < IDLE_SHARE_MAX


def family(pid):
    yield pid
    with contextlib.suppress(OSError):
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in children.read_text().split():
                yield from family(child)


def proportional_bytes(pid):
    """PSS, in which a page that several processes share counts once in all."""
    try:
        found = re.search(r"Pss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())
    except OSError:  # it has just ended
        return 0
    return int(found[1]) * 1024 if found else 0


def watch_bench(engine, hosts, size):
    """Returns the result of one timed all-reduce, the command's seconds and its peak memory."""
    start = time.monotonic()
    peak = 0
    with tempfile.TemporaryFile() as out, tempfile.NamedTemporaryFile() as largest, running(
            "/usr/bin/time", "--format=%M", f"--output={largest.name}",
            WEFT, "bench", f"topoopt:{hosts}", f"--engine={engine}", f"--size={size}", "--json",
            "--algo=multiring", "--iters=1", stdout=out) as process:
        while process.poll() is None:
            sampled_at = time.monotonic()
            peak = max(peak, sum(map(proportional_bytes, family(process.pid))))
            # Reading page tables takes a core from the run.
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(20 * (time.monotonic() - sampled_at))
        seconds = time.monotonic() - start
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, process.args)
        out.seek(0)
        # Samples miss the peak of one brief process.
        return json.load(out)["results"][0], seconds, max(peak, int(largest.read()) * 1024)


def memory():
    _, _, peak = watch_bench("live", USUAL_HOSTS, USUAL_SIZE)
    overhead = peak - USUAL_HOSTS * USUAL_SIZE
    print(f"{USUAL_HOSTS} ranks, their daemon and `weft bench` peak at {overhead / MIB:.0f} MiB "
          "beside their buffers.")
    return overhead < OVERHEAD_MAX


def report(cases):
    print("| Engine | Hosts | Size | Wall time | Peak memory | Dilation |\n|---|" + "---:|" * 5)
    for engine, hosts, size in cases:
        result, seconds, peak = watch_bench(engine, hosts, size)
        dilation = f"{result['dilation']:g}" if engine == "live" else ""
        dilation += ", `host_limited`" if result["host_limited"] else ""
        print(f"| `{engine}` | {hosts} | {size // MIB} MiB | {seconds:.2f} s "
              f"| {peak / MIB:.0f} MiB | {dilation} |", flush=True)
    return True


def ranks():
    return report([("live", 64, USUAL_SIZE)])


def scale():
    """Live buffers for ten times both at once would take 19 GiB."""
    return report((engine, more_hosts * USUAL_HOSTS, more_bytes * USUAL_SIZE)
                  for engine in ("model", "sim", "live")
                  for more_hosts, more_bytes in ((1, 1), (1, 10), (10, 1), (10, 10))
                  if engine != "live" or more_hosts * more_bytes < 100)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (idle, memory, ranks, scale)}
    if not set(sys.argv[1:]) <= set(parts):
        sys.exit(__doc__)
    sys.exit(not all([parts[name]() for name in sys.argv[1:] or parts]))

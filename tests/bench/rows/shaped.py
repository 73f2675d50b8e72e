"""A 16 MiB all-reduce on one shaped fabric: libweft, and Open MPI and Gloo in its namespaces."""
from pathlib import Path

from programs import MIB, daemon, need_root, perf_us, status, weft
from rounds import Comparison
from rows.allreduce import MPI_PROGRAM, mpirun

RANKS = 8
SIZE = 16 * MIB
DILATION = 100
FABRIC = (f"topoopt:{RANKS}", "--rate", "25G", "--dilation", DILATION)
GLOO_PROGRAM = Path(__file__).parents[1] / "gloo_allreduce.py"
DEBIAN_PYTHON = "/usr/bin/python3"  # the one that has python3-torch
ALL_PORTS = "weft0,weft1,weft2,weft3"
OPEN_MPI = {
    "algorithm": ("segmented-ring", "ring", "rabenseifner", "default"),
    "btl_tcp_if_include": ("weft1", ALL_PORTS),
    "btl_tcp_links": (1, 4),
}
GLOO = {"interfaces": ("weft1", ALL_PORTS), "parts": (4, 1)}


def shaped(plan):
    need_root("for the hosts' namespaces")
    calls = max(1, round(2 * plan.seconds))
    with daemon(*FABRIC) as folder, daemon(*FABRIC, "--as", "netns") as hosts:
        def fabric_ms(where, *command):
            return float(weft(hosts, "exec", where, "--", *command)) / DILATION / 1000

        def mpi_ms(settings):
            names = ",".join(f"h{rank}" for rank in range(RANKS))
            return fabric_ms("h0", *mpirun(RANKS, settings), "--host", names,
                             MPI_PROGRAM, SIZE, 1, calls)

        def gloo_ms(settings):
            return fabric_ms("all", "env", f"GLOO_SOCKET_IFNAME={settings['interfaces']}",
                             DEBIAN_PYTHON, GLOO_PROGRAM, RANKS, SIZE, calls, settings["parts"])

        best_mpi = plan.settings("Open MPI, shaped", OPEN_MPI, lambda each: 1000 / mpi_ms(each))
        best_gloo = plan.settings("Gloo, shaped", GLOO, lambda each: 1000 / gloo_ms(each))
        ours, mpi, gloo = plan.alternate(
            3, lambda: perf_us(folder, SIZE, 1, calls, "-z", 2) / 1000, lambda: mpi_ms(best_mpi),
            lambda: gloo_ms(best_gloo))
        limited = [name for name, each in (("Weft's", folder), ("the peers'", hosts))
                   if status(each)["host_limited"]]
    work = "16 MiB all-reduce, shaped"
    yield Comparison(work, "ms", ours, "Open MPI", mpi, 2.5, 4,
                     f"host_limited was set on {' and '.join(limited)} fabric" if limited else "")
    yield Comparison(work, "ms", ours, "Gloo", gloo, 2.5, 4)

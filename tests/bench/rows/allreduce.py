"""All-reduce of floats in place, unshaped: libweft through the daemon, and Open MPI over TCP."""
from programs import BUILD, MIB, UNSHAPED, daemon, output, perf_us
from rounds import Comparison

MPI_PROGRAM = BUILD / "tests/bench/mpi-allreduce"
ALGORITHMS = {"default": 0, "linear": 1, "reduce-broadcast": 2, "recursive-doubling": 3, "ring": 4,
              "segmented-ring": 5, "rabenseifner": 6}
OPEN_MPI = {
    "algorithm": tuple(ALGORITHMS),
    "bind": ("none", "core:overload-allowed"),
    "btl_tcp_eager_limit": (65536, 4 * MIB),
    "btl_tcp_links": (1, 2),
    "coll_tuned_allreduce_algorithm_segmentsize": (MIB, MIB // 4),
}


def mpirun(ranks, settings):
    """The start of a command that keeps Open MPI to TCP."""
    mca = {"pml": "ob1", "btl": "tcp,self", "mpi_yield_when_idle": 1,
           "coll_tuned_use_dynamic_rules": 1,
           "coll_tuned_allreduce_algorithm": ALGORITHMS[settings["algorithm"]]}
    mca |= {name: value for name, value in settings.items() if "_" in name}
    return ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", ranks,
            "--bind-to", settings.get("bind", "none"),
            *(word for name, value in mca.items() for word in ("--mca", name, value))]


def compare(plan, ranks, size, calls_per_s, algorithm):
    calls = max(2, round(calls_per_s * plan.seconds / ranks))
    warm_ups = 1 + calls // 10

    def mpi_us(settings):
        return float(output(*mpirun(ranks, settings), "--mca", "btl_tcp_if_include", "lo",
                            MPI_PROGRAM, size, warm_ups, calls))

    best = plan.settings(f"Open MPI, {ranks} ranks, {size} B", OPEN_MPI,
                         lambda settings: 1e6 / mpi_us(settings), algorithm=algorithm)
    # Loopback joins every pair of ranks too.
    with daemon(f"complete:{ranks}", *UNSHAPED) as folder:
        return plan.alternate(9, lambda: perf_us(folder, size, warm_ups, calls, "-z", 2),
                              lambda: mpi_us(best))


def large(plan):
    for ranks in 4, 8:
        ours, theirs = ([us / 1000 for us in times]
                        for times in compare(plan, ranks, 16 * MIB, 100, "segmented-ring"))
        yield Comparison(f"16 MiB all-reduce, {ranks} ranks", "ms", ours, "Open MPI", theirs,
                         1.25, 2)


def small(plan):
    for ranks in 4, 8:
        ours, theirs = compare(plan, ranks, 8, 30000, "linear")
        yield Comparison(f"8 B all-reduce, {ranks} ranks", "us", ours, "Open MPI", theirs, 1.0, 2)

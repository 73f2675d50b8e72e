"""All-reduce of floats in place, unshaped: libweft through the daemon, and Open MPI."""
from programs import BUILD, MIB, UNSHAPED, daemon, output, perf_us
from rounds import Comparison

MPI_PROGRAM = BUILD / "tests/bench/mpi-allreduce"
ALGORITHMS = {"default": 0, "linear": 1, "reduce-broadcast": 2, "recursive-doubling": 3, "ring": 4,
              "segmented-ring": 5, "rabenseifner": 6}
ANY_TRANSPORT = {
    "algorithm": tuple(ALGORITHMS),
    "bind": ("none", "core:overload-allowed"),
    "coll_tuned_allreduce_algorithm_segmentsize": (MIB, MIB // 4),
}
OPEN_MPI = ANY_TRANSPORT | {"btl_tcp_eager_limit": (65536, 4 * MIB), "btl_tcp_links": (1, 2)}
SHARED_MEMORY = ANY_TRANSPORT | {
    "btl": ("vader,self",),
    "coll_tuned_allreduce_algorithm_segmentsize": (MIB // 4, MIB // 16, MIB),
    "btl_vader_single_copy_mechanism": ("cma", "none"),
    "btl_vader_max_send_size": (32768, MIB // 4),
}


def mpirun(ranks, settings):
    """The start of a command that keeps Open MPI to TCP, unless the settings have a `btl`."""
    mca = {"pml": "ob1", "btl": "tcp,self", "mpi_yield_when_idle": 1,
           "coll_tuned_use_dynamic_rules": 1,
           "coll_tuned_allreduce_algorithm": ALGORITHMS[settings["algorithm"]]}
    mca |= {name: value for name, value in settings.items() if name not in ("algorithm", "bind")}
    return ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", ranks,
            "--bind-to", settings.get("bind", "none"),
            *(word for name, value in mca.items() for word in ("--mca", name, value))]


def compare(plan, ranks, size, calls_per_s, choices, algorithm):
    calls = max(2, round(calls_per_s * plan.seconds / ranks))
    warm_ups = 1 + calls // 10

    def mpi_us(settings):
        return float(output(*mpirun(ranks, settings), "--mca", "btl_tcp_if_include", "lo",
                            MPI_PROGRAM, size, warm_ups, calls))

    best = plan.settings(f"Open MPI, {ranks} ranks, {size} B", choices,
                         lambda settings: 1e6 / mpi_us(settings), algorithm=algorithm)
    # Loopback joins every pair of ranks too.
    with daemon(f"complete:{ranks}", *UNSHAPED) as folder:
        return plan.alternate(9, lambda: perf_us(folder, size, warm_ups, calls, "-z", 2),
                              lambda: mpi_us(best))


def compare_large(plan, peer, choices, must_reach, aim):
    for ranks in 4, 8:
        ours, theirs = ([us / 1000 for us in times]
                        for times in compare(plan, ranks, 16 * MIB, 100, choices, "segmented-ring"))
        yield Comparison(f"16 MiB all-reduce, {ranks} ranks", "ms", ours, peer, theirs,
                         must_reach, aim)


def large(plan):
    return compare_large(plan, "Open MPI, TCP", OPEN_MPI, 1.25, 2)


def shared(plan):
    return compare_large(plan, "Open MPI, shm", SHARED_MEMORY, 0.9, 1.2)


def small(plan):
    for ranks, must_reach in (4, 1), (8, 1.25):
        ours, theirs = compare(plan, ranks, 8, 30000, OPEN_MPI, "linear")
        yield Comparison(f"8 B all-reduce, {ranks} ranks", "us", ours, "Open MPI, TCP", theirs,
                         must_reach, 2)

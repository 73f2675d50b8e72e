/* An unmodified MPI program, with and without libweft-mpi.so. */
#include "tests/support/ranks.h"

/*
 * Over TCP on loopback, where a large send needs its sender to make progress. Open MPI 5 refuses
 * the first setting as a flag, and on one machine has no other daemon to talk to.
 */
#define MPIRUN                                                                       \
    "env OMPI_MCA_oob_tcp_if_include=lo mpirun --allow-run-as-root --oversubscribe " \
    "--bind-to none --mca pml ob1 --mca btl self,tcp --mca btl_tcp_if_include lo "   \
    "--mca mpi_yield_when_idle 1 --mca osc ^ucx "
#define WITH_SHIM "-x WEFT_MPI_STATS=1 -x LD_PRELOAD='" WEFT_BUILD_DIR "/libweft-mpi.so' "

static double bytes_carried(void)
{
    const json_t *circuit;
    double bytes = 0;
    size_t index;

    json_array_foreach (json_object_get(json_output(run("cat status.json")), "circuits"), index,
                        circuit)
        bytes += json_number_at(circuit, "bytes");
    return bytes;
}

Test(mpi, the_shim_gives_the_same_integers_and_sends_them_over_the_fabric)
{
    struct outcome plain = run(MPIRUN "-n 4 '" LIBRARY_PROGRAMS "/mpi-program'");
    struct outcome shimmed =
        run_on_fabric("ring:4", "weft exec --dir d h0 -- " MPIRUN WITH_SHIM "-n 4 mpi-program && "
                                "weft ctl --dir d --json status >status.json");

    cr_assert_eq(plain.status, 0, "%s", plain.err);
    cr_assert_eq(shimmed.status, 0, "%s", shimmed.err);
    cr_assert_eq(occurrences(plain.out, "\n"), 34 * 4);
    cr_assert_str_eq(shimmed.out, plain.out);
    assert_contains(shimmed.err, " collectives ran on the fabric, 0 passed to MPI\n");
    assert_contains(shimmed.err, "11 calls with 4000 bytes passed to MPI");
    /* No all-reduce of 1 MiB on four ranks moves less. */
    cr_assert_geq(bytes_carried(), 6 << 20);
}

Test(mpi, without_a_fabric_everything_passes_and_the_shim_says_so)
{
    struct outcome outcome =
        run("env -u WEFT_FABRIC " MPIRUN WITH_SHIM "-n 2 '" LIBRARY_PROGRAMS "/mpi-program'");

    cr_assert_eq(outcome.status, 0, "%s", outcome.err);
    assert_contains(outcome.err, "WEFT_FABRIC is not set");
    assert_contains(outcome.err, " 0 collectives ran on the fabric, ");
}

Test(mpi, more_ranks_than_hosts_is_an_error)
{
    /* Open MPI 5 may drop what a rank printed just before it aborted. */
    struct outcome outcome = run_on_fabric("ring:2", "weft exec --dir d h0 -- " MPIRUN WITH_SHIM
                                                     "-n 3 sh -c 'exec mpi-program 2>>errors'");

    cr_assert_neq(outcome.status, 0);
    assert_contains(run("cat errors").out, "is 2, but the fabric's ranks are 0 to 1");
}

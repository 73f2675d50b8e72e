/* Times MPI_Allreduce in place, the way `weft-perf -z 2` times Weft's. Prints microseconds a call.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static void reduce(float *values, int count, long calls)
{
    for (long call = 0; call < calls; call++)
        MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

static void fill(float *values, int count, int rank)
{
    for (int i = 0; i < count; i++)
        values[i] = (float)(i % 1000 + rank);
}

static int count_wrong(const float *values, int count, int ranks)
{
    int wrong = 0;

    for (int i = 0; i < count; i++) {
        int sum = i % 1000 * ranks + ranks * (ranks - 1) / 2;

        wrong += values[i] != (float)sum;
    }
    return wrong;
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        fputs("Usage: mpi-allreduce BYTES WARM_UP_CALLS TIMED_CALLS\n", stderr);
        return EXIT_FAILURE;
    }

    int count = (int)(strtoul(argv[1], NULL, 10) / sizeof(float));
    long calls = strtol(argv[3], NULL, 10);
    float *values = calloc((size_t)count, sizeof(float));
    int rank;
    int ranks;

    if (!values)
        return EXIT_FAILURE;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    fill(values, count, rank);
    reduce(values, count, 1);

    int wrong = count_wrong(values, count, ranks);

    reduce(values, count, strtol(argv[2], NULL, 10) - 1);
    MPI_Barrier(MPI_COMM_WORLD);

    double start = MPI_Wtime();

    reduce(values, count, calls);

    double mean_us = (MPI_Wtime() - start) * 1e6 / (double)calls / ranks;

    MPI_Allreduce(MPI_IN_PLACE, &mean_us, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0)
        printf("%f\n", mean_us);
    MPI_Finalize();
    free(values);
    return wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}

/* The floor of a replay: bare_loop OPS ELEMS PASSES prints the median time in microseconds of a pass of
 * in-place float sums. Without arguments it is an empty MPI program. MPI's errors end it. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static int by_value(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static double time_pass(float *data, int elems, long ops)
{
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    for (long op = 0; op < ops; op++)
        MPI_Allreduce(MPI_IN_PLACE, data, elems, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    double own = MPI_Wtime() - start, longest;
    MPI_Allreduce(&own, &longest, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return longest * 1e6;
}

static void time_passes(long ops, int elems, size_t passes)
{
    int rank;
    float *data = calloc((size_t)elems, sizeof *data);
    double *times_us = calloc(passes, sizeof *times_us);
    if (!data || !times_us)
        abort();
    time_pass(data, elems, ops);
    for (size_t pass = 0; pass < passes; pass++)
        times_us[pass] = time_pass(data, elems, ops);
    qsort(times_us, passes, sizeof *times_us, by_value);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0)
        printf("%f\n", times_us[passes / 2]);
    free(data);
    free(times_us);
}

int main(int argc, char **argv)
{
    MPI_Init(NULL, NULL);
    if (argc == 4)
        time_passes(strtol(argv[1], NULL, 10), (int)strtol(argv[2], NULL, 10), strtoul(argv[3], NULL, 10));
    return MPI_Finalize();
}

/* A small real job, with milliseconds of compute between its collectives. training_job FOLDER logs its median
 * step there as a profiler trace for each rank, and prints that step's time in microseconds. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    STEPS = 21,
    LAYERS = 12,
    MOST_ELEMS = 1 << 18
};

typedef struct {
    double start_s[LAYERS], end_s[LAYERS];
    double longest_s; /* over the ranks, from the first op's start */
} step_log;

static float gradients[MOST_ELEMS];
static volatile double result;

static int elems_of(int layer)
{
    return MOST_ELEMS >> layer % 4 * 2;
}

static void compute(long rounds)
{
    double value = 0.5;
    for (long round = 0; round < rounds; round++)
        value = 3.9 * value * (1 - value);
    result = value;
}

static void run_step(int rank, step_log *log)
{
    MPI_Barrier(MPI_COMM_WORLD);
    for (int layer = 0; layer < LAYERS; layer++) {
        if (layer > 0) /* ranks take turns at being the slow one */
            compute(400000L * (1 + (layer + rank) % 3));
        log->start_s[layer] = MPI_Wtime();
        if (layer % 3)
            MPI_Allreduce(MPI_IN_PLACE, gradients, elems_of(layer), MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
        else
            MPI_Bcast(gradients, elems_of(layer), MPI_FLOAT, 0, MPI_COMM_WORLD);
        log->end_s[layer] = MPI_Wtime();
    }
    double own_s = log->end_s[LAYERS - 1] - log->start_s[0];
    MPI_Allreduce(&own_s, &log->longest_s, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
}

static void write_trace(const char *folder, int rank, int size, const step_log *log)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/rank-%d.json", folder, rank);
    FILE *out = fopen(path, "w");
    if (!out)
        abort();
    fprintf(out, "{\"distributedInfo\": {\"rank\": %d, \"world_size\": %d}, \"traceEvents\": [", rank, size);
    for (int layer = 0; layer < LAYERS; layer++)
        fprintf(out,
                "%s\n{\"ph\": \"X\", \"cat\": \"cpu_op\", \"name\": \"record_param_comms\", \"pid\": 1, "
                "\"tid\": 1, "
                "\"ts\": %.3f, \"dur\": %.3f, \"args\": {\"Collective name\": \"%s\", \"dtype\": \"Float\", "
                "\"In msg nelems\": %d, \"Out msg nelems\": %d, \"Group size\": %d}}",
                layer ? "," : "", log->start_s[layer] * 1e6, (log->end_s[layer] - log->start_s[layer]) * 1e6,
                layer % 3 ? "allreduce" : "broadcast", elems_of(layer), elems_of(layer), size);
    fputs("\n]}\n", out);
    if (fclose(out) != 0)
        abort();
}

static int by_time(const void *left, const void *right)
{
    const step_log *a = left, *b = right;
    return (a->longest_s > b->longest_s) - (a->longest_s < b->longest_s);
}

int main(int argc, char **argv)
{
    static step_log logs[STEPS];
    int rank, size;
    if (argc != 2)
        return 2;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int step = 0; step < STEPS; step++)
        run_step(rank, &logs[step]);
    qsort(logs, STEPS, sizeof *logs, by_time);
    write_trace(argv[1], rank, size, &logs[STEPS / 2]);
    if (rank == 0)
        printf("%f\n", logs[STEPS / 2].longest_s * 1e6);
    return MPI_Finalize();
}

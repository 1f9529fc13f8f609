/* Small CUDA and NCCL programs, each with one mistake that the double must catch.
 *
 *     misuse NAME wrong|right
 *
 * The right form differs by the remedy alone, and must pass. Those with NCCL run under mpirun. */
#include <cuda_runtime_api.h>
#include <mpi.h>
#include <nccl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    COUNT = 256,
    BYTES = COUNT * sizeof(float),
};

#define MUST(call) must((int)(call), #call)

static bool wrong;
static int rank, size = 1;
static cudaStream_t streams[2];
static cudaEvent_t event;
static float *buffers[2];

static void must(int code, const char *call)
{
    if (code == 0)
        return;
    fprintf(stderr, "misuse: %s gave %d\n", call, code);
    exit(1);
}

static ncclComm_t new_comm(void)
{
    ncclUniqueId id;
    ncclComm_t comm;
    if (rank == 0)
        MUST(ncclGetUniqueId(&id));
    MUST(MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD));
    MUST(ncclCommInitRank(&comm, size, id, rank));
    return comm;
}

static void order_streams(void)
{
    MUST(cudaEventRecord(event, streams[0]));
    MUST(cudaStreamWaitEvent(streams[1], event, 0));
}

static void sum(int which, ncclComm_t comm)
{
    MUST(ncclAllReduce(buffers[which], buffers[which], COUNT, ncclFloat32, ncclSum, comm, streams[which]));
}

static void host_access(void)
{
    float first;
    if (wrong)
        first = *(volatile float *)buffers[0];
    else
        MUST(cudaMemcpy(&first, buffers[0], sizeof first, cudaMemcpyDeviceToHost));
    printf("%g\n", first);
}

static void out_of_bounds(void)
{
    MUST(cudaMemsetAsync(buffers[0], 0, BYTES + wrong, streams[0]));
}

static void missing_dependency(void)
{
    MUST(cudaMemsetAsync(buffers[0], 0, BYTES, streams[0]));
    if (!wrong)
        order_streams();
    MUST(cudaMemcpyAsync(buffers[1], buffers[0], BYTES, cudaMemcpyDeviceToDevice, streams[1]));
}

static void event_in_group(void)
{
    ncclComm_t comm = new_comm();
    MUST(ncclGroupStart());
    sum(0, comm);
    if (wrong)
        MUST(cudaEventRecord(event, streams[0]));
    MUST(ncclGroupEnd());
    MUST(cudaEventRecord(event, streams[0]));
}

static void pass_on(ncclComm_t comm, bool grouped)
{
    if (grouped)
        MUST(ncclGroupStart());
    MUST(ncclSend(buffers[0], COUNT, ncclFloat32, (rank + 1) % size, comm, streams[0]));
    MUST(ncclRecv(buffers[1], COUNT, ncclFloat32, (rank + size - 1) % size, comm, streams[0]));
    if (grouped)
        MUST(ncclGroupEnd());
}

static void send_cycle(void)
{
    pass_on(new_comm(), !wrong);
}

/* Once the ranks are connected the host goes on, and it is the streams that hang. */
static void connected_send_cycle(void)
{
    ncclComm_t comm = new_comm();
    pass_on(comm, true);
    pass_on(comm, !wrong);
}

static void concurrent_comms(void)
{
    ncclComm_t first = new_comm(), second = new_comm();
    sum(0, first);
    if (!wrong)
        order_streams();
    sum(1, second);
}

/* 1 on the rank that gets an argument wrong. */
static int odd(void)
{
    return wrong && rank == size - 1;
}

static void reduce(size_t count, ncclDataType_t type, ncclRedOp_t op, int root)
{
    MUST(ncclReduce(buffers[0], buffers[1], count, type, op, root, new_comm(), streams[0]));
}

static void mismatched_count(void)
{
    reduce(COUNT - odd(), ncclFloat32, ncclSum, 0);
}

static void mismatched_type(void)
{
    reduce(COUNT, odd() ? ncclInt32 : ncclFloat32, ncclSum, 0);
}

static void mismatched_operator(void)
{
    reduce(COUNT, ncclFloat32, odd() ? ncclMax : ncclSum, 0);
}

static void mismatched_root(void)
{
    reduce(COUNT, ncclFloat32, ncclSum, odd());
}

static void mismatched_function(void)
{
    if (odd())
        sum(0, new_comm());
    else
        reduce(COUNT, ncclFloat32, ncclSum, 0);
}

static void mismatched_transfer(void)
{
    ncclComm_t comm = new_comm();
    if (rank == 0)
        MUST(ncclSend(buffers[0], COUNT, ncclFloat32, size - 1, comm, streams[0]));
    if (rank == size - 1)
        MUST(ncclRecv(buffers[0], COUNT - odd(), ncclFloat32, 0, comm, streams[0]));
}

static cudaGraphExec_t captured_sum(ncclComm_t comm)
{
    cudaGraph_t graph;
    cudaGraphExec_t instance;
    MUST(cudaStreamBeginCapture(streams[0], cudaStreamCaptureModeThreadLocal));
    sum(0, comm);
    MUST(cudaStreamEndCapture(streams[0], &graph));
    MUST(cudaGraphInstantiateWithFlags(&instance, graph, 0));
    MUST(cudaGraphDestroy(graph));
    return instance;
}

static void mismatched_graph(void)
{
    ncclComm_t comm = new_comm();
    cudaGraphExec_t instances[] = {captured_sum(comm), captured_sum(comm)};
    MUST(cudaGraphLaunch(instances[odd()], streams[0]));
    MUST(cudaStreamSynchronize(streams[0]));
    for (int i = 0; i < 2; i++)
        MUST(cudaGraphExecDestroy(instances[i]));
}

#define PROGRAM(name, uses_nccl)                                                                             \
    {                                                                                                        \
#name, name, uses_nccl                                                                               \
    }

static const struct program {
    const char *name;
    void (*run)(void);
    bool uses_nccl;
} programs[] = {
    PROGRAM(host_access, false),        PROGRAM(out_of_bounds, false),   PROGRAM(missing_dependency, false),
    PROGRAM(event_in_group, true),      PROGRAM(send_cycle, true),       PROGRAM(connected_send_cycle, true),
    PROGRAM(concurrent_comms, true),    PROGRAM(mismatched_count, true), PROGRAM(mismatched_type, true),
    PROGRAM(mismatched_operator, true), PROGRAM(mismatched_root, true),  PROGRAM(mismatched_function, true),
    PROGRAM(mismatched_transfer, true), PROGRAM(mismatched_graph, true),
};

static void run(const struct program *program)
{
    if (program->uses_nccl) {
        MUST(MPI_Init(NULL, NULL));
        MUST(MPI_Comm_rank(MPI_COMM_WORLD, &rank));
        MUST(MPI_Comm_size(MPI_COMM_WORLD, &size));
    }
    MUST(cudaSetDevice(rank));
    MUST(cudaEventCreate(&event));
    for (int i = 0; i < 2; i++) {
        MUST(cudaStreamCreateWithFlags(&streams[i], cudaStreamNonBlocking));
        MUST(cudaMalloc((void **)&buffers[i], BYTES));
    }
    program->run();
    MUST(cudaDeviceSynchronize());
    if (program->uses_nccl)
        MUST(MPI_Finalize());
}

int main(int argc, char **argv)
{
    for (size_t i = 0; argc == 3 && i < sizeof programs / sizeof *programs; i++)
        if (strcmp(argv[1], programs[i].name) == 0) {
            wrong = strcmp(argv[2], "wrong") == 0;
            run(&programs[i]);
            return 0;
        }
    fputs("usage: misuse NAME wrong|right\n", stderr);
    return 2;
}

/* Puts a group's calls on a stream, as one piece of work for each communicator, and checks their order. */
#include "tests/double/nccl/comm.h"

#include <stdlib.h>

typedef struct {
    uint64_t number; /* from 1, in this process; a graph's get new ones at each launch */
    size_t count;
    operation ops[];
} kernel;

static bool orders_launches(void)
{
    const char *text = getenv("NCCL_LAUNCH_ORDER_IMPLICIT");
    return dbl_get_settings()->nccl_version >= 22600 && text && strtol(text, NULL, 0) != 0;
}

static void queued(void *arguments, cudaStream_t stream)
{
    static uint64_t launches;
    kernel *work = arguments;
    bool has_peers = false;
    work->number = ++launches;
    for (const operation *call = work->ops; call < work->ops + work->count; call++) {
        if (call->comm->destroyed)
            dbl_violation("a graph uses a destroyed communicator");
        dbl_follow(stream, &call->comm->last);
        has_peers |= call->comm->size > 1;
    }
    for (ncclComm_t other = all_comms(); other && has_peers; other = other->next)
        if (other->size > 1 && !other->destroyed && !dbl_follows(stream, &other->last) && !orders_launches())
            dbl_violation(
                "unordered concurrent communicators: %s on communicator %d may run at once with an op "
                "of communicator %d, which can deadlock",
                work->ops[0].name, work->ops[0].comm->index, other->index);
    for (const operation *call = work->ops; call < work->ops + work->count; call++)
        dbl_mark_next(stream, &call->comm->last);
    if (has_peers)
        dbl_note_communication(stream);
}

static void flip(const kernel *work)
{
    const dbl_settings *settings = dbl_get_settings();
    if (!settings->flip || (settings->flip_launch && settings->flip_launch != work->number))
        return;
    for (const operation *call = work->ops; call < work->ops + work->count; call++)
        if (settings->flip_byte < call->out_bytes) {
            uint8_t *byte = dbl_access((uint8_t *)call->out + settings->flip_byte, 1, DBL_WRITE);
            *byte ^= (uint8_t)(1U << settings->flip_bit);
            return;
        }
}

static void run(void *arguments)
{
    const dbl_settings *settings = dbl_get_settings();
    const kernel *work = arguments;
    dbl_running_interval()->comm = work->ops[0].comm->index;
    if (work->number == settings->async_error_launch)
        work->ops[0].comm->async_error = ncclRemoteError;
    if (work->number == settings->async_error_launch || work->number == settings->stall_launch)
        dbl_sleep_for_ever();
    dbl_sleep_ns(settings->op_us * 1000);
    announce(work->ops, work->count, ON_DEVICE);
    for (const operation *call = work->ops; call < work->ops + work->count; call++)
        if (call->function < SEND)
            run_collective(call);
    run_transfers(work->ops, work->count);
    flip(work);
}

/* A communicator's calls on several streams join them all, before and after. */
static cudaError_t join_streams(const operation *ops, size_t count, bool before)
{
    cudaError_t result = cudaSuccess;
    for (size_t i = 1; i < count && result == cudaSuccess; i++)
        if (ops[i].stream != ops[0].stream)
            result =
                before ? dbl_order(ops[i].stream, ops[0].stream) : dbl_order(ops[0].stream, ops[i].stream);
    return result;
}

/* Submits the calls that share the first one's communicator. */
static cudaError_t submit(const operation *ops, size_t count)
{
    kernel *own = dbl_allocate(sizeof(kernel) + count * sizeof *ops);
    for (size_t i = 0; i < count; i++)
        if (ops[i].comm == ops[0].comm)
            own->ops[own->count++] = ops[i];
    dbl_work work = {ops[0].name, run, queued, own, sizeof(kernel) + own->count * sizeof *ops, false};
    cudaError_t result = join_streams(own->ops, own->count, true);
    if (result == cudaSuccess)
        result = dbl_submit(ops[0].stream, &work);
    if (result == cudaSuccess)
        result = join_streams(own->ops, own->count, false);
    free(own);
    return result;
}

/* Communicators go in the order of their first calls. Recent NCCL sorts them, but older releases do not. */
ncclResult_t launch(const operation *ops, size_t count)
{
    announce(ops, count, ON_HOST);
    for (size_t i = 0; i < count; i++)
        if (is_first_on_comm(ops, i))
            await_connections(ops[i].comm);
    cudaError_t result = cudaSuccess;
    for (size_t i = 0; i < count && result == cudaSuccess; i++)
        if (is_first_on_comm(ops, i))
            result = submit(ops + i, count - i);
    return result == cudaSuccess ? ncclSuccess
                                 : refuse(ncclUnhandledCudaError, "%s", cudaGetErrorName(result));
}

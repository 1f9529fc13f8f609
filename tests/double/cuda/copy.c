/* Copies and fills, each as asynchronous as CUDA allows it to be. */
#include "tests/double/cuda/runtime.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    void *target;
    const void *source;
    size_t bytes;
    place target_place, source_place;
    void *staged; /* a pageable source, as it stood at the call */
} copy;

typedef struct {
    void *target;
    int value;
    size_t bytes;
} fill;

/* It orders nothing on the program's streams, which are all non-blocking. */
static cudaStream_t default_stream(void)
{
    static cudaStream_t stream;
    if (!stream)
        stream = stream_new();
    return stream;
}

static void run_copy(void *arguments)
{
    const copy *job = arguments;
    const void *source = job->staged ? job->staged : dbl_access(job->source, job->bytes, DBL_READ);
    void *target =
        job->target_place == PLACE_PAGEABLE ? job->target : dbl_access(job->target, job->bytes, DBL_WRITE);
    memcpy(target, source, job->bytes);
    free(job->staged);
}

static void check_copy(const char *who, const copy *job, enum cudaMemcpyKind kind)
{
    bool from_device = kind == cudaMemcpyDeviceToHost || kind == cudaMemcpyDeviceToDevice;
    bool to_device = kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToDevice;
    if (kind != cudaMemcpyDefault && (from_device != (job->source_place == PLACE_DEVICE) ||
                                      to_device != (job->target_place == PLACE_DEVICE)))
        dbl_violation("%s names a direction that its pointers do not have", who);
    if (job->source_place != PLACE_PAGEABLE)
        memory_resolve(who, job->source, job->bytes);
    if (job->target_place != PLACE_PAGEABLE)
        memory_resolve(who, job->target, job->bytes);
    uintptr_t source = (uintptr_t)job->source, target = (uintptr_t)job->target;
    if (source < target + job->bytes && target < source + job->bytes)
        dbl_violation("%s has overlapping buffers", who);
}

static cudaError_t submit_copy(const char *who, void *target, const void *source, size_t bytes,
                               enum cudaMemcpyKind kind, cudaStream_t stream)
{
    stream_check_open(who, stream);
    if (!bytes)
        return cudaSuccess;
    copy job = {target, source, bytes, memory_place(target), memory_place(source), NULL};
    check_copy(who, &job, kind);
    if (stream->capture && (job.source_place == PLACE_PAGEABLE || job.target_place == PLACE_PAGEABLE))
        dbl_violation("%s is captured with pageable memory", who);
    if (job.source_place == PLACE_PAGEABLE)
        job.staged = memcpy(dbl_resize(NULL, bytes), source, bytes);
    dbl_work work = {.name = who,
                     .run = run_copy,
                     .arguments = &job,
                     .argument_bytes = sizeof job,
                     .held = job.source_place == PLACE_PINNED || job.target_place == PLACE_PINNED};
    cudaError_t result = stream_submit(stream, &work);
    if (job.target_place == PLACE_PAGEABLE)
        host_synchronize_stream(stream);
    return result;
}

cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind,
                            cudaStream_t stream)
{
    ENTER_LOCKED();
    return leave(submit_copy(__func__, dst, src, count, kind, stream));
}

cudaError_t cudaMemcpy(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind)
{
    ENTER_LOCKED();
    cudaError_t result = capture_refuse(NULL);
    if (result == cudaSuccess)
        result = submit_copy(__func__, dst, src, count, kind, default_stream());
    /* From pageable or device memory, the call may return before the bytes reach the device. */
    if (memory_place(dst) == PLACE_PINNED || memory_place(src) == PLACE_PINNED)
        host_synchronize_stream(default_stream());
    return leave(result);
}

static void run_fill(void *arguments)
{
    const fill *job = arguments;
    memset(dbl_access(job->target, job->bytes, DBL_WRITE), job->value, job->bytes);
}

static cudaError_t submit_fill(const char *who, fill job, cudaStream_t stream)
{
    stream_check_open(who, stream);
    if (!job.bytes)
        return cudaSuccess;
    memory_resolve(who, job.target, job.bytes);
    dbl_work work = {.name = who,
                     .run = run_fill,
                     .arguments = &job,
                     .argument_bytes = sizeof job,
                     .held = memory_place(job.target) == PLACE_PINNED};
    return stream_submit(stream, &work);
}

cudaError_t cudaMemsetAsync(void *devPtr, int value, size_t count, cudaStream_t stream)
{
    ENTER_LOCKED();
    return leave(submit_fill(__func__, (fill){devPtr, value, count}, stream));
}

cudaError_t cudaMemset(void *devPtr, int value, size_t count)
{
    ENTER_LOCKED();
    cudaError_t result = capture_refuse(NULL);
    if (result == cudaSuccess)
        result = submit_fill(__func__, (fill){devPtr, value, count}, default_stream());
    return leave(result);
}

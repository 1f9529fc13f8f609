#include "tests/double/host_cost/idle.h"

#include <dlfcn.h>
#include <nccl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

idle_counts idle_seen;
static _Thread_local bool counting __attribute__((tls_model("initial-exec")));

void idle_begin(void)
{
    counting = true;
}

void idle_end(void)
{
    counting = false;
}

#define IDLE(result, name, counter, parameters)                                                              \
    result name parameters                                                                                   \
    {                                                                                                        \
        idle_seen.counter += counting;                                                                       \
        return 0;                                                                                            \
    }

#define WATCHED(name, counter, parameters, arguments)                                                        \
    cudaError_t name parameters                                                                              \
    {                                                                                                        \
        __typeof__(name) *next;                                                                              \
        void *address = dlsym(RTLD_NEXT, #name);                                                             \
        memcpy(&next, &address, sizeof next);                                                                \
        idle_seen.counter += counting;                                                                       \
        return next arguments;                                                                               \
    }

#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters)
IDLE(ncclResult_t, ncclAllReduce, collectives,
     (const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype, ncclRedOp_t op,
      ncclComm_t comm, cudaStream_t stream))
IDLE(cudaError_t, cudaEventRecord, records, (cudaEvent_t event, cudaStream_t stream))
IDLE(cudaError_t, cudaEventRecordWithFlags, records, (cudaEvent_t event, cudaStream_t stream, unsigned flags))
IDLE(cudaError_t, cudaEventQuery, queries, (cudaEvent_t event))
IDLE(cudaError_t, cudaStreamWaitEvent, stream_waits, (cudaStream_t stream, cudaEvent_t event, unsigned flags))

cudaError_t cudaEventElapsedTime(float *ms, cudaEvent_t start, cudaEvent_t end)
{
    idle_seen.readings += counting;
    *ms = 1;
    return cudaSuccess;
}
// NOLINTEND(misc-unused-parameters)

WATCHED(cudaStreamSynchronize, device_waits, (cudaStream_t stream), (stream))
WATCHED(cudaEventSynchronize, device_waits, (cudaEvent_t event), (event))
WATCHED(cudaDeviceSynchronize, device_waits, (void), ())
WATCHED(cudaMalloc, allocations, (void **devPtr, size_t size), (devPtr, size))
WATCHED(cudaMallocHost, allocations, (void **ptr, size_t size), (ptr, size))
WATCHED(cudaEventCreateWithFlags, allocations, (cudaEvent_t * event, unsigned flags), (event, flags))

#ifdef __SANITIZE_ADDRESS__
void __sanitizer_malloc_hook(const volatile void *block, size_t size);

void __sanitizer_malloc_hook(const volatile void *block, size_t size)
{
    if (counting)
        idle_seen.allocations++;
}
#else
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t nmemb, size_t size);
void *__libc_realloc(void *ptr, size_t size);

static void count_allocation(void)
{
    if (counting)
        idle_seen.allocations++;
}

void *malloc(size_t size)
{
    count_allocation();
    return __libc_malloc(size);
}

void *calloc(size_t nmemb, size_t size)
{
    count_allocation();
    return __libc_calloc(nmemb, size);
}

void *realloc(void *ptr, size_t size)
{
    count_allocation();
    return __libc_realloc(ptr, size);
}
#endif

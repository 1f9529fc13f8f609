/* NVTX ranges around a unit's calls, for Nsight Systems. Without a profiler each costs a test of a pointer.
 */
#ifndef CR_REPLAY_NCCL_RANGES_H
#define CR_REPLAY_NCCL_RANGES_H

#include <stdint.h>

#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>

/* `call` is the index that reports give for the op on this rank. */
static inline void cr_range_push(const char *name, uint32_t call)
{
    nvtxRangePushEx(&(nvtxEventAttributes_t){
        .version = NVTX_VERSION,
        .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
        .payloadType = NVTX_PAYLOAD_TYPE_UNSIGNED_INT64,
        .payload.ullValue = call,
        .messageType = NVTX_MESSAGE_TYPE_ASCII,
        .message.ascii = name,
    });
}

static inline void cr_range_pop(void)
{
    nvtxRangePop();
}

#else

static inline void cr_range_push(const char *name, uint32_t call)
{
    (void)name;
    (void)call;
}

static inline void cr_range_pop(void)
{
}

#endif

#endif

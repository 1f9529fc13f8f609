/* Stands in for a profiler: named in NVTX_INJECTION64_PATH, it writes NVTX ranges to the double's log. */
#include "tests/double/cuda/double.h"

#include <inttypes.h>
#include <nvtx3/nvToolsExt.h>

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table);

static int push(const nvtxEventAttributes_t *range)
{
    dbl_log("{\"push\":\"%s\",\"payload\":%" PRIu64 "}", range->message.ascii, range->payload.ullValue);
    return 0;
}

static int pop(void)
{
    dbl_log("{\"pop\":true}");
    return 0;
}

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table)
{
    const NvtxExportTableCallbacks *callbacks = get_table(NVTX_ETID_CALLBACKS);
    NvtxFunctionTable table;
    unsigned size;
    if (!callbacks || !callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &table, &size))
        return 0;
    *table[NVTX_CBID_CORE_RangePushEx] = (NvtxFunctionPointer)push;
    *table[NVTX_CBID_CORE_RangePop] = (NvtxFunctionPointer)pop;
    return 1;
}

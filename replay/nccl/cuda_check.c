#include "replay/nccl/cuda_check.h"

#include <stdio.h>
#include <string.h>

cr_text cr_cuda_version_text(int version)
{
    cr_text out;
    snprintf(out.text, sizeof out.text, "%d.%d", version / 1000, version % 1000 / 10);
    return out;
}

void cr_cuda_explain(cudaError_t code, const char *what, cr_error *error)
{
    cr_error_set(error, "%.*s: %s (%s)", (int)strcspn(what, "("), what, cudaGetErrorString(code),
                 cudaGetErrorName(code));
}

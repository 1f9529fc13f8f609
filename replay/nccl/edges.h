/* The events by which one stream waits for a unit on another. An event is free again once the last wait
 * for it is queued, so a few serve a whole pass. */
#ifndef CR_REPLAY_NCCL_EDGES_H
#define CR_REPLAY_NCCL_EDGES_H

#include "replay/engine/backend.h"

#include <cuda_runtime_api.h>

typedef struct {
    cudaEvent_t *by_unit; /* to record after the unit; NULL if nothing waits for it */
    cudaEvent_t *events;
    uint32_t event_count;
} cr_edges;

/* With `one_stream` only gaps wait. */
cr_status cr_edges_open(cr_edges *self, const cr_plan *plan, bool one_stream, cr_error *error);
cr_status cr_edges_close(cr_edges *self, cr_error *error);

#endif

/* Brings a unit's block to the host and back, for a planted fault. A run without one allocates nothing. */
#ifndef CR_REPLAY_NCCL_TAMPER_H
#define CR_REPLAY_NCCL_TAMPER_H

#include "replay/nccl/markers.h"

typedef struct {
    const cr_plan *plan;
    uint8_t *arena;
    uint8_t **blocks;           /* by lane, pinned */
    struct cr_tamper_job *jobs; /* by unit */
} cr_tamperer;

/* Allocates what the unit needs, which a capture would forbid. */
cr_status cr_tamperer_prepare(cr_tamperer *self, uint32_t unit, const cr_work *work, cr_error *error);

/* Waits for the stream. In a graph, which cannot wait, a host function does the tampering. */
cr_status cr_tamperer_run(const cr_tamperer *self, uint32_t unit, cr_stage stage, cr_markers *markers,
                          cudaStream_t stream, cr_error *error);

cr_status cr_tamperer_close(cr_tamperer *self, cr_error *error);

#endif

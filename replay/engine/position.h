/* Where a rank is, kept by the replaying thread and read by the watchdog's. */
#ifndef CR_REPLAY_ENGINE_POSITION_H
#define CR_REPLAY_ENGINE_POSITION_H

#include "replay/engine/backend.h"

typedef enum {
    CR_PHASE_STARTING,
    CR_PHASE_PREPARING,
    CR_PHASE_CONNECTING,
    CR_PHASE_IN_PASS,
    CR_PHASE_BETWEEN_PASSES,
    CR_PHASE_CLOSING,
    CR_PHASE_DONE,
    CR_PHASE_COUNT,
} cr_phase;

typedef struct {
    cr_progress progress;
    _Atomic uint64_t meetings; /* how many of the engine's own collectives the rank has reached */
    _Atomic uint64_t pass;
    _Atomic uint32_t phase;
} cr_live_position;

/* A copy of the above, for sending. */
typedef struct {
    uint64_t ticks, meetings, pass;
    uint32_t issued, ended, phase, unused;
} cr_position;

static inline cr_position cr_position_read(const cr_live_position *live)
{
    return (cr_position){live->progress.ticks, live->meetings, live->pass, live->progress.issued,
                         live->progress.ended, live->phase,    0};
}

#endif

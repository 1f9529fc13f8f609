/* Turns one rank's program into a plan: communicators, lanes, order and a place for every buffer. */
#ifndef CR_REPLAY_ENGINE_PLAN_H
#define CR_REPLAY_ENGINE_PLAN_H

#include "replay/engine/backend.h"
#include "schema/schedule.h"

/* All zeros keeps the recorded overlap and leaves out the gaps. */
typedef struct {
    bool blocking;    /* every unit follows the one before */
    double gap_scale; /* a gap lasts this many times what the trace recorded */
} cr_plan_options;

/* A rank's units are its batches and lone calls, in order. `schedule` needs only this rank's program, and
 * must outlive the plan. No MPI call is made. */
cr_status cr_plan_build(const cr_schedule *schedule, uint32_t rank, cr_plan_options options, cr_plan **plan,
                        cr_error *error);
void cr_plan_free(cr_plan *plan);

#endif

/* Turns one rank's program into a plan: communicators, lanes, order and a place for every buffer. */
#ifndef CR_REPLAY_ENGINE_PLAN_H
#define CR_REPLAY_ENGINE_PLAN_H

#include "replay/engine/backend.h"
#include "schema/schedule.h"

/* `blocking` makes every unit follow the one before. `schedule` needs only this rank's program, and must
 * outlive the plan. No MPI call is made. */
cr_status cr_plan_build(const cr_schedule *schedule, uint32_t rank, bool blocking, cr_plan **plan,
                        cr_error *error);
void cr_plan_free(cr_plan *plan);

#endif

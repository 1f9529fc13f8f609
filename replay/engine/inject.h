/* Plants a fault below the verifier, which is not told of it. */
#ifndef CR_REPLAY_ENGINE_INJECT_H
#define CR_REPLAY_ENGINE_INJECT_H

#include "replay/engine/backend.h"
#include "schema/schedule.h"

typedef struct cr_injector cr_injector;

/* One sentence for --help, on the form FAULT[:KEY=VALUE,...] and the faults' names. */
extern const char cr_inject_help[];

/* Reads what the user typed, holds it against the whole schedule as it will be replayed, and writes it out
 * again with every default settled. A fault that could have no effect is CR_BAD_INPUT, as is one in the
 * data when `verifying` is false. */
cr_status cr_inject_resolve(const char *spec, const cr_schedule *schedule, bool verifying, char *resolved,
                            size_t resolved_size, cr_error *error);

/* One rank's side of a resolved fault. `schedule` needs only this rank's program; it and `plan` must
 * outlive the injector. `seed` is the run's, from which any rank's input follows. */
cr_status cr_injector_open(const char *resolved, const cr_schedule *schedule, const cr_plan *plan,
                           uint32_t rank, uint64_t seed, cr_injector **injector, cr_error *error);
void cr_injector_close(cr_injector *injector);

/* Adds the fault's delay and tampering to this pass's `work`, which has an entry for each unit.
 * Passes count from 0, untimed ones included. */
void cr_injector_arm(cr_injector *injector, uint64_t pass, bool verified, cr_work *work);

#endif

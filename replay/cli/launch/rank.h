/* The life of one rank. */
#ifndef CR_REPLAY_CLI_LAUNCH_RANK_H
#define CR_REPLAY_CLI_LAUNCH_RANK_H

#include "replay/engine/watchdog/watchdog.h"
#include "replay/engine/world.h"

/* Takes the job from the hub, replays it, reports, ends MPI and frees the watchdog, which is attached.
 * Returns the exit code that the hub gives. After a failure it does not return. */
int cr_rank_serve(cr_watchdog *watchdog, cr_world *world);

/* The rank that a launcher has given this process, or CR_NONE. */
uint32_t cr_launcher_rank(void);

/* `collreplay rank`, which `run` has mpirun start. */
cr_status cr_rank_main(cr_error *error);

#endif

/* Finds the back ends. */
#ifndef CR_REPLAY_CLI_LAUNCH_BACKENDS_H
#define CR_REPLAY_CLI_LAUNCH_BACKENDS_H

#include "replay/engine/backend.h"

#include <limits.h>

/* Looks at the hardware and not the driver, so that a broken driver is an error and no reason for mpi. */
bool cr_has_nvidia_device(void);

cr_status cr_own_path(char path[PATH_MAX], cr_error *error);

/* `name` is "mpi" or "nccl". The module stays loaded. */
cr_status cr_backend_load(const char *name, const cr_backend_ops **ops, cr_error *error);

/* What both back ends find on this host. Returns how many. */
size_t cr_backends_survey(cr_sighting sightings[2 * CR_MAX_SIGHTINGS]);

#endif

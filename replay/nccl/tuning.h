/* Sets the variables that NCCL reads when it makes its first communicator. They reach the results as facts.
 */
#ifndef CR_REPLAY_NCCL_TUNING_H
#define CR_REPLAY_NCCL_TUNING_H

#include "replay/nccl/device.h"
#include "replay/nccl/library.h"

/* For --net-plugin and --share-gpus. */
cr_status cr_nccl_tune_network(const cr_backend_config *config, const cr_gpu *gpu, cr_error *error);

/* Communicators that run at once can deadlock unless NCCL orders their launches. Asks for that, or sets
 * `one_stream` where it is not to be had. */
cr_status cr_nccl_tune_order(const cr_backend_config *config, const cr_gpu *gpu, const cr_nccl *nccl,
                             const cr_plan *plan, bool *one_stream, cr_error *error);

#endif

#ifndef CR_REPLAY_CLI_LAUNCH_SETTLE_H
#define CR_REPLAY_CLI_LAUNCH_SETTLE_H

#include "replay/cli/run_options.h"

/* The timeout in force: the user's, or else the back end's default. */
double cr_timeout_s(const cr_run_options *options);

#endif

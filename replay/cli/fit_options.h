/* The options that select ops from a trace and fit it to the machine. */
#ifndef CR_REPLAY_CLI_FIT_OPTIONS_H
#define CR_REPLAY_CLI_FIT_OPTIONS_H

#include "parser/fit/fit.h"

#include <argp.h>

/* Child parser. Its input is a zeroed cr_fit_options. */
extern const struct argp cr_fit_argp;

#endif

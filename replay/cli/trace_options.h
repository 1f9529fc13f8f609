/* The arguments and options of every command that reads a trace. */
#ifndef CR_REPLAY_CLI_TRACE_OPTIONS_H
#define CR_REPLAY_CLI_TRACE_OPTIONS_H

#include "parser/parser.h"

#include <argp.h>

/* Child parser for TRACE..., of which it wants at least one. Its input is a zeroed cr_trace_options, which
 * then points into argv. Parse without ARGP_IN_ORDER, so that options may follow the paths. */
extern const struct argp cr_trace_argp;

#endif

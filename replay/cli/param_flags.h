/* PARAM's flags that have no counterpart here: each is not needed, or refused. */
#ifndef CR_REPLAY_CLI_PARAM_FLAGS_H
#define CR_REPLAY_CLI_PARAM_FLAGS_H

#include <argp.h>

/* Child parser, without an input. It writes a note for a flag that is not needed. */
extern const struct argp cr_param_flags_argp;

/* Says, once for the whole job, why a flag has no effect. */
void cr_param_not_needed(const char *flag, const char *reason);

#endif

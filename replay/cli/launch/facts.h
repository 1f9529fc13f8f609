#ifndef CR_REPLAY_CLI_LAUNCH_FACTS_H
#define CR_REPLAY_CLI_LAUNCH_FACTS_H

#include "schema/results.h"

/* Records the MPI version, and the variables of this process that tune communication. Never the rest of the
 * environment, which may hold secrets. */
cr_status cr_record_facts(cr_results *results, cr_error *error);

/* Records one "KEY=VALUE" of any name, unless the name suggests a secret. */
cr_status cr_record_variable(cr_results *results, const char *entry, cr_error *error);

#endif

/* The table of commands. A new one is a file in commands/ and a row in commands.c. */
#ifndef CR_REPLAY_CLI_COMMANDS_H
#define CR_REPLAY_CLI_COMMANDS_H

#include "replay/cli/command.h"

/* In the order that --help lists them, then NULL. */
extern const cr_command *const cr_commands[];

typedef struct {
    cr_status status;
    const char *meaning;
} cr_exit_code;

/* Ends in a row without a meaning. */
extern const cr_exit_code cr_exit_codes[];

#endif

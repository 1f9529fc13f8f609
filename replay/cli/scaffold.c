#include "replay/cli/command.h"

static cr_status execute(int argc, char **argv, cr_error *error)
{
    (void)argc;
    return cr_fail(error, CR_BAD_INPUT, "%s is not built yet", argv[0]);
}
static const struct argp parser = {0};
const cr_command cr_command_inspect = {
    "inspect", "Show what a trace holds, and the memory that a replay needs", &parser, execute};
const cr_command cr_command_check = {"check", "Say whether a trace would run, or why its job hung", &parser,
                                     execute};

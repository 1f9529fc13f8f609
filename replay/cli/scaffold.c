#include "replay/cli/command.h"
__attribute__((weak)) cr_status cr_command_inspect(int argc, char **argv, cr_error *error)
{
    (void)argc;
    (void)argv;
    return cr_fail(error, CR_BAD_INPUT, "no inspect yet");
}

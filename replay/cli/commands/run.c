/* collreplay run: replay, verify and time. */
#include "replay/cli/command.h"
#include "replay/cli/request.h"

#include <stdlib.h>
#include <string.h>

static const struct argp_child children[] = {{.argp = &cr_request_argp}, {0}};
static const struct argp parser = {.doc = "Replays a trace, verifies every result and times each op.",
                                   .children = children};

static cr_status execute(int argc, char **argv, cr_error *error)
{
    /* Kept in the user's order, which parsing changes. */
    char **words = cr_calloc((size_t)argc, sizeof *words);
    if (!words)
        return cr_out_of_memory(error);
    memcpy(words, argv + 1, (size_t)(argc - 1) * sizeof *words);
    cr_request request = {.run = cr_run_defaults()};
    request.run.words = words;
    cr_status status = argp_parse(&parser, argc, argv, 0, NULL, &request) == 0
                           ? cr_request_serve(&request, error)
                           : cr_out_of_memory(error);
    free(words);
    return status;
}

const cr_command cr_command_run = {"run", "Replay a trace, verify every result and time each op", &parser,
                                   execute};

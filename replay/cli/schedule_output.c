#include "replay/cli/schedule_output.h"

#include "replay/cli/command.h"
#include "schema/schedule_file.h"

#include <inttypes.h>

static const struct argp_option options[] = {
    {"output", 'o', "FILE", 0, "Where to write; - is standard output", 0},
    {0},
};

static error_t parse(int key, char *text, struct argp_state *state)
{
    cr_schedule_output *output = state->input;
    if (key == 'o')
        output->path = text;
    else if (key == ARGP_KEY_SUCCESS && !output->path)
        argp_error(state, "say where to write, with -o FILE");
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

const struct argp cr_schedule_output_argp = {.options = options, .parser = parse};

cr_status cr_schedule_output_write(const cr_schedule_output *output, const cr_schedule *schedule,
                                   cr_error *error)
{
    CR_TRY(cr_schedule_save(schedule, output->path, error));
    return CR_OK;
}

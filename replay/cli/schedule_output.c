#include "replay/cli/schedule_output.h"

#include "replay/cli/command.h"
#include "schema/schedule_file.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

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

static bool is_standard_output(const char *path)
{
    return strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0;
}

cr_status cr_schedule_output_check(const cr_schedule_output *output, const char *const *inputs,
                                   size_t input_count, cr_error *error)
{
    if (is_standard_output(output->path) && isatty(STDOUT_FILENO))
        return cr_fail(error, CR_BAD_INPUT,
                       "a schedule file is not for a terminal; name a file, or use a pipe");
    if (is_standard_output(output->path))
        return CR_OK;
    CR_TRY(cr_check_distinct(output->path, inputs, input_count, error));
    return cr_check_output(output->path, error);
}

cr_status cr_schedule_output_write(const cr_schedule_output *output, const cr_schedule *schedule,
                                   cr_error *error)
{
    CR_TRY(cr_schedule_save(schedule, output->path, error));
    fprintf(stderr, "wrote %s: %" PRIu32 " ranks, %" PRIu32 " ops\n", output->path, schedule->world_size,
            schedule->op_count);
    return CR_OK;
}

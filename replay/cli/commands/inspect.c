/* collreplay inspect: what a trace holds, and the memory that a replay needs. */
#include "replay/cli/command.h"
#include "replay/cli/inspect/print.h"
#include "replay/cli/trace_options.h"

enum {
    KEY_OPS = 0x200
};

typedef struct {
    cr_trace_options trace;
    bool json, ops;
} arguments;

static error_t parse(int key, char *text, struct argp_state *state)
{
    (void)text;
    arguments *args = state->input;
    if (key == KEY_OPS) {
        args->ops = true;
    } else if (key == ARGP_KEY_INIT) {
        state->child_inputs[0] = &args->json;
        state->child_inputs[1] = &args->trace;
    } else {
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static const struct argp_option options[] = {
    {"ops", KEY_OPS, NULL, 0, "List every call as a line of JSON, each rank's in the order of issue", 0},
    {0},
};
static const struct argp_child children[] = {{.argp = &cr_json_argp}, {.argp = &cr_trace_argp}, {0}};
static const struct argp parser = {
    .options = options,
    .parser = parse,
    .doc = "Show what a trace holds, and the memory that a replay needs.\n"
           "Traces that lack ranks or records, or whose ranks disagree, are shown too.",
    .children = children,
};

static cr_status print(const arguments *args, const cr_contents *contents, cr_error *error)
{
    cr_print_notes(&contents->notes);
    if (args->ops)
        return cr_inspect_print_ops(contents, args->json, error);
    cr_census census;
    cr_status status = cr_census_take(contents, &census, error);
    if (status == CR_OK && args->json)
        cr_inspect_print_json(contents, &census);
    else if (status == CR_OK)
        status = cr_inspect_print_text(contents, &census, error);
    cr_census_free(&census);
    return status;
}

static cr_status execute(int argc, char **argv, cr_error *error)
{
    arguments args = {0};
    if (argp_parse(&parser, argc, argv, 0, NULL, &args) != 0)
        return cr_out_of_memory(error);
    cr_contents contents;
    cr_status status = cr_contents_load(&args.trace, &contents, error);
    if (status == CR_OK)
        status = print(&args, &contents, error);
    cr_contents_free(&contents);
    return status;
}

const cr_command cr_command_inspect = {
    "inspect", "Show what a trace holds, and the memory that a replay needs", &parser, execute};

/* collreplay compare: gate one results file against another. */
#include "replay/cli/command.h"
#include "replay/cli/gate_options.h"

typedef struct {
    const char *paths[2];
    cr_gate_options rule;
    cr_gate_outputs outputs;
} request;

static error_t parse(int key, char *text, struct argp_state *state)
{
    request *asked = state->input;
    if (key == ARGP_KEY_INIT) {
        state->child_inputs[0] = state->child_inputs[1] = &asked->rule;
        state->child_inputs[2] = &asked->outputs;
    } else if (key == ARGP_KEY_ARG && state->arg_num < 2) {
        asked->paths[state->arg_num] = text;
    } else if (key == ARGP_KEY_ARG || (key == ARGP_KEY_END && state->arg_num < 2)) {
        argp_error(state, "name two results files, as 'collreplay run -o' saves them: the old and the new");
    } else {
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static const struct argp_child children[] = {
    {.argp = &cr_gate_rule_argp}, {.argp = &cr_gate_drift_argp}, {.argp = &cr_gate_outputs_argp}, {0}};
static const struct argp parser = {NULL, parse, "OLD NEW",
                                   "Says whether NEW is slower than OLD. Each needs several launches: "
                                   "'collreplay run --launches 20 -o FILE'."
                                   "\vExit codes: 0 pass, 1 regression, 3 a wrong result, 6 inconclusive.",
                                   .children = children};

static cr_status execute(int argc, char **argv, cr_error *error)
{
    request asked = {.rule = cr_gate_defaults};
    if (argp_parse(&parser, argc, argv, 0, NULL, &asked) != 0)
        return cr_out_of_memory(error);
    cr_results *old = NULL, *new = NULL;
    cr_gate gate = {0};
    cr_status status = cr_gate_check_outputs(&asked.outputs, asked.paths, (const char *[2]){0}, error);
    if (status == CR_OK)
        status = cr_results_load(asked.paths[0], &old, error);
    if (status == CR_OK)
        status = cr_results_load(asked.paths[1], &new, error);
    if (status == CR_OK)
        status = cr_gate_judge(old, new, &asked.rule, &gate, error);
    if (status == CR_OK)
        status = cr_gate_present(&gate, &asked.outputs, error);
    cr_gate_free(&gate);
    cr_results_free(old);
    cr_results_free(new);
    return status;
}

const cr_command cr_command_compare = {"compare", "Gate one results file against another", &parser, execute};

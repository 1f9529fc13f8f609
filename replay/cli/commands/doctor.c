/* collreplay doctor: shows what is installed, and proves that it replays and that it catches a fault. */
#include "parser/synth/synth.h"
#include "replay/cli/command.h"
#include "replay/cli/launch.h"
#include "replay/cli/launch/backends.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
    cr_run_options run;
    uint32_t ranks;
} arguments;

enum {
    KEY_RANKS = 0x500
};

static error_t parse(int key, char *text, struct argp_state *state)
{
    arguments *given = state->input;
    if (key == ARGP_KEY_INIT)
        state->child_inputs[0] = &given->run;
    else if (key == KEY_RANKS)
        given->ranks = (uint32_t)cr_option_count(state, "--ranks", text, 1, CR_MAX_RANKS);
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

static const struct argp_option options[] = {
    {"ranks", KEY_RANKS, "N", 0, "Test this many ranks (default: one for each GPU here, or 2 on mpi)", 0},
    {0},
};
static const struct argp_child children[] = {{.argp = &cr_run_argp}, {0}};
static const struct argp parser = {
    options, parse,
    .doc = "Shows the libraries and GPUs that it finds, replays a small built-in schedule, and proves that a "
           "planted fault is caught.",
    .children = children};

static void print_line(bool fine, const char *bad, const char *topic, const char *text)
{
    printf("%-8s %-9s %s\n", fine ? "ok" : bad, topic, text);
    fflush(stdout);
}

/* Returns how many GPUs there are. */
static uint32_t print_survey(void)
{
    cr_sighting sightings[2 * CR_MAX_SIGHTINGS];
    uint32_t gpus = 0;
    size_t count = cr_backends_survey(sightings);
    for (size_t i = 0; i < count; i++) {
        print_line(sightings[i].found, "missing", sightings[i].topic, sightings[i].text);
        gpus += sightings[i].gpu_count;
    }
    return gpus;
}

static cr_status launch(const cr_run_options *given, const cr_schedule *schedule, cr_results **results,
                        cr_error *error)
{
    cr_run run = {0};
    cr_status status = cr_run_prepare(given, "built-in", schedule, &run, error);
    if (status == CR_OK)
        status = cr_launch(&run, results, error);
    cr_run_free(&run);
    return status;
}

static cr_status try_replay(const cr_run_options *given, const cr_schedule *schedule, cr_error *error)
{
    cr_results *results = NULL;
    cr_status status = launch(given, schedule, &results, error);
    if (status == CR_OK && results->verdict.status != CR_VERDICT_PASS)
        status = cr_fail(error, CR_ENVIRONMENT, "nothing was verified");
    if (status == CR_OK) {
        char line[512];
        snprintf(line, sizeof line,
                 "%" PRIu64 " ops verified on %" PRIu32 " rank%s with the %s back end (%s)",
                 results->verdict.tally.ops, schedule->world_size, schedule->world_size > 1 ? "s" : "",
                 results->settings.backend, results->settings.description);
        print_line(true, NULL, "replay", line);
    } else {
        print_line(false, "FAILED", "replay", error->message);
    }
    if (results)
        cr_print_notes(&results->notes);
    cr_results_free(results);
    return status;
}

static cr_status try_fault(cr_run_options given, const cr_schedule *schedule, cr_error *error)
{
    cr_results *results = NULL;
    snprintf(given.job.settings.injected, sizeof given.job.settings.injected, "flip");
    cr_status status = launch(&given, schedule, &results, error);
    if (status == CR_WRONG_RESULT && results && results->verdict.failure_count > 0) {
        char line[512];
        const cr_failure *caught = &results->verdict.failures[0];
        snprintf(line, sizeof line, "a planted fault was caught on rank %" PRIu32 ": %s", caught->rank,
                 caught->diagnosis);
        print_line(true, NULL, "verifier", line);
        status = CR_OK;
    } else {
        if (status == CR_OK)
            status = cr_fail(error, CR_ENVIRONMENT, "a planted fault was missed; do not trust this build");
        print_line(false, "FAILED", "verifier", error->message);
    }
    cr_results_free(results);
    return status;
}

static cr_status execute(int argc, char **argv, cr_error *error)
{
    arguments given = {.run = cr_run_defaults()};
    cr_settings *settings = &given.run.job.settings;
    settings->iterations = 1;
    settings->timeout_s = 120;
    if (argp_parse(&parser, argc, argv, 0, NULL, &given) != 0)
        return cr_out_of_memory(error);
    if (cr_is_guest())
        return cr_fail(error, CR_BAD_INPUT, "doctor starts ranks of its own; run it without mpirun or srun");
    if (settings->verify == CR_VERIFY_OFF || settings->injected[0])
        return cr_fail(error, CR_BAD_INPUT,
                       "doctor tests the verifier, so it takes no --verify off or --inject");

    uint32_t gpus = print_survey();
    cr_synth_options sweep = cr_synth_defaults(CR_SYNTH_SWEEP);
    sweep.ranks = given.ranks ? given.ranks : gpus && given.run.backend != CR_BACKEND_MPI ? gpus : 2;
    sweep.kinds = (1U << CR_KIND_COUNT) - 1;
    sweep.min_bytes = 4096;
    sweep.max_bytes = 1 << 20;
    sweep.factor = 16;
    cr_schedule *schedule;
    CR_TRY(cr_synth(&sweep, &schedule, error));
    cr_status status = try_replay(&given.run, schedule, error);
    if (status == CR_OK)
        status = try_fault(given.run, schedule, error);
    cr_schedule_free(schedule);
    return status;
}

const cr_command cr_command_doctor = {"doctor", "Test this installation", &parser, execute};

/* Picks the command, and turns its status into the exit code. */
#include "replay/cli/command.h"
#include "replay/cli/versions.h"

#include <signal.h>
#include <string.h>

static const struct {
    const char *name;
    cr_command *run;
    const char *summary;
} commands[] = {
    {"run", cr_command_run, "Replay a trace, verify every result and time each op"},
#if __has_include("replay/cli/commands/inspect.c")
    {"inspect", cr_command_inspect, "Show what a trace holds, and the memory that a replay needs"},
#endif
#if __has_include("replay/cli/commands/check.c")
    {"check", cr_command_check, "Say whether a trace would run, or why its job hung"},
#endif
#if __has_include("replay/cli/commands/convert.c")
    {"convert", cr_command_convert, "Write a trace as a schedule file, or as Chakra"},
#endif
#if __has_include("replay/cli/commands/synth.c")
    {"synth", cr_command_synth, "Write a typical workload's schedule for any world size"},
#endif
    {"report", cr_command_report, "Render saved results as text, JSON, CSV, Markdown, HTML or a timeline"},
    {"compare", cr_command_compare, "Gate one results file against another"},
    {"ab", cr_command_ab, "Run two set-ups in turn, and gate one against the other"},
    {"param", cr_command_param, "Run with the flags and output files of PARAM's replayers"},
    {"doctor", cr_command_doctor, "Test this installation"},
    {NULL, NULL, NULL},
};

static void print_usage(FILE *to)
{
    fputs("Usage: collreplay COMMAND [OPTION...]\n"
          "Replays, verifies and times the collective communication of a training job.\n\n",
          to);
    for (size_t i = 0; commands[i].name; i++)
        fprintf(to, "  %-9s %s\n", commands[i].name, commands[i].summary);
    fputs("\n'collreplay COMMAND --help' lists a command's options.\n", to);
}

static cr_status dispatch(int argc, char **argv, cr_error *error)
{
    static char title[64];
    if (argc < 2) {
        print_usage(stderr);
        return CR_BAD_INPUT;
    }
    if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0 || strcmp(argv[1], "help") == 0) {
        print_usage(stdout);
        return CR_OK;
    }
    if (strcmp(argv[1], "--version") == 0) {
        cr_print_versions();
        return CR_OK;
    }
    if (strcmp(argv[1], "rank") == 0)
        return cr_command_rank(argc - 1, argv + 1, error);
    for (size_t i = 0; commands[i].name; i++)
        if (strcmp(argv[1], commands[i].name) == 0) {
            snprintf(title, sizeof title, "collreplay %s", commands[i].name);
            argv[1] = title;
            return commands[i].run(argc - 1, argv + 1, error);
        }
    return cr_fail(error, CR_BAD_INPUT, "'%s' is not a command; 'collreplay --help' lists them", argv[1]);
}

int main(int argc, char **argv)
{
    argp_err_exit_status = CR_BAD_INPUT;
    signal(SIGXFSZ, SIG_IGN); /* a write past the file size limit then fails like one to a full disk */
    cr_error error = {""};
    cr_status status = cr_flush_output(dispatch(argc, argv, &error), &error);
    if (status != CR_OK)
        cr_print_error(&error);
    return (int)status;
}

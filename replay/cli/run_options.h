/* The options of every command that replays. */
#ifndef CR_REPLAY_CLI_RUN_OPTIONS_H
#define CR_REPLAY_CLI_RUN_OPTIONS_H

#include "replay/engine/replayer.h"

#include <argp.h>

typedef enum {
    CR_BACKEND_AUTO,
    CR_BACKEND_NCCL,
    CR_BACKEND_MPI,
} cr_backend_choice;

typedef enum {
    CR_TIMER_DEVICE,
    CR_TIMER_HOST,
    CR_TIMER_UNSET,
} cr_timer_choice;

enum {
    CR_MAX_ENV_OPTIONS = 64
};

/* As typed. It owns nothing, so a copy can be parsed further. */
typedef struct {
    cr_job job; /* `iterations` and `timeout_s` are 0 if unset */
    cr_backend_choice backend;
    cr_timer_choice timer;
    bool has_seed, paced;
    double speed; /* 0 if unset */
    uint32_t launches;
    const char *hostfile, *mpirun_args;
    const char *env[CR_MAX_ENV_OPTIONS]; /* each "KEY=VALUE", set in the ranks */
    uint32_t env_count;
    char *const
        *words; /* what follows "collreplay run" in a command that repeats this run; NULL at the end */
} cr_run_options;

cr_run_options cr_run_defaults(void);

/* Child parser. Its input is a cr_run_options. */
extern const struct argp cr_run_argp;

/* Adds to `env`, or ends the program with a usage error that names `option`. */
void cr_option_env(const struct argp_state *state, const char *option, const char *text,
                   cr_run_options *options);

#endif

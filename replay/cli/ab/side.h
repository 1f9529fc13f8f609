/* One of the two set-ups of `ab`: its options, and the launches that it has had. */
#ifndef CR_REPLAY_CLI_AB_SIDE_H
#define CR_REPLAY_CLI_AB_SIDE_H

#include "replay/cli/launch.h"

#include <wordexp.h>

typedef struct {
    const char *name; /* "old" or "new" */
    char **words;     /* its own options of `run`, ending in NULL; they belong to argv or to `split` */
    size_t word_count, word_capacity;
    wordexp_t split;
    cr_run_options options;
    uint64_t pairing; /* the trial's */
    char **reproduction;
    cr_run run;
    cr_results *results; /* NULL before the first launch */
} cr_side;

/* For --old-env and --old-args. Both end the program with a usage error if `text` does not fit. */
void cr_side_add_env(cr_side *side, const struct argp_state *state, char *text);
void cr_side_add_args(cr_side *side, const struct argp_state *state, const char *text);

/* Puts the side's own options over those that both have, which were typed as `shared->words`. It ends the
 * program with a usage error if they do not fit. */
cr_status cr_side_settle(cr_side *side, const cr_run_options *shared, cr_error *error);

/* `schedule` outlives the side. */
cr_status cr_side_prepare(cr_side *side, const char *trace, const cr_schedule *schedule, cr_error *error);

/* Adds one launch to `results`. Messages name the side. */
cr_status cr_side_launch(cr_side *side, cr_error *error);

/* Gives a side that never started its empty, unfinished results. */
cr_status cr_side_complete(cr_side *side, cr_error *error);
void cr_side_free(cr_side *side);

#endif

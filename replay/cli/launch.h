/* Runs a schedule on ranks, and watches them to the end. */
#ifndef CR_REPLAY_CLI_LAUNCH_H
#define CR_REPLAY_CLI_LAUNCH_H

#include "replay/cli/run_options.h"

/* Options with every default settled, and what was decided for the user. */
typedef struct {
    cr_run_options options;
    const cr_schedule *schedule;
    cr_notes notes;
    cr_bytes offer; /* for rank 0: the cr_job, then the encoded schedule */
} cr_run;

/* `trace` names the schedule in the results. `schedule` and all that `options` points at outlive `run`,
 * which starts as zeros, and which the caller frees also after a failure. */
cr_status cr_run_prepare(const cr_run_options *options, const char *trace, const cr_schedule *schedule,
                         cr_run *run, cr_error *error);
void cr_run_free(cr_run *run);

/* One launch through mpirun. It prints only what the ranks and mpirun do, on standard error. The status is
 * that of the ending. Once ranks have been started, `*results` holds what they achieved, whatever the status;
 * before that it is NULL. The caller frees it. */
cr_status cr_launch(const cr_run *run, cr_results **results, cr_error *error);

/* Whether the user's own mpirun or srun started this process as one of a job's ranks. */
bool cr_is_guest(void);

#endif

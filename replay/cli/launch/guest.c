#include "replay/cli/launch/guest.h"

#include "replay/cli/command.h"
#include "replay/cli/launch/rank.h"
#include "replay/cli/launch/settle.h"
#include "replay/cli/launch/supervisor.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

/* What the leader tells the others through MPI. */
typedef struct {
    cr_status refusal;
    cr_address hub;
} invitation;

/* 0 if the variable is not set. */
static uint32_t number_in(const char *name)
{
    const char *value = getenv(name);
    return value ? (uint32_t)strtoul(value, NULL, 10) : 0;
}

/* A batch script or an interactive shell is a step of one task, and not a job. */
uint32_t cr_launcher_size(void)
{
    if (number_in("OMPI_COMM_WORLD_SIZE"))
        return number_in("OMPI_COMM_WORLD_SIZE");
    return number_in("SLURM_STEP_NUM_TASKS") > 1 ? number_in("SLURM_STEP_NUM_TASKS") : 0;
}

static bool launcher_spans_hosts(void)
{
    if (number_in("OMPI_COMM_WORLD_SIZE"))
        return number_in("OMPI_COMM_WORLD_LOCAL_SIZE") != cr_launcher_size();
    return number_in("SLURM_STEP_NUM_NODES") != 1;
}

bool cr_is_guest(void)
{
    return cr_launcher_size() > 0;
}

bool cr_guest_leads(void)
{
    return cr_launcher_rank() == 0;
}

static cr_status export_variables(const cr_run_options *options, cr_error *error)
{
    for (uint32_t i = 0; i < options->env_count; i++)
        if (putenv((char *)options->env[i]) != 0)
            return cr_out_of_memory(error);
    return CR_OK;
}

static cr_status meet_others(cr_watchdog *watchdog, cr_world *world, invitation *word, cr_error *error)
{
    CR_TRY(cr_world_open(world, cr_watchdog_position(watchdog), error));
    if (world->size != cr_launcher_size())
        return cr_fail(error, CR_ENVIRONMENT,
                       "MPI sees %" PRIu32 " of the launcher's %" PRIu32
                       " processes; with Slurm, use srun --mpi=pmix",
                       world->size, cr_launcher_size());
    CR_TRY(cr_world_share(world, word, sizeof *word, error));
    if (word->refusal != CR_OK)
        return cr_world_close(world, error);
    return world->rank == 0 ? CR_OK : cr_watchdog_attach(watchdog, &word->hub, error);
}

/* Only rank 0 comes with a `word`. */
static cr_status be_rank(const cr_run_options *options, invitation word, cr_error *error)
{
    cr_watchdog *watchdog;
    cr_world world;
    CR_TRY(export_variables(options, error));
    CR_TRY(cr_watchdog_start(cr_launcher_rank(), cr_timeout_s(options), &watchdog, error));
    cr_status status =
        cr_guest_leads() && word.refusal == CR_OK ? cr_watchdog_attach(watchdog, &word.hub, error) : CR_OK;
    if (status == CR_OK)
        status = meet_others(watchdog, &world, &word, error);
    if (status != CR_OK)
        cr_watchdog_fail(watchdog, status, error);
    return word.refusal != CR_OK ? word.refusal : (cr_status)cr_rank_serve(watchdog, &world);
}

cr_status cr_guest_follow(const cr_run_options *options, cr_error *error)
{
    return be_rank(options, (invitation){0}, error);
}

cr_status cr_guest_refuse(const cr_run_options *options, cr_status status, cr_error *error)
{
    cr_print_error(error);
    return be_rank(options, (invitation){.refusal = status}, error);
}

static cr_status fork_rank(cr_supervisor *supervisor, cr_error *error)
{
    fflush(NULL);
    pid_t child = fork();
    if (child < 0)
        return cr_fail(error, CR_ENVIRONMENT, "cannot start rank 0: %s", strerror(errno));
    if (child > 0) {
        supervisor->child = child;
        return CR_OK;
    }
    const cr_run_options *options = &supervisor->run->options;
    invitation word = {CR_OK, *cr_hub_address(supervisor->hub)};
    cr_supervisor_close(supervisor, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    /* Standard output is the supervisor's, whatever a library may log. */
    dup2(STDERR_FILENO, STDOUT_FILENO);
    cr_status status = be_rank(options, word, error);
    cr_print_error(error);
    fflush(NULL);
    _exit((int)status);
}

static cr_status check_fit(const cr_run *run, cr_error *error)
{
    const cr_run_options *options = &run->options;
    if (options->launches > 1 || options->hostfile || options->mpirun_args)
        return cr_fail(error, CR_BAD_INPUT,
                       "--launches, --hostfile and --mpirun-args start ranks, but a launcher has done so; "
                       "run without mpirun or srun");
    if (run->schedule->world_size != cr_launcher_size())
        return cr_fail(error, CR_BAD_INPUT,
                       "the trace has %" PRIu32 " ranks, but the launcher started %" PRIu32
                       "; start as many, or fit the trace with --ranks %" PRIu32,
                       run->schedule->world_size, cr_launcher_size(), cr_launcher_size());
    return CR_OK;
}

cr_status cr_guest_lead(const cr_run *run, cr_presenter *present, void *context, cr_error *error)
{
    cr_status status = check_fit(run, error);
    if (status != CR_OK)
        return cr_guest_refuse(&run->options, status, error);
    cr_supervisor supervisor;
    status = cr_supervisor_open(&supervisor, run, launcher_spans_hosts(), error);
    if (status == CR_OK)
        status = fork_rank(&supervisor, error);
    if (status != CR_OK) {
        cr_supervisor_close(&supervisor, 0);
        return cr_guest_refuse(&run->options, status, error);
    }
    cr_results *results = NULL;
    status = cr_supervisor_watch(&supervisor, &results, error);
    if (results)
        status = present(context, results, status, error);
    status = cr_flush_output(status, error);
    cr_print_error(error);
    cr_results_free(results);
    cr_supervisor_close(&supervisor, (int)status);
    return status;
}

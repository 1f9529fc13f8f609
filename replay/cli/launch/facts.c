#include "replay/cli/launch/facts.h"

#include <fnmatch.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const char *const tunings[] = {
    "NCCL_*",
    "UCX_*",
    "FI_*",
    "OFI_NCCL_*",
    "CUDA_VISIBLE_DEVICES",
    "CUDA_DEVICE_*",
    "CUDA_MODULE_LOADING",
    "OMPI_MCA_btl*",
    "OMPI_MCA_coll*",
    "OMPI_MCA_mpi_*",
    "OMPI_MCA_mtl*",
    "OMPI_MCA_op",
    "OMPI_MCA_op_*",
    "OMPI_MCA_pml*",
    "COLLREPLAY_NCCL_LIBRARY",
};

/* These change with every launch, or are no setting. */
static const char *const exceptions[] = {"NCCL_HOSTID", "NCCL_COMM_ID", "*_KEY*", "*SECRET*",
                                         "*TOKEN*",     "*PASSWORD*",   "*UUID*"};

static bool matches(const char *key, const char *const *patterns, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (fnmatch(patterns[i], key, 0) == 0)
            return true;
    return false;
}

static cr_status record(cr_results *results, const char *entry, bool only_tunings, cr_error *error)
{
    char key[256];
    const char *equals = strchr(entry, '=');
    if (!equals)
        return CR_OK;
    snprintf(key, sizeof key, "%.*s", (int)(equals - entry), entry);
    if ((only_tunings && !matches(key, tunings, CR_COUNT_OF(tunings))) ||
        matches(key, exceptions, CR_COUNT_OF(exceptions)))
        return CR_OK;
    return cr_results_set_fact(results, key, equals + 1, error);
}

cr_status cr_record_facts(cr_results *results, cr_error *error)
{
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    if (MPI_Get_library_version(version, &length) == MPI_SUCCESS) {
        version[strcspn(version, ",\n")] = '\0';
        CR_TRY(cr_results_set_fact(results, "mpi", version, error));
    }
    for (char **entry = environ; *entry; entry++)
        CR_TRY(record(results, *entry, true, error));
    return CR_OK;
}

cr_status cr_record_variable(cr_results *results, const char *entry, cr_error *error)
{
    return record(results, entry, false, error);
}

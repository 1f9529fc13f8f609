#include "replay/cli/launch/backends.h"

#include <dlfcn.h>
#include <errno.h>
#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static bool starts_with(const char *folder, const char *file, const char *prefix)
{
    char path[PATH_MAX], line[32] = "";
    snprintf(path, sizeof path, "%s/%s", folder, file);
    FILE *in = fopen(path, "re");
    if (!in)
        return false;
    bool matches = fgets(line, sizeof line, in) && strncmp(line, prefix, strlen(prefix)) == 0;
    fclose(in);
    return matches;
}

bool cr_has_nvidia_device(void)
{
    /* Sandboxes and WSL may show no PCI bus. */
    if (access("/dev/nvidiactl", F_OK) == 0 || access("/usr/lib/wsl/lib/libcuda.so.1", F_OK) == 0)
        return true;
    glob_t devices = {0};
    bool found = false;
    glob("/sys/bus/pci/devices/*", GLOB_NOSORT, NULL, &devices);
    for (size_t i = 0; i < devices.gl_pathc && !found; i++) /* NVIDIA's display controllers */
        found = starts_with(devices.gl_pathv[i], "vendor", "0x10de") &&
                starts_with(devices.gl_pathv[i], "class", "0x03");
    globfree(&devices);
    return found;
}

cr_status cr_own_path(char path[PATH_MAX], cr_error *error)
{
    ssize_t length = readlink("/proc/self/exe", path, PATH_MAX - 1);
    if (length < 0)
        return cr_fail(error, CR_ENVIRONMENT, "cannot find this program through /proc/self/exe: %s",
                       strerror(errno));
    path[length] = '\0';
    return CR_OK;
}

cr_status cr_backend_load(const char *name, const cr_backend_ops **ops, cr_error *error)
{
    if (strcmp(name, cr_backend_mpi.name) == 0) {
        *ops = &cr_backend_mpi;
        return CR_OK;
    }
    char program[PATH_MAX], path[PATH_MAX + 64];
    CR_TRY(cr_own_path(program, error));
    snprintf(path, sizeof path, "%.*s/../lib/collreplay/collreplay-nccl.so",
             (int)(strrchr(program, '/') - program), program);
    if (access(path, F_OK) != 0)
        return cr_fail(error, CR_ENVIRONMENT,
                       "this build has no nccl back end, as CUDA or NCCL was not found; install them and "
                       "build again, or use --backend mpi");
    void *module = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    *ops = module ? dlsym(module, "cr_backend_nccl") : NULL;
    if (!*ops)
        return cr_fail(error, CR_ENVIRONMENT,
                       "cannot load the nccl back end: %s; add CUDA's libraries to LD_LIBRARY_PATH, or use "
                       "--backend mpi",
                       dlerror());
    return CR_OK;
}

size_t cr_backends_survey(cr_sighting sightings[2 * CR_MAX_SIGHTINGS])
{
    const cr_backend_ops *nccl;
    cr_error error;
    size_t count = cr_backend_mpi.survey(sightings);
    if (cr_backend_load("nccl", &nccl, &error) == CR_OK)
        return count + nccl->survey(sightings + count);
    sightings[count] = (cr_sighting){.topic = "NCCL"};
    snprintf(sightings[count].text, sizeof sightings[count].text, "%.500s", error.message);
    return count + 1;
}

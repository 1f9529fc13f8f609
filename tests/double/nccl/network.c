/* Chooses a network as NCCL does: a plugin that fails is passed over in silence, unless NCCL_NET names it.
 * No data goes through the choice; it is only logged. */
#include "tests/double/nccl/comm.h"

#include "tests/double/plugins/network.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

static const char *start_plugin(void)
{
    const char *name = getenv("NCCL_NET_PLUGIN");
    if (!name)
        return NULL;
    char file[PATH_MAX];
    snprintf(file, sizeof file, "libnccl-net-%s.so", name);
    void *library = dlopen(name, RTLD_NOW);
    if (!library)
        library = dlopen(file, RTLD_NOW);
    const dbl_network *network = library ? dlsym(library, "ncclNetPlugin_v8") : NULL;
    return network && network->init(NULL) == 0 ? network->name : NULL;
}

ncclResult_t choose_network(void)
{
    const char *networks[] = {start_plugin(), "IB", "Socket"}, *asked = getenv("NCCL_NET");
    for (size_t i = 0; i < sizeof networks / sizeof *networks; i++)
        if (networks[i] && (!asked || strcasecmp(asked, networks[i]) == 0)) {
            dbl_log("{\"network\":\"%s\"}", networks[i]);
            return ncclSuccess;
        }
    return refuse(ncclInvalidUsage, "there is no network named %s", asked);
}

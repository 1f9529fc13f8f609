/* A network plugin for the double. The build gives its name, and what its start returns. */
#include "tests/double/plugins/network.h"

static int init(void *logger)
{
    (void)logger;
    return INIT_RESULT;
}

const dbl_network ncclNetPlugin_v8 = {NETWORK_NAME, init};

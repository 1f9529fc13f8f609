/* How much more memory this process and its neighbours can take. */
#ifndef CR_REPLAY_MPI_HOST_MEMORY_H
#define CR_REPLAY_MPI_HOST_MEMORY_H

#include <stdint.h>

/* The least of MemAvailable and the room under each cgroup limit above this process (v1 or v2), or
 * UINT64_MAX if none can be read. `root` goes before /proc and /sys: "" for this machine's. */
uint64_t cr_host_free_bytes(const char *root);

#endif

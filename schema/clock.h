/* The host's monotonic clock. */
#ifndef CR_SCHEMA_CLOCK_H
#define CR_SCHEMA_CLOCK_H

#include <stdint.h>
#include <time.h>

static inline uint64_t cr_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000U + (uint64_t)now.tv_nsec;
}

#endif

/* Counts the calls of the timed loop, and makes the per-op ones do nothing. All else goes on to the double.
 */
#ifndef CR_TESTS_DOUBLE_IDLE_H
#define CR_TESTS_DOUBLE_IDLE_H

#include <stdint.h>

typedef struct {
    uint64_t collectives, records, queries, readings, stream_waits;
    uint64_t device_waits; /* synchronizing calls */
    uint64_t allocations;  /* of device or pinned memory, events, or the calling thread's heap */
} idle_counts;

extern idle_counts idle_seen;

/* Only the calling thread is counted, and only between these two. */
void idle_begin(void);
void idle_end(void);

#endif

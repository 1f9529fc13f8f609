#include "schema/compute_clock.h"

int64_t *cr_compute_clock(const cr_program *program)
{
    int64_t *clock = cr_calloc((size_t)program->call_count + 1, sizeof *clock);
    for (uint32_t index = 0; clock && program->recorded && index < program->call_count; index++)
        clock[index + 1] = cr_compute_clock_add(clock[index], program->recorded[index].gap_ns);
    return clock;
}

#include "parser/formats/torch/timeline.h"

#include <stdlib.h>

/* The first op after `index` that was called at `time_ns` or later. */
static uint32_t first_called_from(const cr_torch_moment *moments, uint32_t index, uint32_t count,
                                  int64_t time_ns)
{
    uint32_t low = index + 1, high = count;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (moments[middle].called_ns >= time_ns || moments[middle].called_ns < 0)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* An op's gap runs from when the rank was last free of communication until the op is ready. So it leaves
 * out the time spent waiting for ops, which a replay spends again. */
cr_status cr_torch_apply_times(cr_rank_trace *trace, const cr_torch_moment *moments, cr_error *error)
{
    uint32_t count = trace->op_count;
    int64_t *awaited_until = cr_calloc((size_t)count + 1, sizeof *awaited_until); /* by the op that follows */
    cr_status status = awaited_until ? CR_OK : cr_out_of_memory(error);
    int64_t free_since = -1;
    for (uint32_t index = 0; index < count && status == CR_OK; index++) {
        const cr_torch_moment *moment = &moments[index];
        if (moment->called_ns < 0) {
            free_since = -1;
            continue;
        }
        cr_trace_op op = cr_rank_trace_op(trace, index);
        if (moment->ends_at_wait && op.wait_before == CR_WAIT_UNKNOWN)
            op.wait_before = first_called_from(moments, index, count, moment->work_end_ns);
        bool has_work = moment->work_start_ns >= 0;
        op.recorded.start_ns = moment->called_ns;
        op.recorded.duration_ns = has_work ? moment->work_end_ns - moment->work_start_ns : -1;
        op.recorded.gap_ns =
            free_since < 0 ? 0 : CR_MAX(moment->ready_ns - CR_MAX(free_since, awaited_until[index]), 0);
        free_since = CR_MAX(CR_MAX(free_since, awaited_until[index]), moment->ready_ns);
        bool blocks = op.wait_before == CR_WAIT_AT_ONCE || op.wait_before == CR_WAIT_UNKNOWN;
        uint32_t waiter = blocks ? index + 1 : CR_MIN(op.wait_before, count);
        awaited_until[waiter] =
            CR_MAX(awaited_until[waiter], has_work ? moment->work_end_ns : moment->returned_ns);
        status = cr_rank_trace_set(trace, index, &op, error);
    }
    free(awaited_until);
    return status;
}

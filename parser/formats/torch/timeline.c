#include "parser/formats/torch/timeline.h"

#include "schema/compute_clock.h"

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

typedef struct {
    uint32_t before, op;
    int64_t from_ns, until_ns; /* `from_ns` is -1 for a wait that comes before the gap, for all we know */
} wait_span;

static int compare_spans(const void *left, const void *right)
{
    const wait_span *a = left, *b = right;
    if (a->before != b->before)
        return a->before > b->before ? 1 : -1;
    if (a->from_ns != b->from_ns)
        return a->from_ns > b->from_ns ? 1 : -1;
    return (a->op > b->op) - (a->op < b->op);
}

/* When the rank had done all its compute before the wait for op `index`, or -1. */
static int64_t wait_begins(const cr_torch_moment *moments, uint32_t index, uint32_t before)
{
    const cr_torch_moment *own = &moments[index], *next = &moments[before];
    /* The execution trace may put a wait before another op than the profile does. */
    if (own->wait_called_ns < 0 || own->wait_called_ns > next->called_ns)
        return -1;
    int64_t from_ns = CR_MIN(own->wait_ready_ns, next->ready_ns);
    bool is_prompt = from_ns - CR_MAX(own->returned_ns, own->ready_ns) <= CR_PROMPT_WAIT_NS;
    return before == index + 1 && is_prompt ? -1 : from_ns;
}

static uint32_t wait_of(const cr_rank_trace *trace, const cr_torch_moment *moments, uint32_t index)
{
    uint32_t recorded = cr_rank_trace_packed(trace)[index].wait_before;
    return moments[index].ends_at_wait && recorded == CR_WAIT_UNKNOWN
               ? first_called_from(moments, index, trace->op_count, moments[index].work_end_ns)
               : recorded;
}

/* Lists the waits between timed ops in the order that the rank came to them, and returns how many. */
static size_t list_waits(const cr_rank_trace *trace, const cr_torch_moment *moments, wait_span *waits)
{
    size_t count = 0;
    for (uint32_t index = 0; index < trace->op_count; index++) {
        const cr_torch_moment *moment = &moments[index];
        uint32_t before = wait_of(trace, moments, index);
        if (before == CR_WAIT_AT_ONCE || before == CR_WAIT_UNKNOWN)
            before = index + 1;
        if (moment->called_ns >= 0 && before < trace->op_count && moments[before].called_ns >= 0)
            waits[count++] =
                (wait_span){before, index, wait_begins(moments, index, before),
                            moment->work_start_ns >= 0 ? moment->work_end_ns : moment->returned_ns};
    }
    qsort(waits, count, sizeof *waits, compare_spans);
    return count;
}

/* Follows the rank through time. */
typedef struct {
    bool is_lost; /* the op before has no times, so the gap has no known start */
    int64_t now_ns;
    int64_t clock_ns; /* how much of the time so far was compute */
} walk;

static void compute_until(walk *at, int64_t time_ns)
{
    if (!at->is_lost)
        at->clock_ns = cr_compute_clock_add(at->clock_ns, time_ns - at->now_ns);
    at->now_ns = CR_MAX(at->now_ns, time_ns);
}

static cr_status set_times(cr_rank_trace *trace, const cr_torch_moment *moments, uint32_t index,
                           int64_t gap_ns, cr_error *error)
{
    const cr_torch_moment *moment = &moments[index];
    cr_trace_op op = cr_rank_trace_op(trace, index);
    op.wait_before = wait_of(trace, moments, index);
    op.recorded.start_ns = moment->called_ns;
    op.recorded.duration_ns = moment->work_start_ns >= 0 ? moment->work_end_ns - moment->work_start_ns : -1;
    op.recorded.gap_ns = gap_ns;
    return cr_rank_trace_set(trace, index, &op, error);
}

/* An op's gap is the time since the op before it was ready, less that spent waiting for ops, which a replay
 * spends again. `issued_ns` has room for the compute clock at each op. */
static cr_status follow_rank(cr_rank_trace *trace, const cr_torch_moment *moments, wait_span *waits,
                             int64_t *issued_ns, cr_error *error)
{
    const wait_span *end = waits + list_waits(trace, moments, waits);
    walk at = {.is_lost = true};
    for (uint32_t index = 0; index < trace->op_count; index++) {
        if (moments[index].called_ns < 0) {
            at = (walk){true, 0, at.clock_ns};
            continue;
        }
        int64_t gap_from_ns = at.clock_ns;
        for (; waits < end && waits->before == index; waits++) {
            compute_until(&at, waits->from_ns);
            CR_TRY(cr_rank_trace_overlap(trace, waits->op, at.clock_ns - issued_ns[waits->op], error));
            at.now_ns = CR_MAX(at.now_ns, waits->until_ns);
        }
        compute_until(&at, moments[index].ready_ns);
        at.is_lost = false;
        issued_ns[index] = at.clock_ns;
        CR_TRY(set_times(trace, moments, index, at.clock_ns - gap_from_ns, error));
    }
    return CR_OK;
}

cr_status cr_torch_apply_times(cr_rank_trace *trace, const cr_torch_moment *moments, cr_error *error)
{
    wait_span *waits = cr_calloc(trace->op_count, sizeof *waits);
    int64_t *issued_ns = cr_calloc(trace->op_count, sizeof *issued_ns);
    cr_status status =
        waits && issued_ns ? follow_rank(trace, moments, waits, issued_ns, error) : cr_out_of_memory(error);
    free(waits);
    free(issued_ns);
    return status;
}

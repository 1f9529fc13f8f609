/* Turns a program's waits into edges between lanes. */
#include "replay/engine/order.h"

#include "schema/memory.h"

#include <stdlib.h>

/* Units are stored plus one, so that 0 is "none" and compares below them all. */
typedef struct {
    cr_plan *plan;
    const uint32_t *waited_at;
    size_t after_count, after_capacity;
    uint32_t *last_on_comm;
    uint32_t last_on_lane[CR_MAX_LANES];
    uint32_t last_gap;
    /* By lane, the latest unit waited for, unless the wait for some other unit implies it. */
    uint32_t frontier[CR_MAX_LANES];
} sweep;

static void note_wait(sweep *state, uint32_t unit)
{
    for (uint32_t lane = 0; lane < state->plan->lane_count; lane++)
        if (state->frontier[lane] && state->waited_at[state->frontier[lane] - 1] <= unit)
            state->frontier[lane] = 0;
    uint32_t *latest = &state->frontier[state->plan->units[unit].lane];
    *latest = CR_MAX(*latest, unit + 1);
}

/* What the program has waited for since unit `since` - 1 began, by lane. */
static void new_waits(const sweep *state, uint32_t since, uint32_t *by_lane)
{
    for (uint32_t lane = 0; lane < state->plan->lane_count; lane++) {
        uint32_t waited = state->frontier[lane];
        by_lane[lane] = waited && state->waited_at[waited - 1] >= since ? waited : 0;
    }
}

static bool append(sweep *state, const uint32_t *by_lane, uint32_t *first, uint32_t *count)
{
    cr_plan *plan = state->plan;
    if (!CR_RESERVE(plan->after, state->after_capacity, state->after_count + plan->lane_count))
        return false;
    *first = (uint32_t)state->after_count;
    for (uint32_t lane = 0; lane < plan->lane_count; lane++)
        if (by_lane[lane])
            plan->after[state->after_count++] = by_lane[lane] - 1;
    *count = (uint32_t)state->after_count - *first;
    return true;
}

static bool order_unit(sweep *state, uint32_t index)
{
    const cr_plan *plan = state->plan;
    cr_unit *unit = &plan->units[index];
    uint32_t by_lane[CR_MAX_LANES] = {0};
    if (unit->gap_ns) {
        new_waits(state, state->last_gap, by_lane);
        state->last_gap = index + 1;
        if (!append(state, by_lane, &unit->first_waited, &unit->waited_count))
            return false;
    }
    new_waits(state, state->last_on_lane[unit->lane], by_lane);
    for (uint32_t i = 0; i < unit->action_count; i++) {
        uint32_t *previous = &state->last_on_comm[plan->actions[unit->first_action + i].comm];
        if (*previous && state->waited_at[*previous - 1] > index) {
            uint32_t lane = plan->units[*previous - 1].lane;
            by_lane[lane] = CR_MAX(by_lane[lane], *previous);
        }
        *previous = index + 1;
    }
    by_lane[unit->lane] = 0;
    state->last_on_lane[unit->lane] = index + 1;
    return append(state, by_lane, &unit->first_after, &unit->after_count);
}

cr_status cr_plan_order(cr_plan *plan, const uint32_t *waited_at, cr_error *error)
{
    sweep state = {plan, waited_at, .last_on_comm = cr_calloc(plan->comm_count, sizeof(uint32_t))};
    /* For each unit, a linked list of those that are waited for just before it. */
    uint32_t *first_waited = cr_calloc((size_t)plan->unit_count + 1, sizeof *first_waited);
    uint32_t *next_waited = cr_calloc(plan->unit_count, sizeof *next_waited);
    bool ok = state.last_on_comm && first_waited && next_waited;
    for (uint32_t unit = 0; ok && unit < plan->unit_count; unit++) {
        for (uint32_t waited = first_waited[unit]; waited; waited = next_waited[waited - 1])
            note_wait(&state, waited - 1);
        ok = order_unit(&state, unit);
        next_waited[unit] = first_waited[waited_at[unit]];
        first_waited[waited_at[unit]] = unit + 1;
    }
    free(state.last_on_comm);
    free(first_waited);
    free(next_waited);
    return ok ? CR_OK : cr_out_of_memory(error);
}

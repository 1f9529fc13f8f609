/* Gives every buffer a place in the arena.
 *
 * A lane runs one unit at a time, so it needs one block. It holds that block for a *spell*: from a unit that
 * finds the lane idle until the program has waited for all that the lane was given. */
#include "replay/engine/order.h"

#include "schema/memory.h"

#include <stdlib.h>

enum {
    ALIGNMENT = 256
};

typedef struct {
    uint64_t offset, bytes;
    uint32_t end; /* the first unit that may take these bytes again */
} spell;

/* Returns the buffer's offset, and moves `cursor` past it and its guards. */
static uint64_t take(uint64_t *cursor, uint64_t bytes)
{
    if (bytes == 0)
        return *cursor;
    uint64_t offset = *cursor + CR_GUARD_BYTES;
    *cursor = (offset + bytes + CR_GUARD_BYTES + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    return offset;
}

static void lay_out(const cr_plan *plan, cr_unit *unit, uint64_t block_offset)
{
    uint64_t cursor = block_offset;
    for (uint32_t i = 0; i < unit->action_count; i++) {
        cr_action *action = &plan->actions[unit->first_action + i];
        uint64_t elem_bytes = cr_dtypes[action->dtype].bytes;
        action->in_offset = take(&cursor, action->in_elems * elem_bytes);
        action->out_offset = cr_kinds[action->kind].in_place ? action->in_offset
                                                             : take(&cursor, action->out_elems * elem_bytes);
    }
    unit->block_offset = block_offset;
    unit->block_bytes = cursor - block_offset;
}

/* Sets `spells[u]` for each unit u that begins one. */
static void measure_spells(const cr_plan *plan, const uint32_t *waited_at, spell *spells)
{
    spell *current[CR_MAX_LANES] = {NULL};
    for (uint32_t index = 0; index < plan->unit_count; index++) {
        cr_unit *unit = &plan->units[index];
        spell **own = &current[unit->lane];
        if (!*own || (*own)->end <= index)
            *own = &spells[index];
        lay_out(plan, unit, 0);
        (*own)->bytes = CR_MAX((*own)->bytes, unit->block_bytes);
        (*own)->end = waited_at[index];
    }
}

static uint64_t first_fit(const spell *held, uint32_t lane_count, uint32_t unit, uint64_t bytes)
{
    uint64_t offset = 0;
    for (bool moved = true; moved;) {
        moved = false;
        for (const spell *other = held; other < held + lane_count; other++)
            if (other->end > unit && other->offset < offset + bytes &&
                offset < other->offset + other->bytes) {
                offset = other->offset + other->bytes;
                moved = true;
            }
    }
    return offset;
}

cr_status cr_plan_place(cr_plan *plan, const uint32_t *waited_at, cr_error *error)
{
    spell *spells = cr_calloc(plan->unit_count, sizeof *spells);
    if (!spells)
        return cr_out_of_memory(error);
    measure_spells(plan, waited_at, spells);
    spell held[CR_MAX_LANES] = {{0}};
    for (uint32_t index = 0; index < plan->unit_count; index++) {
        cr_unit *unit = &plan->units[index];
        spell *own = &held[unit->lane];
        if (own->end <= index) {
            spells[index].offset = first_fit(held, plan->lane_count, index, spells[index].bytes);
            *own = spells[index];
            plan->arena_bytes = CR_MAX(plan->arena_bytes, own->offset + own->bytes);
        }
        lay_out(plan, unit, own->offset);
    }
    free(spells);
    return CR_OK;
}

#include "verify/baseline_layout.h"
#include "verify/verifier_state.h"

#include <stdlib.h>
#include <uthash.h>

enum {
    GUARD_TILE = 0
};

typedef struct {
    cr_pattern_key pattern;
    uint32_t member; /* 0 for a move */
} recipe_key;

typedef struct cr_recipe_entry {
    recipe_key key;
    cr_recipe recipe;
    UT_hash_handle hh;
    uint8_t input_tile[];
} recipe_entry;

static cr_status add_tile(cr_verifier *verifier, cr_tile tile, uint32_t *index, cr_error *error)
{
    if (!CR_RESERVE(verifier->tiles, verifier->tile_capacity, verifier->tile_count + 1))
        return cr_out_of_memory(error);
    *index = (uint32_t)verifier->tile_count;
    verifier->tiles[verifier->tile_count++] = tile;
    return CR_OK;
}

static cr_status add_guard_tile(cr_verifier *verifier, cr_error *error)
{
    /* Without 0x00 and 0xff, which are what stray writes most often hold. */
    for (uint32_t i = 0; i < CR_TILE_ELEMS; i++)
        verifier->guard_tile[i] = (uint8_t)(1 + cr_random(verifier->seed, i) % 254);
    uint32_t index;
    return add_tile(verifier, (cr_tile){verifier->guard_tile, 1}, &index, error);
}

/* NULL unless the baseline is whole, is of this seed and has the key. */
static const cr_baseline_entry *find_expected(const cr_bytes *baseline, uint64_t seed, cr_pattern_key key)
{
    cr_baseline_header header;
    if (baseline->size < sizeof header)
        return NULL;
    memcpy(&header, baseline->data, sizeof header);
    const cr_baseline_entry *entry = (const void *)(baseline->data + sizeof header);
    if (header.seed != seed || header.entry_count > (baseline->size - sizeof header) / sizeof *entry)
        return NULL;
    entry = bsearch(&key, entry, header.entry_count, sizeof *entry, cr_pattern_key_order);
    bool whole = entry && entry->offset <= baseline->size &&
                 baseline->size - entry->offset >= (size_t)CR_TILE_ELEMS * cr_dtypes[key.dtype].bytes;
    return whole ? entry : NULL;
}

static cr_status add_recipe(cr_verifier *verifier, const recipe_key *key, const cr_pattern *pattern,
                            const cr_bytes *baseline, recipe_entry **added, cr_error *error)
{
    const cr_dtype_info *type = &cr_dtypes[key->pattern.dtype];
    const cr_baseline_entry *expected = find_expected(baseline, verifier->seed, key->pattern);
    if (!expected)
        return cr_fail(error, CR_ENVIRONMENT, "the baseline from rank 0 does not fit this rank's %s ops",
                       type->name);
    recipe_entry *entry = cr_calloc(1, sizeof *entry + (size_t)CR_TILE_ELEMS * type->bytes);
    if (!entry)
        return cr_out_of_memory(error);
    entry->key = *key;
    HASH_ADD(hh, verifier->entries, key, sizeof *key, entry);
    if (!entry->hh.tbl) {
        free(entry);
        return cr_out_of_memory(error);
    }
    *added = entry;
    entry->recipe = (cr_recipe){.pattern = *pattern, .tolerance = expected->tolerance};
    cr_pattern_tile(pattern, key->member, entry->input_tile);
    uint32_t *tile = entry->recipe.tile;
    CR_TRY(add_tile(verifier, (cr_tile){entry->input_tile, type->bytes}, &tile[CR_INPUT], error));
    return add_tile(verifier, (cr_tile){baseline->data + expected->offset, type->bytes}, &tile[CR_OUTPUT],
                    error);
}

static cr_status prepare_shape(cr_verifier *verifier, uint32_t index, const cr_bytes *baseline,
                               cr_error *error)
{
    const cr_schedule *schedule = verifier->schedule;
    const cr_shape *shape = &schedule->shapes[index];
    if (verifier->recipes[index] || (!shape->elems && !shape->counts))
        return CR_OK;
    recipe_key key = {.pattern = cr_pattern_key_of(schedule, shape)};
    cr_pattern pattern = cr_pattern_of(key.pattern, verifier->seed);
    if (!pattern.form)
        return CR_OK;
    if (cr_kinds[shape->kind].reduces)
        key.member = cr_group_member(&schedule->groups[shape->group], verifier->rank);
    recipe_entry *entry;
    HASH_FIND(hh, verifier->entries, &key, sizeof key, entry);
    if (!entry)
        CR_TRY(add_recipe(verifier, &key, &pattern, baseline, &entry, error));
    verifier->recipes[index] = &entry->recipe;
    return CR_OK;
}

cr_status cr_verifier_open(const cr_schedule *schedule, uint32_t rank, uint64_t seed,
                           const cr_bytes *baseline, cr_verifier **verifier, cr_error *error)
{
    cr_verifier *self = cr_calloc(1, sizeof *self);
    if (!self)
        return cr_out_of_memory(error);
    self->schedule = schedule;
    self->rank = rank;
    self->seed = seed;
    self->recipes = cr_calloc(schedule->shape_count, sizeof(const cr_recipe *));
    cr_status status = self->recipes ? add_guard_tile(self, error) : cr_out_of_memory(error);
    const cr_program *program = &schedule->programs[rank];
    for (uint32_t index = 0; status == CR_OK && index < program->call_count; index++)
        status = prepare_shape(self, program->calls[index].shape, baseline, error);
    if (status == CR_OK)
        *verifier = self;
    else
        cr_verifier_close(self);
    return status;
}

void cr_verifier_close(cr_verifier *verifier)
{
    if (!verifier)
        return;
    recipe_entry *entry = verifier->entries;
    HASH_CLEAR(hh, verifier->entries);
    while (entry) {
        recipe_entry *next = entry->hh.next;
        free(entry);
        entry = next;
    }
    free(verifier->recipes);
    free(verifier->tiles);
    free(verifier);
}

const cr_tile *cr_verifier_tiles(const cr_verifier *verifier, uint32_t *count)
{
    *count = (uint32_t)verifier->tile_count;
    return verifier->tiles;
}

static cr_status append(cr_span_list *list, cr_span span, cr_error *error)
{
    if (!CR_RESERVE(list->spans, list->capacity, list->count + 1))
        return cr_out_of_memory(error);
    list->spans[list->count++] = span;
    return CR_OK;
}

/* Lays `span` over a side from its offset on: once if the shards are even, else once for each. */
static cr_status append_side(cr_span_list *list, const cr_part *part, cr_side side, cr_span span,
                             cr_error *error)
{
    uint32_t count = cr_part_shard_count(part, side);
    span.shards = part->shape->counts ? 1 : count;
    for (uint32_t index = 0; index < count; index += span.shards) {
        cr_shard shard = cr_part_shard(part, side, index);
        if (shard.elems == 0)
            continue;
        span.shard_elems = shard.elems;
        span.phase = cr_part_phase(part, shard.from, shard.to);
        if (span.shards > 1) {
            cr_shard next = cr_part_shard(part, side, 1);
            uint32_t next_phase = cr_part_phase(part, next.from, next.to);
            span.phase_step = (next_phase + CR_TILE_ELEMS - span.phase) % CR_TILE_ELEMS;
        }
        CR_TRY(append(list, span, error));
        span.offset += shard.elems * part->elem_bytes;
    }
    return CR_OK;
}

static cr_status append_guards(cr_span_list *fills, cr_span_list *checks, const cr_part *part, cr_side side,
                               uint64_t offset, cr_error *error)
{
    for (int after = 0; after < 2 && part->elems[side]; after++) {
        cr_span guard = cr_part_guard(part, side, after);
        guard.offset = after ? offset + part->elems[side] * part->elem_bytes : offset - CR_GUARD_BYTES;
        guard.tile = GUARD_TILE;
        guard.tag = CR_IN_GUARD | (side == CR_INPUT ? CR_TAG_INPUT_GUARD : 0);
        CR_TRY(append(fills, guard, error));
        CR_TRY(append(checks, guard, error));
    }
    return CR_OK;
}

cr_status cr_verifier_spans(const cr_verifier *verifier, const cr_placed_call *call, cr_span_list *fills,
                            cr_span_list *checks, cr_error *error)
{
    cr_part part = cr_part_of(verifier->schedule, verifier->rank, call->index, verifier->seed, call->pass);
    const cr_recipe *recipe = cr_verifier_recipe(verifier, &part);
    if (!recipe)
        return CR_OK;
    cr_span input = {.offset = call->in_offset, .tile = recipe->tile[CR_INPUT], .tag = CR_IN_INPUT};
    cr_span output = {.offset = call->out_offset, .tile = recipe->tile[CR_OUTPUT], .tag = CR_IN_OUTPUT};
    cr_span poison = output;
    poison.flip = cr_poison_flip(part.member, part.elem_bytes);
    output.tolerance = recipe->tolerance;

    /* The output's checks come first, so that they are the first to keep evidence. */
    CR_TRY(append_side(fills, &part, CR_INPUT, input, error));
    CR_TRY(append_side(checks, &part, CR_OUTPUT, output, error));
    CR_TRY(append_guards(fills, checks, &part, CR_OUTPUT, call->out_offset, error));
    if (cr_part_overwrites_input(&part))
        return CR_OK;
    CR_TRY(append_side(fills, &part, CR_OUTPUT, poison, error));
    CR_TRY(append_side(checks, &part, CR_INPUT, input, error));
    return append_guards(fills, checks, &part, CR_INPUT, call->in_offset, error);
}

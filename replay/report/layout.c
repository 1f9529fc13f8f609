#include "replay/report/layout.h"

#include "schema/statistics.h"

#include <math.h>
#include <stdlib.h>
#include <xxhash.h>

/* An item before it has a class. */
typedef struct {
    cr_class_key key;
    uint64_t moved_bytes;
} item_kind;

typedef struct {
    const cr_schedule *schedule;
    cr_layout *layout;
    item_kind *of_shape, *of_item;
    uint64_t *shape_hashes;
    uint32_t *order; /* items, by class */
    uint32_t *place; /* by item, in that order */
    double *scratch;
    size_t class_capacity;
} builder;

bool cr_class_waits_for_all(const cr_class_key *key)
{
    /* Libraries return at once from a collective without elements. */
    return cr_kinds[key->kind].waits_for_all && !key->uneven && (key->bytes || key->kind == CR_BARRIER);
}

int cr_class_key_compare(const cr_class_key *a, const cr_class_key *b)
{
    const uint64_t pairs[][2] = {{a->bytes, b->bytes},   {a->kind, b->kind},
                                 {a->dtype, b->dtype},   {a->redop, b->redop},
                                 {a->stride, b->stride}, {a->group_size, b->group_size},
                                 {a->uneven, b->uneven}, {a->batch, b->batch}};
    for (size_t i = 0; i < CR_COUNT_OF(pairs); i++)
        if (pairs[i][0] != pairs[i][1])
            return pairs[i][0] < pairs[i][1] ? -1 : 1;
    return 0;
}

static uint32_t group_stride(const cr_group *group)
{
    uint32_t least = UINT32_MAX, most = 0;
    for (uint32_t member = 0; member < group->size; member++) {
        least = CR_MIN(least, group->ranks[member]);
        most = CR_MAX(most, group->ranks[member]);
    }
    uint32_t stride = group->size > 1 ? (most - least) / (group->size - 1) : 1;
    if (stride == 0 || most - least != stride * (group->size - 1))
        return 0;
    for (uint32_t member = 0; member < group->size; member++)
        if ((group->ranks[member] - least) % stride)
            return 0;
    return stride;
}

static item_kind describe_shape(const cr_schedule *schedule, const cr_shape *shape, uint32_t stride)
{
    const cr_group *group = &schedule->groups[shape->group];
    uint64_t in_elems = cr_shape_in_elems(schedule, shape, shape->kind, shape->root);
    if (shape->counts && cr_kinds[shape->kind].output != CR_HOLDS_OWN_SHARD)
        for (uint32_t member = 0; member < group->size; member++) {
            uint64_t elems = cr_shape_in_elems(schedule, shape, shape->kind, member);
            in_elems = CR_MAX(in_elems, elems);
        }
    bool gathers = cr_kinds[shape->kind].input == CR_HOLDS_OWN_SHARD;
    uint64_t moved_elems = gathers ? cr_shape_out_elems(schedule, shape, shape->kind, shape->root) : in_elems;
    if (shape->kind == CR_SEND)
        stride = (uint32_t)abs((int)group->ranks[shape->root] - (int)group->ranks[shape->peer]);
    uint64_t bytes = cr_dtypes[shape->dtype].bytes;
    return (item_kind){{in_elems * bytes, shape->kind, shape->dtype, shape->redop, group->size, stride,
                        shape->counts != NULL, false},
                       moved_elems * bytes};
}

static uint64_t hash_shape(const cr_shape *shape, uint32_t size, uint64_t group_hash)
{
    size_t counts = !shape->counts ? 0 : shape->kind == CR_ALL_TO_ALL ? (size_t)size * size : size;
    const uint64_t fields[] = {shape->kind,
                               shape->dtype,
                               shape->redop,
                               shape->root,
                               shape->peer,
                               shape->elems,
                               XXH3_64bits(shape->counts, counts * sizeof *shape->counts)};
    return XXH3_64bits_withSeed(fields, sizeof fields, group_hash);
}

static cr_status describe_shapes(builder *build, cr_error *error)
{
    const cr_schedule *schedule = build->schedule;
    struct {
        uint64_t hash;
        uint32_t stride;
    } *groups = cr_calloc(schedule->group_count, sizeof *groups);
    if (!groups)
        return cr_out_of_memory(error);
    for (uint32_t i = 0; i < schedule->group_count; i++) {
        const cr_group *group = &schedule->groups[i];
        groups[i].hash = XXH3_64bits(group->ranks, group->size * sizeof *group->ranks);
        groups[i].stride = group_stride(group);
    }
    for (uint32_t i = 0; i < schedule->shape_count; i++) {
        const cr_shape *shape = &schedule->shapes[i];
        build->of_shape[i] = describe_shape(schedule, shape, groups[shape->group].stride);
        build->shape_hashes[i] =
            hash_shape(shape, schedule->groups[shape->group].size, groups[shape->group].hash);
    }
    free(groups);
    return CR_OK;
}

/* Leaves out the numbers of ops, shapes and groups, which depend on the reader and not on the job. */
static uint64_t fingerprint(const builder *build)
{
    uint64_t hash = 0;
    for (uint32_t rank = 0; rank < build->schedule->world_size; rank++) {
        const cr_program *program = &build->schedule->programs[rank];
        hash = XXH3_64bits_withSeed(&program->call_count, sizeof program->call_count, hash);
        for (uint32_t index = 0; index < program->call_count; index++) {
            const cr_call *call = &program->calls[index];
            const uint64_t fields[] = {build->shape_hashes[call->shape],
                                       (uint64_t)call->wait_before << 32 | (uint64_t)call->stream << 16 |
                                           (uint64_t)call->kind << 8 |
                                           (call->flags & CR_CALL_BATCHED_WITH_NEXT)};
            hash = XXH3_64bits_withSeed(fields, sizeof fields, hash);
        }
    }
    return hash;
}

static uint32_t first_op_of_set(uint32_t *parent, uint32_t op)
{
    while (parent[op] != op) {
        parent[op] = parent[parent[op]];
        op = parent[op];
    }
    return op;
}

/* Ops that share a batch on any rank are one item. */
static void number_items(const cr_schedule *schedule, cr_layout *layout)
{
    uint32_t *parent = layout->item_of_op;
    for (uint32_t op = 0; op < schedule->op_count; op++)
        parent[op] = op;
    for (uint32_t rank = 0; rank < schedule->world_size; rank++) {
        const cr_program *program = &schedule->programs[rank];
        for (uint32_t index = 1; index < program->call_count; index++)
            if (program->calls[index - 1].flags & CR_CALL_BATCHED_WITH_NEXT) {
                uint32_t a = first_op_of_set(parent, program->calls[index - 1].op);
                uint32_t b = first_op_of_set(parent, program->calls[index].op);
                parent[CR_MAX(a, b)] = CR_MIN(a, b);
            }
    }
    /* A parent is an earlier op, whose entry holds its item by now. */
    for (uint32_t op = 0; op < schedule->op_count; op++)
        parent[op] = parent[op] == op ? layout->item_count++ : parent[parent[op]];
}

static void describe_unit(builder *build, uint32_t rank, uint32_t first, uint32_t end)
{
    const cr_program *program = &build->schedule->programs[rank];
    uint32_t number = build->layout->item_of_op[program->calls[first].op];
    cr_item *item = &build->layout->items[number];
    item_kind *kind = &build->of_item[number];
    uint64_t sent_bytes = 0, received_bytes = 0;
    for (uint32_t index = first; index < end; index++) {
        const cr_call *call = &program->calls[index];
        const item_kind *own = &build->of_shape[call->shape];
        if (item->rank == CR_NONE) {
            *kind = *own;
            item->rank = rank;
            item->index = index;
            item->group = build->schedule->shapes[call->shape].group;
        }
        item->op = CR_MIN(item->op, call->op);
        kind->key.stride = CR_MIN(kind->key.stride, own->key.stride);
        *(call->kind == CR_RECV ? &received_bytes : &sent_bytes) += own->key.bytes;
        if (program->recorded && program->recorded[index].duration_ns >= 0)
            item->recorded_ns = fmax(item->recorded_ns, (double)program->recorded[index].duration_ns);
    }
    kind->key.batch |= end - first > 1;
    if (kind->key.kind == CR_SEND)
        kind->moved_bytes = kind->key.bytes = CR_MAX(kind->key.bytes, CR_MAX(sent_bytes, received_bytes));
}

static void describe_items(builder *build)
{
    for (uint32_t i = 0; i < build->layout->item_count; i++)
        build->layout->items[i] =
            (cr_item){CR_NONE, CR_NONE, 0, CR_NONE, 0, CR_NONE, NAN, NAN, NAN, NAN, NAN, NAN, NAN};
    for (uint32_t rank = 0; rank < build->schedule->world_size; rank++) {
        const cr_program *program = &build->schedule->programs[rank];
        for (uint32_t first = 0, end; first < program->call_count; first = end) {
            end = cr_program_batch_end(program, first);
            describe_unit(build, rank, first, end);
        }
    }
}

static int compare_items(const void *a, const void *b, void *kinds)
{
    uint32_t left = *(const uint32_t *)a, right = *(const uint32_t *)b;
    int order = cr_class_key_compare(&((item_kind *)kinds)[left].key, &((item_kind *)kinds)[right].key);
    return order ? order : (left > right) - (left < right);
}

/* Makes the class of the items that stand from `start` on in the order. */
static cr_status add_class(builder *build, uint32_t start, cr_error *error)
{
    cr_layout *layout = build->layout;
    if (!CR_RESERVE(layout->classes, build->class_capacity, (size_t)layout->class_count + 1))
        return cr_out_of_memory(error);
    cr_class class = {.key = build->of_item[build->order[start]].key, .rank_ns = NAN};
    size_t recorded_count = 0;
    for (uint32_t at = start; at < layout->item_count; at++, class.count++) {
        const item_kind *kind = &build->of_item[build->order[at]];
        cr_item *item = &layout->items[build->order[at]];
        if (cr_class_key_compare(&kind->key, &class.key))
            break;
        item->class_index = layout->class_count;
        class.moved_bytes += (double)kind->moved_bytes;
        if (!isnan(item->recorded_ns))
            build->scratch[recorded_count++] = item->recorded_ns;
    }
    class.moved_bytes /= class.count;
    class.recorded_ns = cr_quantile(build->scratch, recorded_count, 0.5);
    layout->classes[layout->class_count++] = class;
    return CR_OK;
}

static cr_status find_classes(builder *build, cr_error *error)
{
    cr_layout *layout = build->layout;
    for (uint32_t i = 0; i < layout->item_count; i++)
        build->order[i] = i;
    qsort_r(build->order, layout->item_count, sizeof *build->order, compare_items, build->of_item);
    for (uint32_t at = 0; at < layout->item_count; at++)
        build->place[build->order[at]] = at;
    for (uint32_t i = 0; i < layout->item_count; i++)
        if (layout->items[i].class_index == CR_NONE)
            CR_TRY(add_class(build, build->place[i], error));
    return CR_OK;
}

cr_status cr_layout_build(const cr_schedule *schedule, cr_layout *layout, cr_error *error)
{
    *layout = (cr_layout){.item_of_op = cr_calloc(schedule->op_count, sizeof *layout->item_of_op)};
    if (!layout->item_of_op)
        return cr_out_of_memory(error);
    number_items(schedule, layout);
    layout->items = cr_calloc(layout->item_count, sizeof *layout->items);
    builder build = {
        .schedule = schedule,
        .layout = layout,
        .of_shape = cr_calloc(schedule->shape_count, sizeof *build.of_shape),
        .of_item = cr_calloc(layout->item_count, sizeof *build.of_item),
        .shape_hashes = cr_calloc(schedule->shape_count, sizeof *build.shape_hashes),
        .order = cr_calloc(layout->item_count, sizeof *build.order),
        .place = cr_calloc(layout->item_count, sizeof *build.place),
        .scratch = cr_calloc(layout->item_count, sizeof *build.scratch),
    };
    cr_status status = layout->items && build.of_shape && build.of_item && build.shape_hashes &&
                               build.order && build.place && build.scratch
                           ? describe_shapes(&build, error)
                           : cr_out_of_memory(error);
    if (status == CR_OK) {
        layout->fingerprint = fingerprint(&build);
        describe_items(&build);
        status = find_classes(&build, error);
    }
    free(build.of_shape);
    free(build.of_item);
    free(build.shape_hashes);
    free(build.order);
    free(build.place);
    free(build.scratch);
    return status;
}

void cr_layout_free(cr_layout *layout)
{
    free(layout->classes);
    free(layout->items);
    free(layout->item_of_op);
    *layout = (cr_layout){0};
}

#include "parser/formats/chakra/wire.h"

#include <stdalign.h>
#include <stdlib.h>

size_t cr_varint_read(cr_view bytes, uint64_t *number)
{
    *number = 0;
    for (size_t i = 0; i < CR_MIN(bytes.size, CR_VARINT_BYTES); i++) {
        *number |= (uint64_t)(bytes.data[i] & 0x7f) << (7 * i);
        if (bytes.data[i] < 0x80)
            return i + 1;
    }
    return 0;
}

static bool skip(cr_view *bytes, uint64_t count)
{
    if (count > bytes->size)
        return false;
    *bytes = (cr_view){bytes->data + count, bytes->size - count};
    return true;
}

static bool skip_varint(cr_view *bytes, uint64_t *number)
{
    size_t size = cr_varint_read(*bytes, number);
    return size && skip(bytes, size);
}

cr_wire_fields cr_wire_survey(cr_view message)
{
    cr_wire_fields fields = {0};
    while (message.size && !fields.is_malformed && !fields.is_cut) {
        uint64_t key, value;
        if (!skip_varint(&message, &key)) {
            fields.is_cut = true;
            break;
        }
        uint32_t bit = key >> 3 < 32 ? UINT32_C(1) << (key >> 3) : 0;
        switch (key >> 3 ? key & 7 : 7) {
        case PROTOBUF_C_WIRE_TYPE_VARINT:
            fields.varints |= bit;
            fields.is_cut = !skip_varint(&message, &value);
            break;
        case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED:
            fields.delimited |= bit;
            fields.is_cut = !skip_varint(&message, &value) || !skip(&message, value);
            break;
        case PROTOBUF_C_WIRE_TYPE_64BIT:
            fields.is_cut = !skip(&message, 8);
            break;
        case PROTOBUF_C_WIRE_TYPE_32BIT:
            fields.is_cut = !skip(&message, 4);
            break;
        default:
            fields.is_malformed = true;
        }
    }
    return fields;
}

struct cr_wire_block {
    struct cr_wire_block *older;
    size_t size;
    alignas(max_align_t) uint8_t bytes[];
};

enum {
    LEAST_BLOCK_BYTES = 64 << 10,
    /* A small message can unpack into many times its size. Past this it counts as malformed. */
    MOST_ARENA_BYTES = 256 << 20,
};

static void *allocate(void *context, size_t size)
{
    cr_wire_arena *arena = context;
    if (size > MOST_ARENA_BYTES)
        return NULL;
    size = (size + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    if (!arena->newest || size > arena->newest->size - arena->used) {
        size_t block_bytes = CR_MAX(size, CR_MAX(arena->total / 2, LEAST_BLOCK_BYTES));
        if (arena->total + block_bytes > MOST_ARENA_BYTES)
            return NULL;
        struct cr_wire_block *block = malloc(sizeof *block + block_bytes);
        arena->is_exhausted = !block;
        if (!block)
            return NULL;
        block->older = arena->newest;
        block->size = block_bytes;
        arena->newest = block;
        arena->used = 0;
        arena->total += block_bytes;
    }
    arena->used += size;
    return arena->newest->bytes + arena->used - size;
}

static void keep(void *context, void *pointer)
{
    (void)context;
    (void)pointer;
}

void *cr_wire_unpack(cr_wire_arena *arena, const ProtobufCMessageDescriptor *type, const uint8_t *data,
                     size_t size)
{
    arena->allocator = (ProtobufCAllocator){allocate, keep, arena};
    return protobuf_c_message_unpack(type, &arena->allocator, size, data);
}

void cr_wire_arena_reset(cr_wire_arena *arena)
{
    arena->used = 0;
    if (arena->newest && arena->newest->older)
        cr_wire_arena_free(arena);
}

void cr_wire_arena_free(cr_wire_arena *arena)
{
    while (arena->newest) {
        struct cr_wire_block *older = arena->newest->older;
        free(arena->newest);
        arena->newest = older;
    }
    *arena = (cr_wire_arena){0};
}

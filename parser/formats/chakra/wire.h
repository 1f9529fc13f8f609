/* What reading Chakra's protobuf needs beside protobuf-c: the framing of messages, a glance at a message
 * whose type is not yet known, and memory that is reused for each. */
#ifndef CR_PARSER_FORMATS_CHAKRA_WIRE_H
#define CR_PARSER_FORMATS_CHAKRA_WIRE_H

#include "parser/input/stream.h"

#include <protobuf-c/protobuf-c.h>

#define CR_VARINT_BYTES 10

/* The bytes that the varint takes; 0 if `bytes` ends inside it, or it is too long. */
size_t cr_varint_read(cr_view bytes, uint64_t *number);

/* A bit for each field below 32 that a message has, by how it is encoded. */
typedef struct {
    uint32_t varints, delimited;
    bool is_malformed;
    bool is_cut; /* the bytes end inside a field */
} cr_wire_fields;

cr_wire_fields cr_wire_survey(cr_view message);

/* All zeros is empty. */
typedef struct {
    ProtobufCAllocator allocator;
    struct cr_wire_block *newest;
    size_t used, total;
    bool is_exhausted; /* the system had no memory */
} cr_wire_arena;

/* The message lasts until the arena is reset. NULL if it is malformed, or memory ran out. */
void *cr_wire_unpack(cr_wire_arena *arena, const ProtobufCMessageDescriptor *type, const uint8_t *data,
                     size_t size);
void cr_wire_arena_reset(cr_wire_arena *arena);
void cr_wire_arena_free(cr_wire_arena *arena);

#endif

/* Checksums would stop nearly every mutant of our own files at the envelope. So most mutations change one
 * part's plain bytes, and wrap the parts anew. */
#include "fuzz.h"
#include "schema/container.h"

#include <string.h>

enum {
    ENVELOPE_SHARE = 16, /* one mutation in this many is of the file as it is */
    PART_GROWTH_BYTES = 256,
};

static cr_status mutate_part(cr_container *file, unsigned seed, cr_container_writer *writer, cr_error *error)
{
    cr_bytes plain = {0};
    cr_status status = CR_OK;
    /* The first part says how to read the others, and gets half of the attention. */
    uint32_t chosen = seed % 2 ? 0 : seed / 2 % file->part_count;
    for (uint32_t part = 0; part < file->part_count && status == CR_OK; part++) {
        status = cr_container_read(file, part, &plain, error);
        if (status == CR_OK && part == chosen &&
            CR_RESERVE(plain.data, plain.capacity, plain.size + PART_GROWTH_BYTES))
            plain.size = LLVMFuzzerMutate(plain.data, plain.size, plain.size + PART_GROWTH_BYTES);
        if (status == CR_OK)
            status = cr_container_add(writer, plain.data, plain.size, error);
    }
    cr_bytes_free(&plain);
    return status;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed)
{
    if (size < CR_CONTAINER_MAGIC_BYTES || seed % ENVELOPE_SHARE == 0)
        return LLVMFuzzerMutate(data, size, room);
    char kind[CR_CONTAINER_MAGIC_BYTES / 2 + 1] = "";
    memcpy(kind, data + sizeof kind - 1, sizeof kind - 1);
    cr_error error;
    cr_container file;
    cr_container_writer writer = {0};
    cr_bytes out = {0};
    bool wrapped =
        cr_container_open(&file, &(cr_container_type){kind, UINT32_MAX}, data, size, &error) == CR_OK &&
        file.part_count && mutate_part(&file, seed / ENVELOPE_SHARE, &writer, &error) == CR_OK &&
        cr_container_finish(&writer, &(cr_container_type){kind, file.version}, &out, &error) == CR_OK &&
        out.size <= room;
    cr_container_close(&file);
    cr_container_writer_free(&writer);
    if (wrapped)
        memcpy(data, out.data, out.size);
    size = wrapped ? out.size : LLVMFuzzerMutate(data, size, room);
    cr_bytes_free(&out);
    return size;
}

/* Our own schedule file. */
#include "parser/formats/format.h"
#include "schema/container.h"
#include "schema/schedule_codec.h"
#include "schema/schedule_file.h"

#include <string.h>

/* A results file beside a schedule is none of this format's. */
static bool sniff(cr_view head)
{
    size_t kind_bytes = strlen(cr_schedule_file_type.kind);
    return head.size >= CR_CONTAINER_MAGIC_BYTES && cr_container_has_magic(head.data, head.size) &&
           memcmp(head.data + CR_CONTAINER_MAGIC_BYTES - kind_bytes, cr_schedule_file_type.kind,
                  kind_bytes) == 0;
}

static cr_status read_file(cr_source *source, cr_error *error)
{
    cr_bytes content = {0};
    cr_status status = cr_stream_read_all(source->stream, CR_MAX_CONTAINER_BYTES, &content, error);
    if (status == CR_OK)
        status = cr_schedule_decode(content.data, content.size, &source->schedule, error);
    cr_bytes_free(&content);
    return status;
}

const cr_format cr_format_schedule = {.name = "schedule", .sniff = sniff, .read = read_file, .yields = true};

#include "parser/input/lines.h"

#include <string.h>

cr_status cr_lines_next(cr_lines *lines, cr_error *error)
{
    cr_view view;
    const uint8_t *line_end;
    for (size_t searched = 0;; searched = view.size) {
        CR_TRY(cr_stream_peek(lines->stream, searched + 1, &view, error));
        view.size = CR_MIN(view.size, CR_MAX_LINE_BYTES);
        line_end = memchr(view.data + searched, '\n', view.size - searched);
        if (line_end || view.size == searched)
            break;
    }
    lines->text = view.size ? (const char *)view.data : NULL;
    lines->size = line_end ? (size_t)(line_end - view.data) : view.size;
    if (!lines->text)
        return CR_OK;
    lines->number += !lines->open;
    lines->open = !line_end;
    cr_stream_skip(lines->stream, lines->size + !lines->open);
    while (lines->size && lines->text[lines->size - 1] == '\r')
        lines->size--;
    return CR_OK;
}

/* A stream as lines of text. */
#ifndef CR_PARSER_INPUT_LINES_H
#define CR_PARSER_INPUT_LINES_H

#include "parser/input/stream.h"

#define CR_MAX_LINE_BYTES ((size_t)1 << 20)

/* Start with {.stream = stream}. There is nothing to release. */
typedef struct {
    cr_stream *stream;
    /* The current line, without its LF or CRLF. It has no final NUL, may hold NULs, and lasts until the next
     * call. NULL after the last line. */
    const char *text;
    size_t size;
    uint64_t number; /* from 1 */
    bool open;       /* no line end follows: the content stops, or a line past the limit goes on next time */
} cr_lines;

cr_status cr_lines_next(cr_lines *lines, cr_error *error);

#endif

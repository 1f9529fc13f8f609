/* Rewrites one JSON value that a careless serialiser broke. Valid JSON keeps its meaning. */
#ifndef CR_PARSER_INPUT_JSON_MEND_H
#define CR_PARSER_INPUT_JSON_MEND_H

#include "parser/input/stream.h"

typedef struct {
    bool done;    /* a whole value was read */
    bool changed; /* it needed mending */
    bool starved; /* the end of the text was reached, so more text could give another answer */
    bool too_deep;
    size_t used; /* the bytes of the value, or those before the point of failure */
} cr_mending;

/* Replaces the content of `out`. It fails only for lack of memory. */
cr_status cr_json_mend(cr_view text, cr_bytes *out, cr_mending *result, cr_error *error);

#endif

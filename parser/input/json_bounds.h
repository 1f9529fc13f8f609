/* Finds where a JSON object ends, by counting the braces outside its strings. */
#ifndef CR_PARSER_INPUT_JSON_BOUNDS_H
#define CR_PARSER_INPUT_JSON_BOUNDS_H

#include "parser/input/stream.h"

typedef enum {
    CR_BOUNDS_FOUND,
    CR_BOUNDS_OPEN,    /* the text ends first */
    CR_BOUNDS_SUSPECT, /* a quote or brace stands where JSON allows none, so the count cannot be trusted */
} cr_bounds;

/* `text` starts with '{' and has a view's padding. `*size` is set when the end is found. */
typedef cr_bounds cr_json_bounds_finder(cr_view text, size_t *size);

cr_json_bounds_finder cr_json_bounds_portable;

/* The fastest one that this processor runs. All give the same answers. */
cr_json_bounds_finder *cr_json_bounds_best(void);

static inline bool cr_json_is_space(int byte)
{
    return byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t';
}

#endif

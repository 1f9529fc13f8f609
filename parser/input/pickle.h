/* Reads a Python pickle of plain data: dicts, lists, tuples, strings, numbers, booleans and None.
 * Nothing is imported, called or built, and an opcode that would do so is refused. */
#ifndef CR_PARSER_INPUT_PICKLE_H
#define CR_PARSER_INPUT_PICKLE_H

#include "parser/input/stream.h"

#define CR_MAX_PICKLE_BYTES ((size_t)256 << 20)
#define CR_MAX_PICKLE_VALUES (UINT32_C(1) << 24)

/* Whether the content starts as a pickle of protocol 2 to 5 does. */
bool cr_pickle_sniff(cr_view head);

/* Appends the data to `json`, without any dict's member `left_out`. If the pickle stops early, `*truncated`
 * is set, and the text holds the whole values of the outer two levels. */
cr_status cr_pickle_to_json(cr_view pickle, const char *left_out, cr_bytes *json, bool *truncated,
                            cr_error *error);

#endif

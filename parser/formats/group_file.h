/* Groups by name, as simulators keep them beside a Chakra trace: {"1": [0, 1], "2": [2, 3]}. */
#ifndef CR_PARSER_FORMATS_GROUP_FILE_H
#define CR_PARSER_FORMATS_GROUP_FILE_H

#include "parser/group_table.h"
#include "parser/input/stream.h"

#include <json-c/json.h>

bool cr_group_file_sniff(cr_view head);
cr_status cr_group_file_parse(const char *text, size_t size, cr_group_table *table, cr_error *error);

/* Adds a group whose members are an array, or one inside a string. Where the list is empty or cut short,
 * the group is known by `size` alone, which may be 0. */
cr_status cr_group_from_json(cr_group_table *table, const char *name, json_object *ranks, uint32_t size,
                             uint32_t *index, cr_error *error);

#endif

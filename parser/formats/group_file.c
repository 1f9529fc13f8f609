#include "parser/formats/group_file.h"

#include "parser/input/json_bounds.h"
#include "parser/input/json_scan.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* The point of "3.0", as a table of floats is saved. */
static bool is_whole_fraction(cr_view text, size_t point)
{
    return point + 2 < text.size && text.data[point + 1] == '0' && !isdigit(text.data[point + 2]);
}

bool cr_group_file_sniff(cr_view head)
{
    bool in_key = false, in_list = false, has_rank = false;
    for (size_t at = 0; at < head.size; at++) {
        uint8_t byte = head.data[at];
        if (byte == '"' && !in_list)
            in_key = !in_key;
        else if (in_key || byte == ',' || cr_json_is_space(byte))
            continue;
        else if (byte == (in_list ? ']' : '['))
            in_list = !in_list;
        else if (in_list ? !isdigit(byte) && byte != '"' && !(byte == '.' && is_whole_fraction(head, at))
                         : byte != '{' && byte != ':' && byte != '}')
            return false;
        else
            has_rank |= in_list;
    }
    return has_rank && cr_json_head_start(head) == '{';
}

static cr_status add_listed(cr_group_table *table, const char *name, const cr_json_list *list,
                            uint32_t *index, cr_error *error)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i] >= CR_MAX_RANKS || i >= CR_MAX_RANKS)
            return cr_fail(error, CR_BAD_INPUT, "more ranks than the limit of %" PRIu32, CR_MAX_RANKS);
    uint32_t *ranks = cr_calloc(list->count, sizeof *ranks);
    if (!ranks)
        return cr_out_of_memory(error);
    for (size_t i = 0; i < list->count; i++)
        ranks[i] = (uint32_t)list->items[i];
    cr_status status = cr_group_table_add(table, name, ranks, (uint32_t)list->count, index, error);
    free(ranks);
    return status;
}

cr_status cr_group_from_json(cr_group_table *table, const char *name, json_object *ranks, uint32_t size,
                             uint32_t *index, cr_error *error)
{
    cr_json_list list;
    cr_status status = cr_json_read_list(ranks, &list, error);
    if (status == CR_OK)
        status = list.count && !list.cut ? add_listed(table, name, &list, index, error)
                                         : cr_group_table_add(table, name, NULL, size, index, error);
    free(list.items);
    if (status == CR_BAD_INPUT)
        cr_error_prefix(error, "group %.100s", name);
    return status;
}

static cr_status add_groups(json_object *groups, cr_group_table *table, cr_error *error)
{
    if (!json_object_is_type(groups, json_type_object))
        return cr_fail(error, CR_BAD_INPUT, "groups must be written like {\"1\": [0, 1], \"2\": [2, 3]}");
    struct json_object_iterator at = json_object_iter_begin(groups), end = json_object_iter_end(groups);
    for (uint32_t index; !json_object_iter_equal(&at, &end); json_object_iter_next(&at))
        CR_TRY(cr_group_from_json(table, json_object_iter_peek_name(&at), json_object_iter_peek_value(&at), 0,
                                  &index, error));
    return CR_OK;
}

cr_status cr_group_file_parse(const char *text, size_t size, cr_group_table *table, cr_error *error)
{
    json_object *groups;
    CR_TRY(cr_json_parse(text, size, &groups, error));
    cr_status status = add_groups(groups, table, error);
    json_object_put(groups);
    return status;
}

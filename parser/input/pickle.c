#include "parser/input/pickle.h"

#include "parser/input/json_fields.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef enum {
    /* These make a value. */
    TEXT = 1,
    UNSIGNED,
    SIGNED,
    DOUBLE,
    LITERAL,
    LIST,
    DICT,
    /* These act on the stack. */
    TUPLE,
    FILL,
    MARK,
    REMEMBER,
    RECALL,
    IGNORE,
    STOP,
} action;

enum {
    TO_MARK = UINT8_MAX,
    /* How many times its own size a pickle may come to as JSON. Shared keys make it about ten. */
    GROWTH = 32,
};

static const struct {
    uint8_t action;
    uint8_t operand_bytes;
    bool counted;  /* the operand is the length of the bytes that follow it */
    uint8_t items; /* taken from the stack */
    const char *literal;
} opcodes[256] = {
    [0x58] = {.action = TEXT, .operand_bytes = 4, .counted = true},
    [0x8c] = {.action = TEXT, .operand_bytes = 1, .counted = true},
    [0x4b] = {.action = UNSIGNED, .operand_bytes = 1},
    [0x4d] = {.action = UNSIGNED, .operand_bytes = 2},
    [0x4a] = {.action = SIGNED, .operand_bytes = 4},
    [0x8a] = {.action = SIGNED, .operand_bytes = 1, .counted = true},
    [0x47] = {.action = DOUBLE, .operand_bytes = 8},
    [0x4e] = {.action = LITERAL, .literal = "null"},
    [0x88] = {.action = LITERAL, .literal = "true"},
    [0x89] = {.action = LITERAL, .literal = "false"},
    [0x5d] = {.action = LIST},
    [0x7d] = {.action = DICT},
    [0x29] = {.action = TUPLE, .items = 0},
    [0x85] = {.action = TUPLE, .items = 1},
    [0x86] = {.action = TUPLE, .items = 2},
    [0x87] = {.action = TUPLE, .items = 3},
    [0x74] = {.action = TUPLE, .items = TO_MARK},
    [0x61] = {.action = FILL, .items = 1},
    [0x73] = {.action = FILL, .items = 2},
    [0x65] = {.action = FILL, .items = TO_MARK},
    [0x75] = {.action = FILL, .items = TO_MARK},
    [0x28] = {.action = MARK},
    [0x94] = {.action = REMEMBER, .operand_bytes = 0},
    [0x71] = {.action = REMEMBER, .operand_bytes = 1},
    [0x72] = {.action = REMEMBER, .operand_bytes = 4},
    [0x68] = {.action = RECALL, .operand_bytes = 1},
    [0x6a] = {.action = RECALL, .operand_bytes = 4},
    [0x80] = {.action = IGNORE, .operand_bytes = 1},
    [0x95] = {.action = IGNORE, .operand_bytes = 8},
    [0x2e] = {.action = STOP},
};

/* A scalar is its bytes in the pickle. A container is a chain of cells, since the memo lets one value stand
 * in many places. Cell 0 is no cell. */
typedef struct {
    uint32_t first, last; /* cells, or the offsets of the first byte and past the last */
    uint8_t type, opcode;
} value;

typedef struct {
    uint32_t value, next;
} cell;

typedef struct {
    uint32_t *items;
    size_t count, capacity;
} numbers;

typedef struct {
    cr_view pickle;
    value *values;
    cell *cells;
    size_t value_count, value_capacity, cell_count, cell_capacity;
    numbers stack, memo;
    size_t marks[CR_MAX_JSON_DEPTH], mark_count;

    const char *left_out;
    cr_bytes *json;
    size_t most_json_bytes, visits_left;
    cr_error *error;
} machine;

bool cr_pickle_sniff(cr_view head)
{
    return head.size > 2 && head.data[0] == 0x80 && head.data[1] >= 2 && head.data[1] <= 5;
}

static cr_status malformed(machine *m)
{
    return cr_fail(m->error, CR_BAD_INPUT, "the pickle is malformed");
}

static cr_status too_deep(machine *m)
{
    return cr_fail(m->error, CR_BAD_INPUT, "the pickle is nested deeper than the limit of %d",
                   CR_MAX_JSON_DEPTH);
}

static cr_status push(machine *m, numbers *to, uint32_t number)
{
    if (to->count == CR_MAX_PICKLE_VALUES || m->value_count > CR_MAX_PICKLE_VALUES ||
        m->cell_count > CR_MAX_PICKLE_VALUES)
        return cr_fail(m->error, CR_BAD_INPUT, "the pickle is over the limit of %" PRIu32 " values",
                       CR_MAX_PICKLE_VALUES);
    if (!CR_RESERVE(to->items, to->capacity, to->count + 1))
        return cr_out_of_memory(m->error);
    to->items[to->count++] = number;
    return CR_OK;
}

static cr_status push_new(machine *m, value fresh)
{
    if (!CR_RESERVE(m->values, m->value_capacity, m->value_count + 1))
        return cr_out_of_memory(m->error);
    m->values[m->value_count] = fresh;
    return push(m, &m->stack, (uint32_t)m->value_count++);
}

/* Moves the stack's values from `first` on to the end of `container`. */
static cr_status move_items(machine *m, size_t first, value *container)
{
    if (!CR_RESERVE(m->cells, m->cell_capacity, m->cell_count + m->stack.count - first))
        return cr_out_of_memory(m->error);
    for (size_t i = first; i < m->stack.count; i++) {
        uint32_t added = (uint32_t)m->cell_count++;
        m->cells[added] = (cell){m->stack.items[i], 0};
        *(container->last ? &m->cells[container->last].next : &container->first) = added;
        container->last = added;
    }
    m->stack.count = first;
    return CR_OK;
}

static cr_status gather_items(machine *m, action what, size_t items)
{
    size_t floor = m->mark_count ? m->marks[m->mark_count - 1] : 0;
    if (items == TO_MARK ? m->mark_count == 0 : items > m->stack.count - floor)
        return malformed(m);
    size_t first = items == TO_MARK ? m->marks[--m->mark_count] : m->stack.count - items;
    if (what == TUPLE) {
        value tuple = {.type = LIST};
        CR_TRY(move_items(m, first, &tuple));
        return push_new(m, tuple);
    }
    value *container = first ? &m->values[m->stack.items[first - 1]] : NULL;
    if (!container || (container->type != LIST && (container->type != DICT || (m->stack.count - first) % 2)))
        return malformed(m);
    return move_items(m, first, container);
}

/* Python and PyTorch both number the memo's slots in order. */
static cr_status remember(machine *m, uint64_t slot)
{
    if (m->stack.count == 0 || slot > m->memo.count)
        return malformed(m);
    uint32_t top = m->stack.items[m->stack.count - 1];
    if (slot == m->memo.count)
        return push(m, &m->memo, top);
    m->memo.items[slot] = top;
    return CR_OK;
}

static uint64_t little_endian(const uint8_t *bytes, size_t size)
{
    uint64_t number = 0;
    while (size--)
        number = number << 8 | bytes[size];
    return number;
}

static cr_status act(machine *m, uint8_t opcode, uint64_t operand, size_t start, size_t end)
{
    action what = opcodes[opcode].action;
    switch (what) {
    case LIST:
    case DICT:
        return push_new(m, (value){.type = what});
    case TUPLE:
    case FILL:
        return gather_items(m, what, opcodes[opcode].items);
    case MARK:
        if (m->mark_count == CR_COUNT_OF(m->marks))
            return too_deep(m);
        m->marks[m->mark_count++] = m->stack.count;
        return CR_OK;
    case REMEMBER:
        return remember(m, opcodes[opcode].operand_bytes ? operand : m->memo.count);
    case RECALL:
        return operand < m->memo.count ? push(m, &m->stack, m->memo.items[operand]) : malformed(m);
    case IGNORE:
        return CR_OK;
    case STOP:
        return m->stack.count == 1 && m->mark_count == 0 ? CR_OK : malformed(m);
    default:
        if (what)
            return push_new(m, (value){(uint32_t)start, (uint32_t)end, what, opcode});
        return cr_fail(m->error, CR_BAD_INPUT,
                       "pickle opcode 0x%02x is not plain data, and pickles are never executed", opcode);
    }
}

static cr_status load(machine *m, bool *truncated)
{
    *truncated = true;
    for (size_t at = 0; at < m->pickle.size;) {
        uint8_t opcode = m->pickle.data[at];
        size_t start = at + 1, end = start + opcodes[opcode].operand_bytes;
        if (end > m->pickle.size)
            break;
        uint64_t operand = little_endian(m->pickle.data + start, end - start);
        if (opcodes[opcode].counted) {
            if (operand > m->pickle.size - end)
                break;
            start = end;
            end += operand;
        }
        cr_status status = act(m, opcode, operand, start, end);
        if (status != CR_OK)
            cr_error_prefix(m->error, "byte %zu", at);
        *truncated = opcodes[opcode].action != STOP;
        if (status != CR_OK || !*truncated)
            return status;
        at = end;
    }
    return CR_OK;
}

/* Drops the values that were still being written, and fills the two outer containers with the rest. */
static cr_status close_open_containers(machine *m)
{
    size_t floor = m->mark_count ? m->marks[m->mark_count - 1] : 0;
    if (m->mark_count > 2) {
        m->stack.count = CR_MAX(m->marks[2], m->marks[1] + 1) - 1;
        m->mark_count = 2;
    } else if (m->mark_count && m->stack.count > floor) {
        m->stack.count--; /* it may be a container whose items were still to come */
    }
    while (m->mark_count) {
        size_t first = m->marks[m->mark_count - 1];
        if (first == 0 || first > m->stack.count)
            return malformed(m);
        if (m->values[m->stack.items[first - 1]].type == DICT)
            m->stack.count -= (m->stack.count - first) % 2;
        CR_TRY(gather_items(m, FILL, TO_MARK));
    }
    return m->stack.count ? CR_OK : push_new(m, (value){.type = DICT});
}

static cr_status put(machine *m, const char *text)
{
    return cr_bytes_append(m->json, text, strlen(text), m->error);
}

static cr_status put_text(machine *m, const value *text)
{
    CR_TRY(put(m, "\""));
    const uint8_t *plain = m->pickle.data + text->first, *end = m->pickle.data + text->last;
    for (const uint8_t *at = plain; at < end; at++) {
        if (*at >= ' ' && *at != '"' && *at != '\\')
            continue;
        char escape[8];
        snprintf(escape, sizeof escape, "\\u%04x", *at);
        CR_TRY(cr_bytes_append(m->json, plain, (size_t)(at - plain), m->error));
        CR_TRY(put(m, escape));
        plain = at + 1;
    }
    CR_TRY(cr_bytes_append(m->json, plain, (size_t)(end - plain), m->error));
    return put(m, "\"");
}

/* A number that JSON or 64 bits cannot hold becomes null. */
static cr_status put_scalar(machine *m, const value *scalar)
{
    const uint8_t *bytes = m->pickle.data + scalar->first;
    size_t size = scalar->last - scalar->first;
    char digits[32] = "null";
    uint64_t bits = little_endian(bytes, CR_MIN(size, sizeof bits));
    if (scalar->type == DOUBLE) {
        double number;
        bits = __builtin_bswap64(bits);
        memcpy(&number, &bits, sizeof number);
        if (isfinite(number))
            snprintf(digits, sizeof digits, "%.17g", number);
    } else if (size <= sizeof bits) {
        if (scalar->type == SIGNED && size && size < sizeof bits && bytes[size - 1] & 0x80)
            bits |= UINT64_MAX << 8 * size;
        snprintf(digits, sizeof digits, "%" PRId64, (int64_t)bits);
    }
    return put(m, scalar->type == LITERAL ? opcodes[scalar->opcode].literal : digits);
}

static cr_status put_value(machine *m, uint32_t index, int depth);

static cr_status put_key(machine *m, const value *key)
{
    if (key->type == LIST || key->type == DICT)
        return cr_fail(m->error, CR_BAD_INPUT, "the pickle has a key that is no string or number");
    if (key->type == TEXT) {
        CR_TRY(put_text(m, key));
        return put(m, ":");
    }
    CR_TRY(put(m, "\""));
    CR_TRY(put_scalar(m, key));
    return put(m, "\":");
}

static bool is_left_out(const machine *m, const value *key)
{
    size_t size = strlen(m->left_out);
    return key->type == TEXT && key->last - key->first == size &&
           memcmp(m->pickle.data + key->first, m->left_out, size) == 0;
}

static cr_status put_container(machine *m, const value *container, int depth)
{
    bool is_dict = container->type == DICT;
    const char *separator = "";
    CR_TRY(put(m, is_dict ? "{" : "["));
    for (uint32_t at = container->first; at; at = m->cells[at].next) {
        if (m->json->size > m->most_json_bytes || m->visits_left-- == 0)
            return cr_fail(m->error, CR_BAD_INPUT,
                           "the pickle's shared values expand past the limit of %zu MiB",
                           m->most_json_bytes >> 20);
        const value *key = is_dict ? &m->values[m->cells[at].value] : NULL;
        if (key)
            at = m->cells[at].next;
        if (key && is_left_out(m, key))
            continue;
        CR_TRY(put(m, separator));
        separator = ",";
        if (key)
            CR_TRY(put_key(m, key));
        CR_TRY(put_value(m, m->cells[at].value, depth + 1));
    }
    return put(m, is_dict ? "}" : "]");
}

static cr_status put_value(machine *m, uint32_t index, int depth)
{
    if (!m->values)
        return malformed(m);
    const value *item = &m->values[index];
    if (item->type == LIST || item->type == DICT)
        return depth < CR_MAX_JSON_DEPTH ? put_container(m, item, depth) : too_deep(m);
    return item->type == TEXT ? put_text(m, item) : put_scalar(m, item);
}

cr_status cr_pickle_to_json(cr_view pickle, const char *left_out, cr_bytes *json, bool *truncated,
                            cr_error *error)
{
    if (pickle.size > CR_MAX_PICKLE_BYTES)
        return cr_fail(error, CR_BAD_INPUT, "the pickle is over the limit of %zu MiB",
                       CR_MAX_PICKLE_BYTES >> 20);
    size_t most = CR_MIN(GROWTH * pickle.size + (1 << 20), 2 * CR_MAX_PICKLE_BYTES);
    machine m = {.pickle = pickle,
                 .cell_count = 1,
                 .left_out = left_out,
                 .json = json,
                 .most_json_bytes = most,
                 .visits_left = most,
                 .error = error};
    cr_status status = load(&m, truncated);
    if (status == CR_OK && *truncated)
        status = close_open_containers(&m);
    if (status == CR_OK)
        status = put_value(&m, m.stack.items[0], 0);
    free(m.values);
    free(m.cells);
    free(m.stack.items);
    free(m.memo.items);
    return status;
}

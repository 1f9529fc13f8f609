#include "parser/input/json_mend.h"

#include "parser/input/json_bounds.h"
#include "parser/input/json_scan.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

enum {
    END = -1
};

typedef struct {
    cr_view text;
    size_t at;
    cr_bytes *out;
    bool changed, starved, too_deep, out_of_memory;
} mender;

static int byte_at(mender *m, size_t at)
{
    if (at < m->text.size)
        return m->text.data[at];
    m->starved = true;
    return END;
}

static bool is_one_of(int byte, const char *set)
{
    return byte > 0 && strchr(set, byte);
}

static size_t after_spaces(mender *m, size_t at)
{
    while (cr_json_is_space(byte_at(m, at)))
        at++;
    return at;
}

static int next_token(mender *m)
{
    m->at = after_spaces(m, m->at);
    return byte_at(m, m->at);
}

static void put(mender *m, const void *text, size_t size)
{
    cr_error unused;
    if (!m->out_of_memory && cr_bytes_append(m->out, text, size, &unused) != CR_OK)
        m->out_of_memory = true;
}

static void copy(mender *m, size_t size)
{
    put(m, m->text.data + m->at, size);
    m->at += size;
}

static void insert(mender *m, const char *text)
{
    put(m, text, strlen(text));
    m->changed = true;
}

/* The position after `"key":`, or 0 if none starts at `at`. */
static size_t after_key(mender *m, size_t at)
{
    if (byte_at(m, at) != '"')
        return 0;
    for (at++; byte_at(m, at) != '"'; at += byte_at(m, at) == '\\' ? 2 : 1)
        if (byte_at(m, at) < ' ')
            return 0;
    at = after_spaces(m, at + 1);
    return byte_at(m, at) == ':' ? at + 1 : 0;
}

/* False if the text at `at` is a brace that cannot open an object, and so stands in a string. */
static bool may_go_on_at(mender *m, size_t at)
{
    if (byte_at(m, at) == ',')
        at = after_spaces(m, at + 1);
    if (byte_at(m, at) != '{')
        return true;
    mender probe = {.text = m->text};
    at = after_spaces(&probe, at + 1);
    bool opens = byte_at(&probe, at) == '}' || after_key(&probe, at);
    m->starved |= probe.starved;
    return opens || probe.starved;
}

/* Whether the quote at `quote` ends a string, judged by what follows it. `closer` is the container's. */
static bool ends_string(mender *m, size_t quote, char closer)
{
    size_t at = after_spaces(m, quote + 1);
    int next = byte_at(m, at);
    if (next != closer && next != ',')
        return next == END || (closer == '}' && at > quote + 1 && after_key(m, at));
    size_t later = after_spaces(m, at + 1);
    int then = byte_at(m, later);
    if (then == END)
        return true;
    if (next == closer)
        return (is_one_of(then, ",]}{") && may_go_on_at(m, later)) || then == 0 ||
               (later > at + 1 && after_key(m, later));
    if (closer == ']')
        return is_one_of(then, "\"[]{-0123456789tfniNI");
    return (is_one_of(then, "{}") && may_go_on_at(m, later)) || after_key(m, later);
}

/* A name that ends in a backslash swallows its closing quote. Valid JSON never has `\", "key":`. */
static bool ends_despite_backslash(mender *m, size_t quote)
{
    if (byte_at(m, quote + 1) != ',')
        return false;
    size_t key = after_spaces(m, quote + 2);
    return byte_at(m, key) == '"' && isalpha(byte_at(m, key + 1)) && after_key(m, key);
}

static bool is_escape(mender *m, size_t at)
{
    int next = byte_at(m, at + 1);
    if (next == '"')
        return !ends_despite_backslash(m, at + 1);
    if (next != 'u')
        return is_one_of(next, "\\/bfnrt");
    for (size_t digit = 0; digit < 4; digit++)
        if (!isxdigit(byte_at(m, at + 2 + digit)))
            return false;
    return true;
}

/* A name may itself be JSON, in which many a quote looks like the end. For the string whose content starts at
 * `at`: the first such quote outside its brackets, or 0 if they do not pair up within the line. */
static size_t balanced_end(mender *m, size_t at, char closer)
{
    enum {
        LONGEST_NAME = 4096
    };
    char open[CR_MAX_JSON_DEPTH];
    for (size_t depth = 0, last = at + LONGEST_NAME; at < last; at++) {
        int byte = byte_at(m, at);
        if (byte == END || byte == '\n' || depth == sizeof open)
            break;
        if (byte == '\\' && is_escape(m, at))
            at++;
        else if (byte == '{' || byte == '[')
            open[depth++] = byte == '{' ? '}' : ']';
        else if ((byte == '}' || byte == ']') && (depth == 0 || open[--depth] != byte))
            break;
        else if (byte == '"' && depth == 0 && ends_string(m, at, closer))
            return at;
    }
    return 0;
}

static bool mend_string(mender *m, char closer)
{
    copy(m, 1);
    size_t start = m->at, end = 0;
    for (bool has_stray_quote = false;;) {
        size_t plain = m->at;
        int byte;
        while ((byte = byte_at(m, plain)) >= ' ' && byte != '"' && byte != '\\')
            plain++;
        copy(m, plain - m->at);
        if (byte == END)
            return false;
        if (byte == '"' && m->at >= end && ends_string(m, m->at, closer))
            break;
        if (byte == '"' && !has_stray_quote) {
            has_stray_quote = true;
            end = balanced_end(m, start, closer);
        }
        if (byte == '\\' && is_escape(m, m->at)) {
            copy(m, 2);
            continue;
        }
        char escape[16];
        snprintf(escape, sizeof escape, byte < ' ' ? "\\u%04x" : "\\%c", byte);
        insert(m, escape);
        m->at++;
    }
    copy(m, 1);
    return true;
}

/* Numbers and literals stay. Other bare words, such as inf and -nan, become strings. */
static bool mend_word(mender *m)
{
    size_t size = 0;
    while (isalnum(byte_at(m, m->at + size)) || is_one_of(byte_at(m, m->at + size), "+-._"))
        size++;
    if (size == 0)
        return false;
    const char *word = (const char *)m->text.data + m->at;
    bool stays = isdigit((unsigned char)word[size > 1 && word[0] == '-']) ||
                 (size == 4 && (memcmp(word, "true", 4) == 0 || memcmp(word, "null", 4) == 0)) ||
                 (size == 5 && memcmp(word, "false", 5) == 0);
    if (!stays)
        insert(m, "\"");
    copy(m, size);
    if (!stays)
        insert(m, "\"");
    return true;
}

static bool mend_value(mender *m, char closer, int depth);

static bool mend_container(mender *m, char closer, int depth)
{
    m->too_deep = depth >= CR_MAX_JSON_DEPTH;
    if (m->too_deep)
        return false;
    copy(m, 1);
    for (bool first = true;; first = false) {
        size_t commas = 0;
        for (; next_token(m) == ','; m->at++)
            commas++;
        int token = next_token(m);
        if (token == closer) {
            m->changed |= commas > 0;
            copy(m, 1);
            return true;
        }
        if (closer == '}' && !first && is_one_of(token, "{]")) {
            insert(m, "}");
            return true;
        }
        m->changed |= commas != !first;
        put(m, ",", !first);
        if (closer == '}') {
            size_t value = after_key(m, m->at);
            if (!value)
                return false;
            copy(m, value - m->at);
        }
        if (!mend_value(m, closer, depth + 1))
            return false;
    }
}

static bool mend_value(mender *m, char closer, int depth)
{
    int token = next_token(m);
    if (token == '{' || token == '[')
        return mend_container(m, token == '{' ? '}' : ']', depth);
    if (token == '"')
        return mend_string(m, closer);
    if (closer == '}' && is_one_of(token, ",}")) {
        insert(m, "null");
        return true;
    }
    return mend_word(m);
}

cr_status cr_json_mend(cr_view text, cr_bytes *out, cr_mending *result, cr_error *error)
{
    mender m = {.text = text, .out = out};
    out->size = 0;
    bool done = mend_value(&m, '}', 0);
    *result = (cr_mending){
        .done = done, .changed = m.changed, .starved = m.starved, .too_deep = m.too_deep, .used = m.at};
    return m.out_of_memory ? cr_out_of_memory(error) : CR_OK;
}

#include "parser/input/json_scan.h"

#include "parser/input/json_bounds.h"
#include "parser/input/json_mend.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    END = -1,
    /* A count of braces that has not closed by here may have been misled, so the mender takes over. */
    TRUSTED_BYTES = 256 * 1024,
    LOOKAHEAD_BYTES = 4096,
};

typedef enum {
    BEFORE_DOCUMENT,
    IN_MEMBERS,
    IN_ARRAY,
    IN_SEQUENCE,
    AFTER_DOCUMENT,
    FINISHED,
} place;

struct cr_json_scanner {
    cr_stream *stream;
    const char *array_key;
    place now, after_array;
    cr_json_bounds_finder *find_bounds;
    bool wary;             /* the last record was mended, so the next one goes straight to the mender */
    uint64_t wasted_bytes; /* looked at in vain, which must stay in proportion to the file */
    char opening[32];      /* how records start: their first key, with its quotes */
    cr_bytes mended, parsed_copy;
    json_tokener *tokener;
    json_object *value;
};

cr_status cr_json_scanner_new(cr_stream *stream, const char *array_key, cr_json_scanner **scanner,
                              cr_error *error)
{
    *scanner = cr_calloc(1, sizeof **scanner);
    json_tokener *tokener = *scanner ? json_tokener_new_ex(CR_MAX_JSON_DEPTH) : NULL;
    if (!tokener) {
        free(*scanner);
        *scanner = NULL;
        return cr_out_of_memory(error);
    }
    **scanner = (cr_json_scanner){
        .stream = stream, .array_key = array_key, .find_bounds = cr_json_bounds_best(), .tokener = tokener};
    return CR_OK;
}

void cr_json_scanner_free(cr_json_scanner *scanner)
{
    if (!scanner)
        return;
    json_object_put(scanner->value);
    json_tokener_free(scanner->tokener);
    cr_bytes_free(&scanner->mended);
    cr_bytes_free(&scanner->parsed_copy);
    free(scanner);
}

/* Consumes white space, commas and the zeros that a crash leaves, and shows the byte after them. */
static cr_status next_token(cr_json_scanner *s, int *token, cr_error *error)
{
    for (;;) {
        cr_view view;
        CR_TRY(cr_stream_peek(s->stream, 1, &view, error));
        size_t at = 0;
        while (at < view.size && (cr_json_is_space(view.data[at]) || view.data[at] == ',' || !view.data[at]))
            at++;
        cr_stream_skip(s->stream, at);
        if (at < view.size || view.size == 0) {
            *token = view.size ? view.data[at] : END;
            return CR_OK;
        }
    }
}

static size_t after_spaces(cr_view view, size_t at)
{
    while (at < view.size && cr_json_is_space(view.data[at]))
        at++;
    return at;
}

/* Whether the view shows a key after the brace at `at`. */
static bool may_open_record(cr_view view, size_t at)
{
    at = after_spaces(view, at + 1);
    if (at == view.size || view.data[at] != '"')
        return at < view.size && view.data[at] == '}';
    do
        at++;
    while (at < view.size && view.data[at] != '"');
    at = after_spaces(view, at + 1);
    return at < view.size && view.data[at] == ':';
}

/* A stray brace in a name would end a record early, and then no other record would follow. */
static bool record_may_end_at(const cr_json_scanner *s, cr_view view, size_t end)
{
    size_t at = after_spaces(view, end);
    if (at < view.size && view.data[at] == ',')
        at = after_spaces(view, at + 1);
    if (at == view.size)
        return false;
    return view.data[at] == '{' ? may_open_record(view, at) : view.data[at] == ']' && s->now == IN_ARRAY;
}

static void take(cr_json_scanner *s, cr_json_item_kind kind, cr_view view, size_t size, cr_json_item *item)
{
    item->kind = kind;
    item->text = (const char *)view.data;
    item->size = size;
    cr_stream_skip(s->stream, size);
}

static void end_early(cr_json_scanner *s, cr_json_item *item)
{
    item->kind = CR_JSON_TRUNCATED;
    s->now = FINISHED;
}

static void learn_opening(cr_json_scanner *s, const cr_json_item *record)
{
    cr_view view = {(const uint8_t *)record->text, record->size};
    size_t key = after_spaces(view, 1);
    const uint8_t *end = key < view.size ? memchr(view.data + key + 1, '"', view.size - key - 1) : NULL;
    if (end && (size_t)(end - view.data) - key + 1 < sizeof s->opening)
        memcpy(s->opening, view.data + key, (size_t)(end - view.data) - key + 1);
}

static bool record_starts_at(const cr_json_scanner *s, cr_view view, size_t at)
{
    const char *opening = s->opening[0] ? s->opening : "\"";
    size_t key = after_spaces(view, at + 1);
    return view.size - key >= strlen(opening) && memcmp(view.data + key, opening, strlen(opening)) == 0;
}

/* Gives up the text from here to the next thing that starts like the records before it. */
static cr_status resynchronise(cr_json_scanner *s, cr_json_item *item, cr_error *error)
{
    for (size_t at = 1;; at++) {
        cr_view view;
        CR_TRY(cr_stream_peek(s->stream, at + LOOKAHEAD_BYTES, &view, error));
        if (at >= view.size) {
            end_early(s, item);
            return CR_OK;
        }
        if (view.data[at] == '{' && record_starts_at(s, view, at)) {
            take(s, CR_JSON_BROKEN, view, at, item);
            return CR_OK;
        }
    }
}

/* Mends the value ahead, looking at more and more text until the answer is final. */
static cr_status mend_ahead(cr_json_scanner *s, cr_view *view, cr_mending *mending, cr_error *error)
{
    for (size_t wanted = LOOKAHEAD_BYTES;;
         wanted = CR_MAX(view->size + 1, CR_MIN(2 * view->size, CR_MAX_RECORD_BYTES))) {
        CR_TRY(cr_stream_peek(s->stream, wanted, view, error));
        CR_TRY(cr_json_mend(*view, &s->mended, mending, error));
        if (!mending->starved || view->size < wanted)
            return CR_OK;
    }
}

static void take_mended(cr_json_scanner *s, cr_json_item_kind kind, cr_view view, cr_mending mending,
                        cr_json_item *item)
{
    take(s, kind, view, mending.used, item);
    item->mended = mending.changed;
    if (mending.changed) {
        item->text = (const char *)s->mended.data;
        item->size = s->mended.size;
    }
}

static cr_status too_deep(const cr_json_item *item, cr_error *error)
{
    return cr_fail(error, CR_BAD_INPUT, "byte %" PRIu64 ": a record is nested deeper than the limit of %d",
                   item->offset, CR_MAX_JSON_DEPTH);
}

static cr_status read_doubtful_record(cr_json_scanner *s, cr_json_item *item, cr_error *error)
{
    if (s->wasted_bytes > 4 * CR_MAX_RECORD_BYTES + 32 * item->offset)
        return cr_fail(error, CR_BAD_INPUT, "byte %" PRIu64 ": too much of the JSON is broken", item->offset);
    cr_view view;
    cr_mending mending;
    CR_TRY(mend_ahead(s, &view, &mending, error));
    s->wary = mending.changed;
    if (mending.done) {
        take_mended(s, CR_JSON_RECORD, view, mending, item);
        return CR_OK;
    }
    if (mending.starved) {
        end_early(s, item);
        return CR_OK;
    }
    if (mending.too_deep)
        return too_deep(item, error);
    s->wasted_bytes += 16 * mending.used;
    return resynchronise(s, item, error);
}

static cr_status read_record(cr_json_scanner *s, cr_json_item *item, cr_error *error)
{
    /* The second try is for a record that the window's edge cuts. */
    static const size_t looks[] = {LOOKAHEAD_BYTES, TRUSTED_BYTES};
    for (size_t look = 0; look < CR_COUNT_OF(looks) && !s->wary; look++) {
        cr_view view;
        size_t size = 0;
        CR_TRY(cr_stream_peek(s->stream, looks[look], &view, error));
        view.size = CR_MIN(view.size, (size_t)TRUSTED_BYTES);
        cr_bounds bounds = s->find_bounds(view, &size);
        if (bounds == CR_BOUNDS_FOUND && record_may_end_at(s, view, size)) {
            take(s, CR_JSON_RECORD, view, size, item);
            return CR_OK;
        }
        if (bounds == CR_BOUNDS_SUSPECT)
            break;
        s->wasted_bytes += bounds == CR_BOUNDS_OPEN ? view.size : size;
    }
    return read_doubtful_record(s, item, error);
}

static cr_status not_json(const cr_json_scanner *s, const char *wanted, cr_error *error)
{
    return cr_fail(error, CR_BAD_INPUT, "byte %" PRIu64 ": invalid JSON: expected %s",
                   cr_stream_offset(s->stream), wanted);
}

/* Consumes `"key":` and the white space after it. */
static cr_status read_key(cr_json_scanner *s, cr_json_item *item, cr_error *error)
{
    cr_view view;
    CR_TRY(cr_stream_peek(s->stream, LOOKAHEAD_BYTES, &view, error));
    size_t end = 1;
    while (end < view.size && view.data[end] != '"')
        end += view.data[end] == '\\' ? 2 : 1;
    size_t colon = after_spaces(view, end + 1), value = after_spaces(view, colon + 1);
    if (view.data[0] == '"' && value >= view.size && view.size < LOOKAHEAD_BYTES) {
        end_early(s, item);
        return CR_OK;
    }
    if (view.data[0] != '"' || value >= view.size || view.data[colon] != ':')
        return not_json(s, "a key", error);
    size_t length = CR_MIN(end - 1, sizeof item->key - 1);
    memcpy(item->key, view.data + 1, length);
    item->key[length] = '\0';
    cr_stream_skip(s->stream, value);
    if (view.data[value] == '[' && strcmp(item->key, s->array_key) == 0) {
        cr_stream_skip(s->stream, 1);
        s->now = IN_ARRAY;
    }
    return CR_OK;
}

static cr_status read_member(cr_json_scanner *s, cr_json_item *item, cr_error *error)
{
    CR_TRY(read_key(s, item, error));
    if (s->now != IN_MEMBERS)
        return CR_OK;
    cr_view view;
    cr_mending mending;
    CR_TRY(mend_ahead(s, &view, &mending, error));
    if (mending.done)
        take_mended(s, CR_JSON_MEMBER, view, mending, item);
    else if (mending.starved)
        end_early(s, item);
    else
        return cr_fail(error, CR_BAD_INPUT,
                       "byte %" PRIu64 ": \"%s\" is not valid JSON, or is nested more than %d deep",
                       cr_stream_offset(s->stream) + mending.used, item->key, CR_MAX_JSON_DEPTH);
    return CR_OK;
}

static cr_status enter_document(cr_json_scanner *s, int token, cr_error *error)
{
    if (token != '{' && token != '[')
        return not_json(s, "'{' or '['", error);
    s->now = token == '[' ? IN_ARRAY : s->array_key ? IN_MEMBERS : IN_SEQUENCE;
    s->after_array = token == '[' ? AFTER_DOCUMENT : IN_MEMBERS;
    cr_stream_skip(s->stream, s->now != IN_SEQUENCE);
    return CR_OK;
}

/* Acts on one token. It leaves the item's kind at CR_JSON_END if that gave no item. */
static cr_status step(cr_json_scanner *s, int token, cr_json_item *item, cr_error *error)
{
    if (token == END) {
        if (s->now == IN_MEMBERS || s->now == IN_ARRAY)
            end_early(s, item);
        s->now = FINISHED;
        return CR_OK;
    }
    if (s->now == BEFORE_DOCUMENT)
        return enter_document(s, token, error);
    if (s->now == AFTER_DOCUMENT)
        return not_json(s, "the end of the file after the end of the document", error);
    if ((s->now == IN_MEMBERS && token == '}') || (s->now == IN_ARRAY && token == ']')) {
        s->now = s->now == IN_ARRAY ? s->after_array : AFTER_DOCUMENT;
        cr_stream_skip(s->stream, 1);
        return CR_OK;
    }
    if (s->now == IN_MEMBERS)
        return read_member(s, item, error);
    CR_TRY(token == '{' ? read_record(s, item, error) : resynchronise(s, item, error));
    if (item->kind == CR_JSON_RECORD && !s->opening[0])
        learn_opening(s, item);
    return CR_OK;
}

cr_status cr_json_next(cr_json_scanner *scanner, cr_json_item *item, cr_error *error)
{
    *item = (cr_json_item){.kind = CR_JSON_END, .text = ""};
    while (item->kind == CR_JSON_END && scanner->now != FINISHED) {
        int token;
        CR_TRY(next_token(scanner, &token, error));
        item->offset = cr_stream_offset(scanner->stream);
        CR_TRY(step(scanner, token, item, error));
    }
    return CR_OK;
}

static enum json_tokener_error parse_text(cr_json_scanner *s, const void *text, size_t size)
{
    json_tokener_reset(s->tokener);
    s->value = json_tokener_parse_ex(s->tokener, text, (int)size);
    /* A bare number could go on, until json-c is shown the end. */
    if (json_tokener_get_error(s->tokener) == json_tokener_continue)
        s->value = json_tokener_parse_ex(s->tokener, "", 1);
    return json_tokener_get_error(s->tokener);
}

cr_status cr_json_parse_item(cr_json_scanner *scanner, const cr_json_item *item, json_object **value,
                             cr_error *error)
{
    json_object_put(scanner->value);
    *value = scanner->value = NULL;
    cr_view text = {(const uint8_t *)item->text, item->size};
    if (!cr_json_fits(item->text, item->size))
        return cr_fail(error, CR_BAD_INPUT, "byte %" PRIu64 ": a record is over the limit of %d values",
                       item->offset, CR_MAX_JSON_VALUES);
    enum json_tokener_error fault = parse_text(scanner, text.data, text.size);
    if (fault != json_tokener_success) {
        cr_mending mending;
        CR_TRY(cr_json_mend(text, &scanner->parsed_copy, &mending, error));
        if (mending.done)
            fault = parse_text(scanner, scanner->parsed_copy.data, scanner->parsed_copy.size);
    }
    if (fault == json_tokener_error_depth)
        return too_deep(item, error);
    if (fault != json_tokener_success)
        return cr_fail(error, CR_BAD_INPUT, "byte %" PRIu64 ": invalid JSON: %s", item->offset,
                       json_tokener_error_desc(fault));
    *value = scanner->value;
    return CR_OK;
}

#include "replay/report/emit.h"

#include "schema/schedule.h"

#include <inttypes.h>
#include <math.h>

static void put_string(FILE *out, const char *text)
{
    putc('"', out);
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        if (*at == '"' || *at == '\\')
            fprintf(out, "\\%c", *at);
        else if (*at < 0x20 || *at == '<')
            fprintf(out, "\\u%04x", *at);
        else
            putc(*at, out);
    putc('"', out);
}

static void begin_member(cr_emitter *json, const char *key)
{
    if (json->has_member)
        putc(',', json->out);
    if (json->depth && json->depth <= json->line_depth)
        fprintf(json->out, "\n%*s", 2 * (int)json->depth, "");
    else if (json->has_member && json->line_depth)
        putc(' ', json->out);
    json->has_member = true;
    if (key) {
        put_string(json->out, key);
        fputs(json->line_depth ? ": " : ":", json->out);
    }
}

void cr_emit_open(cr_emitter *json, const char *key, char bracket)
{
    begin_member(json, key);
    putc(bracket, json->out);
    json->depth++;
    json->has_member = false;
}

void cr_emit_close(cr_emitter *json, char bracket)
{
    if (json->depth-- <= json->line_depth && json->has_member)
        fprintf(json->out, "\n%*s", 2 * (int)json->depth, "");
    putc(bracket, json->out);
    json->has_member = true;
    if (json->depth == 0)
        putc('\n', json->out);
}

void cr_emit_literal(cr_emitter *json, const char *key, const char *literal)
{
    begin_member(json, key);
    fputs(literal, json->out);
}

void cr_emit_text(cr_emitter *json, const char *key, const char *text)
{
    cr_emit_literal(json, key, text ? "" : "null");
    if (text)
        put_string(json->out, text);
}

void cr_emit_bool(cr_emitter *json, const char *key, bool value)
{
    cr_emit_literal(json, key, value ? "true" : "false");
}

void cr_emit_count(cr_emitter *json, const char *key, uint64_t value)
{
    begin_member(json, key);
    fprintf(json->out, "%" PRIu64, value);
}

void cr_emit_rank(cr_emitter *json, const char *key, uint32_t rank)
{
    if (rank == CR_NONE)
        cr_emit_text(json, key, NULL);
    else
        cr_emit_count(json, key, rank);
}

void cr_emit_number(cr_emitter *json, const char *key, double value)
{
    cr_emit_literal(json, key, isfinite(value) ? "" : "null");
    if (isfinite(value))
        fprintf(json->out, "%.*g", value == floor(value) ? 17 : 9, value);
}

void cr_emit_us(cr_emitter *json, const char *key, double ns)
{
    cr_emit_literal(json, key, isfinite(ns) ? "" : "null");
    if (isfinite(ns))
        fprintf(json->out, "%.3f", ns / 1e3);
}

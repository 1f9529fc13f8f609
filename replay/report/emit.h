/* Writes JSON as it goes. json-c builds a tree first, which for a million ops takes gigabytes. */
#ifndef CR_REPLAY_REPORT_EMIT_H
#define CR_REPLAY_REPORT_EMIT_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

typedef struct {
    FILE *out;
    unsigned line_depth; /* members down to this depth start a line of their own */
    unsigned depth;
    bool has_member;
} cr_emitter;

/* `key` is NULL in an array and at the top. `bracket` is one of {[ or }]. */
void cr_emit_open(cr_emitter *json, const char *key, char bracket);
void cr_emit_close(cr_emitter *json, char bracket);

/* NULL gives null. `text` is valid UTF-8. The output is also safe inside an HTML script element. */
void cr_emit_text(cr_emitter *json, const char *key, const char *text);

/* `literal` is written as it is. */
void cr_emit_literal(cr_emitter *json, const char *key, const char *literal);
void cr_emit_bool(cr_emitter *json, const char *key, bool value);
void cr_emit_count(cr_emitter *json, const char *key, uint64_t value);
void cr_emit_rank(cr_emitter *json, const char *key, uint32_t rank); /* CR_NONE gives null */

/* What is not finite gives null. */
void cr_emit_number(cr_emitter *json, const char *key, double value);
void cr_emit_us(cr_emitter *json, const char *key, double ns);

#endif

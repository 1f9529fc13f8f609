/* Writes results for people and for programs. */
#ifndef CR_REPLAY_REPORT_RENDER_H
#define CR_REPLAY_REPORT_RENDER_H

#include "schema/results.h"

#include <stdio.h>

/* All zeros is the short summary, without colour. */
typedef struct {
    bool per_op;      /* each op too */
    bool all_classes; /* else text and Markdown show those that take the most time, and sum up the rest */
    bool color;       /* text only */
} cr_render_options;

/* The caller checks `out` for write errors. */
typedef cr_status cr_renderer(const cr_results *results, const cr_render_options *options, FILE *out,
                              cr_error *error);

/* The text has the verdict, the failures and how the run ended. It leaves out the notes, which belong on
 * standard error, and `message`, which is the command's error. So does CSV; the others hold both. */
cr_renderer cr_render_text, cr_render_json, cr_render_csv, cr_render_markdown, cr_render_html,
    cr_render_perfetto;

/* True on a terminal, unless NO_COLOR is set or TERM is "dumb". */
bool cr_wants_color(FILE *out);

#endif

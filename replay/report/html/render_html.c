/* One page that needs no other file. The verdict is plain HTML, so that it shows where scripts are blocked.
 * The script draws the rest from JSON, and sets only text. */
#include "replay/report/gate/render.h"
#include "replay/report/html/assets.h"
#include "replay/report/html/data.h"
#include "replay/report/markup.h"

static void put_line(void *out, const char *label, cr_tone tone, const char *text)
{
    static const char *const classes[] = {[CR_TONE_PLAIN] = "plain",
                                          [CR_TONE_GOOD] = "good",
                                          [CR_TONE_WARNING] = "warning",
                                          [CR_TONE_BAD] = "bad"};
    fprintf(out, "<dt>%s</dt><dd class=\"%s\">", label, classes[tone]);
    cr_put_escaped(out, text);
    fputs("</dd>\n", out);
}

static void begin_page(FILE *out, const char *trace)
{
    fputs("<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
          "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
          "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; img-src data:; "
          "style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n"
          "<link rel=\"icon\" href=\"data:,\">\n<title>collreplay: ",
          out);
    cr_put_escaped(out, trace);
    fprintf(out, "</title>\n<style>\n%s</style>\n</head>\n<body>\n<h1><span>collreplay</span> ",
            (const char *)cr_page_style);
    cr_put_escaped(out, trace);
    fputs("</h1>\n<section id=\"summary\"><dl>\n", out);
}

static cr_status put_data(FILE *out, const cr_timings *timings, const cr_gate *gate, cr_error *error)
{
    cr_emitter json = {.out = out};
    cr_emit_open(&json, NULL, '{');
    if (gate)
        cr_html_emit_gate(&json, gate);
    CR_TRY(
        cr_html_emit_classes(&json, timings, gate && gate->class_count ? &gate->old->timings : NULL, error));
    CR_TRY(cr_html_emit_ops(&json, timings, error));
    CR_TRY(cr_html_emit_heat_map(&json, timings, error));
    CR_TRY(cr_html_emit_timeline(&json, timings, error));
    cr_emit_close(&json, '}');
    return CR_OK;
}

static cr_status end_page(FILE *out, const cr_results *results, const cr_gate *gate, cr_error *error)
{
    cr_line_sink lines = {put_line, out};
    cr_summarize_timeline(&results->timings, &lines);
    fputs("</dl></section>\n<main><noscript>The charts and tables need JavaScript.</noscript></main>\n", out);
    fprintf(out, "<section id=\"notes\"><h2>Notes and environment%s</h2><dl>\n",
            gate ? " of the new side" : "");
    cr_summarize_notes(results, &lines);
    fputs("</dl></section>\n<script id=\"data\" type=\"application/json\">", out);
    CR_TRY(put_data(out, &results->timings, gate, error));
    fprintf(out, "</script>\n<script>\n\"use strict\";\n%s</script>\n</body>\n</html>\n",
            (const char *)cr_page_script);
    return CR_OK;
}

cr_status cr_render_html(const cr_results *results, const cr_render_options *options, FILE *out,
                         cr_error *error)
{
    (void)options;
    cr_line_sink lines = {put_line, out};
    begin_page(out, results->settings.trace);
    cr_summarize_outcome(results, &lines);
    cr_summarize_times(results, &lines);
    cr_summarize_setup(results, &lines);
    return end_page(out, results, NULL, error);
}

cr_status cr_render_gate_html(const cr_gate *gate, const cr_render_options *options, FILE *out,
                              cr_error *error)
{
    (void)options;
    cr_line_sink lines = {put_line, out};
    begin_page(out, gate->new->settings.trace);
    cr_summarize_gate(gate, &lines);
    cr_summarize_sides(gate, &lines);
    return end_page(out, gate->new, gate, error);
}

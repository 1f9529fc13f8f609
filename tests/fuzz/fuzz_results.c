/* Reads an input as a results file, and renders it in every form. */
#include "fuzz.h"
#include "replay/report/render.h"
#include "schema/memory.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static cr_renderer *const renderers[] = {cr_render_text,     cr_render_json, cr_render_csv,
                                             cr_render_markdown, cr_render_html, cr_render_perfetto};
    cr_error error = {""};
    cr_results *results;
    if (fuzz_judge(cr_results_decode(data, size, &results, &error), &error) != CR_OK)
        return 0;
    FILE *nowhere = fopen("/dev/null", "w");
    fuzz_require(nowhere != NULL, "/dev/null opens", &error);
    cr_render_options options = {.per_op = size & 1, .all_classes = size & 2};
    for (size_t i = 0; i < CR_COUNT_OF(renderers); i++)
        fuzz_judge(renderers[i](results, &options, nowhere, &error), &error);
    fclose(nowhere);
    cr_results_free(results);
    return 0;
}

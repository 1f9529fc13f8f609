/* What else changed between the two sides, which may explain a verdict. */
#include "replay/report/gate/steps.h"

#include "replay/report/figures.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static bool copy_value(char **to, const char *value)
{
    *to = value ? strdup(value) : NULL;
    return *to || !value;
}

static bool same(const char *old, const char *new)
{
    return old && new ? strcmp(old, new) == 0 : old == new;
}

static cr_status note(cr_gate *gate, const char *key, const char *old, const char *new, cr_error *error)
{
    if (same(old, new))
        return CR_OK;
    if (!CR_RESERVE(gate->differences, gate->difference_capacity, gate->difference_count + 1))
        return cr_out_of_memory(error);
    cr_difference *added = &gate->differences[gate->difference_count++];
    *added = (cr_difference){0};
    if (!copy_value(&added->key, key) || !copy_value(&added->old_value, old) ||
        !copy_value(&added->new_value, new))
        return cr_out_of_memory(error);
    return CR_OK;
}

/* What the ranks report is unknown, rather than unset, on a side that never got as far as a timed pass. */
static cr_status note_reported(cr_gate *gate, const char *key, const char *old, const char *new,
                               cr_error *error)
{
    bool known = (old || gate->old->timings.launch_count) && (new || gate->new->timings.launch_count);
    return known ? note(gate, key, old, new, error) : CR_OK;
}

static const char *on_off(bool value)
{
    return value ? "on" : "off";
}

static cr_text pace_text(const cr_settings *settings)
{
    return settings->gap_scale > 0 ? cr_text_of("trace at speed %g", 1 / settings->gap_scale)
                                   : (cr_text){"asap"};
}

static cr_status note_settings(cr_gate *gate, cr_error *error)
{
    const cr_settings *old = &gate->old->settings, *new = &gate->new->settings;
    const cr_text paces[] = {pace_text(old), pace_text(new)};
    const cr_text warmups[] = {cr_text_of("%" PRIu64, old->warmup), cr_text_of("%" PRIu64, new->warmup)};
    const cr_text passes[] = {cr_text_of("%" PRIu64, old->iterations),
                              cr_text_of("%" PRIu64, new->iterations)};
    const char *const settings[][3] = {
        {"collreplay", old->version, new->version},
        {"--net-plugin", cr_text_or_null(old->net_plugin), cr_text_or_null(new->net_plugin)},
        {"--inject", cr_text_or_null(old->injected), cr_text_or_null(new->injected)},
        {"--blocking", on_off(old->blocking), on_off(new->blocking)},
        {"--graph", on_off(old->graph), on_off(new->graph)},
        {"--step-only", on_off(old->step_only), on_off(new->step_only)},
        {"--verify", cr_verify_mode_names[old->verify], cr_verify_mode_names[new->verify]},
        {"--pace", paces[0].text, paces[1].text},
        {"--warmup", warmups[0].text, warmups[1].text},
    };
    for (size_t i = 0; i < CR_COUNT_OF(settings); i++)
        CR_TRY(note(gate, settings[i][0], settings[i][1], settings[i][2], error));
    if (!gate->old->timings.launch_count || !gate->new->timings.launch_count)
        return CR_OK;
    CR_TRY(
        note(gate, "back end", cr_text_or_null(old->description), cr_text_or_null(new->description), error));
    CR_TRY(note(gate, "--kernels", on_off(old->kernels), on_off(new->kernels), error));
    /* `ab` fits the passes to the clock, so they differ by chance. It records a given number as a fact. */
    return gate->interleaved ? CR_OK : note(gate, "--iters", passes[0].text, passes[1].text, error);
}

/* Only the first rank that moved is named: a new allocation moves thousands. */
static cr_status note_hosts(cr_gate *gate, cr_error *error)
{
    uint32_t first = 0, moved = 0;
    for (uint32_t rank = CR_MIN(gate->old->host_count, gate->new->host_count); rank-- > 0;)
        if (cr_results_host(gate->old, rank) && cr_results_host(gate->new, rank) &&
            !same(cr_results_host(gate->old, rank), cr_results_host(gate->new, rank))) {
            first = rank;
            moved++;
        }
    if (!moved)
        return CR_OK;
    cr_text more = moved > 1 ? cr_text_of(" (%" PRIu32 " ranks moved)", moved) : (cr_text){""};
    return note(gate, cr_text_of("host of rank %" PRIu32 "%s", first, more.text).text,
                cr_results_host(gate->old, first), cr_results_host(gate->new, first), error);
}

cr_status cr_gate_find_differences(cr_gate *gate, cr_error *error)
{
    const cr_results *old = gate->old, *new = gate->new;
    CR_TRY(note_settings(gate, error));
    for (const cr_fact *fact = old->facts; fact && fact < old->facts + old->fact_count; fact++)
        CR_TRY(note_reported(gate, fact->key, fact->value, cr_results_fact(new, fact->key), error));
    for (const cr_fact *fact = new->facts; fact &&fact < new->facts + new->fact_count; fact++)
        if (!cr_results_fact(old, fact->key))
            CR_TRY(note_reported(gate, fact->key, NULL, fact->value, error));
    return note_hosts(gate, error);
}

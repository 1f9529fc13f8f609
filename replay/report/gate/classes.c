/* Which classes the gate judges one by one, and which it pools. */
#include "replay/report/gate/steps.h"

#include "replay/report/layout.h"
#include "schema/statistics.h"

#include <math.h>
#include <stdlib.h>

static int compare_old_keys(const void *a, const void *b)
{
    return cr_class_key_compare(&((const cr_gate_row *)a)->old_class->key,
                                &((const cr_gate_row *)b)->old_class->key);
}

/* Readers number ops differently, so one schedule's classes may come in any order. */
static bool pair_classes(cr_gate *gate)
{
    const cr_timings *old = &gate->old->timings, *new = &gate->new->timings;
    if (old->class_count != new->class_count)
        return false;
    for (uint32_t i = 0; i < old->class_count; i++) {
        gate->classes[i] = gate->pool;
        gate->classes[i].old_class = &old->classes[i];
    }
    qsort(gate->classes, old->class_count, sizeof *gate->classes, compare_old_keys);
    for (uint32_t i = 0; i < new->class_count; i++) {
        cr_gate_row *row = bsearch(&(cr_gate_row){.old_class = &new->classes[i]}, gate->classes,
                                   old->class_count, sizeof *row, compare_old_keys);
        if (!row || row->new_class)
            return false;
        row->new_class = &new->classes[i];
    }
    return true;
}

/* NAN if any launch lacks the class. */
static double median_ns(const cr_timings *timings, const cr_class *class, double *scratch)
{
    for (uint32_t i = 0; i < timings->launch_count; i++) {
        scratch[i] = timings->launches[i].class_ns[class - timings->classes];
        if (isnan(scratch[i]))
            return NAN;
    }
    return cr_quantile(scratch, timings->launch_count, 0.5);
}

static int compare_shares(const void *a, const void *b)
{
    const cr_gate_row *left = a, *right = b;
    if (left->share_percent != right->share_percent)
        return left->share_percent > right->share_percent ? -1 : 1;
    return compare_old_keys(a, b);
}

/* Both sides count alike, so that the choice favours neither, and a class that has grown is not missed. */
static void choose(cr_gate *gate, double old_total_ns, double new_total_ns)
{
    for (cr_gate_row *row = gate->classes; row < gate->classes + gate->class_count; row++)
        row->share_percent =
            100 * (row->old_ns + row->new_ns) * row->new_class->count / fmax(old_total_ns + new_total_ns, 1);
    qsort(gate->classes, gate->class_count, sizeof *gate->classes, compare_shares);
    double coverage = gate->options.coverage_percent / 100;
    double old_left_ns = coverage * old_total_ns, new_left_ns = coverage * new_total_ns;
    gate->pool.share_percent = 100;
    while (gate->gated_count < gate->class_count && (old_left_ns > 0 || new_left_ns > 0 || coverage >= 1 ||
                                                     gate->gated_count + 1 == gate->class_count)) {
        const cr_gate_row *row = &gate->classes[gate->gated_count++];
        old_left_ns -= row->old_ns * row->new_class->count;
        new_left_ns -= row->new_ns * row->new_class->count;
        gate->pool.share_percent -= row->share_percent;
    }
}

cr_status cr_gate_choose_classes(cr_gate *gate, cr_error *error)
{
    const cr_timings *old = &gate->old->timings, *new = &gate->new->timings;
    gate->classes = cr_calloc(old->class_count, sizeof *gate->classes);
    if (!gate->classes)
        return cr_out_of_memory(error);
    if (!pair_classes(gate))
        return CR_OK;
    double *scratch = cr_calloc(CR_MAX(old->launch_count, new->launch_count), sizeof *scratch);
    if (!scratch)
        return cr_out_of_memory(error);
    double old_total_ns = 0, new_total_ns = 0;
    for (cr_gate_row *row = gate->classes; row < gate->classes + old->class_count; row++) {
        row->old_ns = median_ns(old, row->old_class, scratch);
        row->new_ns = median_ns(new, row->new_class, scratch);
        old_total_ns += row->old_ns * row->new_class->count;
        new_total_ns += row->new_ns * row->new_class->count;
    }
    free(scratch);
    /* With any class missing there are no rows for classes, which cr_gate_conclude does not let pass. */
    if (isfinite(old_total_ns + new_total_ns)) {
        gate->class_count = old->class_count;
        choose(gate, old_total_ns, new_total_ns);
    }
    return CR_OK;
}

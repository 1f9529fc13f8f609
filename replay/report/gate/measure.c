/* Each row's change and its bounds. They are found on logarithms, where a ratio is a shift. */
#include "replay/report/gate/steps.h"

#include "replay/report/gate/interval.h"
#include "replay/report/statistics.h"

#include <math.h>
#include <stdlib.h>

#define RISK 0.05

typedef struct {
    const cr_timings *timings;
    double *logs; /* by launch */
} side;

typedef struct {
    cr_gate *gate;
    side old, new;
    uint64_t low_depth, high_depth;
} ruler;

/* A pass needs every upper bound to hold, so these need no correction for their number. A regression needs
 * only one lower bound, so those share the risk. */
double cr_gate_low_risk(const cr_gate *gate, uint32_t rows)
{
    return RISK / (gate->interleaved ? CR_GATE_LOOKS : 1) / rows;
}

static cr_status find_depth(const ruler *self, uint32_t rows, uint64_t *depth, cr_error *error)
{
    uint32_t old_count = self->old.timings->launch_count, new_count = self->new.timings->launch_count;
    *depth = 0;
    if (CR_MIN(old_count, new_count) < CR_GATE_FEWEST_LAUNCHES)
        return CR_OK;
    return cr_bound_depth(old_count, new_count, cr_gate_low_risk(self->gate, rows), depth, error);
}

/* The mean op of `rows` in one launch, or the step if there are none. */
static double launch_ns(const ruler *self, const side *from, uint32_t launch, const cr_gate_row *rows,
                        uint32_t row_count)
{
    const cr_launch_times *times = &from->timings->launches[launch];
    double sum_ns = 0, ops = 0;
    for (uint32_t i = 0; i < row_count; i++) {
        const cr_class *class = from == &self->old ? rows[i].old_class : rows[i].new_class;
        sum_ns += times->class_ns[class - from->timings->classes] * class->count;
        ops += class->count;
    }
    return row_count ? sum_ns / ops : times->step_ns;
}

/* Fills in `logs`, and returns the median time. `wander` rises to the distance between the medians of the
 * earlier and the later launches. */
static double sample(const ruler *self, const side *from, const cr_gate_row *rows, uint32_t row_count,
                     double *wander)
{
    uint32_t count = from->timings->launch_count, half = count / 2;
    double *values = from->logs;
    for (uint32_t launch = 0; launch < count; launch++)
        values[launch] = fmax(launch_ns(self, from, launch, rows, row_count), 1);
    *wander = fmax(*wander,
                   fabs(log(cr_quantile(values, half, 0.5) / cr_quantile(values + half, count - half, 0.5))));
    double median_ns = cr_quantile(values, count, 0.5);
    for (uint32_t launch = 0; launch < count; launch++)
        values[launch] = log(values[launch]);
    return median_ns;
}

static void measure_row(const ruler *self, cr_gate_row *row, const cr_gate_row *rows, uint32_t row_count)
{
    const cr_gate_options *options = &self->gate->options;
    double drift = log1p(options->drift_percent / 100);
    row->old_ns = sample(self, &self->old, rows, row_count, &drift);
    row->new_ns = sample(self, &self->new, rows, row_count, &drift);
    if (self->gate->interleaved)
        drift = 0;
    cr_shift shift = cr_estimate_shift(self->old.logs, self->old.timings->launch_count, self->new.logs,
                                       self->new.timings->launch_count, self->low_depth, self->high_depth);
    row->change_percent = 100 * expm1(shift.estimate);
    row->low_percent = self->low_depth ? 100 * expm1(shift.low - drift) : -INFINITY;
    row->high_percent = 100 * expm1(shift.high + drift);
    row->drift_percent = 100 * expm1(drift);
    row->limit_percent = fmax(options->threshold_percent, 100 * options->floor_ns / row->old_ns);
    row->verdict = row->low_percent > row->limit_percent    ? CR_GATE_REGRESSION
                   : row->high_percent < row->limit_percent ? CR_GATE_PASS
                                                            : CR_GATE_INCONCLUSIVE;
}

/* Pooled classes share the pool's verdict. Their own bounds only say which of them made it a regression. */
static cr_status measure_pool(ruler *self, cr_error *error)
{
    cr_gate *gate = self->gate;
    cr_gate_row *rows = gate->classes + gate->gated_count;
    uint32_t count = gate->class_count - gate->gated_count;
    measure_row(self, &gate->pool, rows, count);
    CR_TRY(find_depth(self, gate->class_count + 1, &self->low_depth, error));
    for (cr_gate_row *row = rows; row < rows + count; row++) {
        measure_row(self, row, row, 1);
        if (gate->pool.verdict != CR_GATE_REGRESSION)
            row->verdict = gate->pool.verdict;
    }
    return CR_OK;
}

static cr_status measure_all(ruler *self, cr_error *error)
{
    cr_gate *gate = self->gate;
    CR_TRY(find_depth(self, cr_gate_row_count(gate), &self->low_depth, error));
    CR_TRY(find_depth(self, 1, &self->high_depth, error));
    measure_row(self, &gate->step, NULL, 0);
    for (cr_gate_row *row = gate->classes; row < gate->classes + gate->gated_count; row++)
        measure_row(self, row, row, 1);
    return gate->class_count > gate->gated_count ? measure_pool(self, error) : CR_OK;
}

cr_status cr_gate_measure(cr_gate *gate, cr_error *error)
{
    const cr_timings *old = &gate->old->timings, *new = &gate->new->timings;
    double *logs = cr_calloc((size_t)old->launch_count + new->launch_count, sizeof *logs);
    if (!logs)
        return cr_out_of_memory(error);
    cr_status status = measure_all(&(ruler){gate, {old, logs}, {new, logs + old->launch_count}, 0, 0}, error);
    free(logs);
    return status;
}

/* How far one sample is shifted against another, with bounds that assume no distribution: the
 * Hodges-Lehmann estimate, and the interval that goes with the Mann-Whitney test. */
#ifndef CR_REPLAY_REPORT_GATE_INTERVAL_H
#define CR_REPLAY_REPORT_GATE_INTERVAL_H

#include "schema/error.h"

#include <stddef.h>
#include <stdint.h>

/* The largest depth at which a bound is wrong with a chance of at most `risk`, which is below one half:
 * P(U < depth) <= risk. 0 if the samples are too small for any bound. It is exact up to 10,000 pairs, and
 * from the normal approximation beyond. */
cr_status cr_bound_depth(size_t old_count, size_t new_count, double risk, uint64_t *depth, cr_error *error);

/* The smallest size of two equal samples that gives a bound at this risk. */
uint32_t cr_fewest_samples(double risk);

typedef struct {
    double estimate, low, high;
} cr_shift;

/* Of all differences new - old: the median, the `low_depth`th smallest and the `high_depth`th largest.
 * A depth of 0 gives an infinite bound. It sorts both samples, which are finite and not empty. */
cr_shift cr_estimate_shift(double *old, size_t old_count, double *new, size_t new_count, uint64_t low_depth,
                           uint64_t high_depth);

#endif

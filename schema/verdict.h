/* What verification found. */
#ifndef CR_SCHEMA_VERDICT_H
#define CR_SCHEMA_VERDICT_H

#include "schema/kinds.h"

/* Counts over calls: an op on n ranks counts n times, and again in each verified pass.
 * Every field is a uint64_t that adds across ranks. */
typedef struct {
    uint64_t ops;              /* calls whose data were checked */
    uint64_t bytes;            /* output bytes compared with the baseline */
    uint64_t compared_bytes;   /* all that the checkers compared: outputs, unchanged inputs and guards */
    uint64_t empty_ops;        /* barriers and calls without elements */
    uint64_t partial_ops;      /* checked, but too small to show every member's contribution in one pass */
    uint64_t unverifiable_ops; /* no baseline can tell right from wrong; not in `ops` */
    uint64_t failed_ops;
} cr_tally;

static inline void cr_tally_add(cr_tally *sum, const cr_tally *more)
{
    sum->ops += more->ops;
    sum->bytes += more->bytes;
    sum->compared_bytes += more->compared_bytes;
    sum->empty_ops += more->empty_ops;
    sum->partial_ops += more->partial_ops;
    sum->unverifiable_ops += more->unverifiable_ops;
    sum->failed_ops += more->failed_ops;
}

typedef enum {
    CR_IN_OUTPUT,
    CR_IN_INPUT, /* an input that must not change */
    CR_IN_GUARD, /* the bytes around a buffer */
} cr_region;

/* One wrong result. Plain data, so that ranks can send it as it is. */
typedef struct {
    uint32_t rank, index; /* the call */
    uint32_t op;          /* the matched op */
    uint32_t suspect;     /* the rank that the evidence points at, or CR_NONE */
    uint64_t pass;
    cr_kind kind;
    cr_dtype dtype; /* of `expected` and `actual` */
    cr_region region;
    int64_t element; /* the first wrong one, from the buffer's start; a guard's lie outside the buffer */
    uint64_t wrong_elems;
    uint64_t expected_bits, actual_bits;
    char expected[32], actual[32]; /* in decimal, or "nan", "inf" or "-inf" */
    char group[64];
    char diagnosis[320]; /* "the sum lacks rank 5" */
} cr_failure;

#endif

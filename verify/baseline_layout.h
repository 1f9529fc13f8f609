/* The bytes that rank 0 broadcasts: a header, the entries in the order of their keys, then the tiles. */
#ifndef CR_VERIFY_BASELINE_LAYOUT_H
#define CR_VERIFY_BASELINE_LAYOUT_H

#include "verify/pattern.h"

typedef struct {
    uint64_t seed;
    uint64_t entry_count;
} cr_baseline_header;

typedef struct {
    cr_pattern_key key;
    uint32_t tolerance;
    uint64_t offset; /* of the expected tile, from the baseline's start */
} cr_baseline_entry;

#endif

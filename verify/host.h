/* Fills and checks spans in host memory. */
#ifndef CR_VERIFY_HOST_H
#define CR_VERIFY_HOST_H

#include "verify/span.h"

/* The tile position of one of the span's elements. */
static inline uint64_t cr_span_position(const cr_span *span, uint64_t element)
{
    uint64_t shard = element / span->shard_elems, within = element % span->shard_elems;
    return (span->phase + shard * span->phase_step + within) % CR_TILE_ELEMS;
}

/* Each works on the span's elements from `first` to `first + elems`, so that a large span can be done in
 * pieces, in ascending order. `data` holds just those elements; the span's `offset` is not used. */
void cr_span_fill(const cr_span *span, const cr_tile *tiles, uint64_t first, uint64_t elems, void *data);

/* Adds to `outcome`, which starts as zeros, and leaves its `evidence` to the caller. */
void cr_span_check(const cr_span *span, const cr_tile *tiles, uint64_t first, uint64_t elems,
                   const void *data, cr_outcome *outcome);

#endif

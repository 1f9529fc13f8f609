/* Schedules of typical workloads, for any world size. All but the sweep train a stack of transformer layers.
 */
#ifndef CR_PARSER_SYNTH_SYNTH_H
#define CR_PARSER_SYNTH_SYNTH_H

#include "schema/schedule.h"

/* Calls of all ranks together. */
#define CR_SYNTH_MAX_CALLS (UINT64_C(1) << 28)

/* Bounds that keep every size within 64 bits. */
enum {
    CR_SYNTH_MAX_LAYERS = 1 << 16,
    CR_SYNTH_MAX_HIDDEN = 1 << 18,
    CR_SYNTH_MAX_TOKENS = 1 << 24,
    CR_SYNTH_MAX_TOP_K = 1 << 8,
};

typedef enum {
    CR_SYNTH_DDP,
    CR_SYNTH_FSDP,
    CR_SYNTH_TENSOR_PARALLEL,
    CR_SYNTH_PIPELINE,
    CR_SYNTH_MOE,
    CR_SYNTH_SWEEP,
    CR_SYNTH_PATTERN_COUNT,
} cr_synth_pattern;

/* The names, in the order above. */
#define CR_SYNTH_PATTERNS "ddp|fsdp|tensor-parallel|pipeline|moe|sweep"

typedef struct {
    cr_synth_pattern pattern;
    uint32_t ranks, steps;
    uint32_t group_size; /* ranks that hold one copy of the model; 0 for the pattern's default */
    cr_dtype dtype;

    uint32_t layers, hidden;
    uint32_t tokens; /* in one micro-batch of one copy */
    uint32_t tflops; /* the rate that turns compute into gaps; 0 for no gaps */
    uint64_t bucket_bytes;
    bool sequence_parallel;
    uint32_t micro_batches;
    uint32_t top_k, imbalance_percent;
    uint64_t seed;

    uint32_t kinds; /* of a sweep: a bit for each cr_kind, with CR_SEND for a ring of sends and receives */
    cr_redop redop;
    uint64_t min_bytes, max_bytes;
    uint32_t factor;
} cr_synth_options;

cr_synth_options cr_synth_defaults(cr_synth_pattern pattern);

/* Gives a sealed schedule, which the caller frees. The same options always give the same schedule. */
cr_status cr_synth(const cr_synth_options *options, cr_schedule **schedule, cr_error *error);

#endif

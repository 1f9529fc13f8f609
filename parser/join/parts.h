/* The two halves of a join, each for one rank. */
#ifndef CR_PARSER_JOIN_PARTS_H
#define CR_PARSER_JOIN_PARTS_H

#include "parser/formats/format.h"

/* Gives an execution trace the profiler's times, streams and groups, and its timeline too. */
cr_status cr_join_times(cr_source *execution, const cr_source *profile, cr_error *error);

/* Gives the ops of either that lack a group the one in the dump. */
cr_status cr_join_groups(cr_source *recording, const cr_rank_trace *dump, cr_error *error);

static inline bool cr_join_sizes_agree(const cr_trace_op *a, const cr_trace_op *b)
{
    return a->in_elems == b->in_elems || a->in_elems == CR_UNKNOWN_ELEMS || b->in_elems == CR_UNKNOWN_ELEMS ||
           a->dtype != b->dtype || a->kind == CR_SCATTER;
}

/* The comparisons that one rank's search for an alignment may make, which periodic jobs could square. */
#define CR_JOIN_MOST_STEPS (UINT64_C(1) << 23)

#endif

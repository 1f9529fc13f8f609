/* Why the job that left these dumps hung. */
#ifndef CR_PARSER_LINK_HANG_H
#define CR_PARSER_LINK_HANG_H

#include "parser/findings.h"
#include "parser/rank_trace.h"

/* The linker calls this first when the traces are dumps, and goes on only if it adds no finding.
 * `ranks` ascend, and some may be missing. Findings do not make the status a failure. */
cr_status cr_find_hang(const cr_rank_trace *ranks, size_t rank_count, cr_findings *findings, cr_notes *notes,
                       cr_error *error);

#endif

/* Joins the kinds of file that PyTorch writes for one job: the ops come from the execution trace, their times
 * and streams from the profiler, and the groups that neither has from the Flight Recorder. */
#ifndef CR_PARSER_JOIN_JOIN_H
#define CR_PARSER_JOIN_JOIN_H

#include "parser/formats/format.h"

bool cr_format_joins(const cr_format *format);

/* Before reading: marks the sources that will only add to the ops of others. */
void cr_join_mark_helpers(cr_source *sources, size_t count);

/* All sources are of formats that join, and their ranks are settled. One trace is left for each rank.
 * `*may_have_hung` is set if a dump holds unfinished ops. */
cr_status cr_join(cr_source *sources, size_t count, bool *may_have_hung, cr_notes *notes, cr_error *error);

#endif

/* Joins the kinds of file that PyTorch writes for one job: the ops come from the execution trace, their times
 * and streams from the profiler, and the groups that neither has from the Flight Recorder. */
#ifndef CR_PARSER_JOIN_JOIN_H
#define CR_PARSER_JOIN_JOIN_H

#include "parser/formats/format.h"

bool cr_format_joins(const cr_format *format);

/* All sources are of formats that join, and their ranks are settled. One trace is left for each rank. */
cr_status cr_join(cr_source *sources, size_t count, cr_notes *notes, cr_error *error);

#endif

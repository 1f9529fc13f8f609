/* The file of groups that lies beside a trace. */
#ifndef CR_PARSER_FILES_SIDE_FILE_H
#define CR_PARSER_FILES_SIDE_FILE_H

#include "parser/group_table.h"

cr_status cr_side_file_read(const char *path, cr_group_table *groups, cr_error *error);

/* Reads the one that belongs to the trace file at `trace_path`, if there is one. */
cr_status cr_side_file_find(const char *trace_path, cr_group_table *groups, cr_error *error);

#endif

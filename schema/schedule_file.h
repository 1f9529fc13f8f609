/* The schedule file: a container whose part 0 is the head, and whose part 1 + R is rank R's program. */
#ifndef CR_SCHEMA_SCHEDULE_FILE_H
#define CR_SCHEMA_SCHEDULE_FILE_H

#include "schema/container.h"
#include "schema/schedule.h"

extern const cr_container_type cr_schedule_file_type;

/* Writes a sealed schedule, whole or not at all. */
cr_status cr_schedule_save(const cr_schedule *schedule, const char *path, cr_error *error);

/* Reads every rank and seals the schedule anew. The caller frees it. */
cr_status cr_schedule_load(const char *path, cr_schedule **schedule, cr_error *error);

/* Reads the head and one rank's program, and nothing else. One rank cannot be proved sound on its own:
 * use this on a file that some process has loaded whole, or has just written. */
cr_status cr_schedule_load_rank(const char *path, uint32_t rank, cr_schedule **schedule, cr_error *error);

#endif

/* The records on one line of NCCL's debug log. Processes that share an output write into each other's
 * lines, so a line may hold several records, and pieces of others. */
#ifndef CR_PARSER_FORMATS_NCCL_LOG_LINE_H
#define CR_PARSER_FORMATS_NCCL_LOG_LINE_H

#include "parser/input/stream.h"

typedef enum {
    CR_LOG_OTHER,
    CR_LOG_OP,
    CR_LOG_TORN_OP,
    CR_LOG_MEMBER, /* any record that gives a communicator's rank and size */
    CR_LOG_INIT_START,
    CR_LOG_END,
    CR_LOG_GROUP_START,
    CR_LOG_GROUP_END,
} cr_log_record_kind;

/* A number that the record lacks is UINT64_MAX. */
typedef struct {
    cr_log_record_kind kind;
    cr_view host; /* it may start with text that stood before the record; empty if an op has lost it */
    uint64_t pid, device;
    uint64_t pointer, size; /* the communicator's */

    cr_view name;
    uint64_t count, datatype, redop, root, stream;

    uint64_t member, cuda_device, id, parent, split_count, color;
} cr_log_record;

/* Takes the next record off the front of `line`. False if there is none. */
bool cr_log_next_record(cr_view *line, cr_log_record *record);

#endif

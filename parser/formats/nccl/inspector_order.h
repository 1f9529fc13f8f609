/* The Inspector writes ops after they end, one communicator at a time, and drops some. So its files do not
 * show the order of issue, and one order for all ranks is made from the times of writing. */
#ifndef CR_PARSER_FORMATS_NCCL_INSPECTOR_ORDER_H
#define CR_PARSER_FORMATS_NCCL_INSPECTOR_ORDER_H

#include "parser/formats/nccl/endpoints.h"

typedef struct {
    const cr_endpoint *endpoint; /* set once the endpoints are placed */
    uint64_t place, bytes;
    int64_t number, written_ns, duration_ns;
    uint32_t endpoint_index, peer;
    cr_kind kind;

    /* Set by cr_inspected_order. */
    bool repeated;
    int64_t position, turn, keys[4];
} cr_inspected;

/* Takes the records as they were read, and sorts them by rank and order. Afterwards equal numbers within a
 * communicator mean one collective, also if the log counted each kind apart. */
cr_status cr_inspected_order(cr_inspected *records, size_t count, cr_error *error);

#endif

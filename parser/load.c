#include "parser/parser.h"

cr_status cr_load_schedule(const cr_trace_options *options, cr_schedule **schedule, cr_error *error)
{
    *schedule = NULL;
    cr_trace trace;
    cr_status status = cr_read_trace(options, &trace, error);
    if (status == CR_OK && !trace.schedule) {
        cr_link_input input = cr_trace_link_input(&trace);
        status = cr_link_schedule(&input, schedule, error);
    } else if (status == CR_OK && trace.schedule->op_count == 0) {
        status = cr_fail(error, CR_BAD_INPUT, "%s: the trace holds no ops", options->paths[0]);
    } else if (status == CR_OK) {
        *schedule = trace.schedule;
        trace.schedule = NULL;
    }
    cr_trace_free(&trace);
    return status;
}

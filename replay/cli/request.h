/* One replay as a user asks for it: from the trace's files to the summary and the saved results. */
#ifndef CR_REPLAY_CLI_REQUEST_H
#define CR_REPLAY_CLI_REQUEST_H

#include "parser/options.h"
#include "replay/cli/run_options.h"
#include "replay/report/render.h"

/* All zeros, but for `run`, which starts as cr_run_defaults(). */
typedef struct cr_request {
    cr_trace_options trace;
    cr_run_options run;
    cr_render_options render;
    const char *output;
    bool json;
    /* NULL, or called before the run without results, and with them after one that succeeded. */
    cr_status (*also_save)(const struct cr_request *request, const cr_results *results, cr_error *error);

    const cr_schedule *schedule; /* while it is served */
    cr_notes printed;            /* the notes that the user has seen */
} cr_request;

/* Child parser. Its input is a cr_request. */
extern const struct argp cr_request_argp;

/* Under the user's own launcher, every process calls this. */
cr_status cr_request_serve(cr_request *request, cr_error *error);

#endif

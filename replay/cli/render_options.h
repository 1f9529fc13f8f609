/* How much a report lists. */
#ifndef CR_REPLAY_CLI_RENDER_OPTIONS_H
#define CR_REPLAY_CLI_RENDER_OPTIONS_H

#include "replay/report/render.h"

#include <argp.h>

/* Child parsers, whose input is a cr_render_options: --all-classes alone, and with --per-op. */
extern const struct argp cr_all_classes_argp, cr_render_argp;

#endif

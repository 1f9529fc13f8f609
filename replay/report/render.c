#include "replay/report/render.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool cr_wants_color(FILE *out)
{
    const char *refusal = getenv("NO_COLOR"), *terminal = getenv("TERM");
    return isatty(fileno(out)) && !(refusal && *refusal) && !(terminal && strcmp(terminal, "dumb") == 0);
}

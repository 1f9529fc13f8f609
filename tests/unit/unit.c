#include "unit.h"

#include <stdlib.h>
#include <string.h>

void unit_fail(const char *file, int line, const char *what, const char *detail)
{
    print_error("%s: %s\n", what, detail);
    _fail(file, line);
    abort();
}

void unit_refused(const char *file, int line, cr_status got, cr_status wanted, const cr_error *error,
                  const char *words)
{
    if (got != wanted)
        unit_fail(file, line, "wrong status", got == CR_OK ? "it succeeded" : error->message);
    if (!strstr(error->message, words))
        unit_fail(file, line, words, error->message);
}

uint32_t unit_draw(unsigned *seed, uint32_t below)
{
    return (uint32_t)rand_r(seed) % below;
}

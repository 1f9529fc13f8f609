#include "replay/report/markup.h"

#include <string.h>

void cr_put_escaped(FILE *out, const char *text)
{
    for (; *text; text++)
        if (strchr("<>&\"'", *text)) {
            fprintf(out, "&#%d;", *text);
        } else if (strncmp(text, "\xef\xbf\xbe", 3) == 0 || strncmp(text, "\xef\xbf\xbf", 3) == 0) {
            putc('?', out); /* U+FFFE and U+FFFF are valid UTF-8, but not XML */
            text += 2;
        } else {
            putc(*text, out);
        }
}

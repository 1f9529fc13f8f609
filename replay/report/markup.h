/* Text inside HTML and XML. */
#ifndef CR_REPLAY_REPORT_MARKUP_H
#define CR_REPLAY_REPORT_MARKUP_H

#include <stdio.h>

/* Writes clean text so that it stays text in an element or in a quoted attribute. */
void cr_put_escaped(FILE *out, const char *text);

#endif

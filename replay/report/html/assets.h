/* This folder's .css and .js files, as text that ends in a zero. The build generates the arrays. */
#ifndef CR_REPLAY_REPORT_HTML_ASSETS_H
#define CR_REPLAY_REPORT_HTML_ASSETS_H

extern const unsigned char cr_page_style[], cr_page_script[];

#endif

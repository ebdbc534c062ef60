/* A page is the report's JSON, with the style and the scripts of page/, which draw it. */
#ifndef BR_REPORT_HTML_H
#define BR_REPORT_HTML_H

#include "private.h"

/* How a page starts, and what comes before its JSON. */
#define BR_PAGE_MARK "<!-- A bitroof report -->"
#define BR_PAGE_DATA "<script id=\"data\" type=\"application/json\">"

br_writer br_write_html;

#endif

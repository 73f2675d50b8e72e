/* One HTML file: an object, and the scripts in page/ that draw it. */
#ifndef CONTROLLER_REPORT_PAGE_H
#define CONTROLLER_REPORT_PAGE_H

#include "base/file.h"

/* Its content is a JSON object, whose `page` is bench, plan, run or tune. */
file_writer_fn page_write;

#endif

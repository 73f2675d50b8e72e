/* The formats of work, for the table in work_file.c. */
#ifndef WORK_IMPORT_FORMATS_H
#define WORK_IMPORT_FORMATS_H

#include "work/import/work_file.h"

extern const struct work_format aicb_format;
extern const struct work_format chakra_format;
extern const struct work_format flexflow_format;
extern const struct work_format profiler_format;
extern const struct work_format work_text_format;
/* The first takes any JSON, and the second anything at all. */
extern const struct work_format plan_format;
extern const struct work_format matrix_format;

#endif

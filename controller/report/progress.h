/* One line on standard error that says what is going on. It shows only on a terminal. */
#ifndef CONTROLLER_REPORT_PROGRESS_H
#define CONTROLLER_REPORT_PROGRESS_H

#include "base/macros.h"

/* Sets the start of the line, which stays while steps come and go. */
void progress_topic(const char *format, ...) PRINTF_LIKE(1, 2);
void progress_step(const char *format, ...) PRINTF_LIKE(1, 2);

/* Call before printing anything else. */
void progress_clear(void);

#endif

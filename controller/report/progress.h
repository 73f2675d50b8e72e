/*
 * One line on standard error that says what is going on. After two seconds it also has the share
 * that is done (base/gauge.h) and the time left. A terminal's line is written over; anything else
 * gets whole lines, ever more seldom. WEFT_PROGRESS=off turns it off.
 */
#ifndef CONTROLLER_REPORT_PROGRESS_H
#define CONTROLLER_REPORT_PROGRESS_H

#include "base/macros.h"

/* For main(). The clock starts with the first topic. */
void progress_start(void);

/* Sets the start of the line, which stays while steps come and go. With none there is no line. */
void progress_topic(const char *format, ...) PRINTF_LIKE(1, 2);
void progress_step(const char *format, ...) PRINTF_LIKE(1, 2);

/* Call before printing anything else. */
void progress_clear(void);
/* The same, but the line comes back by itself. */
void progress_hide(void);

/*
 * Call as work starts, with a forecast, or 0 for none. It stands for the time left until there is a
 * pace. If either shows hours, @p advice is given, once. It is borrowed.
 */
void progress_expect(double seconds, const char *advice);

#endif

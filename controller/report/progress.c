#include "controller/report/progress.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define LINE_BYTES 160
#define USUAL_COLUMNS 80

static char topic[LINE_BYTES];

static void show(const char *step)
{
    struct winsize window = {0};
    char line[2 * LINE_BYTES + 2];

    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) != 0)
        return;
    snprintf(line, sizeof(line), "%s%s%s", topic, *step ? ": " : "", step);
    /* A line that wrapped could not be written over. */
    fprintf(stderr, "\r\033[K%.*s", (window.ws_col ? window.ws_col : USUAL_COLUMNS) - 1, line);
}

void progress_topic(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(topic, sizeof(topic), format, arguments);
    va_end(arguments);
    show("");
}

void progress_step(const char *format, ...)
{
    char step[LINE_BYTES];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(step, sizeof(step), format, arguments);
    va_end(arguments);
    show(step);
}

void progress_clear(void)
{
    topic[0] = '\0';
    show("");
}

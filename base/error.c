#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/plain_text.h"

void error_format(struct error *err, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(err->text, sizeof(err->text), format, arguments);
    va_end(arguments);
}

static void format_with_cause(struct error *err, const char *cause, const char *format,
                              va_list arguments) PRINTF_LIKE(3, 0);

static void format_with_cause(struct error *err, const char *cause, const char *format,
                              va_list arguments)
{
    vsnprintf(err->text, sizeof(err->text), format, arguments);
    size_t used = strlen(err->text);
    size_t room = sizeof(err->text) - used;

    if (room > sizeof(": "))
        snprintf(err->text + used, room, ": %.*s", (int)(room - sizeof(": ")), cause);
}

void error_prefix(struct error *err, const char *format, ...)
{
    const struct error cause = *err;
    va_list arguments;

    va_start(arguments, format);
    format_with_cause(err, cause.text, format, arguments);
    va_end(arguments);
}

void error_format_errno(struct error *err, const char *format, ...)
{
    const char *cause = strerror(errno);
    va_list arguments;

    va_start(arguments, format);
    format_with_cause(err, cause, format, arguments);
    va_end(arguments);
}

enum exit_status error_exit_status(const char *program, int rc, const struct error *err)
{
    if (rc < 0) {
        fprintf(stderr, "%s: %s\n", program, plain_lines(err->text).text);
        return rc == -EINVAL ? EXIT_BAD_INPUT : EXIT_RUN_FAILED;
    }
    if (fflush(stdout) != 0 || ferror(stdout)) {
        fprintf(stderr, "%s: cannot write to standard output: %s\n", program, strerror(errno));
        return EXIT_RUN_FAILED;
    }
    return EXIT_DONE;
}

/* What the readers of text share. */
#ifndef BASE_TEXT_SCAN_H
#define BASE_TEXT_SCAN_H

#include <stdbool.h>
#include <string.h>

#include "base/error.h"

#define DIGITS "0123456789"

static inline bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* Steps past the byte-order mark that Windows programs write. */
static inline const char *text_start(const char *text)
{
    static const char mark[] = "\xef\xbb\xbf";

    return starts_with(text, mark) ? text + strlen(mark) : text;
}

/* The same, and makes every line end in LF alone. */
static inline char *text_tidy(char *bytes)
{
    char *text = bytes + (text_start(bytes) - bytes);
    char *to = strchrnul(text, '\r');

    for (const char *at = to; *at; at++)
        if (at[0] != '\r' || at[1] != '\n')
            *to++ = (char)(*at == '\r' ? '\n' : *at);
    *to = '\0';
    return text;
}

static inline int text_require(const char *path, const char *bytes, size_t length,
                               struct error *err)
{
    if (memchr(bytes, '\0', length))
        return error_input(err, "%s:1: this is not plain text: save the file as UTF-8", path);
    return 0;
}

/* Steps past blanks, blank lines and # comments. */
static inline const char *text_skip_comments(const char *text)
{
    for (text += strspn(text, " \t\r\n"); *text == '#'; text += strspn(text, " \t\r\n"))
        text += strcspn(text, "\r\n");
    return text;
}

/* JSON has no comments, but one that starts with a comment should be told so. */
static inline bool text_is_json(const char *text)
{
    const char *start = text + strspn(text, " \t\r\n");

    return *start == '{' || (*start == '/' && strstr(start, "\n{"));
}

/* Whether a cell starts with a spreadsheet's error, which must not pass for a # comment. */
static inline bool text_is_cell_error(const char *cell)
{
    static const char *const errors[] = {"#DIV/0!", "#N/A",  "#NAME?", "#NULL!",
                                         "#NUM!",   "#REF!", "#VALUE!"};

    for (size_t i = 0; i < ARRAY_SIZE(errors); i++)
        if (starts_with(cell, errors[i]))
            return true;
    return false;
}

/* Steps past a string in double quotes, in which a backslash escapes, or to the end of the text. */
static inline const char *text_after_string(const char *quote)
{
    const char *at = quote + 1;

    while (*at && *at != '"')
        at += 1 + (at[0] == '\\' && at[1]);
    return at + (*at != '\0');
}

/* The line, from 1, on which @p at stands. */
static inline size_t text_line(const char *text, const char *at)
{
    size_t line = 1;

    for (; text < at; text++)
        line += *text == '\n';
    return line;
}

#endif

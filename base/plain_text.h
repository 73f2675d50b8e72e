/* Users' text on a terminal, where a control character could move the cursor or forge a row. */
#ifndef BASE_PLAIN_TEXT_H
#define BASE_PLAIN_TEXT_H

#include <limits.h>
#include <stdio.h>

/* Returned by value, for use in a printf argument: plain(name).text. */
struct plain_text {
    char text[PATH_MAX];
};

/* UTF-8 with a ? for each control character. What does not fit is cut off. */
struct plain_text plain(const char *text);

/* The same for a message, which keeps its line breaks. */
struct plain_text plain_lines(const char *text);

/* Prints plain text, and pads it to @p width characters. */
void print_plain(FILE *out, const char *text, int width);

#endif

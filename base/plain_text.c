#include "base/plain_text.h"

#include <stdbool.h>

#include "base/macros.h"

/* In bytes; 0 for any other character. U+0080 to U+009F are controls too. */
static size_t control_length(const unsigned char *at)
{
    if (at[0] < ' ' || at[0] == 0x7f)
        return 1;
    return at[0] == 0xc2 && at[1] >= 0x80 && at[1] <= 0x9f ? 2 : 0;
}

static struct plain_text replace_controls(const char *text, bool keeps_lines)
{
    struct plain_text copy;
    size_t length = 0;

    while (*text && length + 1 < sizeof(copy.text)) {
        size_t control =
            keeps_lines && *text == '\n' ? 0 : control_length((const unsigned char *)text);

        copy.text[length++] = (char)(control ? '?' : *text);
        text += MAX(control, 1);
    }
    copy.text[length] = '\0';
    return copy;
}

struct plain_text plain(const char *text)
{
    return replace_controls(text, false);
}

struct plain_text plain_lines(const char *text)
{
    return replace_controls(text, true);
}

void print_plain(FILE *out, const char *text, int width)
{
    const struct plain_text shown = plain(text);

    for (const char *at = shown.text; *at; at++)
        width -= (*at & 0xc0) != 0x80;
    fprintf(out, "%s%*s", shown.text, MAX(width, 0), "");
}

#include "work/import/lines.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>

#include "base/text/scan.h"

#define BLANKS " \t\r\n"

const char *lines_first_word(const char *text)
{
    return text_skip_comments(text_start(text));
}

/* @p at is just past a backslash, and is moved to the escape's last character. */
static char unescape(char **at)
{
    const char *text = *at;

    if (text[0] != 'x' || !isxdigit((unsigned char)text[1]) || !isxdigit((unsigned char)text[2]))
        return text[0];
    *at += 2;
    return (char)strtoul((char[]){text[1], text[2], '\0'}, NULL, 16);
}

char *line_take_word(char **line)
{
    char *word = *line + strspn(*line, BLANKS);
    char *at = word;
    char *out = word;

    if (!*word || *word == '#')
        return NULL;
    for (bool is_quoted = false; *at && (is_quoted || !strchr(BLANKS, *at)); at++) {
        if (*at == '"') {
            is_quoted = !is_quoted;
        } else if (is_quoted && *at == '\\' && at[1]) {
            at++;
            *out++ = unescape(&at);
        } else {
            *out++ = *at;
        }
    }
    *line = at + (*at != '\0');
    *out = '\0';
    return word;
}

static bool has_open_quote(const char *line)
{
    bool is_quoted = false;

    for (const char *at = line; *at; at++) {
        if (!is_quoted && *at == '#' && (at == line || strchr(BLANKS, at[-1])))
            break;
        if (*at == '"')
            is_quoted = !is_quoted;
        else if (is_quoted && *at == '\\' && at[1])
            at++;
    }
    return is_quoted;
}

/* Returns 0 at the end of the file. A line ends with LF, CR LF or CR. */
static int take_line(FILE *in, char *line, struct error *err)
{
    size_t length = 0;
    int byte;

    while ((byte = getc_unlocked(in)) != EOF && byte != '\n' && byte != '\r') {
        if (byte == '\0')
            return error_input(err, "this is not plain text: save the file as UTF-8");
        if (length == LINE_BYTES_MAX)
            return error_input(err, "the line is over the limit of 16M");
        line[length++] = (char)byte;
    }
    if (byte == '\r' && (byte = getc_unlocked(in)) != '\n')
        ungetc(byte, in);
    line[length] = '\0';
    return byte != EOF || length > 0;
}

static int read_each(struct unpacker *file, char *line, line_fn *read_line, void *context,
                     struct error *err)
{
    for (int number = 1; number < INT_MAX; number++) {
        int rc = take_line(file->in, line, err);

        if (rc == 0)
            return number - 1;
        if (rc > 0 && has_open_quote(text_start(line)))
            rc = error_input(err, "a quote is not closed");
        if (rc > 0 && *lines_first_word(line))
            rc = read_line(context, line + (text_start(line) - line), err);
        if (rc < 0) {
            error_prefix(err, "%s:%d", file->path, number);
            return rc;
        }
    }
    return error_input(err, "%s: the file has too many lines", file->path);
}

int lines_read(const struct work_source *source, line_fn *read_line, void *context,
               struct error *err)
{
    char *line = calloc(LINE_BYTES_MAX + 1, 1);
    struct unpacker file;
    int rc =
        line ? work_source_open(source, source->request.path, &file, err) : error_no_memory(err);

    if (rc == 0)
        rc = unpacker_close(&file, read_each(&file, line, read_line, context, err), err);
    free(line);
    return rc;
}

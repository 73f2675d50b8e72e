#include "topologies/import/edge_rows.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/text/heading.h"
#include "base/text/scan.h"

#define BLANKS " \t"
#define ARROWS "-- -> --> <-> <-->"
#define CELL_LINES_MAX 16
#define SEPARATORS BLANKS ",;"

/* Steps past a cell in quotes, or a tuple or a dictionary of Python's. NULL if it stays open. */
static char *after_group(char *at)
{
    size_t depth = 0;

    if (*at == '"') {
        while ((at = strchr(at + 1, '"')) && at[1] == '"')
            at++;
        return at ? at + 1 : NULL;
    }
    do {
        depth += (size_t)((*at == '(' || *at == '{') - (*at == ')' || *at == '}'));
        at++;
    } while (depth && *at);
    return depth ? NULL : at;
}

/* The first of @p marks that is outside any group, or the line's end; NULL if a group stays open.
 */
static char *find_mark(char *at, const char *marks)
{
    for (bool at_start = true; at && *at && !strchr(marks, *at);) {
        bool opens = at_start && strchr("\"({", *at);

        at_start = strchr(SEPARATORS, *at);
        at = opens ? after_group(at) : at + 1;
    }
    return at;
}

/* A # or a % may be part of a name. Returns false if a group stays open. */
static bool cut_comment(char *line)
{
    char *at = find_mark(line, "#%");

    while (at && *at && ((at > line && !strchr(SEPARATORS, at[-1])) || text_is_cell_error(at)))
        at = find_mark(at + 1, "#%");
    if (at)
        *at = '\0';
    return at;
}

static char *trim(char *cell)
{
    cell += strspn(cell, BLANKS "\"");
    for (size_t length = strlen(cell); length > 0 && strchr(BLANKS "\"", cell[length - 1]);)
        cell[--length] = '\0';
    return cell;
}

static bool has_mark(char *line, const char *marks)
{
    const char *at = find_mark(line, marks);

    return at && *at;
}

static size_t count_marks(char *line, const char *marks)
{
    size_t count = 0;

    for (char *at = find_mark(line, marks); at && *at; at = find_mark(at + 1, marks))
        count++;
    return count;
}

static const char *find_separators(struct edge_rows *rows, char *line)
{
    if (!rows->has_tabbed_headings && has_mark(line, "\t")) {
        const char *cells[EDGE_CELLS_MAX];
        char copy[EDGE_CELLS_MAX * HEADING_WORD_BYTES] = "";
        struct end_columns ends;
        uint32_t count = 0;

        /* Only a line that starts with a word can be headings. */
        if (!strchr(DIGITS, *line))
            snprintf(copy, sizeof(copy), "%s", line);
        for (char *rest = copy; rest && *rest && count < EDGE_CELLS_MAX;)
            cells[count++] = strsep(&rest, "\t");
        rows->has_tabbed_headings =
            rows->line <= EDGE_TITLES_MAX && headings_find_ends(cells, count, &ends);
    }
    if (rows->has_tabbed_headings && has_mark(line, "\t"))
        return "\t";
    /* Among commas, a remark may hold a semicolon. */
    if (has_mark(line, ";") &&
        (rows->delimiter != ',' || count_marks(line, ",") <= count_marks(line, ";")))
        return ";";
    return has_mark(line, ",") ? "," : BLANKS;
}

/* Among blanks, "25 Gb/s" is one cell. */
static bool is_before_unit(const char *cell, const char *end)
{
    return end > cell && cell + strspn(cell, "0123456789.") == end && *end == ' ' &&
           isalpha((unsigned char)end[1]);
}

/* As in "a--b" or "a->b 25G". */
static void split_joined_ends(struct edge_row *row)
{
    char *arrow = strstr(edge_cell(row, 0), "--") ?: strstr(edge_cell(row, 0), "->");
    struct error ignored;
    uint64_t rate;

    if (!arrow || arrow == row->cells[0] || !isalnum((unsigned char)arrow[2]) || row->arrow ||
        row->width == EDGE_CELLS_MAX ||
        (row->width > 1 && parse_rate(row->cells[1], &rate, &ignored) < 0))
        return;
    for (uint32_t column = row->width++; column > 1; column--)
        row->cells[column] = row->cells[column - 1];
    row->arrow = arrow[1] == '>' ? "->" : "--";
    row->cells[1] = arrow + 2;
    *arrow = '\0';
}

static int split_line(struct edge_rows *rows, char *line, struct edge_row *row, struct error *err)
{
    if (!cut_comment(line))
        return error_input(err, "a quote or a bracket opens in this line, and is never closed");

    const char *separators = find_separators(rows, line);
    bool by_blanks = *separators == ' ';

    row->delimiter = rows->delimiter = *separators;
    for (uint32_t column = 0; line;) {
        char *end = find_mark(line, separators);

        if (end && by_blanks && column >= 2 && is_before_unit(line, end))
            end = find_mark(end + 1, separators);

        char *next = end && *end ? end + 1 : NULL;

        if (end)
            *end = '\0';

        const char *cell = trim(line);

        line = next;
        if (*cell == '{') {
            row->dictionary = cell;
        } else if (column == 1 && !row->arrow &&
                   word_is_among(cell, by_blanks ? ARROWS " -" : ARROWS)) {
            row->arrow = cell;
        } else if (column < EDGE_CELLS_MAX && (*cell || !by_blanks)) {
            row->cells[column++] = cell;
            row->width = *cell ? column : row->width;
        } else if (*cell) {
            return error_input(err, "more columns than the limit of %d", EDGE_CELLS_MAX);
        }
    }
    split_joined_ends(row);
    return 0;
}

/* A spreadsheet puts a cell with a line break in quotes. Returns how many lines were joined on. */
static uint32_t join_quoted(struct edge_rows *rows, char *line)
{
    uint32_t joined = 0;

    while (joined < CELL_LINES_MAX && rows->rest && strchr(line, '"') && !find_mark(line, "#%")) {
        rows->rest[-1] = ' ';
        strsep(&rows->rest, "\n");
        joined++;
    }
    return joined;
}

int edge_rows_next(struct edge_rows *rows, struct edge_row *row, struct error *err)
{
    while (rows->rest) {
        char *line = strsep(&rows->rest, "\n");

        rows->line++;
        if (!*line)
            continue;
        *row = (struct edge_row){.line = rows->line};

        uint32_t joined = join_quoted(rows, line);

        if (split_line(rows, line, row, err) < 0)
            return -EINVAL;
        rows->line += joined;
        if (row->width)
            return 1;
    }
    return 0;
}

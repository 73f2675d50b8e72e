#include "base/text/sheet.h"

#include <csv.h>
#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/text/scan.h"

#define NUMBER_LENGTH_MAX 63
#define DIGITS_IN_GROUP 3
/* A smaller number with a fraction is more likely gigabytes, or thousands, than bytes. */
#define SMALLEST_TO_ROUND 1000

struct reader {
    struct sheet *sheet;
    uint32_t rows_max;
    size_t row_capacity;
    struct sheet_row row; /* being read */
    size_t cell_count;
    size_t cell_capacity;
    size_t text_length;
    uint32_t line;
    uint32_t row_line; /* of the row being read; 0 between rows */
    int failure;
};

static size_t line_length(const char *text)
{
    size_t length = strcspn(text, "\r\n");

    return length + (text[length] != '\0') + (text[length] == '\r' && text[length + 1] == '\n');
}

/* The one on most lines. A comma yields in a tie, since it may stand inside numbers. */
static char find_delimiter(const char *text)
{
    static const char delimiters[] = {';', '\t', ','};
    size_t lines[ARRAY_SIZE(delimiters)] = {0};
    size_t best = 0;

    for (size_t length; (length = line_length(text)) > 0; text += length)
        for (size_t i = 0; i < ARRAY_SIZE(delimiters); i++)
            lines[i] += *text != '#' && memchr(text, delimiters[i], length);
    for (size_t i = 1; i < ARRAY_SIZE(delimiters); i++)
        if (lines[i] > lines[best])
            best = i;
    if (!lines[best])
        return ' ';
    return delimiters[best];
}

/* True for 1,234,567 with a @p mark of ',', whatever follows the digits. */
static bool is_grouped(const char *number, char mark)
{
    size_t lead = strspn(number, DIGITS);

    if (lead < 1 || lead > DIGITS_IN_GROUP || number[0] == '0' || number[lead] != mark)
        return false;
    for (number += lead; *number == mark; number += 1 + DIGITS_IN_GROUP)
        if (strspn(number + 1, DIGITS) != DIGITS_IN_GROUP)
            return false;
    return tolower((unsigned char)*number) != 'e';
}

/* True for 12.5 or 0.125, but not for 1.200 or a date. */
static bool has_decimal_point(const char *cell)
{
    const char *mark = cell + strspn(cell, DIGITS);

    return mark > cell && *mark == '.' && !strchr(mark + 1, '.') && !is_grouped(cell, '.');
}

static void take_cell(void *cell, size_t length, void *context)
{
    struct reader *reader = context;
    struct sheet *sheet = reader->sheet;
    struct sheet_row *row = &reader->row;

    if (reader->failure || (sheet->delimiter == ' ' && length == 0))
        return;
    if (row->width == SHEET_LINES_MAX || sheet->row_count == reader->rows_max) {
        reader->failure = -E2BIG;
    } else if (!ARRAY_RESERVE(sheet->cells, reader->cell_capacity, reader->cell_count + 1)) {
        reader->failure = -ENOMEM;
    } else {
        if (row->width++ == 0) {
            row->first_cell = reader->cell_count;
            row->line = reader->row_line ? reader->row_line : reader->line;
        }
        sheet->cells[reader->cell_count++] = (uint32_t)reader->text_length;
        memcpy(sheet->text + reader->text_length, cell, length);
        sheet->has_decimal_points |= has_decimal_point(sheet->text + reader->text_length);
        reader->text_length += length + 1;
    }
}

static void end_row(int terminator, void *context)
{
    struct reader *reader = context;
    struct sheet *sheet = reader->sheet;

    (void)terminator;
    reader->row_line = 0;
    if (reader->failure || !reader->row.width)
        return;
    if (!ARRAY_RESERVE(sheet->rows, reader->row_capacity, (size_t)sheet->row_count + 1)) {
        reader->failure = -ENOMEM;
        return;
    }
    sheet->width = MAX(sheet->width, reader->row.width);
    sheet->rows[sheet->row_count++] = reader->row;
    reader->row.width = 0;
}

/* Returns the line at which a limit was passed, or 0. */
static int read_cells(const char *path, const char *text, uint32_t rows_max, struct sheet *sheet,
                      struct error *err)
{
    struct reader reader = {sheet, rows_max};
    struct csv_parser parser;

    sheet->delimiter = find_delimiter(text);
    sheet->text = ARRAY_NEW(char, strlen(text) + 1);
    if (!sheet->text || csv_init(&parser, CSV_APPEND_NULL) != 0)
        return error_no_memory(err);
    csv_set_delim(&parser, (unsigned char)sheet->delimiter);
    for (size_t length; !reader.failure && (length = line_length(text)) > 0; text += length) {
        /* A lone # in the corner heads a column of labels. */
        bool is_comment = text[0] == '#' && (text[1] == ' ' || text[1] != sheet->delimiter) &&
                          !text_is_cell_error(text);

        reader.line++;
        if (!reader.row_line && !is_comment && !strchr("\r\n", text[strspn(text, " \t")]))
            reader.row_line = reader.line;
        csv_set_blk_size(&parser, length + 1);
        if (!is_comment && csv_parse(&parser, text, length, take_cell, end_row, &reader) != length)
            reader.failure = -ENOMEM;
    }
    /* Strict only now, when all that it can find is a quote that is still open. */
    csv_set_opts(&parser, CSV_APPEND_NULL | CSV_STRICT | CSV_STRICT_FINI);

    bool is_whole = csv_fini(&parser, take_cell, end_row, &reader) == 0;

    csv_free(&parser);
    if (!reader.failure && !is_whole)
        return error_input(err, "%s:%u: a quote opens in this row, and is never closed", path,
                           reader.row_line);
    if (reader.failure == -E2BIG)
        return (int)reader.line;
    return reader.failure ? error_no_memory(err) : 0;
}

int sheet_parse_rows(const char *path, const char *text, uint32_t rows_max, struct sheet *sheet,
                     struct error *err)
{
    int line = read_cells(path, text, rows_max, sheet, err);

    if (line <= 0)
        return line;
    return error_input(err, "%s:%d: more than the limit of %u rows, or of %d columns", path, line,
                       rows_max, SHEET_LINES_MAX);
}

bool sheet_indent_row(struct sheet *sheet, uint32_t row)
{
    struct sheet_row *moved = &sheet->rows[row];
    const struct sheet_row *last = &sheet->rows[sheet->row_count - 1];
    size_t count = last->first_cell + last->width;
    uint32_t *cells = reallocarray(sheet->cells, count + 1, sizeof(*cells));

    if (!cells)
        return false;
    sheet->cells = cells;
    cells += moved->first_cell;
    memmove(cells + 1, cells, (count - moved->first_cell) * sizeof(*cells));
    *cells += (uint32_t)strlen(sheet->text + *cells);
    sheet->width = MAX(sheet->width, moved->width + 1);
    for (moved->width++; moved < last;)
        (++moved)->first_cell++;
    return true;
}

void sheet_free(struct sheet *sheet)
{
    free(sheet->rows);
    free(sheet->cells);
    free(sheet->text);
}

bool sheet_is_totals_label(const char *cell)
{
    static const char *const labels[] = {"total", "totals", "grand total", "sum"};

    for (size_t i = 0; i < ARRAY_SIZE(labels); i++)
        if (strcasecmp(cell, labels[i]) == 0)
            return true;
    return false;
}

bool sheet_is_units_row(const struct sheet *sheet, uint32_t row)
{
    const char *first = sheet_cell(sheet, row, 0);
    bool is_filled = false;

    for (uint32_t column = 0; row < sheet->row_count && column < sheet->rows[row].width; column++) {
        if (strpbrk(sheet_cell(sheet, row, column), DIGITS))
            return false;
        is_filled |= *sheet_cell(sheet, row, column) != '\0';
    }
    return is_filled &&
           (!first[strspn(first, "-")] || strncasecmp(first, "unit", strlen("unit")) == 0);
}

/* Some locales set thousands apart by a no-break space, wide or narrow. */
static void copy_with_plain_spaces(char *copy, const char *cell)
{
    static const char *const spaces[] = {"\u00a0", "\u202f"};

    for (; *cell; cell++, copy++) {
        *copy = *cell;
        for (size_t i = 0; i < ARRAY_SIZE(spaces); i++) {
            if (*cell == spaces[i][0] && starts_with(cell, spaces[i])) {
                *copy = ' ';
                cell += strlen(spaces[i]) - 1;
            }
        }
    }
    *copy = '\0';
}

/* Copies a number without its thousands separators, and with a decimal point. */
static int plain_number(const struct sheet *sheet, const char *typed, char *plain,
                        struct error *err)
{
    char cell[NUMBER_LENGTH_MAX + 1] = "";

    if (strlen(typed) > NUMBER_LENGTH_MAX)
        return error_input(err, "'%.20s...' is not a number", typed);
    copy_with_plain_spaces(cell, typed);

    const char *first_mark = cell + strspn(cell, DIGITS);
    bool grouped = *first_mark && strchr(",. '", *first_mark) && is_grouped(cell, *first_mark);

    if (grouped && strchr(",.", *first_mark) && !strpbrk(first_mark + 1, ",.")) {
        /* A lone mark: commas between the cells, or a plain fraction, say which kind it is. */
        bool is_point = *first_mark == '.' && sheet->has_decimal_points && sheet->delimiter != ';';

        if (sheet->delimiter != ',' && !is_point)
            return error_input(err,
                               "'%s' could be thousands or a fraction: save it without a "
                               "thousands separator",
                               cell);
        grouped = *first_mark == ',';
    }
    for (const char *at = cell; *at; at++)
        if (!grouped || *at != *first_mark)
            *plain++ = (char)(*at == ',' ? '.' : *at);
    *plain = '\0';
    return 0;
}

int sheet_number(const struct sheet *sheet, const char *cell, double *number, struct error *err)
{
    char plain[NUMBER_LENGTH_MAX + 1];

    return plain_number(sheet, cell, plain, err) < 0 ? -EINVAL : parse_number(plain, number, err);
}

static int parse_in_unit(const char *plain, const char *unit, parse_fn *parse, void *field,
                         struct error *err)
{
    char joined[2 * NUMBER_LENGTH_MAX];
    double number;

    if (!*unit || parse_number(plain, &number, err) < 0)
        return parse(plain, field, err);
    snprintf(joined, sizeof(joined), "%s %s", plain, unit);
    return parse(joined, field, err);
}

int sheet_bytes(const struct sheet *sheet, const char *cell, const char *unit, uint64_t *bytes,
                struct error *err)
{
    char plain[NUMBER_LENGTH_MAX + 1];
    double number;

    *bytes = 0;
    if (!*cell || strcmp(cell, "-") == 0)
        return 0;
    if (plain_number(sheet, cell, plain, err) < 0)
        return -EINVAL;
    if (*unit || parse_number(plain, &number, err) < 0 || number < SMALLEST_TO_ROUND ||
        number > (double)SIZE_LIMIT)
        return parse_in_unit(plain, unit, parse_size, bytes, err);
    *bytes = (uint64_t)llround(number);
    return 0;
}

int sheet_quantity(char delimiter, const char *cell, const char *unit, parse_fn *parse, void *field,
                   struct error *err)
{
    const struct sheet sheet = {.delimiter = delimiter, .has_decimal_points = delimiter != '\t'};
    char plain[NUMBER_LENGTH_MAX + 1];

    if (plain_number(&sheet, cell, plain, err) < 0)
        return -EINVAL;
    return parse_in_unit(plain, unit, parse, field, err);
}

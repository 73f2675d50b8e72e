/* The cells of a CSV file, as a spreadsheet saves them. */
#ifndef BASE_TEXT_SHEET_H
#define BASE_TEXT_SHEET_H

#include "base/units.h"

/* Of rows, and of columns: the hosts, and room for titles and labels. */
#define SHEET_LINES_MAX (HOSTS_MAX + 64)
#define NO_COLUMN UINT32_MAX

struct sheet_row {
    size_t first_cell;
    uint32_t width;
    uint32_t line;
};

struct sheet {
    char delimiter;
    bool has_decimal_points;
    struct sheet_row *rows; /* empty lines and # comments are left out */
    uint32_t row_count;
    uint32_t width;  /* of the widest row */
    uint32_t *cells; /* where each starts in the text */
    char *text;
};

/* Fills a zeroed sheet. Call sheet_free() whatever the result. */
int sheet_parse_rows(const char *path, const char *text, uint32_t rows_max, struct sheet *sheet,
                     struct error *err);
/* Puts a blank cell before a row's first. False when there is no memory. */
bool sheet_indent_row(struct sheet *sheet, uint32_t row);
void sheet_free(struct sheet *sheet);

/* Blank beyond the end of a row, and beyond the last row. */
static inline const char *sheet_cell(const struct sheet *sheet, uint32_t row, uint32_t column)
{
    if (row >= sheet->row_count || column >= sheet->rows[row].width)
        return "";
    return sheet->text + sheet->cells[sheet->rows[row].first_cell + column];
}

/* Whether the cell heads a row or a column of sums that someone has added. */
bool sheet_is_totals_label(const char *cell);

/* Whether the row, below headings, has no digit and starts with a blank or a dash, as ",-,MB" does.
 */
bool sheet_is_units_row(const struct sheet *sheet, uint32_t row);

/* Reads a cell as a number that is not negative, however a spreadsheet has formatted it. */
int sheet_number(const struct sheet *sheet, const char *cell, double *number, struct error *err);

/* The same for a size in bytes. Blank is 0. A bare number is in @p unit, such as "M" or "". */
int sheet_bytes(const struct sheet *sheet, const char *cell, const char *unit, uint64_t *bytes,
                struct error *err);

/* The same for any quantity, between cells that @p delimiter splits. With 0, a point is decimal. */
int sheet_quantity(char delimiter, const char *cell, const char *unit, parse_fn *parse, void *field,
                   struct error *err);

#endif

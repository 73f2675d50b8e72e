/* Finds the table of traffic among a sheet's titles and notes, and tells which kind it is. */
#include "work/import/traffic_sheet.h"

#include "base/note.h"
#include "base/text/scan.h"
#include "work/import/traffic_file.h"

#define ROWS_MAX (1U << 21)
#define TITLES_MAX 64
#define PAIR_CELLS 3

struct row_survey {
    const char *first; /* that is filled */
    uint32_t filled;
    uint32_t names;
};

static struct row_survey survey(const struct sheet *sheet, uint32_t row)
{
    struct row_survey found = {""};

    for (uint32_t column = 0; row < sheet->row_count && column < sheet->rows[row].width; column++) {
        const char *cell = sheet_cell(sheet, row, column);

        found.first = found.filled ? found.first : cell;
        found.filled += *cell != '\0';
        found.names += cell_is_name(cell);
    }
    return found;
}

static uint32_t next_filled(const struct sheet *sheet, uint32_t row)
{
    while (row < sheet->row_count && !survey(sheet, row).filled)
        row++;
    return row;
}

/* Text that can be neither the headings nor a labelled row. */
static bool is_title(const struct sheet *sheet, uint32_t row)
{
    const struct row_survey own = survey(sheet, row);
    uint32_t next = next_filled(sheet, row + 1);
    const struct row_survey below = survey(sheet, next);

    if (!cell_is_name(own.first) || !below.filled)
        return false;
    if (own.filled == 1 || (own.filled == 2 && own.first[strlen(own.first) - 1] == ':'))
        return true;
    if (sheet_is_units_row(sheet, next) && below.filled + 1 >= own.filled &&
        *sheet_cell(sheet, row, 1) &&
        strcmp(sheet_cell(sheet, next, 1), sheet_cell(sheet, next, 2)) == 0)
        return false;
    /* Headings below it: words, or a blank corner and numbers. */
    if (below.filled > own.filled &&
        (below.names == below.filled || !*sheet_cell(sheet, next, 0)) &&
        *sheet_cell(sheet, row, 0) && own.filled + 1 < sheet->width)
        return true;
    if (below.filled > 1 && below.names == below.filled && own.names == own.filled)
        return true;
    /* Among blanks, each word of a title is a cell. */
    if (sheet->delimiter == ' ' && own.names > 1)
        return own.filled != below.filled && !(below.names && own.filled + 1 == below.filled);
    return own.filled == 2 && own.names == 2 && below.filled > 2 + (below.names > 0);
}

static bool is_heading(const struct traffic_sheet *table, const char *text)
{
    for (uint32_t column = 0; column < table->sheet.rows[table->top].width; column++)
        if (strcasecmp(sheet_cell(&table->sheet, table->top, column), text) == 0)
            return true;
    return false;
}

/* A host that sends nothing has a row of text alone too. */
static bool is_footnote(const struct traffic_sheet *table, uint32_t row)
{
    const struct row_survey own = survey(&table->sheet, row);

    return own.filled && own.names == own.filled && !is_heading(table, own.first) &&
           !text_is_cell_error(own.first) &&
           (own.filled == 1 ? strpbrk(own.first, " :") || !strpbrk(own.first, DIGITS)
                            : !strpbrk(own.first, DIGITS));
}

static bool find_table(struct traffic_sheet *table, struct end_columns *ends)
{
    const struct sheet *sheet = &table->sheet;
    uint32_t headings = 0;

    while (headings < TITLES_MAX && !pair_rows_are_headed(sheet, headings, ends))
        headings++;
    if (headings < TITLES_MAX)
        table->top = headings;
    else
        for (uint32_t row = 0; is_title(sheet, row = next_filled(sheet, row));)
            table->top = ++row;
    table->end = sheet->row_count;
    for (uint32_t row = table->end; row > table->top + 2; row--) {
        if (is_footnote(table, row - 1))
            table->end = row - 1;
        else if (survey(sheet, row - 1).filled)
            break;
    }
    return headings < TITLES_MAX;
}

static int scan_rows(struct traffic_sheet *table, uint32_t row, uint32_t end, struct error *err)
{
    const struct sheet *sheet = &table->sheet;

    for (; row < end; row++) {
        struct error text = {""};

        for (uint32_t column = 0; column < sheet->rows[row].width; column++)
            if (*sheet_cell(sheet, row, column))
                error_append(&text, "%s%s", *text.text ? " " : "", sheet_cell(sheet, row, column));
        if (byte_unit_scan(&table->unit, text.text, sheet->rows[row].line, err) < 0)
            return -EINVAL;
    }
    return 0;
}

/* Where rows have no labels, dashes below the headings are a host that sends nothing. */
static int take_units_row(struct traffic_sheet *table, bool heads_pairs, struct error *err)
{
    struct sheet *sheet = &table->sheet;
    uint32_t row = table->top + 1;

    if (!sheet_is_units_row(sheet, row) ||
        (!heads_pairs && !cell_is_name(sheet_cell(sheet, row + 1, 0))))
        return 0;

    int rc = scan_rows(table, row, row + 1, err);

    sheet->rows[row].width = 0;
    return rc;
}

/* Returns 1 if a comment heads pairs, as "# src dst bytes" does. */
static int scan_comments(struct traffic_sheet *table, const char *text, struct error *err)
{
    bool heads_pairs = false;

    for (uint32_t line = 1; *text; line++) {
        if (text[0] == '#' && (text[1] == ' ' || text[1] != table->sheet.delimiter)) {
            const struct heading words = heading_split(text);
            struct end_columns ends;

            if (byte_unit_scan(&table->unit, text, line, err) < 0)
                return -EINVAL;
            heads_pairs |=
                headings_find_ends((const char *[]){words.words[0], words.words[1]}, 2, &ends) &&
                ends.is_certain && ends.from == 0;
        }
        text += strcspn(text, "\r\n");
        text += (*text != '\0') + (text[0] == '\r' && text[1] == '\n');
    }
    return heads_pairs;
}

static int read_table(struct traffic_sheet *table, const char *text, uint32_t hosts,
                      struct traffic *traffic, struct error *err)
{
    const struct sheet *sheet = &table->sheet;
    struct pair_columns columns = {0};

    columns.has_headings = find_table(table, &columns.ends);

    int has_comment = scan_comments(table, text, err);
    const struct row_survey first = survey(sheet, next_filled(sheet, table->top));

    if (has_comment < 0 || scan_rows(table, 0, table->top, err) < 0 ||
        scan_rows(table, table->end, sheet->row_count, err) < 0)
        return -EINVAL;
    if (take_units_row(table, columns.has_headings, err) < 0)
        return -EINVAL;
    if (columns.has_headings)
        return pair_rows_read(table, columns, hosts, traffic, err);
    columns.ends = (struct end_columns){.from = 0, .to = 1};
    if (first.filled == PAIR_CELLS && sheet->width == PAIR_CELLS &&
        (has_comment || (first.names == 2 && !cell_is_name(sheet_cell(sheet, table->top, 2)))))
        return pair_rows_read(table, columns, hosts, traffic, err);
    return matrix_read(table, traffic, err);
}

int traffic_sheet_parse(const char *path, const char *text, uint32_t hosts, struct traffic *traffic,
                        struct error *err)
{
    struct traffic_sheet table = {.path = path, .unit.path = path};
    int rc = sheet_parse_rows(path, text, ROWS_MAX, &table.sheet, err);

    if (rc == 0)
        rc = read_table(&table, text, hosts, traffic, err);
    sheet_free(&table.sheet);
    return rc;
}

int traffic_sheet_add(const struct traffic_sheet *table, uint32_t row, uint32_t column,
                      const char *unit, struct traffic_pair pair, struct traffic *traffic,
                      struct error *err)
{
    const struct sheet *sheet = &table->sheet;
    const char *cell = sheet_cell(sheet, row, column);

    if (pair.from == pair.to && word_is_among(cell, "x n/a na nan \u2013 \u2014"))
        return 0;
    if (sheet_bytes(sheet, cell, unit, &pair.bytes, err) < 0) {
        error_prefix(err, "%s:%u: column %u", table->path, sheet->rows[row].line, column + 1);
        return -EINVAL;
    }
    return traffic_add_pair(traffic, pair) ? 0 : error_no_memory(err);
}

void traffic_sheet_note_unread(const struct traffic_sheet *table, uint32_t column)
{
    uint32_t top = next_filled(&table->sheet, table->top);

    note_print("%s:%u: column %u ('%.50s') is not read", table->path, table->sheet.rows[top].line,
               column + 1, sheet_cell(&table->sheet, top, column));
}

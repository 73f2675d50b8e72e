/*
 * A traffic matrix in CSV: bytes, with a row for each sender. It finds the square of numbers among
 * a table's labels, remarks and blank lines. docs/reference/work.md has the rules.
 */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/text/scan.h"
#include "work/import/traffic_sheet.h"

#define NO_LABELS UINT32_MAX
#define REMARK_WORDS "note notes remark remarks comment comments description"
#define PAIRS_ADVICE "If each row is a pair, put the headings 'from,to,bytes' above them"

/* The sheet's rows, or its columns. Either kind is called a line here. */
struct axis {
    const struct sheet *sheet;
    bool is_rows;
    uint32_t lines[SHEET_LINES_MAX];
    uint32_t count;
    bool filled[SHEET_LINES_MAX];    /* by line */
    uint32_t labels_at;              /* the line of the other axis that labels these */
    uint32_t hosts[SHEET_LINES_MAX]; /* of each of lines[] */
};

struct matrix {
    struct traffic_sheet *table;
    struct axis rows;
    struct axis columns;
};

enum line_kind {
    LINE_DATA,
    LINE_NAMES,
    LINE_COUNTING, /* 0, 1, 2 and so on, which may be labels or bytes */
};

static const char *cell_at(const struct axis *axis, uint32_t line, uint32_t across)
{
    return axis->is_rows ? sheet_cell(axis->sheet, line, across)
                         : sheet_cell(axis->sheet, across, line);
}

static void list_lines(struct matrix *matrix)
{
    const struct sheet *sheet = &matrix->table->sheet;

    for (uint32_t row = matrix->table->top; row < matrix->table->end; row++) {
        matrix->rows.lines[matrix->rows.count++] = row;
        for (uint32_t column = 0; column < sheet->rows[row].width; column++) {
            if (column == matrix->columns.count)
                matrix->columns.lines[matrix->columns.count++] = column;
            if (*sheet_cell(sheet, row, column))
                matrix->rows.filled[row] = matrix->columns.filled[column] = true;
        }
    }
}

static uint32_t count_filled(const struct axis *axis)
{
    uint32_t count = 0;

    for (uint32_t i = 0; i < axis->count; i++)
        count += axis->filled[axis->lines[i]];
    return count;
}

static uint32_t first_filled(const struct axis *axis)
{
    for (uint32_t i = 0; i < axis->count; i++)
        if (axis->filled[axis->lines[i]])
            return axis->lines[i];
    return 0;
}

/* A row and a column of sums would leave a square, and pass for one more host. */
static void drop_totals(struct axis *axis, uint32_t corner, uint32_t across)
{
    uint32_t kept = 0;

    for (uint32_t i = 0; i < axis->count; i++)
        if (axis->lines[i] == corner ||
            !sheet_is_totals_label(cell_at(axis, axis->lines[i], across)))
            axis->lines[kept++] = axis->lines[i];
    axis->count = kept;
}

/* What the first cells of the lines hold, the corner aside. */
static enum line_kind classify_edge(const struct axis *axis, uint32_t corner, uint32_t across)
{
    uint32_t names = 0;
    uint32_t numbers = 0;
    uint32_t first = 0;
    bool counts = true;

    for (uint32_t i = 0; i < axis->count; i++) {
        uint32_t line = axis->lines[i];
        const char *cell = cell_at(axis, line, across);
        struct error ignored;
        uint32_t number = 0;

        if (line <= corner || !axis->filled[line])
            continue;
        counts = counts && parse_count(cell, &number, &ignored) == 0;
        first = numbers ? first : number;
        counts = counts && number == first + numbers;
        if (cell_is_name(cell))
            names++;
        else if (*cell)
            numbers++;
    }
    if (names && !numbers)
        return LINE_NAMES;
    return counts && numbers > 1 && first <= 2 ? LINE_COUNTING : LINE_DATA;
}

/* Keeps the lines from @p first on; with @p only_filled, not the blank ones. */
static void keep_lines(struct axis *axis, uint32_t first, bool only_filled)
{
    uint32_t kept = 0;

    for (uint32_t i = 0; i < axis->count; i++)
        if (axis->lines[i] >= first && (axis->filled[axis->lines[i]] || !only_filled))
            axis->lines[kept++] = axis->lines[i];
    axis->count = kept;
}

static bool has_cell(const struct axis *axis, uint32_t corner, uint32_t across, const char *text)
{
    for (uint32_t i = 0; i < axis->count && *text; i++)
        if (axis->lines[i] != corner &&
            strcasecmp(cell_at(axis, axis->lines[i], across), text) == 0)
            return true;
    return false;
}

/* R and pandas leave out the corner, so that each heading stands a column to the left. */
static int restore_corner(struct traffic_sheet *table, struct error *err)
{
    struct sheet *sheet = &table->sheet;
    uint32_t top = table->top;

    if (top + 1 >= table->end || sheet->rows[top].width + 1 != sheet->rows[top + 1].width ||
        sheet->rows[top].width != table->end - top - 1)
        return 0;
    for (uint32_t row = top + 1; row < table->end; row++)
        if (*sheet_cell(sheet, top, 0) &&
            strcasecmp(sheet_cell(sheet, row, 0), sheet_cell(sheet, top, 0)) == 0)
            return sheet_indent_row(sheet, top) ? 0 : error_no_memory(err);
    return 0;
}

/* The column whose cells are the other columns' headings, wherever it stands. */
static uint32_t find_matching_column(const struct matrix *matrix, uint32_t top)
{
    const struct axis *rows = &matrix->rows;
    const struct axis *columns = &matrix->columns;

    for (uint32_t i = 0; i < columns->count; i++) {
        uint32_t column = columns->lines[i];
        const char *heading = cell_at(rows, top, column);
        bool matches = columns->filled[column] && (!*heading || cell_is_name(heading)) &&
                       !has_cell(rows, top, column, heading);
        uint32_t labels = 0;

        for (uint32_t at = 0; at < rows->count && matches; at++) {
            const char *label = cell_at(rows, rows->lines[at], column);

            if (rows->lines[at] <= top || !rows->filled[rows->lines[at]] || !*label ||
                sheet_is_totals_label(label))
                continue;
            matches = has_cell(columns, column, top, label);
            labels++;
        }
        if (matches && labels > 1)
            return column;
    }
    return NO_LABELS;
}

/* Whether the cells below the heading are mostly text. */
static bool is_text_column(const struct axis *rows, uint32_t top, uint32_t column)
{
    int lead = 0;

    for (uint32_t i = 0; i < rows->count; i++) {
        const char *cell = cell_at(rows, rows->lines[i], column);

        if (rows->lines[i] > top && *cell)
            lead += cell_is_name(cell) ? 1 : -1;
    }
    return lead > 0;
}

/* A column of numbers whose heading no row has may be a host that sends nothing, and is kept. */
static bool is_remarks(const struct matrix *matrix, uint32_t top, uint32_t labels, uint32_t column)
{
    const struct axis *rows = &matrix->rows;
    const char *heading = cell_at(rows, top, column);

    if (column == labels || !matrix->columns.filled[column] ||
        (labels != NO_LABELS && has_cell(rows, top, labels, heading)))
        return false;
    if (word_is_among(heading, REMARK_WORDS) ||
        (sheet_is_totals_label(heading) && column != first_filled(&matrix->columns)))
        return true;
    if (labels == NO_LABELS)
        return column != first_filled(&matrix->columns) && is_text_column(rows, top, column);

    const char *label = cell_at(rows, rows->lines[rows->count - 1], labels);
    bool hosts_follow = has_cell(rows, top, labels, cell_at(rows, top, labels + 1));

    return is_text_column(rows, top, column) || (column < labels && hosts_follow) ||
           (*heading && strpbrk(label, DIGITS) && !strpbrk(heading, DIGITS));
}

/* Returns the column that labels the rows as the headings do, if that takes a search. */
static uint32_t drop_remarks(struct matrix *matrix, uint32_t top)
{
    struct axis *columns = &matrix->columns;
    uint32_t left = first_filled(columns);
    bool is_plain = count_filled(columns) == count_filled(&matrix->rows) &&
                    is_text_column(&matrix->rows, top, left);
    uint32_t labels = is_plain ? NO_LABELS : find_matching_column(matrix, top);
    bool dropped[SHEET_LINES_MAX] = {false};
    uint32_t kept = 0;

    for (uint32_t i = 0; i < columns->count; i++)
        dropped[i] = is_remarks(matrix, top, labels, columns->lines[i]);
    for (uint32_t i = 0; i < columns->count; i++) {
        if (!dropped[i])
            columns->lines[kept++] = columns->lines[i];
        else if (!sheet_is_totals_label(cell_at(columns, columns->lines[i], top)))
            traffic_sheet_note_unread(matrix->table, columns->lines[i]);
    }
    columns->count = kept;
    return labels;
}

/* Numbers count as labels only where that leaves a square. */
static void find_labels(struct matrix *matrix)
{
    struct axis *rows = &matrix->rows;
    struct axis *columns = &matrix->columns;
    uint32_t top = first_filled(rows);

    /* A row of sums has its label in the first column, wherever the hosts' are. */
    drop_totals(rows, top, first_filled(columns));

    uint32_t labels = drop_remarks(matrix, top);
    uint32_t left = labels == NO_LABELS ? first_filled(columns) : labels;

    drop_totals(rows, top, left);
    if (left != first_filled(columns)) {
        columns->labels_at = top;
        rows->labels_at = left;
        columns->filled[left] = false;
        keep_lines(rows, top + 1, true);
        keep_lines(columns, 0, true);
        return;
    }

    const char *corner = sheet_cell(&matrix->table->sheet, top, left);
    enum line_kind heads = classify_edge(columns, left, top);
    enum line_kind sides = classify_edge(rows, top, left);
    int extra_rows = (int)count_filled(rows) - (int)count_filled(columns);
    bool both = heads != LINE_DATA && sides != LINE_DATA && extra_rows == 0 &&
                (!*corner || cell_is_name(corner));
    bool numbered = isdigit((unsigned char)*corner);
    bool has_heads =
        both || heads == LINE_NAMES || (heads == LINE_COUNTING && numbered && extra_rows == 1);
    bool has_sides =
        both || sides == LINE_NAMES || (sides == LINE_COUNTING && numbered && extra_rows == -1);

    columns->labels_at = has_heads ? top : NO_LABELS;
    rows->labels_at = has_sides ? left : NO_LABELS;
    keep_lines(rows, has_heads ? top + 1 : 0, has_sides);
    keep_lines(columns, has_sides ? left + 1 : 0, has_heads);
}

/* A blank line may be a silent host, so blanks go only when it is plain which are spare. */
static void drop_spare_lines(struct axis *axis, uint32_t wanted)
{
    uint32_t filled = count_filled(axis);
    bool blanks_trail = true;

    for (uint32_t i = 0; i < filled; i++)
        blanks_trail = blanks_trail && axis->filled[axis->lines[i]];
    if (filled == wanted)
        keep_lines(axis, 0, true);
    else if (filled < wanted && blanks_trail)
        axis->count = MIN(axis->count, wanted);
}

static const char *label_of(const struct axis *axis, uint32_t index)
{
    return cell_at(axis, axis->lines[index], axis->labels_at);
}

/* Numbers the lines by hosts[], less @p lowest, if that names each host once. Else in order. */
static bool settle_hosts(struct axis *axis, uint32_t lowest)
{
    bool seen[SHEET_LINES_MAX] = {false};
    bool each_once = true;

    for (uint32_t i = 0; i < axis->count && each_once; i++) {
        axis->hosts[i] -= lowest;
        each_once = axis->hosts[i] < axis->count && !seen[axis->hosts[i]];
        if (each_once)
            seen[axis->hosts[i]] = true;
    }
    for (uint32_t i = 0; i < axis->count && !each_once; i++)
        axis->hosts[i] = i;
    return each_once;
}

/* Labels such as h0, h1, h10, h2 say which host a line is, however the sheet was sorted. */
static bool number_by_labels(struct axis *axis)
{
    uint32_t lowest = UINT32_MAX;

    for (uint32_t i = 0; i < axis->count && axis->labels_at != NO_LABELS; i++) {
        const char *label = label_of(axis, i);

        axis->hosts[i] = (uint32_t)strtoul(label + strcspn(label, DIGITS), NULL, 10);
        lowest = MIN(lowest, axis->hosts[i]);
    }
    return settle_hosts(axis, lowest);
}

static int number_hosts(struct matrix *matrix, struct error *err)
{
    /* Names count in the order of the headings, unless the rows' labels stand last. */
    bool labels_trail =
        matrix->rows.labels_at != NO_LABELS && matrix->rows.labels_at > matrix->columns.lines[0];
    struct axis *leader = labels_trail ? &matrix->rows : &matrix->columns;
    struct axis *follower = labels_trail ? &matrix->columns : &matrix->rows;
    bool are_numbered = number_by_labels(leader);
    uint32_t stranger = 0;
    bool has_match = false;

    if ((number_by_labels(follower) && are_numbered) || follower->labels_at == NO_LABELS ||
        leader->labels_at == NO_LABELS)
        return 0;
    for (uint32_t line = 0; line < follower->count; line++) {
        uint32_t match = 0;

        while (match < leader->count &&
               strcasecmp(label_of(follower, line), label_of(leader, match)) != 0)
            match++;
        follower->hosts[line] = match < leader->count ? leader->hosts[match] : match;
        has_match |= match < leader->count;
        stranger = match < leader->count ? stranger : line;
    }
    if (settle_hosts(follower, 0) || !has_match)
        return 0;
    return error_input(err, "%s:%u: the rows and the columns must name the same hosts, each once",
                       matrix->table->path, leader->sheet->rows[matrix->rows.lines[stranger]].line);
}

/* Three rows of 'from, to, bytes' make a square too, with bytes on its diagonal. */
static bool may_be_pairs(const struct matrix *matrix)
{
    const struct axis *rows = &matrix->rows;
    const uint32_t *columns = matrix->columns.lines;
    bool has_diagonal = rows->count != 3;

    if (matrix->columns.count != 3 || rows->labels_at != NO_LABELS)
        return false;
    for (uint32_t i = 0; i < rows->count; i++) {
        uint32_t ends[2];
        struct error ignored;

        for (uint32_t end = 0; end < 2; end++)
            if (parse_within(cell_at(rows, rows->lines[i], columns[end]), 0, 2 * rows->count,
                             &ends[end], &ignored) < 0)
                return false;
        if (ends[0] == ends[1])
            return false;
        has_diagonal = has_diagonal || strtod(cell_at(rows, rows->lines[i], columns[i]), NULL) > 0;
    }
    return has_diagonal;
}

static int check_square(const char *path, const struct matrix *matrix, struct error *err)
{
    const struct axis *rows = &matrix->rows;
    const struct axis *columns = &matrix->columns;

    if (!rows->count || !columns->count)
        return error_input(err, "%s:1: there is no matrix: expected a row of bytes for each sender",
                           path);
    for (uint32_t i = 0; i < rows->count; i++) {
        const struct sheet_row *row = &matrix->table->sheet.rows[rows->lines[i]];
        uint32_t needed = columns->lines[columns->count - 1] + 1;

        if (row->width < needed)
            return error_input(err,
                               "%s:%u: the matrix is not square: this row has %u cells, and "
                               "another has %u",
                               path, row->line, row->width, needed);
    }

    uint32_t last_line = matrix->table->sheet.rows[rows->lines[rows->count - 1]].line;

    if (may_be_pairs(matrix))
        return error_input(err, "%s:%u: this may be no matrix. " PAIRS_ADVICE, path, last_line);
    if (rows->count != columns->count)
        return error_input(err, "%s:%u: the matrix is not square: it has %u rows and %u columns%s",
                           path, last_line, rows->count, columns->count,
                           columns->count == 3 ? ". " PAIRS_ADVICE : "");
    if (rows->count > HOSTS_MAX)
        return error_input(err, "%s:%u: more hosts than the limit of %d", path, last_line,
                           HOSTS_MAX);
    return 0;
}

/* A host may be called gb-3, so where both axes name hosts, a unit follows a number or a bracket.
 */
static int scan_labels(const struct matrix *matrix, const struct axis *axis, struct error *err)
{
    const struct axis *other = axis->is_rows ? &matrix->columns : &matrix->rows;
    int rc = 0;

    for (uint32_t i = 0; i < axis->count && axis->labels_at != NO_LABELS && rc == 0; i++) {
        const char *label = label_of(axis, i);
        uint32_t row = axis->is_rows ? axis->lines[i] : axis->labels_at;

        if (strlen(label) == 1 || strpbrk(label, DIGITS) ||
            (other->labels_at != NO_LABELS && has_cell(other, NO_LABELS, other->labels_at, label)))
            label += strcspn(label, "([" DIGITS);
        rc = byte_unit_scan(&matrix->table->unit, label + strspn(label, DIGITS),
                            axis->sheet->rows[row].line, err);
    }
    return rc;
}

static int find_unit(const struct matrix *matrix, struct error *err)
{
    struct traffic_sheet *table = matrix->table;
    uint32_t top = matrix->columns.labels_at;

    if (top != NO_LABELS && matrix->rows.labels_at != NO_LABELS &&
        byte_unit_scan(&table->unit, sheet_cell(&table->sheet, top, matrix->rows.labels_at),
                       table->sheet.rows[top].line, err) < 0)
        return -EINVAL;
    if (scan_labels(matrix, &matrix->columns, err) < 0 ||
        scan_labels(matrix, &matrix->rows, err) < 0)
        return -EINVAL;
    return byte_unit_settle(&table->unit, err);
}

static int add_pairs(const struct matrix *matrix, struct traffic *traffic, struct error *err)
{
    const struct axis *rows = &matrix->rows;
    const struct axis *columns = &matrix->columns;
    int rc = 0;

    traffic->hosts = rows->count;
    for (uint32_t from = 0; from < rows->count && rc == 0; from++)
        for (uint32_t to = 0; to < rows->count && rc == 0; to++)
            rc = traffic_sheet_add(
                matrix->table, rows->lines[from], columns->lines[to], matrix->table->unit.prefix,
                (struct traffic_pair){rows->hosts[from], columns->hosts[to]}, traffic, err);
    return rc;
}

int matrix_read(struct traffic_sheet *table, struct traffic *traffic, struct error *err)
{
    if (table->end > SHEET_LINES_MAX)
        return error_input(err, "%s:%u: more rows or columns than the limit of %d hosts",
                           table->path, table->sheet.rows[SHEET_LINES_MAX].line, HOSTS_MAX);

    struct matrix *matrix = ARRAY_NEW(struct matrix, 1);

    if (!matrix)
        return error_no_memory(err);
    matrix->table = table;
    matrix->rows.sheet = matrix->columns.sheet = &table->sheet;
    matrix->rows.is_rows = true;

    int rc = restore_corner(table, err);

    if (rc == 0) {
        list_lines(matrix);
        find_labels(matrix);
        drop_spare_lines(&matrix->rows, matrix->columns.count);
        drop_spare_lines(&matrix->columns, matrix->rows.count);
        rc = check_square(table->path, matrix, err);
    }
    if (rc == 0)
        rc = find_unit(matrix, err);
    if (rc == 0)
        rc = number_hosts(matrix, err);
    if (rc == 0)
        rc = add_pairs(matrix, traffic, err);
    free(matrix);
    return rc;
}

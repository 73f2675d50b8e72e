/* Traffic in CSV with a row for each pair: from, to and bytes. */
#include <stdlib.h>

#include "base/array.h"
#include "base/hash_text.h"
#include "base/map.h"
#include "base/note.h"
#include "base/text/scan.h"
#include "work/import/traffic_sheet.h"

#define HEADINGS_MAX 64
#define AMOUNT_WORDS "size volume traffic amount data demand weight value"

struct host {
    const char *name;
    uint32_t number;
};

struct reader {
    struct traffic_sheet *table;
    struct end_columns ends;
    uint32_t first_row;
    uint32_t bytes_at;
    uint32_t unit_at;
    struct map by_name;
    struct host hosts[HOSTS_MAX];
    uint32_t host_count;
};

/* 2 for a heading that names a size's unit, 1 for one such as "volume", and else 0. */
static int amount_rank(const char *text)
{
    const struct heading heading = heading_split(text);
    int rank = 0;

    for (size_t i = 0; i < heading.count; i++) {
        if (word_is_among(heading.words[i], "bytes kb mb gb tb kib mib gib tib"))
            return 2;
        rank |= word_is_among(heading.words[i], AMOUNT_WORDS);
    }
    return rank;
}

bool pair_rows_are_headed(const struct sheet *sheet, uint32_t row, struct end_columns *ends)
{
    const char *cells[HEADINGS_MAX];
    bool has_amount = false;

    /* A title's words may be "from" and "to". */
    if (row >= sheet->row_count || sheet->rows[row].width > HEADINGS_MAX ||
        (sheet->delimiter == ' ' &&
         sheet->rows[row].width != sheet->rows[sheet->row_count - 1].width))
        return false;
    for (uint32_t column = 0; column < sheet->rows[row].width; column++) {
        cells[column] = sheet_cell(sheet, row, column);
        has_amount |= column > 1 && amount_rank(cells[column]) &&
                      !cell_is_name(sheet_cell(sheet, sheet->row_count - 1, column));
    }
    return headings_find_ends(cells, sheet->rows[row].width, ends) &&
           (ends->is_certain || (has_amount && sheet->rows[row].width == 3 && *cells[0]));
}

static int read_headings(struct reader *reader, struct error *err)
{
    struct traffic_sheet *table = reader->table;
    const struct sheet_row *row = &table->sheet.rows[table->top];
    uint32_t ties = 0;
    int best = -1;

    for (uint32_t column = 0; column < row->width; column++) {
        const char *heading = sheet_cell(&table->sheet, table->top, column);
        int rank = amount_rank(heading);

        if (word_is_among(heading, "unit units")) {
            reader->unit_at = column;
        } else if (*heading && column != reader->ends.from && column != reader->ends.to &&
                   rank >= best) {
            ties = rank == best ? ties + 1 : 1;
            best = rank;
            reader->bytes_at = column;
        }
    }
    if (ties != 1)
        return error_input(
            err, "%s:%u: %s: head one column 'bytes', or with a unit such as MB", table->path,
            row->line, ties ? "several columns could be the traffic" : "the pairs have no traffic");
    for (uint32_t column = 0; column < table->sheet.width; column++)
        if (column != reader->ends.from && column != reader->ends.to &&
            column != reader->bytes_at && column != reader->unit_at &&
            (*sheet_cell(&table->sheet, table->top, column) ||
             *sheet_cell(&table->sheet, table->top + 1, column)))
            traffic_sheet_note_unread(table, column);

    const char *heading = sheet_cell(&table->sheet, table->top, reader->bytes_at);

    if (byte_unit_scan(&table->unit, heading, row->line, err) < 0)
        return -EINVAL;
    if (!best && !table->unit.named.line && !table->unit.other.line)
        return error_input(err, "%s:%u: '%.50s' may not be bytes: head it 'bytes', or with a unit",
                           table->path, row->line, heading);
    return 0;
}

static int find_host(struct reader *reader, uint32_t row, uint32_t column, struct host **host,
                     struct error *err)
{
    const struct traffic_sheet *table = reader->table;
    const char *name = sheet_cell(&table->sheet, row, column);
    uint32_t line = table->sheet.rows[row].line;
    uint64_t key = hash_text(0, name);

    *host = map_get(&reader->by_name, key);
    if (*host)
        return 0;
    if (!*name || text_is_cell_error(name) ||
        (reader->host_count && cell_is_name(name) != cell_is_name(reader->hosts[0].name)))
        return error_input(err,
                           "%s:%u: column %u: '%.50s' is no host: give all numbers, or all names",
                           table->path, line, column + 1, name);
    if (reader->host_count == HOSTS_MAX)
        return error_input(err, "%s:%u: more hosts than the limit of %d", table->path, line,
                           HOSTS_MAX);
    *host = &reader->hosts[reader->host_count++];
    (*host)->name = name;
    return map_put(&reader->by_name, key, *host) ? 0 : error_no_memory(err);
}

/* Without @p traffic, it only gathers the hosts' names. */
static int read_row(struct reader *reader, uint32_t row, struct traffic *traffic, struct error *err)
{
    const struct traffic_sheet *table = reader->table;
    const struct sheet *sheet = &table->sheet;
    const char *unit = sheet_cell(sheet, row, reader->unit_at);
    bool has_no_end =
        !*sheet_cell(sheet, row, reader->ends.from) && !*sheet_cell(sheet, row, reader->ends.to);
    struct host *from;
    struct host *to;

    if ((has_no_end && !*sheet_cell(sheet, row, reader->bytes_at)) ||
        sheet_is_totals_label(sheet_cell(sheet, row, 0)))
        return 0;

    int rc = find_host(reader, row, reader->ends.from, &from, err);

    if (rc == 0)
        rc = find_host(reader, row, reader->ends.to, &to, err);
    if (rc != 0 || !traffic)
        return rc;
    if (sheet->rows[row].width <= reader->bytes_at)
        return error_input(err, "%s:%u: this pair has no bytes", table->path,
                           sheet->rows[row].line);
    if (*sheet_cell(sheet, row, sheet->rows[table->top].width))
        return error_input(err, "%s:%u: this row has more cells than the first", table->path,
                           sheet->rows[row].line);
    return traffic_sheet_add(table, row, reader->bytes_at, *unit ? unit : table->unit.prefix,
                             (struct traffic_pair){from->number, to->number}, traffic, err);
}

/* Numbers the hosts if all are named like 3, h3 or rank3. Returns how many that makes, or 0. */
static uint32_t number_by_names(struct reader *reader, uint32_t fabric_hosts)
{
    size_t stem = strcspn(reader->hosts[0].name, DIGITS);
    uint32_t lowest = UINT32_MAX;
    uint32_t count = 0;

    for (struct host *host = reader->hosts; host < reader->hosts + reader->host_count; host++) {
        struct error ignored;
        double number;

        if (strncasecmp(host->name, reader->hosts[0].name, stem) != 0 ||
            parse_number(host->name + stem, &number, &ignored) < 0 || number > HOSTS_MAX ||
            number != (uint32_t)number)
            return 0;
        host->number = (uint32_t)number;
        lowest = MIN(lowest, host->number);
        count = MAX(count, host->number + 1);
    }
    if (!lowest || count - lowest != reader->host_count || count <= fabric_hosts)
        return count;
    note_print("%s: the hosts count from %u, which is taken for host 0", reader->table->path,
               lowest);
    for (uint32_t i = 0; i < reader->host_count; i++)
        reader->hosts[i].number -= lowest;
    return count - lowest;
}

static int compare_names(const void *a, const void *b)
{
    return strverscmp((*(struct host *const *)a)->name, (*(struct host *const *)b)->name);
}

static uint32_t number_in_order(struct reader *reader)
{
    struct host *order[HOSTS_MAX];

    for (uint32_t i = 0; i < reader->host_count; i++)
        order[i] = &reader->hosts[i];
    qsort(order, reader->host_count, sizeof(struct host *), compare_names);
    for (uint32_t i = 0; i < reader->host_count; i++)
        order[i]->number = i;
    return reader->host_count;
}

static int read_rows(struct reader *reader, uint32_t hosts, struct traffic *traffic,
                     struct error *err)
{
    const struct traffic_sheet *table = reader->table;
    uint32_t line = table->sheet.rows[table->top].line;
    int rc = byte_unit_settle(&table->unit, err);

    for (uint32_t row = reader->first_row; row < table->end && rc == 0; row++)
        rc = read_row(reader, row, NULL, err);
    if (rc < 0)
        return rc;
    if (!reader->host_count)
        return error_input(err, "%s:%u: there are no pairs below the headings", table->path, line);

    uint32_t named = number_by_names(reader, hosts);

    if (named > HOSTS_MAX ||
        (!named && !cell_is_name(reader->hosts[0].name) &&
         strchr(reader->hosts[0].name, '.') == strrchr(reader->hosts[0].name, '.')))
        return error_input(err, "%s:%u: a host's number must be whole, and below the limit of %d",
                           table->path, line, HOSTS_MAX);
    traffic->hosts = named ? MAX(named, hosts) : number_in_order(reader);
    for (uint32_t row = reader->first_row; row < table->end && rc == 0; row++)
        rc = read_row(reader, row, traffic, err);
    return rc;
}

int pair_rows_read(struct traffic_sheet *table, struct pair_columns columns, uint32_t hosts,
                   struct traffic *traffic, struct error *err)
{
    struct reader *reader = ARRAY_NEW(struct reader, 1);

    if (!reader)
        return error_no_memory(err);
    reader->table = table;
    reader->ends = columns.ends;
    reader->first_row = table->top + columns.has_headings;
    reader->bytes_at = 2;
    reader->unit_at = NO_COLUMN;

    int rc = columns.has_headings ? read_headings(reader, err) : 0;

    if (rc == 0)
        rc = read_rows(reader, hosts, traffic, err);
    map_clear(&reader->by_name, NULL);
    free(reader);
    return rc;
}

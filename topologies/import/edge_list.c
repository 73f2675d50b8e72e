/* A link on each line: FROM [-- or ->] TO [RATE [LATENCY]], unless headings give other columns. */
#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/note.h"
#include "base/text/heading.h"
#include "base/text/scan.h"
#include "base/text/sheet.h"
#include "base/text/yaml_file.h"
#include "topologies/import/edge_rows.h"
#include "topologies/import/graph_file.h"
#include "topologies/import/named_graph.h"

/* Enough rows that a node of the first is likely to be named again. */
#define PREVIEW_ROWS_MAX 32768
#define HEADING_BYTES 96

struct reader {
    struct named_graph graph;
    struct edge_rows source;
    struct edge_row *preview; /* the first rows */
    size_t preview_count;
    size_t preview_capacity;
    uint32_t line; /* for errors */
    bool has_headings;
    struct end_columns ends;
    char headings[EDGE_CELLS_MAX][HEADING_BYTES];
    uint32_t width;
};

static bool is_number(const char *name)
{
    return name[strspn(name, DIGITS)] == '\0';
}

/* Whether one of a row's two ends is in another row too, as a node is and a heading is not. */
static bool is_named_again(const struct reader *reader, const struct edge_row *row,
                           struct end_columns ends)
{
    for (const struct edge_row *other = reader->preview;
         other < reader->preview + reader->preview_count; other++)
        for (uint32_t column = 0; other != row && other->width > 1 && column < other->width;
             column++)
            if (*other->cells[column] &&
                (strcmp(other->cells[column], edge_cell(row, ends.from)) == 0 ||
                 strcmp(other->cells[column], edge_cell(row, ends.to)) == 0))
                return true;
    return false;
}

/* As h3 and h12 are. */
static bool are_numbered_alike(const char *name, const char *other)
{
    size_t stem = strcspn(name, DIGITS);

    return name[stem] && stem == strcspn(other, DIGITS) && other[stem] &&
           strncmp(name, other, stem) == 0;
}

static bool is_surely_link(const struct reader *reader, const struct edge_row *row,
                           struct end_columns ends)
{
    const struct edge_row *last = &reader->preview[reader->preview_count - 1];

    return row->arrow || row->dictionary ||
           (row->width > 1 &&
            (are_numbered_alike(edge_cell(row, ends.from), edge_cell(last, ends.from)) ||
             is_named_again(reader, row, ends)));
}

static bool are_headings(const struct reader *reader, const struct edge_row *row,
                         struct end_columns *ends)
{
    const struct end_columns first_two = {.from = 0, .to = 1};
    const struct edge_row *last = &reader->preview[reader->preview_count - 1];
    bool names_ends = headings_find_ends(row->cells, row->width, ends);

    if (names_ends && ends->is_certain)
        return true;
    if (!names_ends)
        *ends = first_two;
    if ((row == last && row->width < 3) || is_surely_link(reader, row, *ends) ||
        isdigit((unsigned char)*edge_cell(row, 2)))
        return false;
    for (uint32_t column = 0; column < row->width; column++)
        if (column != ends->from && column != ends->to &&
            attribute_is_rate_or_latency(row->cells[column]))
            return names_ends || row == last ||
                   !are_headings(reader, row + 1, &(struct end_columns){0});
    /* "a b" above "c d" is a link. */
    return names_ends && row != last &&
           (row->cells[ends->from][1] || is_number(edge_cell(last, ends->from)) ||
            is_named_again(reader, last, *ends));
}

/* A row such as ",,Gb/s,us" below the headings. */
static bool are_units(const struct reader *reader, const struct edge_row *row)
{
    for (uint32_t column = 0; column < row->width; column++)
        if (strpbrk(row->cells[column], DIGITS))
            return false;
    return strspn(edge_cell(row, reader->ends.from), "-") ==
               strlen(edge_cell(row, reader->ends.from)) &&
           strcmp(edge_cell(row, reader->ends.from), edge_cell(row, reader->ends.to)) == 0;
}

/* Returns how many rows the headings take. */
static size_t take_headings(struct reader *reader, const struct edge_row *row)
{
    bool has_units =
        row + 1 < reader->preview + reader->preview_count && are_units(reader, row + 1);

    reader->has_headings = true;
    reader->width = row->width;
    for (uint32_t column = 0; column < row->width; column++) {
        const char *unit = has_units ? edge_cell(row + 1, column) : "";

        if (*row->cells[column])
            snprintf(reader->headings[column], HEADING_BYTES, "%.64s%s%.24s", row->cells[column],
                     *unit ? " " : "", unit);
        else
            snprintf(reader->headings[column], HEADING_BYTES, "column %u", column + 1);
    }
    return 1 + has_units;
}

/* Where there are no headings: 1 for a title, 0 for a link. */
static int is_title(const struct reader *reader, const struct edge_row *row, struct error *err)
{
    const struct edge_row *last = &reader->preview[reader->preview_count - 1];
    struct error ignored;
    uint64_t rate;

    if (row == last || is_number(row->cells[0]) || is_surely_link(reader, row, reader->ends) ||
        parse_rate(edge_cell(row, 2), &rate, &ignored) == 0)
        return 0;
    if (row->width != 2 || is_number(last->cells[0]) ||
        (strpbrk(last->cells[0], DIGITS) && !strpbrk(row->cells[0], DIGITS)))
        return 1;
    if (!is_named_again(reader, last, reader->ends))
        return 0;
    return error_input(err,
                       "'%.50s' and '%.50s' could be headings, a title, or two nodes with no other "
                       "link: start the line with #, or put the headings 'from,to' above the links",
                       row->cells[0], row->cells[1]);
}

/* Returns the index of the first link's row. */
static int read_top(struct reader *reader, struct error *err)
{
    const struct edge_row *rows = reader->preview;
    size_t top = MIN(reader->preview_count, EDGE_TITLES_MAX);
    struct end_columns ends;
    size_t titles = 0;
    int rc = 0;

    while (titles < top && !are_headings(reader, &rows[titles], &ends))
        titles++;

    bool has_headings = titles < top;

    for (size_t i = 0; i < titles; i++) {
        reader->line = rows[i].line;
        rc = has_headings ? !is_surely_link(reader, &rows[i], reader->ends)
                          : is_title(reader, &rows[i], err);
        if (rc < 0)
            return rc;
        if (rc == 0)
            return (int)i;
        if (!starts_with(rows[i].cells[0], "sep="))
            note_print("%s:%u: the line that starts '%.50s' is taken for a title, and not read",
                       reader->graph.reader.path, rows[i].line, rows[i].cells[0]);
    }
    if (!has_headings)
        return (int)titles;
    reader->ends = ends;
    return (int)(titles + take_headings(reader, &rows[titles]));
}

/* A word among numbers is a slip or a heading, which must not become a host. */
static int check_name(const char *name, const char *first, struct error *err)
{
    if (!*name)
        return error_input(err, "one end of the link is blank");
    if (text_is_cell_error(name))
        return error_input(err, "'%.50s' is a spreadsheet's error, not a node", name);
    if (is_number(name) != is_number(first))
        return error_input(
            err, "'%.50s' and '%.50s' differ in kind: give all nodes numbers, or all names", first,
            name);
    return 0;
}

/* A spreadsheet or NumPy may write node 12 as 1.2E+01. The digits take the cell's place. */
static const char *name_in(const struct edge_row *row, uint32_t column)
{
    char *cell = (char *)edge_cell(row, column);
    struct error ignored;
    double number;

    if (strchr(cell, '+') && parse_number(cell, &number, &ignored) == 0 &&
        number == floor(number) && snprintf(NULL, 0, "%.0f", number) <= (int)strlen(cell))
        snprintf(cell, strlen(cell) + 1, "%.0f", number);
    return cell;
}

/* Python prints a dictionary as YAML would write it on one line. */
static int link_with_dictionary(struct reader *reader, const struct named_link *link,
                                const char *text, struct attributes *attributes, struct error *err)
{
    struct yaml_file file;
    int rc = yaml_file_parse(&file, "", text, strlen(text), YAML_FOREIGN_FILE, err);

    if (rc == 0 && file.root->type != YAML_MAPPING_NODE) {
        yaml_file_close(&file);
        rc = -EINVAL;
    }
    if (rc < 0)
        return error_input(err, "'%.50s' is not like {'rate': '25G', 'latency': '2us'}", text);
    for (const yaml_node_pair_t *pair = file.root->data.mapping.pairs.start;
         pair < file.root->data.mapping.pairs.top && rc == 0; pair++) {
        const char *name = yaml_scalar_text(yaml_document_get_node(&file.document, pair->key));
        const char *value = yaml_scalar_text(yaml_document_get_node(&file.document, pair->value));

        rc = attributes_add(attributes, name ? name : "...", value ? value : "...", err);
    }
    if (rc == 0)
        rc = named_graph_link(&reader->graph, link, attributes, err);
    yaml_file_close(&file);
    return rc;
}

/* Without headings, a cell may name itself, as in rate=25G. */
static int add_cell(const struct reader *reader, const struct edge_row *row, uint32_t column,
                    struct attributes *attributes, struct error *err)
{
    char *value = reader->has_headings ? NULL : strchr(row->cells[column], '=');

    if (!value)
        return attributes_add(attributes, reader->headings[column], row->cells[column], err);
    *value = '\0';
    return attributes_add(attributes, row->cells[column], value + 1, err);
}

static int read_link(struct reader *reader, const struct edge_row *row, struct error *err)
{
    const struct named_graph *graph = &reader->graph;
    const struct named_link link = {.from = name_in(row, reader->ends.from),
                                    .to = name_in(row, reader->ends.to),
                                    .duplex = !row->arrow || !word_is_among(row->arrow, "-> -->"),
                                    .line = row->line};
    const char *first = graph->node_count ? graph->nodes[0].name : link.from;
    struct attributes attributes;
    int rc = 0;

    reader->line = row->line;
    if (sheet_is_totals_label(row->cells[0]) && !(*link.from && *link.to))
        return 0;
    if (word_is_among(link.from, "from source src") && word_is_among(link.to, "to target dst"))
        return error_input(err, "headings must come first: start the lines above them with #");
    if (row->width < 2 || (!reader->has_headings && row->width > reader->width))
        return error_input(err, "expected a link such as '0 1', '0 -> 1' or '0 1 25G 2us'");
    if (row->width > reader->width)
        return error_input(err, "'%.50s' has no heading above it", row->cells[row->width - 1]);
    if (check_name(link.from, first, err) < 0 || check_name(link.to, first, err) < 0)
        return -EINVAL;
    reader->graph.reader.delimiter = row->delimiter;
    attributes.count = 0;
    for (uint32_t column = 0; column < row->width && rc == 0; column++)
        if (column != reader->ends.from && column != reader->ends.to)
            rc = add_cell(reader, row, column, &attributes, err);
    if (rc == 0 && row->dictionary && strcmp(row->dictionary, "{}") != 0)
        return link_with_dictionary(reader, &link, row->dictionary, &attributes, err);
    return rc < 0 ? rc : named_graph_link(&reader->graph, &link, &attributes, err);
}

static int next_row(struct reader *reader, struct edge_row *row, struct error *err)
{
    int rc = edge_rows_next(&reader->source, row, err);

    reader->line = reader->source.line;
    return rc;
}

/* A square whose last row holds only 0 and 1, its label aside. */
static bool is_adjacency_matrix(const struct reader *reader)
{
    if (reader->preview_count < 3)
        return false;

    const struct edge_row *last = &reader->preview[reader->preview_count - 1];

    for (uint32_t column = 1; column < last->width; column++)
        if (!word_is_among(last->cells[column], "0 1 0.0 1.0"))
            return false;
    return last->width == reader->preview_count;
}

static int read_rows(struct reader *reader, struct error *err)
{
    struct edge_row row;
    int rc = 0;

    while (reader->preview_count < PREVIEW_ROWS_MAX && (rc = next_row(reader, &row, err)) > 0) {
        if (!ARRAY_RESERVE(reader->preview, reader->preview_capacity, reader->preview_count + 1))
            return error_no_memory(err);
        reader->preview[reader->preview_count++] = row;
    }
    if (rc >= 0 && is_adjacency_matrix(reader)) {
        reader->line = reader->preview[0].line;
        return error_input(err, "an adjacency matrix is not read: write a line for each link");
    }
    if (rc >= 0)
        rc = read_top(reader, err);
    for (size_t i = (size_t)rc; rc >= 0 && i < reader->preview_count; i++)
        rc = read_link(reader, &reader->preview[i], err);
    while (rc >= 0 && (rc = next_row(reader, &row, err)) > 0)
        rc = read_link(reader, &row, err);
    return rc;
}

int edge_list_parse(const char *path, char *text, const struct fabric_settings *overrides,
                    struct fabric **fabric, struct error *err)
{
    struct reader reader = {.graph = {.reader.path = path, .settings = *overrides},
                            .source.rest = text,
                            .ends = {.from = 0, .to = 1},
                            .headings = {"from", "to", "rate", "latency"},
                            .width = 4};
    int rc = read_rows(&reader, err);

    if (rc < 0)
        error_prefix(err, "%s:%u", path, reader.line);
    else
        rc = named_graph_build(&reader.graph, fabric, err);
    named_graph_free(&reader.graph);
    free(reader.preview);
    return rc;
}

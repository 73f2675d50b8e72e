/*
 * OpenOptics' schedule files: a row of whole numbers for each time slot. Column host * degree +
 * port has that port's peer, or -1. The far port is the peer's first that points back.
 */
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "fabric/graph/rules/rule.h"
#include "topologies/import/graph_file.h"

#define SEPARATORS " \t,;"
/* Fewer make an edge list. */
#define COLUMNS_MIN 4
#define NOT_A_ROW (-1)

struct shape {
    uint32_t columns; /* of the first row */
    uint32_t highest;
};

/* Reads a line, storing up to @p capacity peers. Returns how many it has, and steps past it. */
static int64_t read_row(const char **text, int32_t *peers, uint32_t capacity, struct shape *shape)
{
    const char *at = *text + strspn(*text, SEPARATORS);
    int64_t count = 0;

    for (; *at && !strchr("#\r\n", *at); at += strspn(at, SEPARATORS), count++) {
        char *end;
        double peer = strtod(at, &end);

        /* NumPy writes whole numbers as 1.000000e+00. */
        if (end == at || !(peer >= -1 && peer < HOSTS_MAX) || peer != (int32_t)peer ||
            !strchr(SEPARATORS "#\r\n", *end)) {
            count = NOT_A_ROW;
            break;
        }
        shape->highest = MAX(shape->highest, (uint32_t)MAX(peer, 0));
        if (count < capacity)
            peers[count] = (int32_t)peer;
        at = end;
    }
    at += strcspn(at, "\r\n");
    *text = at + (*at != '\0');
    return count;
}

/* False unless every line is a row, a comment or blank. */
static bool measure(const char *text, struct shape *shape)
{
    *shape = (struct shape){0};
    while (*text) {
        int64_t count = read_row(&text, NULL, 0, shape);

        if (count == NOT_A_ROW || count > CALENDAR_HOSTS_MAX * FABRIC_DEGREE_MAX)
            return false;
        shape->columns = shape->columns ?: (uint32_t)count;
    }
    return true;
}

/* A matrix of ones and zeros is not one, nor an edge list, whose numbers outgrow its columns. */
bool is_openoptics(const char *start)
{
    struct shape shape;

    return measure(start, &shape) && shape.columns >= COLUMNS_MIN &&
           shape.highest < shape.columns && shape.highest > 1;
}

struct reader {
    const char *path;
    uint32_t line;
    uint32_t hosts;
    struct fabric_settings settings;
    int32_t *peers;
};

/* The peer's first port that points back and is not yet linked, or PORT_ANY. */
static uint32_t far_port(const struct reader *reader, uint32_t host, uint32_t peer)
{
    for (uint32_t port = 0; port < reader->settings.degree; port++)
        if (reader->peers[peer * reader->settings.degree + port] == (int32_t)host)
            return port;
    return PORT_ANY;
}

/* A port whose peer does not point back sends one way, to that peer's port of the same number. */
static int add_row(struct reader *reader, struct calendar *calendar, struct error *err)
{
    uint32_t degree = reader->settings.degree;
    struct time_slot slot = {0};
    struct fabric_builder builder;

    builder_start(&builder, reader->path, reader->hosts, 0, &reader->settings);
    builder.line = reader->line;
    for (uint32_t column = 0; column < reader->hosts * degree; column++) {
        const struct port_ref from = {column / degree, column % degree};
        int32_t peer = reader->peers[column];

        if (peer < 0 || (uint32_t)peer == from.node)
            continue;

        struct port_ref to = {(uint32_t)peer, far_port(reader, from.node, (uint32_t)peer)};
        bool is_duplex = to.port != PORT_ANY;

        if (is_duplex)
            reader->peers[to.node * degree + to.port] = -1;
        else
            to.port = from.port;
        reader->peers[column] = -1;
        builder_add(&builder,
                    (struct link_request){from, to, is_duplex, 0, LATENCY_UNSET, reader->line});
    }

    int rc = builder_finish(&builder, &slot.wiring, err);

    return rc < 0 ? rc : calendar_add(calendar, slot, err);
}

static int read_rows(struct reader *reader, const char *text, struct calendar *calendar,
                     struct error *err)
{
    uint32_t columns = reader->hosts * reader->settings.degree;
    int rc = 0;

    while (rc == 0 && *text) {
        int64_t count = read_row(&text, reader->peers, columns, &(struct shape){0});

        reader->line++;
        if (count == columns)
            rc = add_row(reader, calendar, err);
        else if (count)
            rc = error_input(err, "%s:%u: the time slot has %jd columns, but the first has %u",
                             reader->path, reader->line, (intmax_t)count, columns);
    }
    return rc;
}

int openoptics_parse(const char *path, char *text, const struct fabric_settings *overrides,
                     struct fabric **fabric, struct error *err)
{
    struct calendar calendar = {.rule = &calendar_rule};
    struct reader reader = {path, .settings = *overrides};
    struct fabric_builder builder;
    struct shape shape;

    *fabric = NULL;
    measure(text, &shape);
    reader.hosts = overrides->degree ? shape.columns / overrides->degree : shape.highest + 1;
    /* The last hosts may be nobody's peer, which the calendar's check then names. */
    while (!overrides->degree && reader.hosts < shape.columns && shape.columns % reader.hosts)
        reader.hosts++;
    reader.settings.degree = overrides->degree ?: shape.columns / MAX(reader.hosts, 1);
    if (reader.hosts <= shape.highest || reader.hosts * reader.settings.degree != shape.columns)
        return error_input(
            err, "%s:1: a schedule of %u columns that names h%u cannot have a degree of %u", path,
            shape.columns, shape.highest, reader.settings.degree);
    reader.peers = ARRAY_NEW(int32_t, shape.columns);

    int rc = reader.peers ? read_rows(&reader, text, &calendar, err) : error_no_memory(err);

    free(reader.peers);
    if (rc < 0) {
        calendar_clear(&calendar);
        return rc;
    }
    builder_start(&builder, path, reader.hosts, 0, &reader.settings);
    builder.line = 1;
    return calendar_build(&calendar, &builder, fabric, err);
}

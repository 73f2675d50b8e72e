#include "controller/report/page_parts.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "controller/report/drawing.h"
#include "controller/report/json.h"
#include "fabric/graph/calendar.h"
#include "fabric/graph/fabric_file.h"
#include "fabric/graph/gpus.h"
#include "work/totals.h"

/* More would only be a blur, and a browser is slow to recolour them. */
#define DRAWN_CIRCUITS_MAX 8192
/* A calendar of a thousand hosts would be nearly all of its page. */
#define FILE_BYTES_MAX (256U << 10)
#define UTILISATION_STEPS 1e5
#define MATRIX_SIDE_MAX 128U

struct matrix {
    uint32_t block;
    uint32_t side;
    double *bytes; /* [row * side + column] */
};

/* A page is worth having without its picture, so a failure only gives the reason. */
static void add_picture(json_t *object, const struct fabric *fabric)
{
    struct error err;
    char *svg = NULL;
    int rc = fabric->circuit_count > DRAWN_CIRCUITS_MAX
                 ? error_input(&err, "a page draws up to %d circuits", DRAWN_CIRCUITS_MAX)
                 : drawing_svg(fabric, true, &svg, &err);

    json_object_set_new(object, rc == 0 ? "svg" : "why_undrawn",
                        report_text(rc == 0 ? svg : err.text));
    free(svg);
}

static void add_wiring(json_t *object, const struct fabric *fabric, const json_t *earlier)
{
    json_t *circuits = json_array();

    for (uint32_t i = 0; i < fabric->circuit_count; i++)
        json_array_append_new(
            circuits, json_pack("[s, s]", fabric_port_name(fabric, fabric->circuits[i].from).text,
                                fabric_port_name(fabric, fabric->circuits[i].to).text));
    for (size_t i = 0; i < json_array_size(earlier); i++) {
        const json_t *other = json_array_get(earlier, i);

        if (json_equal(circuits, json_object_get(other, "circuits")) &&
            report_flag_at(other, "changes") == report_flag_at(object, "changes")) {
            json_object_set_new(object, "wired_as", report_count(i));
            json_decref(circuits);
            return;
        }
    }
    json_object_set_new(object, "circuits", circuits);
    /* Its circuits here all meet the optical switch, which would look like a packet switch. */
    if (!fabric_calendar(fabric))
        add_picture(object, fabric);
}

json_t *page_fabric(const char *name, const struct fabric *fabric, double cost_usd,
                    const json_t *earlier)
{
    const struct fabric *of_hosts = fabric_of_hosts(fabric);
    const struct fabric_settings *settings = &of_hosts->settings;
    json_t *object = json_pack(
        "{s:o, s:i, s:i, s:i, s:i, s:o, s:I, s:b, s:o}", "name", report_text(name), "hosts",
        of_hosts->hosts, "switches", of_hosts->switches, "circuit_count", fabric->circuit_count,
        "degree", settings->degree, "rate_bps", report_rate(settings->rate_bps), "latency_ns",
        (json_int_t)settings->latency_ns, "has_real_panel", settings->panel.kind == PANEL_EXTERNAL,
        "cost_usd", report_number(round(cost_usd)));

    json_object_set_new(object, "gpus_per_host", report_count(fabric_gpus_per_host(fabric)));
    json_object_set_new(object, "changes", json_boolean(fabric_calendar(fabric)));
    if (fabric->circuit_count > PAGE_CIRCUITS_MAX)
        return object;

    char *file = fabric_file_text(fabric);

    if (file && strlen(file) <= FILE_BYTES_MAX)
        json_object_set_new(object, "file", json_string(file));
    free(file);
    add_wiring(object, fabric, earlier);
    return object;
}

json_t *page_load(double bytes, double utilisation)
{
    return json_pack("[o, o]", report_number(round(bytes)),
                     report_number(round(utilisation * UTILISATION_STEPS) / UTILISATION_STEPS));
}

static void add_bytes(const struct matrix *matrix, uint32_t from, uint32_t to, double bytes)
{
    matrix->bytes[from / matrix->block * matrix->side + to / matrix->block] += bytes;
}

/* An all-reduce has no fixed ends, so it is shown as one ring in the order of its hosts. */
static void add_groups(const struct matrix *matrix, const struct traffic *traffic)
{
    for (const struct traffic_group *group = traffic->groups;
         group < traffic->groups + traffic->group_count; group++)
        for (uint32_t i = 0; i < group->host_count; i++)
            add_bytes(matrix, group->hosts[i], group->hosts[(i + 1) % group->host_count],
                      traffic_group_bytes(group) / group->host_count);
}

static void add_pairs(const struct matrix *matrix, const struct traffic *traffic)
{
    for (size_t i = 0; i < traffic->pair_count; i++)
        add_bytes(matrix, traffic->pairs[i].from, traffic->pairs[i].to,
                  (double)traffic->pairs[i].bytes);
}

/* Lists the matrix as one kind, unless it is empty, and empties it. */
static void take_kind(const struct matrix *matrix, const char *name, json_t *kinds)
{
    json_t *cells = json_array();

    for (uint32_t i = 0; i < matrix->side * matrix->side; i++) {
        if (matrix->bytes[i] > 0)
            json_array_append_new(cells, json_pack("[i, i, f]", i / matrix->side, i % matrix->side,
                                                   round(matrix->bytes[i])));
        matrix->bytes[i] = 0;
    }
    if (json_array_size(cells))
        json_array_append_new(kinds, json_pack("{s:s, s:O}", "name", name, "cells", cells));
    json_decref(cells);
}

static bool has_purposes(const struct work_graph *graph)
{
    for (uint32_t node = 0; node < graph->node_count; node++)
        if (graph->nodes[node].purpose != PURPOSE_OTHER)
            return true;
    return false;
}

/* False when there is no memory. */
static bool list_kinds(const struct matrix *matrix, const struct work_graph *graph, json_t *kinds)
{
    if (!has_purposes(graph)) {
        add_groups(matrix, graph->traffic);
        take_kind(matrix, "all-reduce", kinds);
        add_pairs(matrix, graph->traffic);
        take_kind(matrix, "pairs", kinds);
        return true;
    }
    for (enum purpose purpose = 0; purpose < PURPOSE_COUNT; purpose++) {
        struct traffic *part = work_traffic(graph, purpose);

        if (!part)
            return false;
        add_groups(matrix, part);
        add_pairs(matrix, part);
        take_kind(matrix, purpose_names[purpose], kinds);
        traffic_free(part);
    }
    return true;
}

json_t *page_traffic(const struct work_graph *graph)
{
    const struct traffic *traffic = graph->traffic;
    uint32_t block = DIV_ROUND_UP(traffic->hosts, MATRIX_SIDE_MAX);
    uint32_t side = DIV_ROUND_UP(traffic->hosts, block);
    const struct matrix matrix = {block, side, ARRAY_NEW(double, (size_t)side *side)};

    if (!matrix.bytes)
        return NULL;

    json_t *kinds = json_array();

    if (!list_kinds(&matrix, graph, kinds)) {
        json_decref(kinds);
        kinds = NULL;
    }
    free(matrix.bytes);
    return json_pack("{s:i, s:i, s:b, s:o}", "hosts", traffic->hosts, "block", block, "has_rings",
                     traffic->group_count > 0, "kinds", kinds);
}

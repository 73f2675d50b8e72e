#include "controller/report/streams.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/clock.h"
#include "controller/report/json.h"

#define PAGE_RANKS_MAX 16U
#define PAGE_RANKS_MIN 2U
/* Over all of a page's results, while each has its least. */
#define PAGE_RANKS_IN_ALL 128U
#define PAGE_ROWS_MAX 96
/* Neighbours that together take less than this share of the time become one bar. */
#define BAR_SHARE_MIN (1.0 / 4000)

static const struct {
    uint32_t order;
    const char *stream;
    const char *bar;
} kinds[] = {
    [NODE_COMPUTE] = {.order = 0, .stream = "compute", .bar = "compute"},
    [NODE_DELAY] = {.order = 0, .stream = "compute", .bar = "delay"},
    [NODE_COLLECTIVE] = {.order = 1, .stream = "", .bar = "collective"},
    [NODE_BARRIER] = {.order = 1, .stream = "", .bar = "collective"},
    [NODE_SEND] = {.order = 2, .stream = "sends", .bar = "message"},
    [NODE_RECEIVE] = {.order = 3, .stream = "arrivals", .bar = "message"},
};

uint64_t stream_number(const struct work_graph *graph, const struct call_record *record)
{
    const struct work_node *node = &graph->nodes[record->node];

    return (uint64_t)record->host << 32 |
           (node->stream ? node->stream + ARRAY_SIZE(kinds) : kinds[node->kind].order);
}

bool call_is_shown(const struct work_graph *graph, const struct call_record *record)
{
    return graph->nodes[record->node].kind != NODE_DELAY || graph->nodes[record->node].ns > 0;
}

bool call_is_instant(const struct work_graph *graph, const struct call_record *record)
{
    return graph->nodes[record->node].kind == NODE_RECEIVE && !graph->nodes[record->node].stream;
}

json_t *stream_name(const struct work_graph *graph, const struct call_record *record)
{
    const struct work_node *node = &graph->nodes[record->node];
    const char *name = node->stream ? graph->texts[node->stream] : kinds[node->kind].stream;

    return report_format("h%u%s%s", record->host, *name ? " " : "", name);
}

json_t *call_name(const struct work_graph *graph, const struct call_record *record)
{
    const struct work_node *node = &graph->nodes[record->node];
    const char *space = node->purpose == PURPOSE_OTHER ? "" : " ";
    const char *purpose = node->purpose == PURPOSE_OTHER ? "" : purpose_names[node->purpose];
    const char *colon = node->label ? ": " : "";
    const char *label = graph->texts[node->label];
    struct quantity size = format_size(record->bytes);

    if (node_has_peer(node))
        return report_format("%sB%s%s %s h%u%s%s", size.text, space, purpose,
                             node->kind == NODE_SEND ? "to" : "from", record->peer, colon, label);
    if (node->kind == NODE_COLLECTIVE)
        return report_format("%s %sB%s%s%s%s", node_name(node), size.text, space, purpose, colon,
                             label);
    return report_format("%s%s%s", node_name(node), colon, label);
}

struct shown_call {
    uint64_t stream;
    const struct call_record *record;
};

struct chart {
    const struct work_graph *graph;
    double bar_ns_min;
    json_t *rows;
    json_t *names;
    json_t *index_of_name;
};

static int compare_shown(const void *a, const void *b)
{
    const struct shown_call *first = a;
    const struct shown_call *second = b;

    if (first->stream != second->stream)
        return first->stream < second->stream ? -1 : 1;
    if (first->record->end_ns != second->record->end_ns)
        return first->record->end_ns < second->record->end_ns ? -1 : 1;
    return (first->record > second->record) - (first->record < second->record);
}

static json_t *index_name(const struct chart *chart, const struct call_record *record)
{
    json_t *name = call_name(chart->graph, record);
    const char *text = json_string_value(name);

    if (text && !json_object_get(chart->index_of_name, text)) {
        json_object_set_new(chart->index_of_name, text,
                            report_count(json_array_size(chart->names)));
        json_array_append(chart->names, name);
    }

    json_t *index = json_object_get(chart->index_of_name, text);

    json_decref(name);
    return index;
}

/* A bar of several calls has the name and kind of the longest. */
static void add_row(const struct chart *chart, const struct shown_call *call,
                    const struct shown_call *end)
{
    json_t *bars = json_array();

    json_array_append_new(chart->rows,
                          json_pack("{s:o, s:o}", "name", stream_name(chart->graph, call->record),
                                    "bars", json_incref(bars)));
    while (call < end) {
        const struct shown_call *first = call;
        const struct call_record *longest = call->record;
        double start_ns =
            call_is_instant(chart->graph, longest) ? longest->end_ns : longest->start_ns;

        for (call++; call < end && call->record->end_ns - start_ns < chart->bar_ns_min; call++)
            if (call->record->end_ns - call->record->start_ns > longest->end_ns - longest->start_ns)
                longest = call->record;
        json_array_append_new(bars,
                              json_pack("[o, o, s, O, i]", report_number(start_ns / NS_PER_US),
                                        report_number(call[-1].record->end_ns / NS_PER_US),
                                        kinds[chart->graph->nodes[longest->node].kind].bar,
                                        index_name(chart, longest), (int)(call - first)));
    }
    json_decref(bars);
}

/* Compute that takes no time only joins other nodes. */
static bool has_bar(const struct work_graph *graph, const struct call_record *record)
{
    return call_is_shown(graph, record) &&
           (graph->nodes[record->node].kind != NODE_COMPUTE || record->end_ns > record->start_ns);
}

/* Drops the rows from @p own on if they repeat those from @p above up to them. */
static bool drop_if_alike(json_t *rows, size_t above, size_t own)
{
    bool is_alike = json_array_size(rows) - own == own - above;

    for (size_t i = 0; is_alike && above + i < own; i++)
        is_alike = json_equal(json_object_get(json_array_get(rows, above + i), "bars"),
                              json_object_get(json_array_get(rows, own + i), "bars"));
    while (is_alike && json_array_size(rows) > own)
        json_array_remove(rows, own);
    return is_alike;
}

/* Adds the rows of the rank that @p call is of, and returns the next rank's first call. */
static const struct shown_call *add_rank(const struct chart *chart, const struct shown_call *call,
                                         const struct shown_call *end)
{
    for (uint32_t host = call->record->host; call < end && call->record->host == host;) {
        const struct shown_call *first = call;

        while (call < end && call->stream == first->stream)
            call++;
        add_row(chart, first, call);
    }
    return call;
}

json_t *page_streams(const struct work_graph *graph, const struct call_log *log, double time_ns,
                     size_t result_count)
{
    uint32_t most =
        (uint32_t)CLAMP(PAGE_RANKS_IN_ALL / result_count, PAGE_RANKS_MIN, PAGE_RANKS_MAX);
    struct shown_call *calls = ARRAY_NEW(struct shown_call, log->count);
    uint32_t logged = 0;
    uint32_t ranks = 0;
    uint32_t alike = 0;
    size_t above = 0;
    size_t count = 0;

    if (!calls)
        return NULL;
    /* A full log has the first ranks. */
    for (size_t i = 0; i < log->count; i++)
        logged = MAX(logged, log->records[i].host + 1);
    for (size_t i = 0; i < log->count; i++) {
        const struct call_record *record = &log->records[i];

        if (record->iteration == 0 && record->host % DIV_ROUND_UP(logged, most) == 0 &&
            has_bar(graph, record))
            calls[count++] = (struct shown_call){stream_number(graph, record), record};
    }
    qsort(calls, count, sizeof(*calls), compare_shown);

    struct chart chart = {graph, time_ns * BAR_SHARE_MIN, json_array(), json_array(),
                          json_object()};

    for (const struct shown_call *call = calls;
         call < calls + count && json_array_size(chart.rows) < PAGE_ROWS_MAX;) {
        size_t own = json_array_size(chart.rows);

        call = add_rank(&chart, call, calls + count);
        if (drop_if_alike(chart.rows, above, own)) {
            alike++;
            continue;
        }
        above = own;
        ranks++;
    }
    free(calls);
    json_decref(chart.index_of_name);
    return json_pack("{s:o, s:o, s:i, s:i}", "rows", chart.rows, "names", chart.names,
                     "ranks_shown", ranks, "ranks_alike", alike);
}

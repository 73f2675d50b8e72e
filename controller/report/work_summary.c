#include "controller/report/work_summary.h"

#include "base/clock.h"
#include "base/plain_text.h"
#include "controller/report/json.h"
#include "work/op_list.h"
#include "work/steps.h"

#define GROUPS_PRINTED 12

struct call_total {
    const char *name;
    uint64_t count;
    uint64_t bytes;
};

static json_t *list_calls(const struct work_graph *graph, uint32_t rank)
{
    struct node_list role = work_role(graph, rank);
    /* The collectives, and then the other kinds of node. */
    struct call_total totals[COLLECTIVE_COUNT + NODE_RECEIVE + 1] = {0};
    json_t *calls = json_array();

    for (uint32_t i = 0; i < role.count; i++) {
        const struct work_node *node = &graph->nodes[role.nodes[i]];
        struct call_total *total =
            &totals[node->kind == NODE_COLLECTIVE ? node->collective
                                                  : COLLECTIVE_COUNT + node->kind];

        if (node_has_group(node) || node_has_peer(node))
            *total =
                (struct call_total){node_name(node), total->count + 1, total->bytes + node->bytes};
    }
    for (size_t i = 0; i < COLLECTIVE_COUNT; i++)
        totals[i].bytes -= graph->padded_bytes[i];
    for (const struct call_total *total = totals; total < totals + ARRAY_SIZE(totals); total++)
        if (total->count)
            json_array_append_new(calls, json_pack("{ss so so}", "collective", total->name, "count",
                                                   report_count(total->count), "input_bytes",
                                                   report_count(total->bytes)));
    return calls;
}

static json_t *list_groups(const struct work_graph *graph)
{
    json_t *groups = json_array();

    for (uint32_t i = 0; i < graph->partition_count; i++) {
        const struct work_partition *partition = &graph->partitions[i];

        json_array_append_new(groups, json_pack("{so so so}", "name",
                                                report_text(graph->texts[partition->name]), "size",
                                                report_count(partition->size), "count",
                                                report_count(partition->group_count)));
    }
    return groups;
}

/* NULL when there is no memory. */
static json_t *summarise(const struct work_graph *graph)
{
    uint32_t rank = graph->first_rank_in_file;
    struct error unused;
    double ideal_ns;

    if (work_ideal_ns(graph, &ideal_ns, &unused) < 0)
        return NULL;

    json_t *notes = json_array();

    for (uint32_t i = 0; i < graph->note_count; i++)
        json_array_append_new(notes, report_text(graph->notes[i]));
    return json_pack("{ss so so so so so* so so so so so}", "format", graph->format, "ranks",
                     report_count(graph->ranks), "ranks_in_file",
                     report_count(graph->ranks_in_file), "rank", report_count(rank), "compute_us",
                     report_number((double)work_compute_ns(graph, rank) / NS_PER_US), "flops",
                     work_has_ops(graph) ? report_number(work_flops(graph, rank)) : NULL, "calls",
                     list_calls(graph, rank), "groups", list_groups(graph), "sent_bytes",
                     report_count(graph->sent_bytes), "ideal_us",
                     report_number(ideal_ns / NS_PER_US), "notes", notes);
}

static void print_groups(FILE *out, const json_t *groups)
{
    size_t count = json_array_size(groups);

    for (size_t i = 0; i < MIN(count, GROUPS_PRINTED); i++) {
        const json_t *group = json_array_get(groups, i);
        const char *name = report_text_at(group, "name");

        fprintf(out, "%-14s%s%s%lld of size %lld\n", i ? "" : "groups", plain(name).text,
                *name ? ": " : "", report_integer_at(group, "count"),
                report_integer_at(group, "size"));
    }
    if (count > GROUPS_PRINTED)
        fprintf(out, "%-14sand %zu more\n", "", count - GROUPS_PRINTED);
}

static void print_summary(FILE *out, const char *path, const json_t *summary)
{
    const json_t *calls = json_object_get(summary, "calls");

    fprintf(out, "%s\n%-14s%s\n%-14s%lld (%lld in the file)\n", plain(path).text, "format",
            report_text_at(summary, "format"), "ranks", report_integer_at(summary, "ranks"),
            report_integer_at(summary, "ranks_in_file"));
    print_groups(out, json_object_get(summary, "groups"));
    fprintf(out, "%-14s%.1f us on an infinitely fast network (modelled)\n", "time",
            report_number_at(summary, "ideal_us"));
    fprintf(out, "\nrank %lld\n%-14s%.1f us\n", report_integer_at(summary, "rank"), "compute",
            report_number_at(summary, "compute_us"));
    if (json_object_get(summary, "flops"))
        fprintf(out, "%-14s%.4g TFLOP\n", "operators", report_number_at(summary, "flops") / 1e12);
    if (json_array_size(calls))
        fprintf(out, "%-14s%8s %18s\n", "call", "count", "input (bytes)");
    for (size_t i = 0; i < json_array_size(calls); i++) {
        const json_t *call = json_array_get(calls, i);

        fprintf(out, "%-14s%8lld %18lld\n", report_text_at(call, "collective"),
                report_integer_at(call, "count"), report_integer_at(call, "input_bytes"));
    }
}

int work_summary_report(const struct work_graph *graph, const char *path, bool as_json,
                        uint64_t seed, struct error *err)
{
    json_t *summary = summarise(graph);

    if (!summary || as_json)
        return report_print(report_join(report_start(seed), summary), err);
    print_summary(stdout, path, summary);
    json_decref(summary);
    return 0;
}

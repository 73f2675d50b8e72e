/* Writes Weft's own work file. A node is named, by its place in its role, only if one waits for it.
 */
#include "work/import/work_text.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/file.h"
#include "work/export/writers.h"

struct writing {
    FILE *out;
    const struct work_graph *graph;
    uint32_t *namesakes; /* of each text, the partitions that have it as their name */
    uint32_t *previous;  /* of each node, the one before it on its stream */
    bool *is_named;
};

static bool needs_quotes(const char *text)
{
    for (const char *at = text; *at; at++)
        if ((unsigned char)*at <= ' ' || strchr("\"#\x7f", *at))
            return true;
    return !*text;
}

static void print_word(FILE *out, const char *before, const char *text)
{
    fputs(before, out);
    if (!needs_quotes(text)) {
        fputs(text, out);
        return;
    }
    fputc('"', out);
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        if (*at < ' ' || *at == '\x7f')
            fprintf(out, "\\x%02x", *at);
        else
            fprintf(out, "%s%c", *at == '"' || *at == '\\' ? "\\" : "", *at);
    fputc('"', out);
}

static void print_ranks(FILE *out, const uint32_t *ranks, uint32_t count)
{
    for (uint32_t first = 0, last = 0; first < count; first = ++last) {
        while (last + 1 < count && ranks[last + 1] == ranks[last] + 1)
            last++;
        fprintf(out, "%c%u", first ? ',' : ' ', ranks[first]);
        if (last > first)
            fprintf(out, "-%u", ranks[last]);
    }
}

/* A name that two partitions have, or that such a name could turn into, gets their numbers. */
static void print_group_name(const struct writing *writing, const char *before, uint32_t partition)
{
    uint32_t name = writing->graph->partitions[partition].name;

    print_word(writing->out, before, writing->graph->texts[name]);
    if (writing->namesakes[name] > 1 || strchr(writing->graph->texts[name], '~'))
        fprintf(writing->out, "~%u", partition);
}

/* 0 unless work_add_strided_groups() would make just these. */
static uint32_t stride_of(const struct work_graph *graph, const struct work_partition *groups)
{
    uint32_t size = groups->size;
    uint32_t stride = size > 1 ? groups->ranks[1] : 1;

    if (size * groups->group_count != graph->ranks || !stride || graph->ranks % (size * stride))
        return 0;
    for (uint32_t at = 0; at < graph->ranks; at++)
        if (groups->ranks[at] != work_strided_rank(size, stride, at))
            return 0;
    return stride;
}

static void print_partition(const struct writing *writing, uint32_t partition)
{
    const struct work_partition *groups = &writing->graph->partitions[partition];
    uint32_t stride = stride_of(writing->graph, groups);

    print_group_name(writing, "group ", partition);
    if (stride && groups->group_count > 1)
        fprintf(writing->out, " size=%u stride=%u", groups->size, stride);
    else
        for (size_t group = 0; group < groups->group_count; group++)
            print_ranks(writing->out, groups->ranks + group * groups->size, groups->size);
    fputc('\n', writing->out);
}

static void print_peer(const struct writing *writing, const struct work_node *node, uint32_t rank,
                       bool is_shared)
{
    uint32_t ranks = writing->graph->ranks;

    fputs(node->kind == NODE_SEND ? " to=" : " from=", writing->out);
    if (!is_shared)
        fprintf(writing->out, "%u", work_peer(writing->graph, rank, node));
    else if (node->offset > ranks / 2)
        fprintf(writing->out, "-%u", ranks - node->offset);
    else
        fprintf(writing->out, "+%u", node->offset);
    if (node->tag)
        fprintf(writing->out, " tag=%u", node->tag);
}

static void print_waits(const struct writing *writing, uint32_t node)
{
    struct node_list waits = work_waits(writing->graph, node);
    const char *before = " after=";

    for (uint32_t i = 0; i < waits.count; i++) {
        if (waits.nodes[i] == writing->previous[node])
            continue;
        fprintf(writing->out, "%s%u", before, writing->graph->place_in_role[waits.nodes[i]]);
        before = ",";
    }
}

static void print_node(const struct writing *writing, uint32_t number, uint32_t rank,
                       bool is_shared)
{
    const struct work_graph *graph = writing->graph;
    const struct work_node *node = &graph->nodes[number];
    FILE *out = writing->out;

    if (writing->is_named[number])
        fprintf(out, "%u: ", graph->place_in_role[number]);
    fputs(node_name(node), out);
    if (node->kind == NODE_COMPUTE || node->kind == NODE_DELAY)
        fprintf(out, " %s", format_time(node->ns).text);
    else if (node->kind != NODE_BARRIER)
        fprintf(out, " %s", format_size(node->bytes).text);
    if (node_has_group(node))
        print_group_name(writing, " group=", node->partition);
    if (node->root)
        fprintf(out, " root=%u", node->root);
    if (node_has_peer(node))
        print_peer(writing, node, rank, is_shared);
    if (node->stream)
        print_word(out, " stream=", graph->texts[node->stream]);
    print_waits(writing, number);
    if (node->purpose != PURPOSE_OTHER)
        fprintf(out, " purpose=%s", purpose_names[node->purpose]);
    if (node->label)
        print_word(out, " label=", graph->texts[node->label]);
    if (node->ops)
        print_word(out, " ops=", graph->texts[node->ops]);
    fputc('\n', out);
}

/* @p last_on_stream has NO_NODE for each text, before and after. */
static void name_nodes(const struct writing *writing, struct node_list role,
                       uint32_t *last_on_stream)
{
    const struct work_node *nodes = writing->graph->nodes;

    for (const uint32_t *node = role.nodes; node < role.nodes + role.count; node++) {
        struct node_list waits = work_waits(writing->graph, *node);
        uint32_t stream = nodes[*node].stream;

        writing->previous[*node] = stream ? last_on_stream[stream] : NO_NODE;
        last_on_stream[stream] = *node;
        for (uint32_t i = 0; i < waits.count; i++)
            writing->is_named[waits.nodes[i]] |= waits.nodes[i] != writing->previous[*node];
    }
    for (uint32_t i = 0; i < role.count; i++)
        last_on_stream[nodes[role.nodes[i]].stream] = NO_NODE;
}

/* Unless a lower rank has it too. @p ranks has room for all. */
static void print_role(const struct writing *writing, uint32_t rank, uint32_t *ranks,
                       uint32_t *last_on_stream)
{
    const struct work_graph *graph = writing->graph;
    struct node_list role = work_role(graph, rank);
    uint32_t count = 0;

    for (uint32_t other = 0; role.count && other < graph->ranks; other++) {
        if (graph->role_of[other] != graph->role_of[rank])
            continue;
        if (other < rank)
            return;
        ranks[count++] = other;
    }
    if (!count)
        return;
    fputs("\nrole", writing->out);
    print_ranks(writing->out, ranks, count);
    fputc('\n', writing->out);
    name_nodes(writing, role, last_on_stream);
    for (uint32_t i = 0; i < role.count; i++)
        print_node(writing, role.nodes[i], rank, count > 1);
}

static void print_head(const struct writing *writing)
{
    const struct work_graph *graph = writing->graph;

    fprintf(writing->out, WORK_TEXT_MARK " %d\nranks %u\n", WORK_TEXT_VERSION, graph->ranks);
    for (uint32_t i = 0; i < graph->note_count; i++) {
        print_word(writing->out, "note ", graph->notes[i]);
        fputc('\n', writing->out);
    }
    for (uint32_t i = 0; i < graph->partition_count; i++)
        writing->namesakes[graph->partitions[i].name]++;
    for (uint32_t i = 0; i < graph->partition_count; i++)
        print_partition(writing, i);
}

static int print_work(FILE *out, const void *content, struct error *err)
{
    const struct work_graph *graph = content;
    const struct writing writing = {out, graph, ARRAY_NEW(uint32_t, graph->text_count),
                                    ARRAY_NEW(uint32_t, graph->node_count),
                                    ARRAY_NEW(bool, graph->node_count)};
    uint32_t *ranks = ARRAY_NEW(uint32_t, graph->ranks);
    uint32_t *last_on_stream = ARRAY_NEW(uint32_t, graph->text_count);
    bool has_memory =
        writing.namesakes && writing.previous && writing.is_named && ranks && last_on_stream;

    if (has_memory) {
        memset(last_on_stream, UINT8_MAX, graph->text_count * sizeof(*last_on_stream));
        print_head(&writing);
        for (uint32_t rank = 0; rank < graph->ranks; rank++)
            print_role(&writing, rank, ranks, last_on_stream);
        fputs("end\n", out);
    }
    free(writing.namesakes);
    free(writing.previous);
    free(writing.is_named);
    free(ranks);
    free(last_on_stream);
    return has_memory ? 0 : error_no_memory(err);
}

char *work_to_text(const struct work_graph *graph)
{
    return file_as_text(print_work, graph);
}

int work_write_text(const struct work_graph *graph, const char *path, struct error *err)
{
    return file_write(path, print_work, graph, err);
}

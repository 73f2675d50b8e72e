#include "work/graph.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/hash_text.h"
#include "work/building.h"

#define FAIL(graph, ...) \
    ((graph)->building->failure = error_input(&(graph)->building->fault, __VA_ARGS__))

const char *const purpose_names[PURPOSE_COUNT] = {
    [PURPOSE_OTHER] = "other",
    [PURPOSE_ACTIVATIONS] = "activations",
    [PURPOSE_GRADIENTS] = "gradients",
    [PURPOSE_SWAP] = "swap",
    [PURPOSE_DATA_PARALLEL] = "data-parallel",
    [PURPOSE_TENSOR_PARALLEL] = "tensor-parallel",
    [PURPOSE_EXPERT] = "expert",
    [PURPOSE_EMBEDDING] = "embedding",
    [PURPOSE_CONTEXT_PARALLEL] = "context-parallel",
};

bool work_has_failed(const struct work_graph *graph)
{
    return graph->building->failure != 0;
}

int work_fault(const struct work_graph *graph, struct error *err)
{
    if (work_has_failed(graph))
        *err = graph->building->fault;
    return graph->building->failure;
}

static bool require_memory(struct work_graph *graph, bool has_memory)
{
    if (!has_memory)
        graph->building->failure = error_no_memory(&graph->building->fault);
    return has_memory;
}

static bool append_text(struct work_graph *graph, const char *text)
{
    if (!ARRAY_RESERVE(graph->texts, graph->building->text_capacity, graph->text_count + 1UL))
        return false;
    graph->texts[graph->text_count] = strdup(text);
    return graph->texts[graph->text_count++] != NULL;
}

struct work_graph *work_graph_create(uint32_t ranks)
{
    struct work_graph *graph = ARRAY_NEW(struct work_graph, 1);

    if (!graph)
        return NULL;
    graph->ranks = graph->ranks_in_file = CLAMP(ranks, 1, HOSTS_MAX);
    graph->role_of = ARRAY_NEW(uint32_t, graph->ranks);
    graph->building = ARRAY_NEW(struct work_building, 1);
    if (!graph->role_of || !graph->building || !append_text(graph, "") ||
        !ARRAY_RESERVE(graph->nodes, graph->building->node_capacity, 1)) {
        work_graph_free(graph);
        return NULL;
    }
    for (uint32_t rank = 0; rank < graph->ranks; rank++)
        graph->role_of[rank] = rank;
    if (graph->ranks != ranks)
        FAIL(graph, "work has 1 to %d ranks, not %u", HOSTS_MAX, ranks);
    return graph;
}

void work_building_free(struct work_graph *graph)
{
    if (!graph->building)
        return;
    number_map_clear(&graph->building->text_by_hash);
    map_clear(&graph->building->role_by_hash, NULL);
    free(graph->building->waits);
    free(graph->building);
    graph->building = NULL;
}

void work_graph_free(struct work_graph *graph)
{
    if (!graph)
        return;
    work_building_free(graph);
    for (uint32_t i = 0; i < graph->partition_count; i++) {
        free(graph->partitions[i].ranks);
        free(graph->partitions[i].members);
        free(graph->partitions[i].digests);
    }
    for (uint32_t i = 0; i < graph->text_count; i++)
        free(graph->texts[i]);
    for (uint32_t i = 0; i < graph->note_count; i++)
        free(graph->notes[i]);
    free(graph->role_of);
    free(graph->nodes);
    free(graph->partitions);
    free(graph->texts);
    free(graph->notes);
    free(graph->role_nodes);
    free(graph->by_key);
    free(graph->first_of_role);
    free(graph->place_in_role);
    free(graph->awaited);
    free(graph->first_awaited);
    free(graph->tags);
    traffic_free(graph->traffic);
    free(graph);
}

uint32_t work_text(struct work_graph *graph, const char *text)
{
    struct number_map *by_hash = &graph->building->text_by_hash;
    uint64_t hash = hash_text(0, text);
    uint32_t number;

    if (!text || !*text || work_has_failed(graph))
        return NO_TEXT;
    for (; (number = number_map_get(by_hash, hash)) != NO_NUMBER; hash++)
        if (strcmp(graph->texts[number], text) == 0)
            return number;
    number = graph->text_count;
    return require_memory(graph, append_text(graph, text) && number_map_put(by_hash, hash, number))
               ? number
               : NO_TEXT;
}

void work_note(struct work_graph *graph, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    if (require_memory(
            graph,
            ARRAY_RESERVE(graph->notes, graph->building->note_capacity, graph->note_count + 1UL) &&
                vasprintf(&graph->notes[graph->note_count], format, arguments) >= 0))
        graph->note_count++;
    va_end(arguments);
}

static int compare_members(const void *a, const void *b)
{
    return COMPARE(((const struct work_member *)a)->rank, ((const struct work_member *)b)->rank);
}

uint64_t work_digest_ranks(const uint32_t *ranks, uint32_t count)
{
    uint64_t digest = hash_mix(count);

    for (uint32_t i = 0; i < count; i++)
        digest = hash_add(digest, ranks[i]);
    return digest;
}

static void list_members(struct work_graph *graph, struct work_partition *partition)
{
    uint32_t count = partition->size * partition->group_count;
    struct work_member *members = partition->members;
    const char *name = graph->texts[partition->name];

    for (uint32_t at = 0; at < count; at++)
        members[at] = (struct work_member){partition->ranks[at], at};
    for (uint32_t at = 0; at < count; at += partition->size)
        partition->digests[at / partition->size] =
            work_digest_ranks(partition->ranks + at, partition->size);
    qsort(members, count, sizeof(*members), compare_members);
    for (uint32_t i = 1; i < count; i++)
        if (members[i].rank == members[i - 1].rank)
            FAIL(graph, "group '%.64s' lists rank %u twice", name, members[i].rank);
    if (members[count - 1].rank >= graph->ranks)
        FAIL(graph, "group '%.64s' has rank %u, but the ranks are 0 to %u", name,
             members[count - 1].rank, graph->ranks - 1);
}

/* With room for its ranks. NULL after a fault. */
static struct work_partition *add_partition(struct work_graph *graph, const char *name,
                                            uint32_t size, uint32_t count)
{
    uint32_t text = work_text(graph, name);
    size_t ranks = (size_t)size * count;

    if (work_has_failed(graph))
        return NULL;
    if (!ranks || ranks > graph->ranks)
        FAIL(graph, "group '%.64s' lists %zu ranks, and the work has %u", graph->texts[text], ranks,
             graph->ranks);
    else if (graph->partition_count == WORK_CONTEXTS)
        FAIL(graph, "there are more groups than the limit of %u", WORK_CONTEXTS);
    if (work_has_failed(graph) ||
        !require_memory(graph, ARRAY_RESERVE(graph->partitions, graph->building->partition_capacity,
                                             graph->partition_count + 1UL)))
        return NULL;

    struct work_partition *partition = &graph->partitions[graph->partition_count++];

    *partition = (struct work_partition){text,
                                         size,
                                         count,
                                         ARRAY_NEW(uint32_t, ranks),
                                         ARRAY_NEW(struct work_member, ranks),
                                         ARRAY_NEW(uint64_t, count)};
    return require_memory(graph, partition->ranks && partition->members && partition->digests)
               ? partition
               : NULL;
}

uint32_t work_add_groups(struct work_graph *graph, const char *name, const uint32_t *ranks,
                         uint32_t size, uint32_t count)
{
    struct work_partition *partition = add_partition(graph, name, size, count);

    if (!partition)
        return 0;
    memcpy(partition->ranks, ranks, sizeof(*ranks) * size * count);
    list_members(graph, partition);
    return graph->partition_count - 1;
}

uint32_t work_add_strided_groups(struct work_graph *graph, const char *name, uint32_t size,
                                 uint32_t stride)
{
    uint64_t span = (uint64_t)size * stride;

    if (!work_has_failed(graph) && (!span || graph->ranks % span))
        FAIL(graph, "%u ranks do not divide into groups '%.64s' of %u that lie %u apart",
             graph->ranks, name ?: "", size, stride);

    struct work_partition *partition =
        add_partition(graph, name, size, graph->ranks / MAX(size, 1));

    if (!partition)
        return 0;
    for (uint32_t at = 0; at < graph->ranks; at++)
        partition->ranks[at] = work_strided_rank(size, stride, at);
    list_members(graph, partition);
    return graph->partition_count - 1;
}

struct work_group work_group_of(const struct work_graph *graph, uint32_t partition, uint32_t rank)
{
    const struct work_partition *groups = &graph->partitions[partition];
    const struct work_member *member =
        bsearch(&(struct work_member){rank}, groups->members,
                (size_t)groups->size * groups->group_count, sizeof(*member), compare_members);

    if (!member)
        return (struct work_group){0};

    uint32_t place = member->at % groups->size;

    return (struct work_group){groups->ranks + (member->at - place), groups->size,
                               member->at / groups->size, place,
                               groups->digests[member->at / groups->size]};
}

static const char *fault_of(const struct work_graph *graph, const struct work_node *node)
{
    if (node->role >= graph->ranks)
        return "there is no such rank";
    if (node->stream >= graph->text_count)
        return "there is no such stream";
    if (node->ns < 0 || node->ns > WORK_NS_MAX)
        return "its time is not from 0 to 100 days";
    if (node->offset >= graph->ranks)
        return "there is no such peer";
    if (!node_has_group(node))
        return NULL;
    if (node->partition >= graph->partition_count)
        return "its group is unknown";
    return node->root < graph->partitions[node->partition].size ? NULL
                                                                : "its root is not in its group";
}

uint32_t work_add_node(struct work_graph *graph, struct work_node node)
{
    if (!work_has_failed(graph) && graph->node_count == WORK_NODES_MAX)
        FAIL(graph, "the work is past the limit of %u nodes", WORK_NODES_MAX);
    if (work_has_failed(graph) ||
        !require_memory(graph, ARRAY_RESERVE(graph->nodes, graph->building->node_capacity,
                                             graph->node_count + 1UL)))
        return NO_NODE;
    if (node.kind != NODE_COLLECTIVE || !collective_has_root(node.collective))
        node.root = 0;
    graph->nodes[graph->node_count] = node;

    const char *fault = fault_of(graph, &node);

    if (!fault)
        return graph->node_count++;
    FAIL(graph, "rank %u's %s: %s", node.role, node_describe(graph, graph->node_count).text, fault);
    return NO_NODE;
}

uint32_t work_add_message(struct work_graph *graph, struct work_node send, uint32_t to)
{
    struct work_node receive = send;

    send.kind = NODE_SEND;
    send.offset = work_offset(graph, send.role, to);
    receive.kind = NODE_RECEIVE;
    receive.role = to;
    receive.offset = work_offset(graph, to, send.role);

    uint32_t first = work_add_node(graph, send);

    work_add_node(graph, receive);
    return first;
}

void work_add_wait(struct work_graph *graph, uint32_t node, uint32_t awaited)
{
    struct work_building *building = graph->building;

    if (work_has_failed(graph) || node == NO_NODE || awaited == NO_NODE)
        return;
    if (building->wait_count == WORK_WAITS_MAX)
        FAIL(graph, "the work is past the limit of %u waits", WORK_WAITS_MAX);
    else if (require_memory(graph, ARRAY_RESERVE(building->waits, building->wait_capacity,
                                                 building->wait_count + 1UL)))
        building->waits[building->wait_count++] = (struct work_wait){node, awaited};
}

/* Of what it does, and not of whose it is. */
static uint64_t hash_node(uint64_t hash, const struct work_node *node)
{
    const uint64_t fields[] = {node->kind,      (uint64_t)node->ns, node->bytes,  node->collective,
                               node->partition, node->root,         node->offset, node->tag};

    for (size_t at = 0; at < ARRAY_SIZE(fields); at++)
        hash = hash_add(hash, fields[at]);
    return hash;
}

/* Of all that has been added since the last role was shared. */
static uint64_t hash_newest_role(const struct work_graph *graph)
{
    const struct work_building *building = graph->building;
    uint32_t first = building->shared_nodes;
    uint64_t hash = graph->node_count - first;

    for (const struct work_node *node = graph->nodes + first;
         node < graph->nodes + graph->node_count; node++)
        hash = hash_add(hash_add(hash_add(hash_node(hash, node), node->stream), node->label),
                        (uint64_t)node->ops << 32 | node->purpose);
    for (uint32_t i = building->shared_waits; i < building->wait_count; i++)
        hash = hash_add(hash, (uint64_t)(building->waits[i].node - first) << 32 |
                                  (building->waits[i].awaited - first));
    return hash;
}

void work_share_role(struct work_graph *graph, uint32_t rank)
{
    struct work_building *building = graph->building;

    if (work_has_failed(graph))
        return;

    uint64_t hash = hash_newest_role(graph);
    const uint32_t *role = map_get(&building->role_by_hash, hash);

    if (role) {
        graph->role_of[rank] = *role;
        graph->node_count = building->shared_nodes;
        building->wait_count = building->shared_waits;
        return;
    }
    require_memory(graph, map_put(&building->role_by_hash, hash, &graph->role_of[rank]));
    building->shared_nodes = graph->node_count;
    building->shared_waits = building->wait_count;
}

const char *node_name(const struct work_node *node)
{
    static const char *const names[] = {
        [NODE_COMPUTE] = "compute", [NODE_DELAY] = "delay",     [NODE_BARRIER] = "barrier",
        [NODE_SEND] = "send",       [NODE_RECEIVE] = "receive",
    };

    return node->kind == NODE_COLLECTIVE ? collective_name(node->collective) : names[node->kind];
}

struct node_text node_describe(const struct work_graph *graph, uint32_t node)
{
    const struct work_node *described = &graph->nodes[node];
    struct node_text description;

    if (described->label)
        snprintf(description.text, sizeof(description.text), "%s '%.64s'", node_name(described),
                 graph->texts[described->label]);
    else
        snprintf(description.text, sizeof(description.text), "%s", node_name(described));
    return description;
}

uint64_t work_digest(const struct work_graph *graph)
{
    uint64_t digest = work_digest_ranks(graph->role_of, graph->ranks);

    for (uint32_t i = 0; i < graph->partition_count; i++)
        for (uint32_t group = 0; group < graph->partitions[i].group_count; group++)
            digest = hash_add(digest, graph->partitions[i].digests[group]);
    for (uint32_t node = 0; node < graph->node_count; node++) {
        struct node_list waits = work_waits(graph, node);

        digest = hash_add(hash_node(digest, &graph->nodes[node]), graph->nodes[node].role);
        digest = hash_add(digest, work_digest_ranks(waits.nodes, waits.count));
    }
    return digest;
}

bool work_has_compute(const struct work_graph *graph)
{
    for (uint32_t node = 0; node < graph->node_count; node++)
        if (graph->nodes[node].ns)
            return true;
    return false;
}

int64_t work_compute_ns(const struct work_graph *graph, uint32_t rank)
{
    struct node_list role = work_role(graph, rank);
    int64_t sum = 0;

    for (uint32_t i = 0; i < role.count; i++)
        if (graph->nodes[role.nodes[i]].kind == NODE_COMPUTE)
            sum += graph->nodes[role.nodes[i]].ns;
    return sum;
}

int64_t work_busiest_compute_ns(const struct work_graph *graph)
{
    bool is_summed[HOSTS_MAX] = {false};
    int64_t busiest = 0;

    for (uint32_t rank = 0; rank < graph->ranks; rank++) {
        int64_t ns = is_summed[graph->role_of[rank]] ? 0 : work_compute_ns(graph, rank);

        is_summed[graph->role_of[rank]] = true;
        busiest = MAX(busiest, ns);
    }
    return busiest;
}

double collective_sent_bytes(enum collective collective, uint32_t size, double input_bytes)
{
    double others = size - 1;

    switch (collective) {
    case COLLECTIVE_ALLREDUCE:
        return 2 * others * input_bytes;
    case COLLECTIVE_ALLGATHER:
        return size * others * input_bytes;
    case COLLECTIVE_SENDRECV:
        return size > 1 ? size * input_bytes : 0;
    case COLLECTIVE_SCATTER:
        return others * input_bytes / size;
    case COLLECTIVE_REDUCESCATTER:
    case COLLECTIVE_ALLTOALL:
    case COLLECTIVE_BROADCAST:
    case COLLECTIVE_REDUCE:
    case COLLECTIVE_GATHER:
    case COLLECTIVE_COUNT:
        break;
    }
    return others * input_bytes;
}

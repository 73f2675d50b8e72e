#include "controller/ranks/rank_work.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <uv.h>

#include "base/array.h"
#include "base/random.h"
#include "collectives/kernels/pattern.h"

#define BUFFER_ALIGN 64U
/* The rest is for the ranks' frames, the daemon, and whatever else the machine runs. */
#define MEMORY_SHARE 0.8

static bool add_part(struct rank_work *rank_work, struct rank_call part)
{
    if (!ARRAY_RESERVE(rank_work->parts, rank_work->part_capacity, rank_work->part_count + 1))
        return false;
    rank_work->parts[rank_work->part_count++] = part;
    rank_work->buffer_bytes +=
        (part.send_elements + part.recv_elements) * dtype_size(part.call.type) + 2 * BUFFER_ALIGN;
    return true;
}

static bool add_collective(struct rank_work *rank_work, struct rank_call part)
{
    const struct call *call = &part.call;
    enum collective collective = call->collective;
    bool is_off_root = collective_has_root(collective) && part.rank != call->root;
    bool ends_on_root = collective == COLLECTIVE_REDUCE || collective == COLLECTIVE_GATHER;

    part.send_elements = part.recv_elements = call->count;
    if (collective_splits_input(collective))
        part.send_elements *= part.ranks;
    if (collective_splits_output(collective))
        part.recv_elements *= part.ranks;
    /* An all-reduce runs in place, as it does in training. */
    if (collective == COLLECTIVE_ALLREDUCE || (is_off_root && ends_on_root))
        part.recv_elements = 0;
    if (is_off_root && !ends_on_root)
        part.send_elements = 0;
    if (collective_reduces(collective) &&
        (collective != COLLECTIVE_ALLREDUCE || call->op == WEFT_AVG))
        rank_work->scratch_bytes +=
            part.send_elements * reduction_for(call->type, call->op).wire_size;
    return add_part(rank_work, part);
}

static int add_group_call(struct rank_work *rank_work, const struct work *work, uint32_t host,
                          const struct work_node *node, uint32_t number, struct error *err)
{
    struct work_group group = work_group_of(work->graph, node->partition, host);
    struct sized_schedule sized;
    int rc = work_schedule(&work->context->catalogs, &work->method, node, group, &sized, err);

    if (rc < 0)
        return rc;

    enum collective collective = sized.schedule->collective;
    struct rank_call part = {
        .call = {.kind = node->kind == NODE_BARRIER ? CALL_BARRIER : CALL_COLLECTIVE,
                 .collective = collective,
                 .type = work->spec.type,
                 .op = collective_reduces(collective) ? work->spec.op : WEFT_SUM,
                 .root = node->root,
                 .count = sized.block_elements,
                 .schedule = sized.schedule,
                 .group = work->made ? 0 : node->partition + 1},
        .number = number,
        .rank = group.place,
        .ranks = group.size,
    };

    /* A schedule from a file may number the hosts in its own way. */
    while (sized.schedule->hosts[part.rank] != host)
        part.rank = (part.rank + 1) % group.size;
    return add_collective(rank_work, part) ? 0 : error_no_memory(err);
}

static bool add_message(struct rank_work *rank_work, const struct work_graph *graph, uint32_t host,
                        const struct work_node *node, uint32_t number)
{
    bool sends = node->kind == NODE_SEND;
    uint32_t peer = work_peer(graph, host, node);
    const struct rank_call part = {
        .call = {.kind = sends ? CALL_SEND : CALL_RECEIVE,
                 .type = WEFT_UINT8,
                 .peer = peer,
                 .count = node->bytes,
                 .group = work_message_context(graph, node)},
        .number = number,
        .rank = sends ? host : peer,
        .ranks = graph->ranks,
        .send_elements = sends ? node->bytes : 0,
        .recv_elements = sends ? 0 : node->bytes,
    };

    return add_part(rank_work, part);
}

/* A receive is posted at once, so that no send waits for it. A pause of no time has its waits. */
static bool needs_join(const struct work_graph *graph, uint32_t node)
{
    return graph->nodes[node].kind == NODE_RECEIVE && work_waits(graph, node).count;
}

static int add_node(struct rank_work *rank_work, const struct work *work, uint32_t host,
                    uint32_t index, uint32_t number, struct error *err)
{
    const struct work_graph *graph = work->graph;
    const struct work_node *node = &graph->nodes[index];
    const struct rank_call pause = {.call = {.kind = CALL_PAUSE, .count = (uint64_t)node->ns}};

    if (node_has_group(node) && (work->made || graph->partitions[node->partition].size > 1))
        return add_group_call(rank_work, work, host, node, number, err);
    if (node_has_peer(node) && !add_message(rank_work, graph, host, node, number))
        return error_no_memory(err);
    if (node_has_peer(node) && !needs_join(graph, index))
        return 0;
    return add_part(rank_work, pause) ? 0 : error_no_memory(err);
}

/* Counts each wait or, once there is room for the followers, lists it. */
static void add_wait(struct rank_work *rank_work, uint32_t part, uint32_t awaited)
{
    struct call *call = &rank_work->parts[part].call;
    struct call *before = &rank_work->parts[awaited].call;

    if (rank_work->followers) {
        rank_work->followers[before->followers - rank_work->followers + before->follower_count] =
            call;
    } else {
        call->wait_count++;
        rank_work->follower_count++;
    }
    before->follower_count++;
}

static void add_waits(struct rank_work *rank_work, const struct work_graph *graph,
                      struct node_list role)
{
    for (uint32_t place = 0; place < role.count; place++) {
        struct node_list waits = work_waits(graph, role.nodes[place]);
        uint32_t part = rank_work->last_parts[place];

        if (needs_join(graph, role.nodes[place]))
            add_wait(rank_work, part, part - 1);
        for (uint32_t i = 0; i < waits.count; i++)
            add_wait(rank_work, part, rank_work->last_parts[graph->place_in_role[waits.nodes[i]]]);
    }
}

/* The parts must not move afterwards. */
static bool link_calls(struct rank_work *rank_work, const struct work_graph *graph,
                       struct node_list role)
{
    add_waits(rank_work, graph, role);

    struct call **next = rank_work->followers = ARRAY_NEW(struct call *, rank_work->follower_count);

    if (!next)
        return false;
    for (size_t i = 0; i < rank_work->part_count; i++) {
        struct call *call = &rank_work->parts[i].call;

        call->followers = next;
        next += call->follower_count;
        call->follower_count = 0;
    }
    add_waits(rank_work, graph, role);
    return true;
}

int rank_work_plan(const struct work *work, uint32_t host, struct rank_work *rank_work,
                   struct error *err)
{
    struct node_list role = work_role(work->graph, host);
    uint32_t *numbers = ARRAY_NEW(uint32_t, role.count);

    *rank_work = (struct rank_work){.last_parts = ARRAY_NEW(uint32_t, role.count)};

    int rc = numbers && rank_work->last_parts ? 0 : error_no_memory(err);

    if (rc == 0)
        work_number_calls(work->graph, host, numbers);
    for (uint32_t place = 0; rc == 0 && place < role.count; place++) {
        rc = add_node(rank_work, work, host, role.nodes[place], numbers[place], err);
        rank_work->last_parts[place] = (uint32_t)rank_work->part_count - 1;
    }
    free(numbers);
    return rc < 0 || link_calls(rank_work, work->graph, role) ? rc : error_no_memory(err);
}

void rank_work_free(struct rank_work *rank_work)
{
    if (rank_work->buffers)
        munmap(rank_work->buffers, rank_work->buffer_bytes);
    free(rank_work->parts);
    free(rank_work->last_parts);
    free(rank_work->followers);
    *rank_work = (struct rank_work){0};
}

static char *take_buffer(char **next, size_t bytes)
{
    char *buffer = *next;

    *next += DIV_ROUND_UP(bytes, BUFFER_ALIGN) * BUFFER_ALIGN;
    return buffer;
}

int rank_work_allocate(struct rank_work *rank_work, struct error *err)
{
    if (!rank_work->part_count)
        return 0;

    char *next = mmap(NULL, rank_work->buffer_bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (next == MAP_FAILED)
        return error_no_memory(err);
    rank_work->buffers = next;
    /* Page faults would otherwise be timed as part of the first iteration. */
    madvise(next, rank_work->buffer_bytes, MADV_HUGEPAGE);
    memset(next, 0, rank_work->buffer_bytes);
    for (size_t i = 0; i < rank_work->part_count; i++) {
        struct rank_call *part = &rank_work->parts[i];
        struct call *call = &part->call;
        bool in_place = call->kind == CALL_COLLECTIVE && call->collective == COLLECTIVE_ALLREDUCE;

        call->send = part->input = take_buffer(&next, part->send_elements * dtype_size(call->type));
        call->recv = in_place ? part->input
                              : take_buffer(&next, part->recv_elements * dtype_size(call->type));
    }
    return 0;
}

static struct pattern pattern_of(const struct rank_call *part, uint64_t salt)
{
    return (struct pattern){part->call.type, part->call.op, part->ranks,
                            hash_add(salt, (uint64_t)part->number << 32 | part->call.group)};
}

void rank_work_fill(const struct rank_work *rank_work, uint64_t salt)
{
    for (size_t i = 0; i < rank_work->part_count; i++) {
        const struct rank_call *part = &rank_work->parts[i];
        const struct pattern pattern = pattern_of(part, salt);

        if (part->send_elements)
            pattern_fill(&pattern, part->rank, part->input, 0, part->send_elements);
    }
}

static uint64_t count_wrong(const struct rank_call *part, const struct pattern *pattern)
{
    const struct call *call = &part->call;
    uint64_t own_first = part->rank * call->count;
    uint64_t wrong = 0;

    if (call->kind == CALL_SEND || call->kind == CALL_PAUSE)
        return 0;
    if (call->kind == CALL_RECEIVE)
        return pattern_count_wrong(pattern, part->rank, call->recv, 0, part->recv_elements);
    switch (call->collective) {
    case COLLECTIVE_ALLREDUCE:
        return pattern_count_wrong(pattern, PATTERN_REDUCED, call->recv, 0, call->count);
    case COLLECTIVE_REDUCE:
        return pattern_count_wrong(pattern, PATTERN_REDUCED, call->recv, 0, part->recv_elements);
    case COLLECTIVE_REDUCESCATTER:
        return pattern_count_wrong(pattern, PATTERN_REDUCED, call->recv, own_first, call->count);
    case COLLECTIVE_BROADCAST:
        return pattern_count_wrong(pattern, call->root, call->recv, 0, call->count);
    case COLLECTIVE_SENDRECV:
        return pattern_count_wrong(pattern, (part->rank + part->ranks - 1) % part->ranks,
                                   call->recv, 0, call->count);
    case COLLECTIVE_SCATTER:
        return pattern_count_wrong(pattern, call->root, call->recv, own_first, call->count);
    case COLLECTIVE_GATHER:
    case COLLECTIVE_ALLGATHER:
    case COLLECTIVE_ALLTOALL:
        for (uint32_t from = 0; from < part->ranks && part->recv_elements; from++)
            wrong += pattern_count_wrong(
                pattern, from,
                (const char *)call->recv + from * call->count * dtype_size(call->type),
                call->collective == COLLECTIVE_ALLTOALL ? own_first : 0, call->count);
        break;
    case COLLECTIVE_COUNT:
        break;
    }
    return wrong;
}

uint64_t rank_work_count_wrong(const struct rank_work *rank_work, uint64_t salt,
                               uint64_t *delivered)
{
    uint64_t total = 0;

    for (size_t i = 0; i < rank_work->part_count; i++) {
        const struct rank_call *part = &rank_work->parts[i];
        const struct pattern pattern = pattern_of(part, salt);
        uint64_t wrong = count_wrong(part, &pattern);

        total += wrong;
        if (delivered && part->call.kind == CALL_RECEIVE)
            delivered[part->call.peer] += part->recv_elements - wrong;
    }
    return total;
}

static int work_buffer_sizes(const struct work *work, struct buffer_sizes *sizes, struct error *err)
{
    int rc = 0;

    *sizes = (struct buffer_sizes){0};
    for (uint32_t host = 0; host < work->context->fabric->hosts && rc == 0; host++) {
        struct rank_work rank_work;

        rc = rank_work_plan(work, host, &rank_work, err);
        sizes->total_bytes += (double)(rank_work.buffer_bytes + rank_work.scratch_bytes);
        sizes->largest_bytes =
            MAX(sizes->largest_bytes, rank_work.buffer_bytes + rank_work.scratch_bytes);
        rank_work_free(&rank_work);
    }
    return rc;
}

double usable_memory_bytes(void)
{
    uint64_t limit = uv_get_constrained_memory();

    return MEMORY_SHARE * (double)MIN(uv_get_total_memory(), limit ? limit : UINT64_MAX);
}

int work_require_memory(const struct work *work, struct buffer_sizes *sizes, struct error *err)
{
    double usable = usable_memory_bytes();
    int rc = work_buffer_sizes(work, sizes, err);

    if (rc < 0)
        return rc;
    if (sizes->total_bytes > usable)
        return error_set(
            err, ENOMEM,
            "the ranks' buffers need %.1f GiB, and this machine has %.1f GiB for them: "
            "use %s, or --engine sim without --check",
            sizes->total_bytes / 0x1p30, usable / 0x1p30,
            work->context->graph ? "--shrink" : "a smaller size");
    return 0;
}

int graph_price(const struct fabric *fabric, const struct work_graph *graph,
                const struct collective_spec *spec, struct price *price, struct buffer_sizes *sizes,
                struct error *err)
{
    struct work_context context = {.fabric = fabric, .graph = graph};
    struct work work = {0};
    int rc = work_context_open(&context, err);

    if (rc == 0)
        rc = work_prepare(&context, spec, &work, err);
    if (rc == 0 && sizes)
        rc = work_buffer_sizes(&work, sizes, err);
    if (rc == 0)
        rc = work_price(&work, price, err);
    work_free(&work);
    work_context_close(&context);
    return rc;
}

#include "controller/ranks/call_log.h"

#include <math.h>

#include "base/array.h"

/* When a node ended on the rank that is being logged. */
typedef double node_end_fn(const void *context, uint32_t rank, uint32_t node);

void call_log_restart(struct call_log *log)
{
    if (!log)
        return;
    log->count = log->left_out = 0;
    if (log->spans)
        call_spans_restart(log->spans);
}

/* A rank's records are kept all or none. */
static bool reserve(struct call_log *log, size_t count)
{
    bool fits = log->count + count <= log->limit &&
                ARRAY_RESERVE(log->records, log->capacity, log->count + count);

    log->left_out += fits ? 0 : count;
    return fits;
}

static void add_record(struct call_log *log, struct call_record record, bool is_kept)
{
    if (log->spans && record.iteration == 0)
        call_spans_add(log->spans, record.host, record.node, record.start_ns, record.end_ns);
    if (is_kept)
        log->records[log->count++] = record;
}

void call_log_add(struct call_log *log, const struct call_record *records, size_t count,
                  uint32_t iteration)
{
    bool is_kept = log && reserve(log, count);

    for (size_t i = 0; log && i < count; i++) {
        struct call_record record = records[i];

        record.iteration = iteration;
        add_record(log, record, is_kept);
    }
}

static struct call_record describe_node(const struct work_graph *graph, uint32_t rank,
                                        uint32_t index)
{
    static const enum call_kind kinds[] = {
        [NODE_COMPUTE] = CALL_PAUSE,
        [NODE_DELAY] = CALL_PAUSE,
        [NODE_COLLECTIVE] = CALL_COLLECTIVE,
        [NODE_BARRIER] = CALL_COLLECTIVE,
        [NODE_SEND] = CALL_SEND,
        [NODE_RECEIVE] = CALL_RECEIVE,
    };
    const struct work_node *node = &graph->nodes[index];
    bool gathers = node->kind == NODE_COLLECTIVE && collective_splits_output(node->collective) &&
                   !collective_splits_input(node->collective);

    return (struct call_record){
        .host = rank,
        .node = index,
        .kind = kinds[node->kind],
        .peer = node_has_peer(node) ? work_peer(graph, rank, node) : 0,
        .bytes = node->bytes * (gathers ? graph->partitions[node->partition].size : 1),
        .pause_ns = (double)node->ns,
    };
}

struct rank_ends {
    const struct work_graph *graph;
    node_end_fn *end_of;
    const void *context;
    uint32_t iteration;
};

static void add_nodes(struct call_log *log, const struct rank_ends *ends, uint32_t rank,
                      bool is_kept)
{
    struct node_list role = work_role(ends->graph, rank);

    for (uint32_t place = 0; place < role.count; place++) {
        struct call_record record = describe_node(ends->graph, rank, role.nodes[place]);
        struct node_list waits = work_waits(ends->graph, record.node);

        record.iteration = ends->iteration;
        record.end_ns = ends->end_of(ends->context, rank, record.node);
        for (uint32_t i = 0; i < waits.count; i++)
            record.start_ns =
                fmax(record.start_ns, ends->end_of(ends->context, rank, waits.nodes[i]));
        add_record(log, record, is_kept);
    }
}

struct finished_rank {
    const struct work_graph *graph;
    const struct rank_work *rank_work;
    struct iteration_clock clock;
};

static double end_of_part(const void *context, uint32_t rank, uint32_t node)
{
    const struct finished_rank *own = context;
    uint32_t part = own->rank_work->last_parts[own->graph->place_in_role[node]];

    (void)rank;
    return (double)(own->rank_work->parts[part].call.done_at - own->clock.start_at) /
           own->clock.dilation;
}

void call_log_add_rank(struct call_log *log, const struct work *work, uint32_t host,
                       const struct rank_work *rank_work, struct iteration_clock clock)
{
    const struct finished_rank own = {work->graph, rank_work, clock};

    if (log)
        add_nodes(log, &(struct rank_ends){work->graph, end_of_part, &own, clock.iteration}, host,
                  reserve(log, work_role(work->graph, host).count));
}

static double end_of_step(const void *context, uint32_t rank, uint32_t node)
{
    const struct step_times *times = context;

    return times->end_ns[work_step_of(&times->steps, rank, node)];
}

void call_log_add_steps(struct call_log *log, const struct step_times *times, uint32_t iteration)
{
    const struct rank_classes *classes = &times->steps.classes;
    const struct rank_ends ends = {times->steps.graph, end_of_step, times, iteration};

    for (uint32_t rank = 0; log && rank < ends.graph->ranks; rank++) {
        bool is_kept = reserve(log, work_role(ends.graph, rank).count);

        if (is_kept || (iteration == 0 && classes->first_rank[classes->of_rank[rank]] == rank))
            add_nodes(log, &ends, rank, is_kept);
    }
}

/* A FlexFlow task graph as work. Each host's tasks are put in one order, for any fabric. */
#include <stdlib.h>

#include "base/array.h"
#include "base/timers.h"
#include "work/activities.h"
#include "work/import/formats.h"
#include "work/import/task_graph.h"

/* Only to choose that order: 100 Gb/s. */
#define NOMINAL_BYTES_PER_NS 12.5

/* What waits for activities that are already in the graph. */
struct waiter {
    uint32_t *waits;
    uint32_t count;
    size_t capacity;
    uint32_t missing; /* of a task: predecessors that are not in yet */
    int64_t ready_ns;
};

struct conversion {
    const struct task_graph *graph;
    struct activity_list list;
    uint32_t stream; /* on which a host computes, one task at a time */
    struct waiter *tasks;
    int64_t *free_ns; /* of each host */
    struct timers ready;
};

static bool add_wait(struct waiter *waiter, uint32_t activity)
{
    if (waiter->count && waiter->waits[waiter->count - 1] == activity)
        return true;
    if (!ARRAY_RESERVE(waiter->waits, waiter->capacity, (size_t)waiter->count + 1))
        return false;
    waiter->waits[waiter->count++] = activity;
    return true;
}

static void add_task(struct conversion *conversion, const struct task *task, struct waiter *waiter)
{
    struct activity activity = {{NODE_COMPUTE, task->host}};
    int64_t *free_ns = &conversion->free_ns[task->host];

    switch (task->kind) {
    case TASK_COMPUTE:
        activity.node.ns = task->compute_ns;
        activity.node.stream = conversion->stream;
        waiter->ready_ns = *free_ns =
            MIN(MAX(waiter->ready_ns, *free_ns) + task->compute_ns, WORK_NS_MAX);
        break;
    case TASK_ALLREDUCE:
        activity = (struct activity){
            {NODE_COLLECTIVE, .bytes = task->bytes, .purpose = PURPOSE_DATA_PARALLEL},
            .members = task->members,
            .member_count = task->bytes ? task->member_count : 0};
        break;
    case TASK_TRANSFER:
        if (task->bytes && task->host != task->peer) {
            activity = (struct activity){{NODE_SEND, task->host, .bytes = task->bytes}, task->peer};
            waiter->ready_ns =
                MIN(waiter->ready_ns + (int64_t)((double)task->bytes / NOMINAL_BYTES_PER_NS),
                    WORK_NS_MAX);
        }
        break;
    case TASK_BARRIER:
        /* It sends nothing, so each host passes it alone. */
        for (activity.node.role = 0; activity.node.role < conversion->graph->hosts;
             activity.node.role++)
            activities_add(&conversion->list, activity, waiter->waits, waiter->count);
        return;
    }
    activities_add(&conversion->list, activity, waiter->waits, waiter->count);
}

static bool take_task(struct conversion *conversion, uint32_t index)
{
    const struct task *task = &conversion->graph->tasks[index];
    uint32_t first = conversion->list.count;

    timers_set(&conversion->ready, index, TIME_NEVER);
    add_task(conversion, task, &conversion->tasks[index]);
    for (uint32_t i = 0; i < task->successor_count; i++) {
        struct waiter *successor = &conversion->tasks[task->successors[i]];

        for (uint32_t added = first; added < conversion->list.count; added++)
            if (!add_wait(successor, added))
                return false;
        successor->ready_ns = MAX(successor->ready_ns, conversion->tasks[index].ready_ns);
        if (--successor->missing == 0)
            timers_set(&conversion->ready, task->successors[i], successor->ready_ns);
    }
    return true;
}

static bool take_tasks(struct conversion *conversion)
{
    const struct task_graph *graph = conversion->graph;

    for (uint32_t i = 0; i < graph->task_count; i++)
        for (uint32_t at = 0; at < graph->tasks[i].successor_count; at++)
            conversion->tasks[graph->tasks[i].successors[at]].missing++;
    for (uint32_t i = 0; i < graph->task_count; i++)
        timers_set(&conversion->ready, i, conversion->tasks[i].missing ? TIME_NEVER : 0);
    while (timers_first(&conversion->ready).when != TIME_NEVER)
        if (!take_task(conversion, timers_first(&conversion->ready).id))
            return false;
    return true;
}

static uint64_t activities_of(const struct task_graph *graph, const struct task *task)
{
    return task->kind == TASK_BARRIER ? graph->hosts : 1;
}

/* A barrier multiplies by the hosts, so a small file could take all memory before any check. */
static int check_size(const struct task_graph *graph, struct error *err)
{
    uint64_t activities = 0;
    uint64_t waits = 0;

    for (const struct task *task = graph->tasks; task < graph->tasks + graph->task_count; task++) {
        activities += activities_of(graph, task);
        for (uint32_t i = 0; i < task->successor_count; i++)
            waits += activities_of(graph, task) *
                     activities_of(graph, &graph->tasks[task->successors[i]]);
    }
    return activities_check_size(activities, waits, err);
}

/* NULL when there is no memory. */
static struct work_graph *convert(const struct task_graph *graph)
{
    struct conversion conversion = {graph,
                                    {work_graph_create(graph->hosts)},
                                    .tasks = ARRAY_NEW(struct waiter, graph->task_count),
                                    .free_ns = ARRAY_NEW(int64_t, graph->hosts)};

    if (conversion.list.graph)
        conversion.stream = work_text(conversion.list.graph, "compute");
    if (!conversion.tasks || !conversion.free_ns ||
        !timers_init(&conversion.ready, graph->task_count) || !take_tasks(&conversion))
        conversion.list.lacks_memory = true;
    timers_free(&conversion.ready);
    for (size_t i = 0; conversion.tasks && i < graph->task_count; i++)
        free(conversion.tasks[i].waits);
    free(conversion.tasks);
    free(conversion.free_ns);
    return activities_close(&conversion.list);
}

/* It starts with a small 32-bit offset, which no text does. */
static bool is_task_graph(const struct work_source *source)
{
    return source->length > 2 && source->bytes[1] == '\0' && source->bytes[2] == '\0';
}

static int read_task_graph(const struct work_source *source, struct work_graph **work,
                           struct error *err)
{
    struct task_graph graph;
    int rc = task_graph_parse(source->request.path, source->bytes, source->length, &graph, err);

    if (rc == 0 && (rc = check_size(&graph, err)) < 0)
        error_prefix(err, "%s", source->request.path);
    if (rc == 0 && !(*work = convert(&graph)))
        rc = error_no_memory(err);
    task_graph_free(&graph);
    return rc;
}

const struct work_format flexflow_format = {"flexflow", .counts_hosts = true,
                                            .matches = is_task_graph, .read = read_task_graph};

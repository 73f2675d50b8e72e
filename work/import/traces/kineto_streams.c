/*
 * A trace shows when the program ordered a stream to wait, but not which one, nor for what. It does
 * show what cannot have been waited for: whatever ended later than the waiter began. The safe
 * reading is that all the rest was. So a call overlaps other work up to the first such order.
 */
#include "work/import/traces/kineto_streams.h"

#include <stdlib.h>

#include "base/array.h"

/* Times are rounded, and the host's clock is not the GPU's. */
#define CLOCK_SLACK_NS (5 * NS_PER_US)
#define NEVER_ISSUED (-TIME_NEVER)

static int number_streams(struct streams *streams, struct error *err)
{
    const struct kineto *kineto = streams->kineto;
    struct number_map numbers = {0};
    int rc = 0;

    for (uint32_t op = 0; rc == 0 && op < kineto->ops.count; op++) {
        uint64_t key = kineto->ops.items[op].span.thread;

        streams->of_op[op] = number_map_get(&numbers, key);
        if (streams->of_op[op] != NO_NUMBER)
            continue;
        streams->of_op[op] = streams->count++;
        if (streams->count > KINETO_STREAMS_MAX)
            rc = error_input(err, "%s: there are more streams than the limit of %d", kineto->path,
                             KINETO_STREAMS_MAX);
        else if (!number_map_put(&numbers, key, streams->of_op[op]))
            rc = error_no_memory(err);
    }
    number_map_clear(&numbers);
    return rc;
}

static void list_ops(struct streams *streams)
{
    const struct stream_op *ops = streams->kineto->ops.items;
    uint32_t count = streams->kineto->ops.count;

    for (uint32_t op = 0; op < count; op++)
        streams->first_op[streams->of_op[op]]++;
    for (uint32_t stream = 0; stream < streams->count; stream++)
        streams->first_op[stream + 1] += streams->first_op[stream];
    for (uint32_t op = count; op-- > 0;)
        streams->ops[--streams->first_op[streams->of_op[op]]] = op;
    for (uint32_t at = count; at-- > 0;) {
        uint32_t op = streams->ops[at];

        streams->issued[op] =
            MIN(ops[op].span.start, ops[op].launch ? ops[op].launch->span.start : TIME_NEVER);
        if (at + 1 < streams->first_op[streams->of_op[op] + 1])
            streams->issued[op] = MIN(streams->issued[op], streams->issued[streams->ops[at + 1]]);
    }
}

static int compare_times(const void *a, const void *b)
{
    return COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

/* Those within a call are PyTorch's own, which make the call wait for its input. */
static void list_orders(struct streams *streams)
{
    const struct kineto *kineto = streams->kineto;

    for (uint32_t i = 0; i < kineto->runtime.count; i++) {
        const struct runtime_call *order = &kineto->runtime.items[i];

        if (order->kind != RUNTIME_STREAM_WAIT)
            continue;

        const struct comm_call *call = kineto_call_before(kineto, &order->span);

        streams->has_orders = true;
        if (!call || call->outer.end <= order->span.start)
            streams->orders[streams->order_count++] = order->span.start;
    }
    qsort(streams->orders, streams->order_count, sizeof(*streams->orders), compare_times);
}

int streams_init(struct streams *streams, const struct kineto *kineto, struct error *err)
{
    *streams = (struct streams){
        .kineto = kineto,
        .of_op = ARRAY_NEW(uint32_t, kineto->ops.count),
        .first_op = ARRAY_NEW(uint32_t, KINETO_STREAMS_MAX + 1),
        .ops = ARRAY_NEW(uint32_t, kineto->ops.count),
        .issued = ARRAY_NEW(int64_t, kineto->ops.count),
        .orders = ARRAY_NEW(int64_t, kineto->runtime.count),
    };
    if (!streams->of_op || !streams->first_op || !streams->ops || !streams->issued ||
        !streams->orders)
        return error_no_memory(err);

    int rc = number_streams(streams, err);

    if (rc < 0)
        return rc;
    list_ops(streams);
    list_orders(streams);
    streams->known_end = ARRAY_NEW(uint32_t, (streams->count + 1UL) * streams->count);
    return streams->known_end ? 0 : error_no_memory(err);
}

void streams_free(struct streams *streams)
{
    free(streams->of_op);
    free(streams->first_op);
    free(streams->ops);
    free(streams->issued);
    free(streams->known_end);
    free(streams->orders);
    free(streams->awaited.items);
}

/* When the last order in (@p after, @p until] was given; NEVER_ISSUED if there was none. */
static int64_t last_order(const struct streams *streams, int64_t after, int64_t until)
{
    uint32_t low = 0;

    if (!streams->has_orders)
        return until;
    for (uint32_t high = streams->order_count; low < high;) {
        uint32_t middle = low + (high - low) / 2;

        if (streams->orders[middle] <= until)
            low = middle + 1;
        else
            high = middle;
    }
    return low && streams->orders[low - 1] > after ? streams->orders[low - 1] : NEVER_ISSUED;
}

struct waiter {
    uint32_t number;
    int64_t resumes;
    struct wait_list list;
};

/* One past where the stream's last op stands that was issued by @p horizon and over in time. */
static uint32_t end_of_over(const struct streams *streams, uint32_t stream,
                            const struct waiter *waiter, int64_t horizon)
{
    uint32_t low = streams->first_op[stream];

    for (uint32_t high = streams->first_op[stream + 1]; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        const struct span *span = &streams->kineto->ops.items[streams->ops[middle]].span;

        if (streams->issued[streams->ops[middle]] <= horizon && span->start < waiter->resumes &&
            span->end <= waiter->resumes + CLOCK_SLACK_NS)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Which of the ops that were over in time are waited for: on each stream, the last. */
struct rule {
    int64_t issued_by;
    int64_t ended_after;
    bool spares_network;
};

static void wait_by(struct streams *streams, struct waiter *waiter, struct rule rule)
{
    for (uint32_t stream = 0; rule.issued_by != NEVER_ISSUED && stream < streams->count; stream++) {
        uint32_t *known = &streams->known_end[(size_t)waiter->number * streams->count + stream];
        uint32_t end = end_of_over(streams, stream, waiter, rule.issued_by);

        if (stream == waiter->number || end <= MAX(*known, streams->first_op[stream]))
            continue;

        const struct stream_op *op = &streams->kineto->ops.items[streams->ops[end - 1]];

        if (op->span.end <= rule.ended_after || (rule.spares_network && op_uses_network(op)))
            continue;
        streams->has_failed |= streams->awaited.count == WORK_WAITS_MAX ||
                               !ARRAY_RESERVE(streams->awaited.items, streams->awaited.capacity,
                                              streams->awaited.count + 1UL);
        if (streams->has_failed)
            return;
        *known = end;
        streams->awaited.items[streams->awaited.count++] = streams->ops[end - 1];
        waiter->list.count++;
        waiter->list.ready = MAX(waiter->list.ready, op->span.end);
    }
}

struct wait_list streams_waits_of_op(struct streams *streams, uint32_t op, int64_t origin)
{
    const struct stream_op *ops = streams->kineto->ops.items;
    const struct stream_op *own = &ops[op];
    struct waiter waiter = {
        streams->of_op[op], own->span.start, {streams->awaited.count, 0, origin}};
    const uint32_t *first = streams->ops + streams->first_op[waiter.number];
    const uint32_t *at =
        bsearch(&op, first, streams->first_op[waiter.number + 1] - streams->first_op[waiter.number],
                sizeof(*at), compare_uint32);
    bool has_previous = at && at > first;
    int64_t issued = streams->issued[op];
    int64_t ordered =
        last_order(streams, has_previous ? streams->issued[at[-1]] : NEVER_ISSUED, issued);

    if (has_previous)
        waiter.list.ready = MAX(origin, ops[at[-1]].span.end);
    /* The orders within a graph, or before the trace, are not recorded. */
    if (own->launch ? own->launch->kind == RUNTIME_GRAPH_LAUNCH : own->kind != OP_HOST_NETWORK)
        ordered = TIME_NEVER;
    if (op_uses_network(own))
        wait_by(streams, &waiter, (struct rule){issued, NEVER_ISSUED, .spares_network = true});
    wait_by(streams, &waiter, (struct rule){ordered, NEVER_ISSUED});

    int64_t stalled = MAX(waiter.list.ready, issued) + STALL_NS;

    if (stalled < own->span.start)
        wait_by(streams, &waiter, (struct rule){issued, stalled});
    return waiter.list;
}

struct wait_list streams_waits_of_call(struct streams *streams, const struct runtime_call *call,
                                       int64_t previous)
{
    struct waiter waiter = {
        streams->count, call->span.end, {streams->awaited.count, 0, call->span.start}};
    int64_t start = call->span.start;

    switch (call->kind) {
    case RUNTIME_DEVICE_SYNC:
        wait_by(streams, &waiter, (struct rule){start, NEVER_ISSUED});
        break;
    case RUNTIME_SYNC:
        wait_by(streams, &waiter, (struct rule){start, start});
        wait_by(streams, &waiter, (struct rule){start, NEVER_ISSUED, .spares_network = true});
        wait_by(streams, &waiter,
                (struct rule){last_order(streams, previous, start), NEVER_ISSUED});
        break;
    case RUNTIME_OTHER:
    case RUNTIME_GRAPH_LAUNCH:
    case RUNTIME_STREAM_WAIT:
        /* Any call may block, as a launch does when the queue is full. It then ends with an op. */
        wait_by(streams, &waiter,
                (struct rule){start - 1, MAX(start + STALL_NS, call->span.end - STALL_NS)});
        break;
    }
    return waiter.list;
}

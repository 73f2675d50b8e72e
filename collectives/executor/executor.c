#include "collectives/executor/open_step.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/prefetch.h"
#include "fabric/flow/overheads.h"
#include "fabric/routing/pair_split.h"

/* Years, and yet far from overflowing the clock. */
#define PAUSE_MAX_NS 1e17

void executor_disagree(struct executor *executor, struct frame_tag ours, uint32_t peer,
                       struct frame_tag theirs)
{
    struct error cause;

    signature_explain(executor->rank, ours, peer, theirs, &cause);
    endpoint_fail(executor->endpoint, -EPROTO, "%s", cause.text);
}

/* Ranks in different calls may never send each other a slice, so heartbeats compare them too. */
static void on_announced(void *context, uint32_t rank, struct frame_tag theirs)
{
    struct executor *executor = context;
    uint16_t number = signature_number(theirs);
    struct frame_tag ours = executor->signatures[number % SIGNATURES_KEPT];

    if (number && signature_number(ours) == number && memcmp(&ours, &theirs, sizeof(ours)) != 0)
        executor_disagree(executor, ours, rank, theirs);
}

struct executor *executor_create(const struct endpoint_config *config, int64_t now)
{
    struct executor *executor = ARRAY_NEW_ALIGNED(struct executor, 1);
    const struct endpoint_user user = {.offer = steps_offer,
                                       .taken = steps_taken,
                                       .consume = steps_consume,
                                       .drained = steps_drained,
                                       .announced = on_announced,
                                       .prefetch = steps_prefetch,
                                       .context = executor,
                                       .channel_bytes = sizeof(struct stream_pair)};

    if (!executor)
        return NULL;
    executor->routes = config->routes;
    executor->rank = config->rank;
    executor->fabric_digest = config->summary.digest;
    executor->slice_bytes = wire_slice_bytes(routes_fabric(config->routes)->settings.mtu);
    executor->has_payload = config->transport->carries_payload;
    executor->converted = array_zeroed(executor->has_payload ? executor->slice_bytes : 0, 1);
    executor->endpoint = endpoint_create(config, &user, now);
    STAILQ_INIT(&executor->ready);
    STAILQ_INIT(&executor->pauses);
    STAILQ_INIT(&executor->refused);
    STAILQ_INIT(&executor->reducing);
    if (config->costs.reduce_rate_bps && config->costs.reduce_rate_bps != RATE_UNLIMITED)
        executor->reduce_ns_per_byte = 8e9 / (double)config->costs.reduce_rate_bps;
    if (!executor->converted || !executor->endpoint) {
        executor_free(executor);
        return NULL;
    }
    return executor;
}

static void free_queue(void *value)
{
    struct call_queue *queue = value;

    layout_free(&queue->layout);
    free(queue->chunks);
    free(queue);
}

void executor_free(struct executor *executor)
{
    if (!executor)
        return;
    steps_free(executor);
    mailbox_free(executor->mailbox);
    endpoint_free(executor->endpoint);
    map_clear(&executor->queues, free_queue);
    free(executor->converted);
    free(executor);
}

struct endpoint *executor_endpoint(struct executor *executor)
{
    return executor->endpoint;
}

static bool is_pairwise(const struct call *call)
{
    return call->kind == CALL_SEND || call->kind == CALL_RECEIVE;
}

static uint64_t pair_queue_key(uint32_t group, enum call_kind kind, uint32_t peer)
{
    return (uint64_t)kind << 48 | (uint64_t)peer << 32 | group;
}

static struct call_queue *queue_for(struct executor *executor, const struct call *call)
{
    uint64_t key =
        is_pairwise(call) ? pair_queue_key(call->group, call->kind, call->peer) : call->group;
    struct call_queue *queue = map_get(&executor->queues, key);

    if (queue)
        return queue;
    queue = ARRAY_NEW(struct call_queue, 1);
    if (!queue || !map_put(&executor->queues, key, queue)) {
        free(queue);
        return NULL;
    }
    queue->executor = executor;
    queue->context = 2 * call->group + is_pairwise(call);
    STAILQ_INIT(&queue->calls);
    return queue;
}

static void begin_pause(struct executor *executor, struct call *pause)
{
    double wall_ns = (double)pause->count * endpoint_pace(executor->endpoint).dilation;
    struct call *before = NULL;
    struct call *other;

    pause->ready_at += (int64_t)ceil(fmin(wall_ns, PAUSE_MAX_NS));
    STAILQ_FOREACH (other, &executor->pauses, queued)
        if (other->ready_at <= pause->ready_at)
            before = other;
    if (before)
        STAILQ_INSERT_AFTER(&executor->pauses, before, pause, queued);
    else
        STAILQ_INSERT_HEAD(&executor->pauses, pause, queued);
}

static void admit(struct executor *executor, struct call *call)
{
    if (call->kind == CALL_PAUSE) {
        begin_pause(executor, call);
        return;
    }
    if (call->kind == CALL_MAIL) {
        mailbox_admit(executor->mailbox, call);
        return;
    }
    struct call_queue *queue = queue_for(executor, call);

    if (!queue) {
        endpoint_fail_no_memory(executor->endpoint);
        STAILQ_INSERT_TAIL(&executor->refused, call, queued);
        return;
    }
    STAILQ_INSERT_TAIL(&queue->calls, call, queued);
    queue_mark_ready(queue);
}

void executor_start(struct executor *executor, struct call *call, int64_t now)
{
    executor->now = now;
    executor->calls++;
    endpoint_set_waiting(executor->endpoint, true, now);
    call->waits_left = call->wait_count;
    call->ready_at = now;
    if (!call->waits_left)
        admit(executor, call);
}

void executor_complete(struct executor *executor, struct call *call, int status)
{
    /* A pause follows from when the last was due, so that late polls do not add up along a chain.
     */
    int64_t ended_at = call->kind == CALL_PAUSE ? call->ready_at : executor->now;

    for (uint32_t i = 0; i < call->follower_count; i++) {
        struct call *follower = call->followers[i];

        follower->ready_at = MAX(follower->ready_at, MIN(ended_at, executor->now));
        if (--follower->waits_left == 0)
            admit(executor, follower);
    }
    if (call->kind == CALL_JOIN && status == 0)
        endpoint_set_joining(executor->endpoint, false);
    endpoint_set_waiting(executor->endpoint, --executor->calls > 0, executor->now);
    call->done(call, status);
}

static uint32_t pair_step_count(const struct schedule *schedule, uint32_t rank)
{
    (void)rank;
    return schedule->pieces;
}

static struct step pair_step(const struct schedule *schedule, uint32_t rank, uint32_t index)
{
    const uint8_t *lanes = schedule->plan;

    return (struct step){rank == 0 ? STEP_SEND : STEP_RECEIVE, 1 - rank, lanes[index], index, 0};
}

/* A send and its receive are the first half of a sendrecv between two, split over their paths. */
static uint32_t schedule_pair(struct call_queue *queue, const struct call *call)
{
    uint32_t rank = call->kind == CALL_RECEIVE;
    uint32_t *hosts = queue->pair_hosts;

    hosts[rank] = queue->executor->rank;
    hosts[1 - rank] = call->peer;
    queue->pair_schedule = (struct schedule){
        .collective = COLLECTIVE_SENDRECV,
        .algo = ALGO_DIRECT,
        .ranks = 2,
        .hosts = hosts,
        .pieces = pair_split(queue->executor->routes, hosts[0], hosts[1],
                             call->count * dtype_size(call->type), queue->pair_lanes),
        .step_count = pair_step_count,
        .step = pair_step,
        .plan = queue->pair_lanes,
    };
    queue->schedule = &queue->pair_schedule;
    return rank;
}

static uint32_t schedule_collective(struct call_queue *queue, const struct call *call)
{
    const struct schedule *schedule = call->schedule;
    uint32_t host = queue->executor->rank;
    uint32_t rank = host < schedule->ranks && schedule->hosts[host] == host ? host : 0;

    while (schedule->hosts[rank] != host)
        rank++;
    queue->schedule = schedule;
    return rank;
}

static void begin(struct call_queue *queue, const struct call *call)
{
    struct executor *executor = queue->executor;
    uint32_t rank =
        is_pairwise(call) ? schedule_pair(queue, call) : schedule_collective(queue, call);
    const struct schedule *schedule = queue->schedule;
    bool has_layout = layout_start(&queue->layout, call, schedule, rank, executor->has_payload);
    size_t chunks = (size_t)queue->layout.blocks * schedule->pieces;

    queue->is_running = true;
    if (call->is_groups_first)
        queue->number = 0;
    queue->signature = call_signature(call, ++queue->number);
    if (call->kind == CALL_JOIN) {
        queue->signature.words[0] = executor->fabric_digest;
        endpoint_set_joining(executor->endpoint, true);
    }
    if (queue->context == 0) {
        executor->signatures[queue->number % SIGNATURES_KEPT] = queue->signature;
        endpoint_announce(executor->endpoint, queue->signature);
    }
    if (!has_layout || !ARRAY_RESERVE(queue->chunks, queue->chunk_capacity, chunks)) {
        endpoint_fail_no_memory(executor->endpoint);
        return;
    }
    memset(queue->chunks, 0, chunks * sizeof(*queue->chunks));
    queue->step_count = schedule->step_count(schedule, rank);
    queue->steps_read = 0;
    queue->widest_round = 0;
    steps_open(queue);
}

static void complete_first(struct call_queue *queue, int status)
{
    struct call *call = STAILQ_FIRST(&queue->calls);

    STAILQ_REMOVE_HEAD(&queue->calls, queued);
    queue->is_running = false;
    queue->start = START_AHEAD;
    if (!STAILQ_EMPTY(&queue->calls))
        queue_mark_ready(queue);
    executor_complete(queue->executor, call, status);
}

/* A rank's send to itself waits for its own receive, and is then a copy. */
static void pair_with_self(struct executor *executor, uint32_t group)
{
    struct call_queue *sends =
        map_get(&executor->queues, pair_queue_key(group, CALL_SEND, executor->rank));
    struct call_queue *receives =
        map_get(&executor->queues, pair_queue_key(group, CALL_RECEIVE, executor->rank));
    const struct call *send = sends ? STAILQ_FIRST(&sends->calls) : NULL;
    const struct call *receive = receives ? STAILQ_FIRST(&receives->calls) : NULL;

    if (!send || !receive)
        return;
    if (send->count != receive->count || send->type != receive->type) {
        executor_disagree(executor, call_signature(send, 0), executor->rank,
                          call_signature(receive, 0));
        return;
    }
    if (executor->has_payload && send->count)
        memmove(receive->recv, send->send, send->count * dtype_size(send->type));
    complete_first(sends, 0);
    complete_first(receives, 0);
}

static void end_start_pause(struct call *pause, int status)
{
    struct call_queue *queue = pause->owner;

    if (status == 0) {
        queue->start = START_OVER;
        queue_mark_ready(queue);
    }
}

/* A call that has overheads pauses first. */
static bool may_begin(struct call_queue *queue, const struct call *call)
{
    if (is_pairwise(call) || !call->schedule->overheads || queue->start == START_OVER)
        return true;
    if (queue->start == START_AHEAD) {
        queue->start = START_PAUSED;
        queue->start_pause =
            (struct call){CALL_PAUSE, .count = (uint64_t)call->schedule->overheads->start_ns,
                          .done = end_start_pause, .owner = queue};
        executor_start(queue->executor, &queue->start_pause, queue->executor->now);
    }
    return false;
}

/* Returns whether the queue has local work left. */
static bool advance(struct call_queue *queue)
{
    struct executor *executor = queue->executor;
    struct layout *layout = &queue->layout;
    const struct call *call = STAILQ_FIRST(&queue->calls);

    if (!call)
        return false;
    if (is_pairwise(call) && call->peer == executor->rank) {
        pair_with_self(executor, call->group);
        return false;
    }
    if (!may_begin(queue, call))
        return false;
    if (!queue->is_running)
        begin(queue, call);
    if (endpoint_failure(executor->endpoint, NULL))
        return false;
    if (layout_advance_copy(layout, &layout->own_copy))
        return true;
    if (queue->open_steps)
        return false;
    if (layout_advance_copy(layout, &layout->finish))
        return true;
    if (!queue->unsettled_streams)
        complete_first(queue, 0);
    return false;
}

/* Each queue gets one turn, so that local work never holds up relaying for long. */
static RARELY_CALLED void advance_ready(struct executor *executor)
{
    struct call_queue *queue = STAILQ_FIRST(&executor->ready);

    STAILQ_INIT(&executor->ready);
    while (queue) {
        struct call_queue *next = STAILQ_NEXT(queue, ready);

        queue->is_ready = false;
        if (!endpoint_failure(executor->endpoint, NULL) && advance(queue))
            queue_mark_ready(queue);
        queue = next;
    }
}

static RARELY_CALLED void end_pauses(struct executor *executor, int64_t until, int status)
{
    struct call *pause;

    while ((pause = STAILQ_FIRST(&executor->pauses)) && pause->ready_at <= until) {
        STAILQ_REMOVE_HEAD(&executor->pauses, queued);
        executor_complete(executor, pause, status);
    }
}

/* Calls that this lets begin are failed by the next poll. */
static RARELY_CALLED void fail_calls(struct executor *executor, int status)
{
    struct call *call;

    for (size_t i = 0; i < executor->queues.capacity; i++) {
        struct call_queue *queue = executor->queues.slots[i].value;

        while (queue && !STAILQ_EMPTY(&queue->calls))
            complete_first(queue, status);
    }
    if (executor->mailbox)
        mailbox_fail(executor->mailbox, status);
    end_pauses(executor, TIME_NEVER, status);
    while ((call = STAILQ_FIRST(&executor->refused))) {
        STAILQ_REMOVE_HEAD(&executor->refused, queued);
        executor_complete(executor, call, status);
    }
}

int64_t executor_poll(struct executor *executor, int64_t now)
{
    executor->now = now;
    if (!STAILQ_EMPTY(&executor->pauses))
        end_pauses(executor, now, 0);
    if (!STAILQ_EMPTY(&executor->ready))
        advance_ready(executor);

    int64_t next = endpoint_poll(executor->endpoint, now);
    int failure = endpoint_failure(executor->endpoint, NULL);

    if (failure && executor->calls) {
        fail_calls(executor, failure);
        return now;
    }
    if (!STAILQ_EMPTY(&executor->reducing)) {
        int64_t reduced_at = steps_time_reductions(executor);

        next = MIN(next, reduced_at);
    }
    if (!STAILQ_EMPTY(&executor->pauses))
        next = MIN(next, STAILQ_FIRST(&executor->pauses)->ready_at);
    return STAILQ_EMPTY(&executor->ready) ? next : now;
}

void executor_prefetch(const struct executor *executor, enum prefetch_stage stage)
{
    if (stage == PREFETCH_RANK)
        prefetch_bytes(executor, offsetof(struct executor, reducer_free_at));
    else if (stage != PREFETCH_CHANNELS)
        steps_prefetch_all(executor, stage);
}

uint64_t executor_received_bytes(const struct executor *executor)
{
    return executor->received_bytes;
}

bool executor_is_backlogged(const struct executor *executor)
{
    /* An arrival could start another call, or a reduction that takes time. */
    return executor->calls == 1 && executor->reduce_ns_per_byte == 0 &&
           endpoint_is_backlogged(executor->endpoint);
}

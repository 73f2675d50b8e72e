/*
 * The rules of schedule.h at work. Each open step is on two lists: its stream's, where only the
 * first may move, and its chunk's, where it trails the earlier ones slice by slice. So slices are
 * reduced in the schedule's order, never in order of arrival.
 */
#include "collectives/executor/open_step.h"

#include <math.h>
#include <string.h>

#include "base/prefetch.h"
#include "fabric/flow/overheads.h"

/* Steps are read this many at a time, so that their chunks' cache misses overlap. */
#define READ_AHEAD_STEPS 16U
/* With more, a poll is likely to use few of them. */
#define FEW_STREAMS 32U

static void wake(const struct open_step *step)
{
    if (step != step->stream->first)
        return;
    if (step->kind == STEP_SEND)
        channel_wake_sender(step->stream->channel);
    else
        channel_wake_receiver(step->stream->channel);
}

static struct stream *stream_for(struct call_queue *queue, const struct step *step)
{
    struct executor *executor = queue->executor;
    uint32_t peer = queue->schedule->hosts[step->peer];
    struct channel *channel =
        endpoint_channel(executor->endpoint, peer, queue->context, step->lane);

    if (!channel)
        return NULL;

    struct stream_pair *pair = channel_state(channel);
    struct stream *stream = step->kind == STEP_SEND ? &pair->send : &pair->receive;

    if (stream->queue)
        return stream;
    *stream = (struct stream){
        .queue = queue, .channel = channel, .peer = peer, .next = executor->streams};
    *(step->kind == STEP_SEND ? channel_sender(channel) : channel_receiver(channel)) = stream;
    executor->streams = stream;
    executor->stream_count++;
    return stream;
}

static struct open_step *allocate_step(struct executor *executor)
{
    struct open_step *step = executor->spare_steps;

    if (!step)
        return ARENA_NEW(&executor->steps, struct open_step, 1);
    executor->spare_steps = step->next_in_stream;
    return step;
}

static bool open_step(struct call_queue *queue, const struct step *step)
{
    const struct layout *layout = &queue->layout;
    uint32_t pieces = queue->schedule->pieces;
    uint32_t piece = step->chunk % pieces;
    struct block block = layout_block(layout, step->chunk / pieces);
    struct piece_range range = piece_range(block.elements, pieces, piece);

    if (!range.count && piece > 0)
        return true;

    struct stream *stream = stream_for(queue, step);
    struct open_step *open = stream ? allocate_step(queue->executor) : NULL;

    if (!open)
        return false;

    struct chunk_state *chunk = &queue->chunks[block.index * pieces + piece];
    char *target = block.work ? block.work + range.first * layout->reduction.wire_size : NULL;
    const char *input = block.input ? block.input + range.first * layout->element_bytes : NULL;
    uint64_t bytes = range.count * layout->reduction.wire_size;
    const struct executor *executor = queue->executor;

    /* Real data has its own size. */
    if (queue->schedule->overheads && !executor->has_payload)
        bytes = overheads_bytes(queue->schedule->overheads, routes_fabric(executor->routes),
                                executor->rank, stream->peer, bytes);
    *open = (struct open_step){
        .stream = stream,
        .earlier = chunk->last,
        .chunk = chunk,
        .kind = (uint8_t)step->kind,
        .converts = !chunk->is_written && layout->reduction.prepare,
        .source = chunk->is_written ? target : input,
        .target = target,
        .bytes = bytes,
        .slices = MAX(DIV_ROUND_UP(bytes, executor->slice_bytes), 1),
        .is_uneven = layout->call->kind == CALL_ALLTOALLV,
        .uneven_count = block.elements,
    };
    if (chunk->last)
        chunk->last->later = open;
    chunk->last = open;
    chunk->is_written |= step->kind != STEP_SEND;
    if (stream->first)
        stream->last->next_in_stream = open;
    else
        stream->first = open;
    stream->last = open;
    queue->open_steps++;
    wake(open);
    return true;
}

static bool looks_further(const struct call_queue *queue)
{
    return queue->steps_read < queue->step_count &&
           queue->open_steps < look_ahead_steps(queue->widest_round);
}

/* Reads the next steps, as far as they are of @p round, or of any one round if that is NULL. */
static uint32_t read_steps(const struct call_queue *queue, const uint32_t *round,
                           struct step *steps)
{
    const struct schedule *schedule = queue->schedule;
    uint32_t most = MIN(queue->step_count - queue->steps_read, READ_AHEAD_STEPS);
    uint32_t count = 0;

    for (; count < most; count++) {
        steps[count] = schedule->step(schedule, queue->layout.rank, queue->steps_read + count);
        if (steps[count].round != (round ? *round : steps[0].round))
            break;
        if (steps[count].chunk < queue->chunk_capacity)
            prefetch_line(&queue->chunks[steps[count].chunk]);
    }
    return count;
}

/* A round is opened whole. */
static bool open_round(struct call_queue *queue)
{
    struct step steps[READ_AHEAD_STEPS];
    uint32_t round = 0;
    uint32_t width = 0;
    uint32_t count;

    do {
        count = read_steps(queue, width ? &round : NULL, steps);
        for (uint32_t i = 0; i < count; i++) {
            if (!open_step(queue, &steps[i]))
                return false;
            round = steps[i].round;
        }
        width += count;
        queue->steps_read += count;
    } while (count == READ_AHEAD_STEPS);
    queue->widest_round = MAX(queue->widest_round, width);
    return true;
}

void steps_open(struct call_queue *queue)
{
    while (looks_further(queue)) {
        if (!open_round(queue)) {
            endpoint_fail_no_memory(queue->executor->endpoint);
            return;
        }
    }
}

/* An earlier step's progress, in slices of @p step. Only overheads make their counts differ. */
static uint64_t slices_done_by(const struct open_step *earlier, const struct open_step *step)
{
    if (earlier->slices == step->slices)
        return earlier->slices_done;
    return (uint64_t)((double)earlier->slices_done * (double)step->slices /
                      (double)earlier->slices);
}

/*
 * How many slices of one size may move now. An earlier write has itself waited for everything
 * before it, so the search ends there.
 */
static ALWAYS_INLINE uint32_t movable_slices(const struct open_step *step)
{
    /* The last slice may be short, so it moves alone. */
    uint64_t end = MAX(step->slices - 1, step->slices_done + 1);

    for (const struct open_step *earlier = step->earlier; earlier; earlier = earlier->earlier) {
        bool writes = earlier->kind != STEP_SEND;

        if (writes || step->kind != STEP_SEND)
            end = MIN(end, slices_done_by(earlier, step));
        if (writes)
            break;
    }
    return end > step->slices_done ? (uint32_t)MIN(end - step->slices_done, UINT32_MAX) : 0;
}

static RARELY_CALLED void close_step(struct open_step *step)
{
    struct stream *stream = step->stream;
    struct call_queue *queue = stream->queue;

    if (step->earlier)
        step->earlier->later = step->later;
    if (step->later)
        step->later->earlier = step->earlier;
    else
        step->chunk->last = step->earlier;
    stream->first = step->next_in_stream;
    /* Steps were opened long ago, and a long one is soon followed in the same poll. */
    if (step->slices > 2 && stream->first && stream->first->next_in_stream)
        prefetch_bytes(stream->first->next_in_stream, sizeof(*step));
    step->next_in_stream = queue->executor->spare_steps;
    queue->executor->spare_steps = step;
    queue->open_steps--;
    if (looks_further(queue))
        steps_open(queue);
    if (!queue->open_steps)
        queue_mark_ready(queue);
}

static ALWAYS_INLINE void finish_slices(struct open_step *step, uint32_t count)
{
    step->slices_done += count;
    for (const struct open_step *later = step->later; later; later = later->later) {
        if (later->kind != STEP_SEND || step->kind != STEP_SEND)
            wake(later);
        if (later->kind != STEP_SEND)
            break;
    }
    if (step->slices_done == step->slices)
        close_step(step);
}

static struct frame_tag signature_of(const struct open_step *step)
{
    struct frame_tag signature = step->stream->queue->signature;

    if (step->is_uneven)
        signature.words[0] = step->uneven_count;
    return signature;
}

bool steps_offer(void *sender, struct slice_run *run)
{
    const struct stream *stream = sender;
    struct open_step *step = stream->first;
    uint32_t count = step ? movable_slices(step) : 0;

    if (!count)
        return !stream->queue && mailbox_offer(stream, run);

    const struct executor *executor = stream->queue->executor;
    uint64_t offset = step->slices_done * executor->slice_bytes;

    /* There is room to convert one slice. */
    run->count = step->converts && executor->has_payload ? 1 : count;
    run->bytes = (uint32_t)MIN(step->bytes - offset, executor->slice_bytes);
    run->frames = step->adopted_count ? &step->adopted : NULL;
    if (run->frames)
        run->count = MIN(run->count, step->adopted_count);
    run->payload =
        executor->has_payload && run->bytes ? step_own_slice(step, offset, run->bytes) : NULL;
    run->tag = signature_of(step);
    run->is_last = !step->next_in_stream && step->slices_done + run->count == step->slices;
    return true;
}

void steps_taken(void *sender, uint32_t count)
{
    struct stream *stream = sender;

    if (!stream->queue) {
        mailbox_taken(stream);
        return;
    }
    stream->queue->unsettled_streams += !stream->is_unsettled;
    stream->is_unsettled = true;
    if (stream->first->adopted_count)
        stream->first->adopted_count -= count;
    finish_slices(stream->first, count);
}

/* Books the host's reduction unit for a slice, which is then consumed when its time is up. */
static RARELY_CALLED bool pay_for_slice(struct stream *stream, uint32_t bytes)
{
    struct executor *executor = stream->queue->executor;

    if (stream->is_paid_for) {
        stream->has_booked = stream->is_paid_for = false;
        return true;
    }
    if (!stream->has_booked) {
        /* A unit that fell free within the last nanosecond has not been idle. */
        if (executor->reducer_free_at <= (double)(executor->now - 1))
            executor->reducer_free_at = (double)executor->now;
        executor->reducer_free_at += bytes * executor->reduce_ns_per_byte;
        stream->reduced_at = (int64_t)ceil(executor->reducer_free_at);
        stream->has_booked = true;
        STAILQ_INSERT_TAIL(&executor->reducing, stream, reducing);
    }
    return false;
}

int64_t steps_time_reductions(struct executor *executor)
{
    struct stream *stream = STAILQ_FIRST(&executor->reducing);

    if (stream->reduced_at > executor->now)
        return stream->reduced_at;
    STAILQ_REMOVE_HEAD(&executor->reducing, reducing);
    stream->is_paid_for = true;
    channel_wake_receiver(stream->channel);
    return executor->now;
}

uint32_t steps_consume(void *receiver, struct frame *const *frames, uint32_t count)
{
    struct stream *stream = receiver;
    struct open_step *step = stream->first;
    uint32_t movable = step ? movable_slices(step) : 0;

    if (!movable)
        return stream->queue ? 0 : mailbox_consume(stream, frames[0]);

    struct executor *executor = stream->queue->executor;
    const struct frame_header *header = frames[0]->header;
    struct frame_tag signature = signature_of(step);
    uint64_t offset = step->slices_done * executor->slice_bytes;
    uint32_t bytes = (uint32_t)MIN(step->bytes - offset, executor->slice_bytes);

    if (memcmp(&signature, &header->tag, sizeof(signature)) != 0) {
        executor_disagree(executor, signature, stream->peer, header->tag);
        return 0;
    }
    if (bytes != header->payload_bytes) {
        endpoint_fail(executor->endpoint, -EPROTO, "ranks %u and %u disagree on the schedule",
                      executor->rank, stream->peer);
        return 0;
    }
    count = MIN(count, movable);
    if (executor->reduce_ns_per_byte > 0 && step->kind == STEP_REDUCE) {
        if (!pay_for_slice(stream, bytes))
            return 0;
        count = 1;
    }
    for (uint32_t i = 0; executor->has_payload && bytes && i < count; i++)
        step_store_slice(step, step->slices_done + i, frames[i], bytes);
    executor->received_bytes += (uint64_t)count * bytes;
    finish_slices(step, count);
    return count;
}

void steps_drained(void *sender)
{
    struct stream *stream = sender;

    stream->is_unsettled = false;
    if (stream->queue && --stream->queue->unsettled_streams == 0 && !stream->queue->open_steps)
        queue_mark_ready(stream->queue);
}

void steps_prefetch(const void *sender_or_receiver)
{
    const struct stream *stream = sender_or_receiver;

    if (stream->first)
        prefetch_line(stream->first);
}

void steps_prefetch_all(const struct executor *executor, enum prefetch_stage stage)
{
    const struct stream *stream = executor->streams;

    if (!stream || executor->stream_count > FEW_STREAMS)
        return;
    if (stage == PREFETCH_STEPS)
        prefetch_bytes(stream->queue, offsetof(struct call_queue, layout.own_copy));
    else
        prefetch_line(&stream->queue->layout.call->count);
    for (; stream; stream = stream->next) {
        const struct open_step *step = stream->first;

        if (step && stage == PREFETCH_STEPS) {
            prefetch_bytes(step, sizeof(*step));
        } else if (step && step->next_in_stream && step->slices_done + 1 == step->slices) {
            prefetch_line(step->next_in_stream);
            prefetch_line(step->chunk);
        }
    }
}

void steps_free(struct executor *executor)
{
    for (struct stream *stream = executor->streams; stream; stream = stream->next)
        for (struct open_step *step = stream->first; step; step = step->next_in_stream)
            for (struct frame *frame; (frame = frame_queue_pop(&step->adopted));)
                endpoint_release_kept(executor->endpoint, frame);
    arena_free(&executor->steps);
}

/* The receiving half of a channel: order, duplicates and acknowledgements. */
#include "nic/endpoint/endpoint_state.h"

#include <string.h>

void channel_want_ack(struct channel *channel)
{
    if (channel->receive.wants_ack)
        return;
    channel->receive.wants_ack = true;
    channel->receive.next_to_ack = channel->endpoint->to_ack;
    channel->endpoint->to_ack = channel;
}

static void note_stamp(struct channel_receiver *receive, uint16_t stamp)
{
    if ((int16_t)(stamp - receive->newest_stamp) > 0)
        receive->newest_stamp = stamp;
}

/* Offers a run of slices that is next in order. Returns how many were used. */
static ALWAYS_INLINE uint32_t offer(struct channel *channel, struct frame *const *frames,
                                    uint32_t count)
{
    struct endpoint *endpoint = channel->endpoint;
    unsigned flags = 0;

    if (!channel->receive.user || endpoint->failure)
        return 0;
    count = endpoint->user.consume(channel->receive.user, frames, count);
    if (!count)
        return 0;
    channel->receive.consumed += count;
    endpoint_note_progress(endpoint);
    for (uint32_t i = 0; i < count && !(flags & FRAME_WANTS_ACK); i++)
        flags = frames[i]->header->kind_and_flags;
    if (flags & FRAME_WANTS_ACK)
        channel_want_ack(channel);
    return count;
}

static void consume_early(struct channel *channel)
{
    struct channel_receiver *receive = &channel->receive;

    while (receive->consumed != receive->received) {
        struct window_slot *slot = window_at(&receive->early, receive->consumed);

        if (!offer(channel, &slot->frame, 1))
            return;
        endpoint_release_kept(channel->endpoint, slot->frame);
        slot->frame = NULL;
    }
}

static RARELY_CALLED void keep_early(struct channel *channel, struct frame *frame,
                                     uint32_t sequence)
{
    struct endpoint *endpoint = channel->endpoint;
    struct channel_receiver *receive = &channel->receive;
    bool is_next = sequence == receive->consumed;
    bool was_tried = is_next && receive->consumed == receive->end;

    if ((frame->header->kind_and_flags & FRAME_WANTS_ACK) ||
        (sequence != receive->received && endpoint->frames_keep_order))
        channel_want_ack(channel);
    if (!window_reserve(&endpoint->buffers, &receive->early, receive->consumed, sequence + 1)) {
        endpoint_release(endpoint, frame);
        endpoint_fail_no_memory(endpoint);
        return;
    }
    frame = endpoint_keep(endpoint, frame);
    if (!frame) {
        endpoint_fail_no_memory(endpoint);
        return;
    }
    window_at(&receive->early, sequence)->frame = frame;
    if (sequence_lead(sequence, receive->end) >= 0)
        receive->end = sequence + 1;
    while (receive->received != receive->end &&
           window_at(&receive->early, receive->received)->frame)
        receive->received++;
    if (is_next && !was_tried)
        consume_early(channel);
}

typedef uint16_t sixteen_bytes __attribute__((vector_size(16)));

/* A header as vectors, so that a few instructions compare all of it. */
struct header_words {
    sixteen_bytes parts[WIRE_HEADER_BYTES / sizeof(sixteen_bytes)];
};

static ALWAYS_INLINE struct header_words header_words(const struct frame_header *header)
{
    struct header_words words;

#pragma GCC unroll 3
    for (size_t i = 0; i < ARRAY_SIZE(words.parts); i++)
        memcpy(&words.parts[i], (const char *)header + i * sizeof(sixteen_bytes),
               sizeof(sixteen_bytes));
    return words;
}

/*
 * How many frames are the first one and those sent straight after it in its run. They differ only
 * in their numbers and flags, so every check that the first has passed holds for them too.
 */
static uint32_t run_length(struct frame *const *frames, uint32_t count)
{
    static const struct frame_header may_differ = {.kind_and_flags = (uint8_t)~FRAME_KIND_MASK};
    static const struct frame_header step = {.sequence = 1, .stamp = 1};
    struct header_words expected = header_words(frames[0]->header);
    uint32_t bytes = frames[0]->length;
    uint32_t length = 1;

    for (; length < count && frames[length]->length == bytes; length++) {
        struct header_words got = header_words(frames[length]->header);
        sixteen_bytes differences = {0};
        uint64_t halves[2];

#pragma GCC unroll 3
        for (size_t i = 0; i < ARRAY_SIZE(got.parts); i++) {
            expected.parts[i] += header_words(&step).parts[i];
            differences |= (got.parts[i] ^ expected.parts[i]) & ~header_words(&may_differ).parts[i];
        }
        memcpy(halves, &differences, sizeof(halves));
        if (halves[0] | halves[1])
            break;
    }
    return length;
}

uint32_t channel_on_data(struct channel *channel, struct frame *const *frames, uint32_t count)
{
    struct channel_receiver *receive = &channel->receive;
    struct frame *frame = frames[0];
    uint32_t sequence = sequence_widen(frame->header->sequence, receive->consumed);
    bool is_next = sequence == receive->end && sequence == receive->consumed;
    uint32_t used = is_next ? offer(channel, frames, count > 1 ? run_length(frames, count) : 1) : 0;

    if (used) {
        if (receive->lender)
            lending_check_reads(channel->endpoint, frames, used);
        note_stamp(receive, frames[used - 1]->header->stamp);
        receive->received = receive->end = receive->consumed;
        transport_release_many(channel->endpoint->transport, frames, used);
        return used;
    }
    note_stamp(receive, frame->header->stamp);

    bool is_duplicate =
        sequence - receive->consumed >= WINDOW_MAX ||
        (sequence_lead(sequence, receive->end) < 0 && window_at(&receive->early, sequence)->frame);

    if (!is_duplicate) {
        keep_early(channel, frame, sequence);
        return 1;
    }
    channel->endpoint->counters.dropped_duplicate++;
    channel_want_ack(channel);
    endpoint_release(channel->endpoint, frame);
    return 1;
}

void channel_on_probe(struct channel *channel, const struct frame *frame)
{
    note_stamp(&channel->receive, frame->header->stamp);
    channel->receive.probe_stamp = frame->header->stamp;
    channel->receive.was_probed = true;
    lending_on_probe(channel, frame);
    channel_want_ack(channel);
}

void channel_wake_receiver(struct channel *channel)
{
    struct channel_receiver *receive = &channel->receive;

    if (receive->is_woken || receive->consumed == receive->received)
        return;
    receive->is_woken = true;
    receive->next_woken = channel->endpoint->woken;
    channel->endpoint->woken = channel;
}

void channels_consume_woken(struct endpoint *endpoint)
{
    struct channel *channel;

    while ((channel = endpoint->woken)) {
        endpoint->woken = channel->receive.next_woken;
        channel->receive.is_woken = false;
        consume_early(channel);
    }
}

/* If there is no buffer the ack is as good as lost, and a probe will ask again. */
static void send_ack(struct channel *channel)
{
    struct channel_receiver *receive = &channel->receive;
    uint32_t bytes = MIN(DIV_ROUND_UP(receive->end - receive->received, 8), ACK_BITMAP_MAX);
    struct frame *frame =
        endpoint_control_frame(channel->endpoint, &channel->header,
                               FRAME_ACK | (receive->was_probed ? FRAME_ANSWERS_PROBE : 0), bytes);

    if (!frame)
        return;

    uint8_t *arrived = frame_payload(frame);

    frame->header->stamp = receive->was_probed ? receive->probe_stamp : receive->newest_stamp;
    frame->header->ack.received = receive->received;
    frame->header->ack.consumed = receive->consumed;
    frame->header->ack.lender = receive->lender ? receive->lender->inode : 0;
    if (bytes)
        memset(arrived, 0, bytes);
    for (uint32_t i = 0; i < MIN(receive->end - receive->received, bytes * 8); i++)
        if (window_at(&receive->early, receive->received + i)->frame)
            arrived[i / 8] |= (uint8_t)(1U << i % 8);
    receive->was_probed = false;
    port_send_urgent(channel->endpoint, channel->flow.port, frame);
}

void channels_send_acks(struct endpoint *endpoint)
{
    struct channel *channel;

    while ((channel = endpoint->to_ack)) {
        endpoint->to_ack = channel->receive.next_to_ack;
        channel->receive.wants_ack = false;
        send_ack(channel);
    }
}

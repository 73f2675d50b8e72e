/*
 * Payloads that a receiver reads in the sender's memory. A slice stays in the sender's window until
 * it is acknowledged, so the daemon need only deliver its header and say where it is.
 *
 * A probe names the sender's memory. If the receiver can map that, its acks say so, and from then
 * on the sender marks its slices. Any of them may still arrive whole, and a resend always does.
 */
#include "nic/endpoint/lending.h"

#include <string.h>

#include "nic/endpoint/endpoint_state.h"

/* The other side is another process, so ThreadSanitizer has nothing to learn from it. */
static void memory_fence(void)
{
#ifndef __SANITIZE_THREAD__
    __atomic_thread_fence(__ATOMIC_ACQ_REL);
#endif
}

static bool starts_with(const uint8_t *bytes, const void *header)
{
    return memcmp(bytes, header, WIRE_HEADER_BYTES) == 0;
}

void lending_on_probe(struct channel *channel, const struct frame *probe)
{
    struct transport *transport = channel->endpoint->transport;

    /* It never changes, since the sender may be acting on an ack that named it. */
    if (!channel->receive.lender && transport->memory.inode && probe->header->memory.inode)
        channel->receive.lender = transport->ops->map_memory(transport, probe->header->memory);
}

static void find_payload(struct endpoint *endpoint, struct frame *frame)
{
    const struct frame_header *header = frame->header;
    const struct channel *channel = map_get(&endpoint->channels, key_of_channel(header));
    const struct mapped_memory *lender = channel ? channel->receive.lender : NULL;
    uint32_t length = WIRE_HEADER_BYTES + header->payload_bytes;
    uint64_t offset;

    memcpy(&offset, frame_payload(frame), sizeof(offset));
    if (!lender || header->destination != endpoint->config.rank ||
        header->payload_bytes > wire_slice_bytes(endpoint->fabric->settings.mtu) ||
        offset > lender->size || length > lender->size - offset ||
        !starts_with(lender->bytes + offset, header))
        return;

    const uint8_t *payload = lender->bytes + offset + WIRE_HEADER_BYTES;

    memcpy(frame_payload(frame), &payload, sizeof(payload));
    frame->length = length;
    frame->is_lent = true;
}

void lending_find_payloads(struct endpoint *endpoint, struct frame *const *frames, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        struct frame *frame = frames[i];

        if (frame->length < FRAME_LENT_BYTES || !frame_may_be_lent(frame->header))
            continue;
        if (frame->length == FRAME_LENT_BYTES)
            find_payload(endpoint, frame);
        else /* so that a relay does not offer it as its own */
            frame->header->kind_and_flags &= (uint8_t)~FRAME_MAY_BE_LENT;
    }
}

/* Only a sender that has failed takes a slice back, and it may then use the buffer again. */
static void check_loan(struct endpoint *endpoint, const struct frame *frame, const void *payload)
{
    const uint8_t *header = (const uint8_t *)payload - WIRE_HEADER_BYTES;

    if (!starts_with(header, frame->header))
        endpoint_fail(endpoint, -EIO, "rank %u gave up while rank %u was reading its data",
                      frame->header->source, endpoint->config.rank);
}

void lending_check_reads(struct endpoint *endpoint, struct frame *const *frames, uint32_t count)
{
    memory_fence();
    for (uint32_t i = 0; i < count; i++)
        if (frames[i]->is_lent)
            check_loan(endpoint, frames[i], frame_data(frames[i]));
}

bool lending_confirm_read(struct endpoint *endpoint, const struct frame *frame)
{
    if (!frame->is_lent)
        return true;
    memory_fence();
    check_loan(endpoint, frame, frame_data(frame));
    return !endpoint->failure;
}

void lending_copy_payload(struct endpoint *endpoint, struct frame *frame)
{
    const void *payload = frame_data(frame);

    memcpy(frame_payload(frame), payload, frame->header->payload_bytes);
    frame->is_lent = false;
    memory_fence();
    check_loan(endpoint, frame, payload);
}

void lending_take_back(struct frame *frame)
{
    frame->header->kind_and_flags &= (uint8_t)~FRAME_MAY_BE_LENT;
    memory_fence();
}

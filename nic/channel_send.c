/*
 * The sending half of a channel. A slice is resent only once it is known to be lost: something
 * sent after it, on the same path, has arrived without it. A timer sends a small probe, never
 * data, so a peer that was merely waiting for a core causes no resend.
 */
#include "nic/endpoint_state.h"

#include <string.h>

#define ACK_EVERY 8U
/* Probes slow down to this while a peer has nothing new to say. */
#define PROBE_INTERVAL_MAX_NS (50 * NS_PER_MS)

struct path_delay {
    int64_t worst_ns;         /* with a full read-ahead wherever a host sends */
    int64_t slowest_frame_ns; /* a full frame's time on the slowest circuit */
    uint32_t relays;
};

static struct path_delay measure_path(const struct endpoint *endpoint, struct route_key key)
{
    const struct fabric *fabric = endpoint->fabric;
    struct path_delay delay = {0};

    for (uint32_t node = key.source; node != key.destination;) {
        uint32_t next = routes_next(endpoint->config.routes, node, key);
        struct link link;

        if (next == NO_CIRCUIT)
            break;

        const struct circuit *circuit = &fabric->circuits[next];

        link_configure(&link, circuit->rate_bps, circuit->latency_ns, fabric->settings.mtu,
                       endpoint->config.pace);
        delay.worst_ns += link.latency_ns + link.frame_ns;
        delay.slowest_frame_ns = MAX(delay.slowest_frame_ns, link.frame_ns);
        if (!fabric_is_switch(fabric, node)) {
            delay.worst_ns += link.depth_ns;
            delay.relays += node != key.source;
        }
        node = circuit->to.node;
    }
    delay.worst_ns += delay.relays * endpoint->config.costs.relay_latency_ns;
    return delay;
}

/* The window covers the round trip, and one more read-ahead for a peer that wakes late. */
static void size_window(struct channel *channel)
{
    const struct endpoint *endpoint = channel->endpoint;
    const struct frame_header *header = &channel->header;
    struct channel_sender *send = &channel->send;
    struct path_delay there = measure_path(
        endpoint, (struct route_key){header->source, header->destination, header->lane});
    struct path_delay back = measure_path(
        endpoint, (struct route_key){header->destination, header->source, header->lane});
    int64_t round_trip_ns = there.worst_ns + back.worst_ns + channel->flow.port->link.depth_ns;
    int64_t frames = there.slowest_frame_ns ? round_trip_ns / there.slowest_frame_ns + ACK_EVERY
                                            : endpoint->transport->unshaped_window;

    send->limit = (uint32_t)MIN(frames, WINDOW_MAX);
    send->is_relayed = there.relays > 0;
    send->patience_ns = 2 * round_trip_ns + endpoint->transport->response_slack_ns;
}

void channel_wake_sender(struct channel *channel)
{
    if (channel->flow.is_queued)
        return;
    if (!channel->send.limit)
        size_window(channel);
    port_queue_flow(channel->endpoint, &channel->flow);
}

static void restart_probe_timer(struct channel *channel, int64_t interval_ns)
{
    struct endpoint *endpoint = channel->endpoint;

    channel->send.probe_interval_ns = interval_ns;
    channel->send.probe_at = endpoint->now + interval_ns;
    endpoint->probe_at = MIN(endpoint->probe_at, channel->send.probe_at);
}

/* Whether the frames in flight, times @p factor, have reached a budget that binds this channel. */
static bool budget_reached(const struct channel *channel, uint32_t factor)
{
    const struct endpoint *endpoint = channel->endpoint;

    return endpoint->in_flight * factor >= endpoint->transport->send_budget ||
           (channel->send.is_relayed &&
            endpoint->in_flight_relayed * factor >= endpoint->relay_budget);
}

static enum channel_offer offer_resend(struct channel *channel, struct frame **frame)
{
    struct channel_sender *send = &channel->send;

    if (sequence_lead(send->first_lost, send->received) < 0)
        send->first_lost = send->received;
    while (!window_at(&send->sent, send->first_lost)->is_lost)
        send->first_lost++;

    struct window_slot *slot = window_at(&send->sent, send->first_lost);

    /* A copy, since the transport may not be done with the first. */
    *frame = endpoint_copy_frame(channel->endpoint, slot->frame);
    if (!*frame)
        return OFFER_NO_BUFFER;
    slot->is_lost = false;
    slot->stamp = ++send->next_stamp;
    (*frame)->header->stamp = (uint16_t)slot->stamp;
    (*frame)->header->kind_and_flags |= FRAME_WANTS_ACK;
    send->lost_count--;
    channel->endpoint->counters.retransmits++;
    return OFFER_FRAME;
}

static enum channel_offer offer_probe(struct channel *channel, struct frame **frame)
{
    *frame = endpoint_control_frame(channel->endpoint, &channel->header, FRAME_PROBE, 0);
    if (!*frame)
        return OFFER_NO_BUFFER;
    (*frame)->header->stamp = (uint16_t)++channel->send.next_stamp;
    channel->send.probe_wanted = false;
    return OFFER_FRAME;
}

static void frame_slice(struct channel *channel, const struct slice *slice, struct frame *frame)
{
    struct endpoint *endpoint = channel->endpoint;
    struct channel_sender *send = &channel->send;
    struct frame_header *header = frame->header;
    /* Slices that asked for no ack must never hold the whole budget. */
    bool wants_ack =
        slice->is_last || send->next % ACK_EVERY == ACK_EVERY - 1 || budget_reached(channel, 2);

    *header = channel->header;
    header->kind_and_flags = (uint8_t)(FRAME_DATA | (wants_ack ? FRAME_WANTS_ACK : 0));
    header->payload_bytes = (uint16_t)slice->bytes;
    header->sequence = (uint16_t)send->next;
    header->stamp = (uint16_t)++send->next_stamp;
    header->tag = slice->tag;
    frame->length = WIRE_HEADER_BYTES + slice->bytes;
    if (endpoint->transport->carries_payload && slice->bytes)
        memcpy(frame_payload(frame), slice->payload, slice->bytes);

    if (send->next == send->consumed) {
        LIST_INSERT_HEAD(&endpoint->unsettled, channel, send.unsettled);
        send->heard_at = endpoint->now;
        restart_probe_timer(channel, send->patience_ns);
    }
    endpoint->transport->ops->hold(frame);
    *window_at(&send->sent, send->next++) = (struct window_slot){frame, send->next_stamp, false};
    endpoint->in_flight++;
    endpoint->in_flight_relayed += send->is_relayed;
}

enum channel_offer channel_next_frame(struct channel *channel, struct frame **frame)
{
    struct endpoint *endpoint = channel->endpoint;
    struct transport *transport = endpoint->transport;
    struct channel_sender *send = &channel->send;
    struct slice slice;

    if (endpoint->failure)
        return OFFER_NOTHING;
    if (send->lost_count)
        return offer_resend(channel, frame);
    if (send->probe_wanted)
        return offer_probe(channel, frame);
    if (send->next - send->consumed >= send->limit)
        return OFFER_NOTHING;
    if (budget_reached(channel, 1)) {
        if (!send->awaits_budget)
            STAILQ_INSERT_TAIL(&endpoint->awaiting_budget, channel, send.budget_turn);
        send->awaits_budget = true;
        return OFFER_NOTHING;
    }
    if (send->next - send->received >= send->sent.capacity &&
        !window_reserve(&send->sent, send->received, send->next + 1)) {
        endpoint_fail_no_memory(endpoint);
        return OFFER_NOTHING;
    }
    if (!endpoint->spare)
        endpoint->spare = transport->ops->allocate(
            transport,
            transport->carries_payload ? wire_slice_bytes(endpoint->fabric->settings.mtu) : 0);
    if (!endpoint->spare)
        return OFFER_NO_BUFFER;
    if (!endpoint->user.produce(send->user, &slice))
        return OFFER_NOTHING;
    *frame = endpoint->spare;
    endpoint->spare = NULL;
    frame_slice(channel, &slice, *frame);
    return OFFER_FRAME;
}

static void forget_slice(struct channel *channel, struct window_slot *slot)
{
    struct endpoint *endpoint = channel->endpoint;

    if (!slot->frame)
        return;
    endpoint_release(endpoint, slot->frame);
    channel->send.lost_count -= slot->is_lost;
    endpoint->in_flight--;
    endpoint->in_flight_relayed -= channel->send.is_relayed;
    *slot = (struct window_slot){0};
}

/* Goes through the slices that the ack leaves open. */
static void find_losses(struct channel *channel, const struct frame *ack)
{
    const struct frame_header *header = ack->header;
    struct channel_sender *send = &channel->send;
    const uint8_t *arrived = frame_payload(ack);
    uint32_t echoed = sequence_widen(header->stamp, send->next_stamp);
    uint32_t described = header->payload_bytes * 8U;
    bool is_proof =
        channel->endpoint->frames_keep_order || (header->kind_and_flags & FRAME_ANSWERS_PROBE);
    /* A full bitmap may have been cut short, and says nothing about later slices. */
    uint32_t known = header->payload_bytes == ACK_BITMAP_MAX ? described : UINT32_MAX;

    for (uint32_t i = 0; i < MIN(send->next - send->received, known); i++) {
        struct window_slot *slot = window_at(&send->sent, send->received + i);
        bool is_overtaken = slot->frame && sequence_lead(echoed, slot->stamp) > 0;

        if (i < described && (arrived[i / 8] >> i % 8 & 1)) {
            forget_slice(channel, slot);
        } else if (is_overtaken && is_proof && !slot->is_lost) {
            slot->is_lost = true;
            send->lost_count++;
            send->first_lost = send->received;
        } else if (!is_overtaken && !send->lost_count && i >= described &&
                   !(header->kind_and_flags & FRAME_ANSWERS_PROBE)) {
            break;
        }
    }
}

static void share_freed_budget(struct endpoint *endpoint)
{
    struct channel *channel;

    while ((channel = STAILQ_FIRST(&endpoint->awaiting_budget))) {
        STAILQ_REMOVE_HEAD(&endpoint->awaiting_budget, send.budget_turn);
        channel->send.awaits_budget = false;
        channel_wake_sender(channel);
    }
}

void channel_on_ack(struct channel *channel, const struct frame *frame)
{
    struct endpoint *endpoint = channel->endpoint;
    struct channel_sender *send = &channel->send;
    uint32_t received = frame->header->ack.received;
    uint32_t consumed = frame->header->ack.consumed;
    uint32_t in_flight = endpoint->in_flight;

    /* Stale, or about slices that were never sent. */
    if (send->next == send->consumed || sequence_lead(received, send->received) < 0 ||
        sequence_lead(received, send->next) > 0 || sequence_lead(consumed, received) > 0)
        return;
    for (; send->received != received; send->received++)
        forget_slice(channel, window_at(&send->sent, send->received));
    find_losses(channel, frame);

    bool has_credit = sequence_lead(consumed, send->consumed) > 0;

    /* Answers alone are not enough: a path may pass probes and lose every full frame. */
    if (endpoint->in_flight < in_flight || send->received == send->next)
        send->heard_at = endpoint->now;
    if (endpoint->in_flight < in_flight || has_credit) {
        endpoint_note_progress(endpoint);
        restart_probe_timer(channel, send->patience_ns);
        share_freed_budget(endpoint);
    }
    if (has_credit)
        send->consumed = consumed;
    if (has_credit || send->lost_count)
        channel_wake_sender(channel);
    if (send->consumed == send->next) {
        LIST_REMOVE(channel, send.unsettled);
        send->probe_wanted = false;
        endpoint->user.drained(send->user);
    }
}

void channels_probe(struct endpoint *endpoint)
{
    struct channel *channel;

    endpoint->probe_at = TIME_NEVER;
    if (endpoint->failure || endpoint->liveness.parting == PARTING_SAID)
        return;
    LIST_FOREACH (channel, &endpoint->unsettled, send.unsettled) {
        struct channel_sender *send = &channel->send;

        if (send->probe_at > endpoint->now) {
            endpoint->probe_at = MIN(endpoint->probe_at, send->probe_at);
            continue;
        }
        liveness_check_channel(endpoint, channel);
        send->probe_wanted = true;
        channel_wake_sender(channel);
        restart_probe_timer(channel, MIN(2 * send->probe_interval_ns,
                                         MAX(send->patience_ns, PROBE_INTERVAL_MAX_NS)));
    }
}

/*
 * The sending half of a channel. A slice is resent only once it is known to be lost: something
 * sent after it, on the same path, has arrived without it. A timer sends a small probe, never
 * data, so a peer that was merely waiting for a core causes no resend.
 */
#include "nic/endpoint/endpoint_state.h"

#include <string.h>

/* Probes slow down to this while a peer has nothing new to say. */
#define PROBE_INTERVAL_MAX_NS (50 * NS_PER_MS)

/* It covers each of the channel's ways. */
static RARELY_CALLED void size_window(struct channel *channel)
{
    const struct endpoint *endpoint = channel->endpoint;
    const struct frame_header *header = &channel->header;
    const struct route_key key = {header->source, header->destination, header->lane};
    struct channel_sender *send = &channel->send;
    struct path_window window = {0};

    for (uint32_t i = 0; i <= channel->other_way_count; i++) {
        struct path_window way = path_window(
            endpoint->routes, damage_way_key(endpoint->damage, key, channel->flow.way + i),
            endpoint->config.pace, endpoint->config.costs.relay_latency_ns);

        window = (struct path_window){window.slices + way.slices,
                                      MAX(window.round_trip_ns, way.round_trip_ns),
                                      window.is_relayed || way.is_relayed};
    }
    send->limit =
        MIN(window.slices ? window.slices : endpoint->transport->unshaped_window, WINDOW_MAX);
    send->is_relayed = window.is_relayed;
    send->ack_timeout_ns = 2 * window.round_trip_ns + endpoint->transport->response_slack_ns;
}

void channel_resize_window(struct channel *channel)
{
    struct channel_sender *send = &channel->send;
    uint32_t held = 0;

    if (!send->limit)
        return;
    for (uint32_t sequence = send->received; sequence != send->next; sequence++)
        held += window_at(&send->sent, sequence)->frame != NULL;
    channel->endpoint->in_flight_relayed -= send->is_relayed ? held : 0;
    size_window(channel);
    channel->endpoint->in_flight_relayed += send->is_relayed ? held : 0;
}

static RARELY_CALLED void queue_ways(struct channel *channel)
{
    for (uint32_t i = 0; i < channel->other_way_count; i++)
        port_queue_flow(channel->endpoint, &channel->other_ways[i]);
    if (channel->flow.is_queued)
        return;
    if (!channel->send.limit)
        size_window(channel);
    port_queue_flow(channel->endpoint, &channel->flow);
}

void channel_wake_sender(struct channel *channel)
{
    if (channel->other_way_count || !channel->send.limit)
        queue_ways(channel);
    else
        port_queue_flow(channel->endpoint, &channel->flow);
}

void channel_resend_all(struct channel *channel)
{
    struct channel_sender *send = &channel->send;

    send->first_lost = send->received;
    for (uint32_t sequence = send->received; sequence != send->next; sequence++) {
        struct window_slot *slot = window_at(&send->sent, sequence);

        send->lost_count += slot->frame && !slot->is_lost;
        slot->is_lost = slot->frame;
    }
    if (send->next != send->consumed || channel->flow.is_queued)
        channel_wake_sender(channel);
}

static uint8_t way_flags(const struct flow *flow)
{
    return (uint8_t)(flow->way << FRAME_WAY_SHIFT);
}

static void restart_probe_timer(struct channel *channel, int64_t interval_ns)
{
    struct endpoint *endpoint = channel->endpoint;

    channel->send.probe_interval_ns = interval_ns;
    endpoint->probe_timers[channel->send.probe_timer].at = endpoint->now + interval_ns;
    endpoint->probe_at = MIN(endpoint->probe_at, endpoint->now + interval_ns);
}

static void drop_stopped_timers(struct endpoint *endpoint)
{
    uint32_t kept = 0;

    for (uint32_t i = 0; i < endpoint->probe_timer_count; i++) {
        struct probe_timer timer = endpoint->probe_timers[i];

        if (!timer.channel)
            continue;
        timer.channel->send.probe_timer = kept;
        endpoint->probe_timers[kept++] = timer;
    }
    endpoint->probe_timer_count = kept;
}

static RARELY_CALLED void start_probe_timer(struct channel *channel)
{
    struct endpoint *endpoint = channel->endpoint;

    if (endpoint->probe_timer_count >= 2 * endpoint->channels.count)
        drop_stopped_timers(endpoint);
    channel->send.probe_timer = endpoint->probe_timer_count++;
    endpoint->probe_timers[channel->send.probe_timer].channel = channel;
    channel->send.heard_at = endpoint->now;
    restart_probe_timer(channel, channel->send.ack_timeout_ns);
}

/* How many more frames fit one of this many @p parts of each budget that binds this channel. */
static uint32_t budget_left(const struct channel *channel, uint32_t parts)
{
    const struct endpoint *endpoint = channel->endpoint;
    int64_t left = (int64_t)(endpoint->transport->send_budget / parts) - endpoint->in_flight;

    if (channel->send.is_relayed)
        left = MIN(left, (int64_t)(endpoint->relay_budget / parts) - endpoint->in_flight_relayed);
    return (uint32_t)MAX(left, 0);
}

static RARELY_CALLED enum channel_offer stage_resend(const struct flow *flow)
{
    struct channel *channel = flow->channel;
    struct channel_sender *send = &channel->send;

    if (sequence_lead(send->first_lost, send->received) < 0)
        send->first_lost = send->received;
    while (!window_at(&send->sent, send->first_lost)->is_lost)
        send->first_lost++;

    struct window_slot *slot = window_at(&send->sent, send->first_lost);
    /* A copy, since the transport may not be done with the first. */
    struct frame *frame = endpoint_copy_frame(channel->endpoint, slot->frame);

    if (!frame)
        return OFFER_NO_BUFFER;
    slot->is_lost = false;
    slot->stamp = ++send->next_stamp;
    frame->header->stamp = (uint16_t)slot->stamp;
    memcpy(frame->header, &channel->header, offsetof(struct frame_header, ethertype));
    frame->header->kind_and_flags = FRAME_DATA | FRAME_WANTS_ACK | way_flags(flow);
    send->lost_count--;
    channel->endpoint->counters.retransmits++;
    port_stage(flow->port, frame, channel->endpoint->now);
    return OFFER_FRAME;
}

static RARELY_CALLED enum channel_offer stage_probe(const struct flow *flow)
{
    struct channel *channel = flow->channel;
    struct frame *frame = endpoint_control_frame(channel->endpoint, &channel->header,
                                                 FRAME_PROBE | way_flags(flow), 0);

    if (!frame)
        return OFFER_NO_BUFFER;
    frame->header->stamp = (uint16_t)++channel->send.next_stamp;
    frame->header->memory = channel->endpoint->transport->memory;
    channel->send.probe_wanted = false;
    channel->send.has_probed = true;
    port_stage(flow->port, frame, channel->endpoint->now);
    return OFFER_FRAME;
}

/* Takes adopted frames, and gives each its second hold. */
static void take_frames(struct endpoint *endpoint, struct frame_queue *adopted,
                        struct frame **frames, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        frames[i] = frame_queue_pop(adopted);
        endpoint->transport->ops->hold(frames[i]);
    }
    endpoint->kept -= count;
}

/* Numbers and describes the first slices of a run in @p frames, and keeps those in the window. */
static ALWAYS_INLINE void write_headers(const struct flow *flow, const struct slice_run *run,
                                        struct frame *const *frames, uint32_t count)
{
    struct channel *channel = flow->channel;
    const bool lends = channel->send.lends && !channel->send.is_relayed;
    const uint8_t kind = FRAME_DATA | way_flags(flow) | (lends ? FRAME_MAY_BE_LENT : 0);
    const struct window sent = channel->send.sent;
    const uint32_t first = channel->send.next;
    const struct frame_tag tag = run->tag;
    uint32_t bytes = run->bytes;
    uint32_t sequence = first;
    uint32_t stamp = channel->send.next_stamp;

    for (uint32_t i = 0; i < count; i++, sequence++) {
        struct frame *frame = frames[i];
        struct frame_header *header = frame->header;

        memcpy(header, &channel->header, offsetof(struct frame_header, tag));
        header->kind_and_flags = kind;
        header->payload_bytes = (uint16_t)bytes;
        header->sequence = (uint16_t)sequence;
        header->stamp = (uint16_t)++stamp;
        header->tag = tag;
        frame->length = WIRE_HEADER_BYTES + bytes;
        *window_at(&sent, sequence) = (struct window_slot){frame, stamp, false};
    }
    for (uint32_t i = ACK_EVERY - 1 - first % ACK_EVERY; i < count; i += ACK_EVERY)
        frames[i]->header->kind_and_flags = kind | FRAME_WANTS_ACK;
    channel->send.next = sequence;
    channel->send.next_stamp = stamp;
}

static ALWAYS_INLINE enum channel_offer stage_run(const struct flow *flow,
                                                  const struct slice_run *run, uint32_t count)
{
    struct channel *channel = flow->channel;
    struct endpoint *endpoint = channel->endpoint;
    struct channel_sender *send = &channel->send;
    struct port *port = flow->port;
    struct frame **frames = port->staged + port->staged_count;
    uint32_t stored = endpoint->transport->carries_payload && !run->frames ? run->bytes : 0;

    if (send->next + count - send->received > send->sent.capacity &&
        !window_reserve(&endpoint->buffers, &send->sent, send->received, send->next + count)) {
        endpoint_fail_no_memory(endpoint);
        return OFFER_NOTHING;
    }
    /* One hold goes to the transport, and one stays with the window. */
    if (run->frames) {
        take_frames(endpoint, run->frames, frames, count);
    } else {
        uint32_t allocated = transport_allocate_held(endpoint->transport, stored, frames, count);

        count = MIN(count, allocated);
    }
    if (!count)
        return OFFER_NO_BUFFER;
    if (send->next == send->consumed)
        start_probe_timer(channel);
    write_headers(flow, run, frames, count);
    for (size_t i = 0; stored && i < count; i++)
        memcpy(frame_payload(frames[i]), (const char *)run->payload + i * stored, stored);
    /* Slices that asked for no ack must never hold the whole budget. */
    if ((run->is_last && count == run->count) || count >= budget_left(channel, 2))
        frames[count - 1]->header->kind_and_flags |= FRAME_WANTS_ACK;
    endpoint->in_flight += count;
    endpoint->in_flight_relayed += send->is_relayed ? count : 0;
    port->staged_count += count;
    link_take(&port->link, endpoint->now, count * wire_bytes(WIRE_HEADER_BYTES + run->bytes));
    endpoint->user.taken(send->user, count);
    return OFFER_FRAME;
}

/* A probe that overtook data would have it resent. */
static bool should_offer_loans(const struct channel *channel, const struct slice_run *run)
{
    const struct channel_sender *send = &channel->send;

    return channel->endpoint->transport->memory.inode && !send->has_probed && !send->is_relayed &&
           run->bytes >= LENT_PAYLOAD_MIN &&
           (channel->endpoint->frames_keep_order || send->received == send->next);
}

static RARELY_CALLED enum channel_offer stage_offered(const struct flow *flow,
                                                      const struct slice_run *run, uint32_t most)
{
    struct channel *channel = flow->channel;
    struct channel_sender *send = &channel->send;
    uint32_t budget = budget_left(channel, 1);

    if (should_offer_loans(channel, run))
        return stage_probe(flow);
    if (!budget) {
        if (!send->awaits_budget)
            STAILQ_INSERT_TAIL(&channel->endpoint->awaiting_budget, channel, send.budget_turn);
        send->awaits_budget = channel->flow.port->awaits_budget = true;
        return OFFER_NOTHING;
    }
    if (most == 1 || run->count == 1)
        return stage_run(flow, run, 1);
    most = MIN(MIN(most, run->count), MIN(budget, send->limit - (send->next - send->consumed)));
    return stage_run(flow, run, most);
}

enum channel_offer channel_stage(struct flow *flow, uint32_t most)
{
    struct endpoint *endpoint = flow->channel->endpoint;
    struct channel_sender *send = &flow->channel->send;
    struct slice_run run;

    if (endpoint->failure)
        return OFFER_NOTHING;
    if (send->lost_count)
        return stage_resend(flow);
    if (send->probe_wanted)
        return stage_probe(flow);
    if (send->next - send->consumed >= send->limit || !endpoint->user.offer(send->user, &run))
        return OFFER_NOTHING;
    return stage_offered(flow, &run, most);
}

/* Lets go of the slices from @p first up to @p end, which have arrived. */
static void forget_slices(struct channel *channel, uint32_t first, uint32_t end)
{
    struct endpoint *endpoint = channel->endpoint;
    struct channel_sender *send = &channel->send;
    const struct window sent = send->sent;

    while (first != end) {
        struct frame *frames[TRANSPORT_BURST];
        uint32_t burst_end = first + MIN(end - first, TRANSPORT_BURST);
        uint32_t count = 0;
        uint32_t lost = 0;

        for (; first != burst_end; first++) {
            struct window_slot *slot = window_at(&sent, first);

            if (slot->frame)
                frames[count++] = slot->frame;
            lost += slot->is_lost;
            *slot = (struct window_slot){0};
        }
        transport_release_many(endpoint->transport, frames, count);
        send->lost_count -= lost;
        endpoint->in_flight -= count;
        endpoint->in_flight_relayed -= send->is_relayed ? count : 0;
    }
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
            forget_slices(channel, send->received + i, send->received + i + 1);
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
        channel->send.awaits_budget = channel->flow.port->awaits_budget = false;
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

    send->lends =
        frame->header->ack.lender && frame->header->ack.lender == endpoint->transport->memory.inode;
    /* Stale, or about slices that were never sent. */
    if (send->next == send->consumed || sequence_lead(received, send->received) < 0 ||
        sequence_lead(received, send->next) > 0 || sequence_lead(consumed, received) > 0)
        return;
    forget_slices(channel, send->received, received);
    send->received = received;
    find_losses(channel, frame);

    bool has_credit = sequence_lead(consumed, send->consumed) > 0;

    /* Answers alone are not enough: a path may pass probes and lose every full frame. */
    if (endpoint->in_flight < in_flight || send->received == send->next)
        send->heard_at = endpoint->now;
    if (endpoint->in_flight < in_flight || has_credit) {
        endpoint_note_progress(endpoint);
        restart_probe_timer(channel, send->ack_timeout_ns);
        share_freed_budget(endpoint);
    }
    if (has_credit)
        send->consumed = consumed;
    if (has_credit || send->lost_count)
        channel_wake_sender(channel);
    if (send->consumed == send->next) {
        endpoint->probe_timers[send->probe_timer] = (struct probe_timer){TIME_NEVER};
        send->probe_wanted = false;
        endpoint->user.drained(send->user);
    }
}

void channels_probe(struct endpoint *endpoint)
{
    endpoint->probe_at = TIME_NEVER;
    if (endpoint->failure || endpoint->liveness.goodbye == GOODBYE_SAID)
        return;
    for (uint32_t i = endpoint->probe_timer_count; i-- > 0;) {
        const struct probe_timer timer = endpoint->probe_timers[i];

        if (timer.at > endpoint->now) {
            endpoint->probe_at = MIN(endpoint->probe_at, timer.at);
            continue;
        }

        struct channel *channel = timer.channel;
        struct channel_sender *send = &channel->send;

        liveness_check_channel(endpoint, channel);
        send->probe_wanted = true;
        channel_wake_sender(channel);
        restart_probe_timer(channel, MIN(2 * send->probe_interval_ns,
                                         MAX(send->ack_timeout_ns, PROBE_INTERVAL_MAX_NS)));
    }
    /* Each look reads every timer, so those due at about one time share a look. */
    endpoint->probe_at =
        MAX(endpoint->probe_at, endpoint->now + endpoint->transport->response_slack_ns / 4);
}

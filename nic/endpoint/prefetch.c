/*
 * Loading a rank's state before it is needed. A miss of the cache takes as long as a whole frame
 * does, but many misses at once take little longer than one.
 */
#include "nic/endpoint/endpoint_state.h"

#include "base/prefetch.h"

/* With so many, a poll is likely to use few of them. */
#define MANY_CHANNELS 32U

static void prefetch_sending(const struct endpoint *endpoint)
{
    for (uint32_t i = 0; i < endpoint->probe_timer_count; i++) {
        const struct channel *channel = endpoint->probe_timers[i].channel;

        if (!channel)
            continue;
        prefetch_line(window_at(&channel->send.sent, channel->send.next));
        prefetch_line(channel->flow.port->staged);
    }
}

void endpoint_prefetch(const struct endpoint *endpoint, enum prefetch_stage stage)
{
    if (stage == PREFETCH_RANK)
        prefetch_bytes(endpoint, offsetof(struct endpoint, liveness.neighbours));
    if (stage == PREFETCH_RANK || !endpoint->channels.count ||
        endpoint->channels.count >= MANY_CHANNELS)
        return;
    if (stage == PREFETCH_CHANNELS) {
        arena_prefetch(&endpoint->arena);
        prefetch_bytes(endpoint->channels.slots,
                       (endpoint->channels.capacity + 3) * sizeof(struct map_slot));
        prefetch_bytes(endpoint->probe_timers, (size_t)2 * CACHE_LINE_BYTES);
    } else if (stage == PREFETCH_NEXT_STEPS) {
        prefetch_sending(endpoint);
    }
}

static inline void prefetch_channel(const struct endpoint *endpoint, const struct channel *channel)
{
    prefetch_bytes(channel, sizeof(*channel));
    prefetch_bytes(channel + 1, endpoint->user.channel_bytes);
}

static inline bool is_relayed(const struct expected_frame *arrival)
{
    return arrival->frame->header->destination != arrival->endpoint->config.rank;
}

static void prefetch_slot(const struct expected_frame *arrival)
{
    const struct frame_header *header = arrival->frame->header;

    if (is_relayed(arrival))
        map_prefetch(&arrival->endpoint->relay_flows, relay_flow_key(header));
    else
        map_prefetch(&arrival->endpoint->channels, key_of_channel(header));
}

static void prefetch_flow(struct expected_frame *arrival)
{
    const struct frame_header *header = arrival->frame->header;

    if (is_relayed(arrival)) {
        arrival->flow = map_get(&arrival->endpoint->relay_flows, relay_flow_key(header));
        if (arrival->flow)
            prefetch_line(arrival->flow);
        return;
    }
    arrival->flow = map_get(&arrival->endpoint->channels, key_of_channel(header));
    if (arrival->flow)
        prefetch_channel(arrival->endpoint, arrival->flow);
}

static void prefetch_use(const struct expected_frame *arrival)
{
    const struct flow *flow = arrival->flow;
    const struct channel *channel = flow->channel;

    if (!channel) {
        if (flow->relayed.first)
            prefetch_line(flow->relayed.last);
    } else if (frame_kind(arrival->frame) == FRAME_DATA) {
        if (channel->receive.user)
            arrival->endpoint->user.prefetch(channel->receive.user);
    } else if (channel->send.sent.slots) {
        prefetch_line(window_at(&channel->send.sent, channel->send.received));
        prefetch_line(window_at(&channel->send.sent, channel->send.received + ACK_EVERY / 2));
    }
}

void endpoints_prefetch_arrivals(struct expected_frame *arrivals, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        prefetch_slot(&arrivals[i]);
    for (uint32_t i = 0; i < count; i++)
        prefetch_flow(&arrivals[i]);
    for (uint32_t i = 0; i < count; i++)
        if (arrivals[i].flow)
            prefetch_use(&arrivals[i]);
}

/* Each flow is loaded first, then its frame or channel, and then its step. */
void port_prefetch_turns(const struct endpoint *endpoint, const struct port *port)
{
    const struct flow *flow = *port_turn(port, TURNS_PREFETCHED / 2);
    const struct channel *channel = (*port_turn(port, 1))->channel;

    prefetch_line(*port_turn(port, TURNS_PREFETCHED));
    if (flow->channel)
        prefetch_channel(endpoint, flow->channel);
    else if (flow->relayed.first)
        prefetch_line(flow->relayed.first);
    if (channel && channel->send.user && channel->send.sent.slots) {
        endpoint->user.prefetch(channel->send.user);
        prefetch_line(window_at(&channel->send.sent, channel->send.next));
    }
}

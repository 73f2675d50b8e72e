#include "nic/endpoint/endpoint_state.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "fabric/graph/calendar.h"

struct fabric_summary fabric_summarise(const struct fabric *fabric)
{
    struct fabric_summary summary = {fabric_digest(fabric), RATE_UNLIMITED, 0};

    for (uint32_t i = 0; i < fabric->circuit_count; i++) {
        summary.lowest_rate_bps = MIN(summary.lowest_rate_bps, fabric->circuits[i].rate_bps);
        summary.highest_latency_ns =
            MAX(summary.highest_latency_ns, fabric->circuits[i].latency_ns);
    }
    return summary;
}

void endpoint_set_pace(struct endpoint *endpoint, struct pace pace)
{
    const struct fabric *fabric = endpoint->fabric;
    uint32_t rank = endpoint->config.rank;

    endpoint->config.pace = pace;
    for (uint32_t i = fabric->first_out[rank]; i < fabric->first_out[rank + 1]; i++) {
        const struct circuit *circuit = &fabric->circuits[i];
        /* An optical switch has this host's queues, and paces them. */
        uint64_t rate_bps =
            fabric_is_optical_circuit(fabric, circuit) ? RATE_UNLIMITED : circuit->rate_bps;

        link_configure(&endpoint->ports[circuit->from.port].link, rate_bps, circuit->latency_ns,
                       fabric->settings.mtu, pace);
    }
    for (size_t i = 0; i < endpoint->channels.capacity; i++) {
        struct channel *channel = endpoint->channels.slots[i].value;

        if (channel)
            channel->send.limit = 0;
    }
    liveness_set_timers(endpoint);
}

struct pace endpoint_pace(const struct endpoint *endpoint)
{
    return endpoint->config.pace;
}

bool fabric_keeps_order(const struct fabric *fabric)
{
    return !fabric->switches || (fabric->settings.ecmp == ECMP_BY_FLOW &&
                                 fabric_paths(fabric) == 1 && !fabric_calendar(fabric));
}

struct endpoint *endpoint_create(const struct endpoint_config *config,
                                 const struct endpoint_user *user, int64_t now)
{
    const struct fabric *fabric = routes_fabric(config->routes);
    uint32_t degree = fabric->settings.degree;
    struct endpoint *endpoint = ARRAY_NEW_ALIGNED(struct endpoint, 1);

    if (!endpoint)
        return NULL;

    struct port *ports = ARENA_NEW(&endpoint->arena, struct port, degree);
    struct frame **staged =
        ARENA_NEW(&endpoint->buffers, struct frame *, (size_t)degree * TRANSPORT_BURST);

    endpoint->config = *config;
    endpoint->user = *user;
    endpoint->fabric = fabric;
    endpoint->transport = config->transport;
    endpoint->now = now;
    endpoint->ports = staged ? ports : NULL;
    endpoint->probe_at = TIME_NEVER;
    endpoint->routes = config->routes;
    endpoint->frames_keep_order = fabric_keeps_order(fabric);
    endpoint->relay_budget = RELAY_FRAMES_MAX / fabric->hosts;
    STAILQ_INIT(&endpoint->awaiting_budget);
    for (uint32_t i = 0; endpoint->ports && i < degree; i++) {
        ports[i].number = i;
        ports[i].staged = staged + (size_t)i * TRANSPORT_BURST;
    }
    if (!endpoint->ports || !liveness_start(endpoint)) {
        endpoint_free(endpoint);
        return NULL;
    }
    endpoint_set_pace(endpoint, config->pace);
    return endpoint;
}

static void free_channel(void *value)
{
    struct channel *channel = value;

    for (uint32_t i = channel->send.received; i != channel->send.next; i++) {
        struct frame *frame = window_at(&channel->send.sent, i)->frame;

        if (!frame)
            continue;
        lending_take_back(frame);
        endpoint_release(channel->endpoint, frame);
    }
    for (uint32_t i = 0; i < channel->receive.early.capacity; i++)
        if (channel->receive.early.slots[i].frame)
            endpoint_release_kept(channel->endpoint, channel->receive.early.slots[i].frame);
    free(channel->other_ways);
}

void endpoint_free(struct endpoint *endpoint)
{
    if (!endpoint)
        return;
    for (uint32_t i = 0; endpoint->ports && i < endpoint->fabric->settings.degree; i++)
        port_clear(endpoint, &endpoint->ports[i]);
    map_clear(&endpoint->channels, free_channel);
    map_clear(&endpoint->relay_flows, NULL);
    free(endpoint->liveness.neighbours);
    free(endpoint->liveness.serials);
    damage_free(endpoint->told_damage);
    free(endpoint->probe_timers);
    arena_free(&endpoint->arena);
    arena_free(&endpoint->buffers);
    free(endpoint);
}

int64_t endpoint_progressed_at(const struct endpoint *endpoint)
{
    return endpoint->progress_at;
}

size_t endpoint_flow_count(const struct endpoint *endpoint)
{
    return endpoint->channels.count + endpoint->relay_flows.count;
}

bool endpoint_has_relayed(const struct endpoint *endpoint)
{
    return endpoint->relay_flows.count > 0;
}

struct endpoint_counters endpoint_take_counters(struct endpoint *endpoint)
{
    struct endpoint_counters counters = endpoint->counters;

    for (uint32_t i = 0; i < endpoint->fabric->settings.degree; i++) {
        counters.starved_ns = MAX(counters.starved_ns, endpoint->ports[i].starved_ns);
        counters.held_ns = MAX(counters.held_ns, endpoint->ports[i].held_ns);
        endpoint->ports[i].starved_ns = endpoint->ports[i].held_ns = 0;
    }
    if (fabric_calendar(endpoint->fabric) &&
        changing_fabric_frames(endpoint->fabric) <= endpoint->transport->send_budget)
        counters.held_ns = 0;
    endpoint->counters = (struct endpoint_counters){0};
    return counters;
}

struct port *endpoint_route(struct endpoint *endpoint, struct route_key key)
{
    uint32_t circuit = routes_next(endpoint->routes, endpoint->config.rank, key);

    return circuit == NO_CIRCUIT
               ? NULL
               : &endpoint->ports[routes_fabric(endpoint->routes)->circuits[circuit].from.port];
}

void endpoint_address(const struct endpoint *endpoint, struct frame_header *header, uint32_t peer,
                      uint32_t lane, const struct port *port)
{
    const struct fabric *fabric = endpoint->fabric;
    struct route_key key = {endpoint->config.rank, peer, lane};

    *header = (struct frame_header){
        .ethertype = {WIRE_ETHERTYPE >> 8, WIRE_ETHERTYPE & 0xff},
        .lane = (uint8_t)lane,
        .source = (uint16_t)key.source,
        .destination = (uint16_t)peer,
        .job = fabric->job.id,
    };
    wire_address(fabric_job_port(fabric, routes_address(endpoint->routes, key.source, key)),
                 header->to_address);
    wire_address(fabric_job_port(fabric, (struct port_ref){key.source, port->number}),
                 header->from_address);
}

static RARELY_CALLED struct channel *open_channel(struct endpoint *endpoint, uint32_t peer,
                                                  uint32_t context, uint32_t lane)
{
    /* By the whole fabric, since a channel that is cut off waits for a repair. */
    uint32_t circuit = routes_next(endpoint->config.routes, endpoint->config.rank,
                                   (struct route_key){endpoint->config.rank, peer, lane});

    if (circuit == NO_CIRCUIT) {
        endpoint_fail(endpoint, -EIO, "rank %u has no route to rank %u", endpoint->config.rank,
                      peer);
        return NULL;
    }

    struct channel *channel =
        arena_take(&endpoint->arena, sizeof(*channel) + endpoint->user.channel_bytes);

    if (!channel ||
        !ARRAY_RESERVE(endpoint->probe_timers, endpoint->probe_timer_capacity,
                       2 * (endpoint->channels.count + 1)) ||
        !map_put(&endpoint->channels, channel_key(peer, context, lane), channel)) {
        endpoint_fail_no_memory(endpoint);
        return NULL;
    }
    channel->endpoint = endpoint;
    channel->flow =
        (struct flow){.port = &endpoint->ports[endpoint->fabric->circuits[circuit].from.port],
                      .channel = channel};
    endpoint_address(endpoint, &channel->header, peer, lane, channel->flow.port);
    channel->header.context = (uint16_t)context;
    if (endpoint->damage)
        channel_route(channel);
    return channel;
}

struct channel *endpoint_channel(struct endpoint *endpoint, uint32_t peer, uint32_t context,
                                 uint32_t lane)
{
    struct channel *channel = map_get(&endpoint->channels, channel_key(peer, context, lane));

    return channel ? channel : open_channel(endpoint, peer, context, lane);
}

void *channel_state(struct channel *channel)
{
    return channel + 1;
}

void **channel_sender(struct channel *channel)
{
    return &channel->send.user;
}

void **channel_receiver(struct channel *channel)
{
    return &channel->receive.user;
}

struct frame *endpoint_control_frame(struct endpoint *endpoint, const struct frame_header *header,
                                     unsigned kind_and_flags, uint32_t payload_bytes)
{
    struct frame *frame = endpoint->transport->ops->allocate(endpoint->transport, payload_bytes);

    if (!frame)
        return NULL;
    *frame->header = *header;
    frame->header->kind_and_flags = (uint8_t)kind_and_flags;
    frame->header->payload_bytes = (uint16_t)payload_bytes;
    frame->length = WIRE_HEADER_BYTES + payload_bytes;
    return frame;
}

/* The payload that is really there. */
static uint32_t stored_payload(const struct endpoint *endpoint, const struct frame *frame)
{
    bool is_stored = endpoint->transport->carries_payload || frame_kind(frame) != FRAME_DATA;

    return is_stored ? frame->header->payload_bytes : 0;
}

struct frame *endpoint_copy_frame(struct endpoint *endpoint, const struct frame *frame)
{
    uint32_t payload = stored_payload(endpoint, frame);
    struct frame *copy = endpoint->transport->ops->allocate(endpoint->transport, payload);

    if (copy) {
        memcpy(copy->header, frame->header, WIRE_HEADER_BYTES + payload);
        copy->length = frame->length;
    }
    return copy;
}

static RARELY_CALLED struct frame *move_to_heap(struct endpoint *endpoint, struct frame *frame)
{
    size_t bytes = WIRE_HEADER_BYTES + stored_payload(endpoint, frame);
    struct frame *copy = malloc(sizeof(*copy) + bytes);

    if (copy)
        *copy = (struct frame){.header = memcpy(copy + 1, frame->header, bytes),
                               .length = frame->length,
                               .on_heap = true};
    endpoint_release(endpoint, frame);
    return copy;
}

struct frame *endpoint_keep(struct endpoint *endpoint, struct frame *frame)
{
    if (frame->is_lent)
        lending_copy_payload(endpoint, frame);
    if (endpoint->kept >= TRANSPORT_KEPT_MAX && !endpoint->transport->has_endless_buffers)
        return move_to_heap(endpoint, frame);
    endpoint->kept++;
    return frame;
}

struct frame *endpoint_adopt(struct endpoint *endpoint, struct frame *frame)
{
    /* Frames that wait longer than that are out of the cache anyway. */
    if (endpoint->kept >= TRANSPORT_KEPT_MAX / 2)
        return NULL;
    if (endpoint->transport->can_resend_received && !frame->on_heap && !frame->is_lent)
        endpoint->transport->ops->hold(frame);
    else
        frame = endpoint->transport->ops->allocate(endpoint->transport,
                                                   stored_payload(endpoint, frame));
    endpoint->kept += frame != NULL;
    return frame;
}

void endpoint_release_kept(struct endpoint *endpoint, struct frame *frame)
{
    if (frame->on_heap) {
        free(frame);
        return;
    }
    endpoint->kept--;
    endpoint_release(endpoint, frame);
}

static RARELY_CALLED struct flow *open_relay_flow(struct endpoint *endpoint,
                                                  const struct frame_header *header)
{
    struct flow routed = {.way = header->kind_and_flags >> FRAME_WAY_SHIFT,
                          .key = {header->source, header->destination, header->lane}};
    struct flow *flow =
        relay_flow_route(endpoint, &routed) ? ARENA_NEW(&endpoint->arena, struct flow, 1) : NULL;

    if (!flow || !map_put(&endpoint->relay_flows, relay_flow_key(header), flow))
        return NULL;
    *flow = routed;
    return flow;
}

/* A relay always reads, whatever its output is doing: one that stopped would deadlock a ring. */
static void relay(struct endpoint *endpoint, struct frame *frame)
{
    struct flow *flow = map_get(&endpoint->relay_flows, relay_flow_key(frame->header));

    if (!flow)
        flow = open_relay_flow(endpoint, frame->header);
    if (!flow || endpoint->relay_backlog >= RELAY_FRAMES_MAX) {
        endpoint->counters.dropped_relay_full++;
        endpoint_release(endpoint, frame);
        return;
    }
    if (frame->header->lane >= LANE_FIRST_LEG)
        memcpy(frame->header->to_address, flow->to_address, sizeof(flow->to_address));
    /* A probe keeps its place behind the data that it asks about. */
    if (frame_kind(frame) > FRAME_PROBE) {
        port_send_urgent(endpoint, flow->port, frame);
        return;
    }
    frame = endpoint_keep(endpoint, frame);
    if (!frame) {
        endpoint->counters.dropped_relay_full++;
        return;
    }
    endpoint->relay_backlog++;
    frame_queue_push(&flow->relayed, frame);
    if (!flow->is_queued)
        port_queue_flow(endpoint, flow);
}

/* Handles the first frame. Returns how many were passed on to something that will release them. */
static uint32_t dispatch(struct endpoint *endpoint, struct frame *const *frames, uint32_t count)
{
    struct frame *frame = frames[0];
    const struct frame_header *header = frame->header;
    uint32_t rank = endpoint->config.rank;

    if (!frame_is_well_formed(frame)) {
        endpoint->counters.dropped_foreign++;
        return 0;
    }
    enum frame_kind kind = frame_kind(frame);

    if (kind == FRAME_CUTS) {
        endpoint_on_cuts(endpoint, frame);
        return 0;
    }
    if (header->job != endpoint->fabric->job.id || header->source == rank ||
        MAX(header->source, header->destination) >= endpoint->fabric->hosts) {
        endpoint->counters.dropped_foreign++;
        if (kind == FRAME_HEARTBEAT)
            liveness_on_foreign_heartbeat(endpoint, frame);
        return 0;
    }
    if (kind >= FRAME_HEARTBEAT) {
        liveness_on_frame(endpoint, frame);
    } else if (endpoint->failure || endpoint->liveness.goodbye == GOODBYE_SAID) {
        return 0;
    }
    if (header->destination != rank) {
        /* Ranks that disagree on the fabric could pass a frame round for ever. */
        if (endpoint->failure == -EPROTO)
            return 0;
        relay(endpoint, frame);
        return 1;
    }
    struct channel *channel =
        kind < FRAME_HEARTBEAT
            ? endpoint_channel(endpoint, header->source, header->context, header->lane)
            : NULL;

    if (!channel)
        return 0;
    if (kind == FRAME_DATA)
        return channel_on_data(channel, frames, count);
    if (kind == FRAME_ACK)
        channel_on_ack(channel, frame);
    else
        channel_on_probe(channel, frame);
    return 0;
}

int64_t endpoint_poll(struct endpoint *endpoint, int64_t now)
{
    struct frame *frames[TRANSPORT_BURST];
    uint32_t count = endpoint->transport->ops->receive(endpoint->transport, frames);
    bool is_late = now - endpoint->liveness.beat_at > endpoint->liveness.interval_ns;

    endpoint->now = now;
    if (is_late)
        liveness_on_late_poll(endpoint);
    if (endpoint->transport->memory.inode)
        lending_find_payloads(endpoint, frames, count);
    for (uint32_t i = 0; i < count;) {
        uint32_t passed_on = dispatch(endpoint, frames + i, count - i);

        if (!passed_on)
            endpoint_release(endpoint, frames[i]);
        i += MAX(passed_on, 1);
    }
    /* Nobody is judged silent while their frames may be waiting to be read. */
    if (count < TRANSPORT_BURST || is_late) {
        if (now >= endpoint->liveness.beat_at)
            liveness_beat(endpoint);
        if (now >= endpoint->probe_at)
            channels_probe(endpoint);
    }
    if (endpoint->woken)
        channels_consume_woken(endpoint);
    if (endpoint->to_ack)
        channels_send_acks(endpoint);

    int64_t next = endpoint->busy_ports ? ports_transmit(endpoint) : TIME_NEVER;

    if (count == TRANSPORT_BURST || endpoint->woken)
        return now;
    return MIN(next, MIN(endpoint->probe_at, endpoint->liveness.beat_at));
}

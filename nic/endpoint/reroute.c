/* Going round cut circuits. The panel tells every rank of them, and all choose alike. */
#include "nic/endpoint/endpoint_state.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"

/* A flow with no way left stays where it is, and what it sends is lost until a repair. */
static void move_flow(struct endpoint *endpoint, struct flow *flow, struct port *port)
{
    bool was_queued = flow->is_queued;

    port_unqueue_flow(flow);
    flow->port = port ? port : flow->port;
    if (was_queued)
        port_queue_flow(endpoint, flow);
}

static void drop_other_ways(struct channel *channel)
{
    for (uint32_t i = 0; i < channel->other_way_count; i++)
        port_unqueue_flow(&channel->other_ways[i]);
    channel->other_way_count = 0;
}

bool channel_route(struct channel *channel)
{
    struct endpoint *endpoint = channel->endpoint;
    const struct damage *damage = endpoint->damage;
    struct frame_header *header = &channel->header;
    struct route_key key = {header->source, header->destination, header->lane};
    uint16_t context = header->context;

    drop_other_ways(channel);
    channel->is_diverted = damage && damage_meets(damage, endpoint->config.routes, key);

    uint32_t ways = channel->is_diverted ? damage_ways(damage, key) : 0;

    if (ways > 1 && !channel->other_ways)
        channel->other_ways = ARRAY_NEW(struct flow, DAMAGE_WAYS_MAX - 1);
    for (uint32_t way = 2; way <= ways && channel->other_ways; way++)
        channel->other_ways[channel->other_way_count++] =
            (struct flow){.port = endpoint_route(endpoint, damage_way_key(damage, key, way)),
                          .way = (uint8_t)way,
                          .channel = channel};
    channel->flow.way = ways > 0;
    move_flow(endpoint, &channel->flow,
              endpoint_route(endpoint, damage_way_key(damage, key, channel->flow.way)));
    if (!channel->flow.port)
        return false;
    endpoint_address(endpoint, header, key.destination, key.lane, channel->flow.port);
    header->context = context;
    return true;
}

/* Frames that were sent by the old routes may be off their pinned path. They take the cheapest. */
bool relay_flow_route(struct endpoint *endpoint, struct flow *flow)
{
    struct route_key key = damage_way_key(endpoint->damage, flow->key, flow->way);
    struct port *port = endpoint_route(endpoint, key);

    if (!port) {
        key.lane = 0;
        port = endpoint_route(endpoint, key);
    }
    move_flow(endpoint, flow, port);
    wire_address(fabric_job_port(endpoint->fabric,
                                 routes_address(endpoint->routes, endpoint->config.rank, key)),
                 flow->to_address);
    return flow->port;
}

void endpoint_reroute(struct endpoint *endpoint, const struct damage *damage, int64_t now)
{
    endpoint->now = now;
    endpoint->damage = damage;
    endpoint->routes = damage ? damage->routes : endpoint->config.routes;
    endpoint->frames_keep_order = !damage && fabric_keeps_order(endpoint->fabric);
    for (size_t i = 0; i < endpoint->relay_flows.capacity; i++)
        if (endpoint->relay_flows.slots[i].value)
            relay_flow_route(endpoint, endpoint->relay_flows.slots[i].value);
    for (size_t i = 0; i < endpoint->channels.capacity; i++) {
        struct channel *channel = endpoint->channels.slots[i].value;
        bool was_diverted = channel && channel->is_diverted;

        if (!channel || !channel_route(channel))
            continue;
        channel_resize_window(channel);
        if (!was_diverted && !channel->is_diverted)
            continue;
        /* Its slices and its acks may have been lost. */
        channel_resend_all(channel);
        channel_want_ack(channel);
    }
    liveness_reroute(endpoint);
}

/* A shard knows the panel's names for its hosts' ports only. */
static bool is_named(const struct fabric *fabric, const struct circuit *circuit,
                     struct wire_cut cut)
{
    bool by_receiver = fabric->job.ports && fabric_is_switch(fabric, circuit->from.node);
    struct port_ref end = by_receiver ? circuit->to : circuit->from;

    if (!fabric_is_switch(fabric, end.node))
        end = fabric_job_port(fabric, end);
    else if (by_receiver)
        return false;
    return port_equal(end, by_receiver ? (struct port_ref){cut.to_node, cut.to_port}
                                       : (struct port_ref){cut.from_node, cut.from_port});
}

static bool differs(const struct endpoint *endpoint, const struct damage *damage)
{
    const struct damage *known = endpoint->told_damage;

    return known && damage
               ? memcmp(known->is_cut, damage->is_cut, endpoint->fabric->circuit_count) != 0
               : known != damage;
}

void endpoint_on_cuts(struct endpoint *endpoint, const struct frame *notice)
{
    const struct fabric *fabric = endpoint->fabric;
    const char *cuts = frame_payload(notice);

    if (notice->header->cuts.serial <= endpoint->cuts_serial)
        return;

    bool *is_cut = ARRAY_NEW(bool, fabric->circuit_count);
    struct damage *damage = NULL;
    struct wire_cut cut;

    for (size_t at = 0; is_cut && at + sizeof(cut) <= notice->header->payload_bytes;
         at += sizeof(cut)) {
        memcpy(&cut, cuts + at, sizeof(cut));
        for (uint32_t i = 0; i < fabric->circuit_count; i++)
            is_cut[i] |= is_named(fabric, &fabric->circuits[i], cut);
    }
    /* Without memory, the notice will come again. */
    if (is_cut && damage_create(fabric, is_cut, &damage)) {
        endpoint->cuts_serial = notice->header->cuts.serial;
        if (differs(endpoint, damage)) {
            struct damage *old = endpoint->told_damage;

            endpoint->told_damage = damage;
            endpoint_reroute(endpoint, damage, endpoint->now);
            damage = old;
        }
    }
    damage_free(damage);
    free(is_cut);
}

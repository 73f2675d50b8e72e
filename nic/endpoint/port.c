/* What leaves each of a rank's ports, and when: urgent frames first, then flows in turn. */
#include "nic/endpoint/endpoint_state.h"

#include <string.h>

#define TURNS_MIN 8U

static void mark_busy(struct endpoint *endpoint, struct port *port)
{
    if (port->is_busy)
        return;
    port->is_busy = true;
    port->next_busy = endpoint->busy_ports;
    endpoint->busy_ports = port;
}

void port_send_urgent(struct endpoint *endpoint, struct port *port, struct frame *frame)
{
    frame_queue_push(&port->urgent, frame);
    mark_busy(endpoint, port);
}

static void add_turn(struct endpoint *endpoint, struct flow *flow)
{
    struct port *port = flow->port;

    flow->is_queued = true;
    endpoint->data_ports += !port->carries_data;
    port->carries_data = true;
    *port_turn(port, port->turn_count++) = flow;
    mark_busy(endpoint, port);
}

static RARELY_CALLED void grow_and_add_turn(struct endpoint *endpoint, struct flow *flow)
{
    struct port *port = flow->port;
    uint32_t capacity = MAX(2 * port->turn_capacity, TURNS_MIN);
    struct flow **turns = ARENA_NEW(&endpoint->arena, struct flow *, capacity);

    if (!turns) {
        endpoint_fail_no_memory(endpoint);
        return;
    }
    for (uint32_t i = 0; i < port->turn_count; i++)
        turns[i] = *port_turn(port, i);
    port->turns = turns;
    port->first_turn = 0;
    port->turn_capacity = capacity;
    add_turn(endpoint, flow);
}

void port_queue_flow(struct endpoint *endpoint, struct flow *flow)
{
    if (flow->is_queued)
        return;
    if (flow->port->turn_count == flow->port->turn_capacity)
        grow_and_add_turn(endpoint, flow);
    else
        add_turn(endpoint, flow);
}

void port_unqueue_flow(struct flow *flow)
{
    struct port *port = flow->port;
    uint32_t kept = 0;

    if (!flow->is_queued)
        return;
    flow->is_queued = false;
    for (uint32_t i = 0; i < port->turn_count; i++)
        if (*port_turn(port, i) != flow)
            *port_turn(port, kept++) = *port_turn(port, i);
    port->turn_count = kept;
}

static enum channel_offer stage_relayed(struct endpoint *endpoint, struct flow *flow)
{
    struct frame *first = flow->relayed.first;

    if (!first)
        return OFFER_NOTHING;

    struct frame *frame = first->on_heap ? endpoint_copy_frame(endpoint, first) : first;

    if (!frame)
        return OFFER_NO_BUFFER;
    frame_queue_pop(&flow->relayed);
    endpoint->relay_backlog--;
    if (first->on_heap)
        endpoint_release_kept(endpoint, first);
    else
        endpoint->kept--;
    port_stage(flow->port, frame, endpoint->now);
    return OFFER_FRAME;
}

/* A flow that has the port to itself takes all its turns at once. */
static uint32_t turn_frames(const struct port *port, int64_t now)
{
    if (port->turn_count > 1)
        return 1;
    return MIN(TRANSPORT_BURST - port->staged_count, link_room(&port->link, now));
}

/*
 * Urgent frames go first. Then flows take turns, a frame each, which shares a circuit as the
 * model's max-min fairness does. Returns false if the transport ran out of buffers.
 */
static bool fill(struct endpoint *endpoint, struct port *port)
{
    int64_t now = endpoint->now;

    while (port->staged_count < TRANSPORT_BURST && port->urgent.first)
        port_stage(port, frame_queue_pop(&port->urgent), now);
    while (port->staged_count < TRANSPORT_BURST && port->turn_count &&
           link_has_room(&port->link, now)) {
        struct flow *flow = *port_turn(port, 0);
        enum channel_offer offer = flow->channel ? channel_stage(flow, turn_frames(port, now))
                                                 : stage_relayed(endpoint, flow);

        if (offer == OFFER_NO_BUFFER)
            return false;
        if (offer == OFFER_FRAME) {
            if (port->dry_since) {
                port->starved_ns += now - port->dry_since;
                port->dry_since = 0;
            }
            if (port->turn_count == 1)
                continue;
        }
        port->first_turn++;
        flow->is_queued = offer == OFFER_FRAME;
        if (flow->is_queued)
            *port_turn(port, port->turn_count - 1) = flow;
        else
            port->turn_count--;
        if (port->turn_count > TURNS_PREFETCHED)
            port_prefetch_turns(endpoint, port);
    }
    return true;
}

/* Late, since whatever arrives before then tops the link up too. */
static int64_t refill_at(const struct endpoint *endpoint, const struct port *port)
{
    return endpoint->config.refills_when_dry ? port->link.free_at : link_refill_at(&port->link, 2);
}

/* Sends one burst. Returns when the port next has something to do. */
static RARELY_CALLED int64_t send_burst(struct endpoint *endpoint, struct port *port)
{
    struct transport *transport = endpoint->transport;
    int64_t now = endpoint->now;

    port->dry_since = port->is_paced && port->link.free_at < now ? port->link.free_at : 0;

    bool has_buffers = fill(endpoint, port);

    if (port->staged_count) {
        uint32_t sent =
            transport->ops->send(transport, port->number, port->staged, port->staged_count);

        port->staged_count -= sent;
        if (port->staged_count)
            memmove(port->staged, port->staged + sent, port->staged_count * sizeof(struct frame *));
    }
    /* A packet switch that pushes back is the fabric's own doing. */
    bool is_refused = port->staged_count && !endpoint->fabric->switches;

    port->held_since = port->awaits_budget || !has_buffers || is_refused ? now : 0;
    endpoint->paced_ports -= port->is_paced;
    port->is_paced = false;
    /* Room in a full ring wakes nobody. */
    if (port->staged_count || !has_buffers)
        return now + MAX(transport->retry_ns, port->link.frame_ns);
    if (port->urgent.first)
        return now;
    if (!port->turn_count)
        return TIME_NEVER;
    if (link_has_room(&port->link, now))
        return now;
    endpoint->paced_ports++;
    port->is_paced = true;
    return refill_at(endpoint, port);
}

static int64_t transmit(struct endpoint *endpoint, struct port *port, int64_t now)
{
    if (port->held_since) {
        port->held_ns += MAX(now - MAX(port->held_since, port->link.free_at), 0);
        port->held_since = now;
    }
    if (port->is_paced && !port->urgent.first && !link_has_room(&port->link, now))
        return refill_at(endpoint, port);
    return send_burst(endpoint, port);
}

int64_t ports_transmit(struct endpoint *endpoint)
{
    struct port *port = endpoint->busy_ports;
    struct port *still_busy = NULL;
    int64_t now = endpoint->now;
    int64_t next = TIME_NEVER;

    /* Sending on one port may wake another, which then joins the list. */
    for (; port; port = endpoint->busy_ports) {
        endpoint->busy_ports = port->next_busy;

        int64_t when = transmit(endpoint, port, now);

        port->is_busy = when != TIME_NEVER;
        if (port->is_busy) {
            port->next_busy = still_busy;
            still_busy = port;
            next = MIN(next, when);
        }
    }
    endpoint->busy_ports = still_busy;
    return next;
}

bool endpoint_is_paced(const struct endpoint *endpoint)
{
    return endpoint->paced_ports > 0;
}

bool endpoint_is_backlogged(const struct endpoint *endpoint)
{
    return endpoint->paced_ports && endpoint->paced_ports == endpoint->data_ports;
}

void port_clear(struct endpoint *endpoint, struct port *port)
{
    struct frame *frame;

    while (port->staged_count)
        endpoint_release(endpoint, port->staged[--port->staged_count]);
    while ((frame = frame_queue_pop(&port->urgent)))
        endpoint_release(endpoint, frame);
    for (uint32_t i = 0; i < port->turn_count; i++)
        while ((frame = frame_queue_pop(&(*port_turn(port, i))->relayed)))
            endpoint_release_kept(endpoint, frame);
}

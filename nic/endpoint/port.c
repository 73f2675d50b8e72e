/* What leaves each of a rank's ports, and when: urgent frames first, then flows in turn. */
#include "nic/endpoint/endpoint_state.h"

#include <string.h>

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

void port_queue_flow(struct endpoint *endpoint, struct flow *flow)
{
    if (flow->is_queued)
        return;
    flow->is_queued = true;
    endpoint->data_ports += !flow->port->carries_data;
    flow->port->carries_data = true;
    STAILQ_INSERT_TAIL(&flow->port->flows, flow, turn);
    mark_busy(endpoint, flow->port);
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
static uint32_t turn_frames(const struct port *port, const struct flow *flow, int64_t now)
{
    if (STAILQ_NEXT(flow, turn))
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
    struct flow *flow;

    while (port->staged_count < TRANSPORT_BURST && port->urgent.first)
        port_stage(port, frame_queue_pop(&port->urgent), now);
    while (port->staged_count < TRANSPORT_BURST && (flow = STAILQ_FIRST(&port->flows)) &&
           link_has_room(&port->link, now)) {
        enum channel_offer offer = flow->channel ? channel_stage(flow, turn_frames(port, flow, now))
                                                 : stage_relayed(endpoint, flow);

        if (offer == OFFER_NO_BUFFER)
            return false;
        if (offer == OFFER_FRAME) {
            if (port->dry_since) {
                port->starved_ns += now - port->dry_since;
                port->dry_since = 0;
            }
            if (!STAILQ_NEXT(flow, turn))
                continue;
        }
        STAILQ_REMOVE_HEAD(&port->flows, turn);
        if (offer == OFFER_FRAME)
            STAILQ_INSERT_TAIL(&port->flows, flow, turn);
        else
            flow->is_queued = false;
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
    if (STAILQ_EMPTY(&port->flows))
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
    struct flow *flow;

    while (port->staged_count)
        endpoint_release(endpoint, port->staged[--port->staged_count]);
    while ((frame = frame_queue_pop(&port->urgent)))
        endpoint_release(endpoint, frame);
    STAILQ_FOREACH (flow, &port->flows, turn)
        while ((frame = frame_queue_pop(&flow->relayed)))
            endpoint_release_kept(endpoint, frame);
}

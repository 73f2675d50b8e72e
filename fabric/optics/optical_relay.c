/* Which host may take whose bytes: by two hops as in RotorLB, or by the slot's shortest paths. */
#include <math.h>
#include <string.h>

#include "fabric/optics/optical_state.h"

void optical_survey_cycle(struct optical_switch *optical)
{
    const struct calendar *calendar = optical->calendar;

    if (!optical->cycle_bytes)
        return;
    memset(optical->cycle_hops.is_known, 0, optical->hosts);
    memset(optical->cycle_bytes, 0, optical_pair(optical, optical->hosts, 0) * sizeof(double));
    for (uint32_t slot = calendar->slot_count; slot-- > 0;) {
        const struct fabric *wiring = calendar->slots[slot].wiring;

        for (uint32_t i = 0; i < wiring->circuit_count; i++) {
            struct port_ref from = wiring->circuits[i].from;
            struct port_ref to = wiring->circuits[i].to;
            size_t pair = optical_pair(optical, from.node, to.node);

            if (optical->ports[from.node * optical->degree + from.port].faults[0].is_cut ||
                optical->ports[to.node * optical->degree + to.port].faults[1].is_cut)
                continue;
            optical->first_slot[pair] = slot;
            optical->cycle_bytes[pair] += (double)calendar_usable_ns(calendar, slot, i) *
                                          (double)wiring->circuits[i].rate_bps / 8e9;
        }
    }
    optical->joins_all = true;
    for (uint32_t from = 0; from < optical->hosts; from++)
        for (uint32_t to = 0; to < optical->hosts; to++)
            optical->joins_all &=
                from == to || optical->cycle_bytes[optical_pair(optical, from, to)] > 0;
}

/* Lists the hosts with a circuit to @p host: one that is lit now, or at any time in the cycle. */
static uint32_t list_senders(const struct optical_switch *optical, uint32_t host, bool is_lit_now,
                             uint16_t *senders)
{
    uint32_t count = 0;

    for (uint32_t i = 0; is_lit_now && i < optical->degree; i++) {
        uint32_t feeder = optical->ports[host * optical->degree + i].fed_by;

        if (feeder != NO_PORT && optical->ports[feeder].lit_at <= optical->now)
            senders[count++] = (uint16_t)(feeder / optical->degree);
    }
    for (uint32_t other = 0; !is_lit_now && other < optical->hosts; other++)
        if (optical->cycle_bytes[optical_pair(optical, other, host)] > 0)
            senders[count++] = (uint16_t)other;
    return count;
}

static RARELY_CALLED void search(const struct optical_switch *optical, uint32_t destination,
                                 bool is_lit_now, uint16_t *hops)
{
    uint16_t senders[CALENDAR_HOSTS_MAX];
    uint16_t queue[CALENDAR_HOSTS_MAX];
    uint32_t count = 1;

    memset(hops, 0xff, optical->hosts * sizeof(*hops));
    queue[0] = (uint16_t)destination;
    hops[destination] = 0;
    for (uint32_t at = 0; at < count && count < optical->hosts; at++) {
        for (uint32_t i = list_senders(optical, queue[at], is_lit_now, senders); i-- > 0;) {
            if (hops[senders[i]] != NO_HOPS)
                continue;
            hops[senders[i]] = (uint16_t)(hops[queue[at]] + 1);
            queue[count++] = senders[i];
        }
    }
}

static const uint16_t *hops_to(struct optical_switch *optical, uint32_t destination,
                               bool is_lit_now)
{
    struct hop_table *table = is_lit_now ? &optical->lit_hops : &optical->cycle_hops;
    uint16_t *hops = &table->rows[optical_pair(optical, destination, 0)];

    if (!table->is_known[destination])
        search(optical, destination, is_lit_now, hops);
    table->is_known[destination] = true;
    return hops;
}

static bool has_sound_port(const struct optical_switch *optical, uint32_t host)
{
    for (uint32_t i = 0; i < optical->degree; i++)
        if (!optical->is_cut[host * optical->degree + i])
            return true;
    return false;
}

bool optical_reaches(struct optical_switch *optical, uint32_t source, uint32_t destination)
{
    if (!optical->cycle_bytes)
        return has_sound_port(optical, source) && has_sound_port(optical, destination);
    return optical->cycle_bytes[optical_pair(optical, source, destination)] > 0 ||
           hops_to(optical, destination, false)[source] != NO_HOPS;
}

void optical_note_if_stuck(struct optical_switch *optical)
{
    uint32_t hosts = optical->hosts;

    optical->is_stuck = optical->cut_sides > 0;
    for (uint32_t pair = 0; optical->is_stuck && pair < hosts * hosts; pair++)
        optical->is_stuck =
            !optical->backlog[pair] || !optical_reaches(optical, pair / hosts, pair % hosts);
}

/* A frame's way from a port into the peer's queue. */
static double hop_ns(const struct optical_switch *optical, const struct optical_port *port,
                     const struct optical_train *train)
{
    return (double)(port->latency_ns + optical->driver.relay_latency_ns) +
           train->frame_bytes * port->ns_per_byte;
}

/* What is left of a limit on the bytes that the port's peer holds. It says when that has grown. */
static double room_at_peer(struct optical_switch *optical, const struct optical_port *port,
                           double limit, uint64_t held)
{
    optical->by_host[port->peer].holds_up_others |= limit <= (double)held;
    return limit - (double)held;
}

/* A relay holds just enough to keep its ports busy, so that little is stranded by a change. */
static double shortest_path_room(struct optical_switch *optical, const struct optical_port *port,
                                 const struct optical_train *train, uint32_t hops)
{
    double hop = hop_ns(optical, port, train);
    double limit = hop / port->ns_per_byte + 2.0 * train->turn * train->frame_bytes;
    /* Where no circuit outlasts the slot, a frame sets out only if it can go all the way. */
    double spare_ns = optical->calendar->rule->stops_all
                          ? (double)(optical->slot_end - optical->now) - hops * hop
                          : INFINITY;
    size_t onward = optical_pair(optical, port->peer, train->destination);

    if (spare_ns < 0)
        return 0;
    return fmin(
        room_at_peer(optical, port, limit * optical->degree, optical->queues[onward].relayed_bytes),
        (spare_ns + 1) / port->ns_per_byte);
}

/*
 * The peer takes what it can pass on at its next visit to the destination. The host keeps what its
 * own next visit will carry, unless the peer's comes sooner.
 */
static double two_hop_room(struct optical_switch *optical, const struct optical_port *port,
                           const struct optical_train *train, size_t own)
{
    size_t onward = optical_pair(optical, port->peer, train->destination);
    uint32_t wait = optical_slots_until(optical, onward);
    double spare = (double)optical->backlog[own] - optical->cycle_bytes[own];
    /* A visit that has begun must have time for both queues, after the turn that is under way. */
    uint64_t bytes = optical->backlog[own] + optical->backlog[onward] +
                     UINT64_C(2) * train->turn * train->frame_bytes;
    double needs_ns = 2 * hop_ns(optical, port, train) + (double)bytes * port->ns_per_byte;

    if (wait < optical_slots_until(optical, own) &&
        (wait || needs_ns <= (double)(optical->slot_end - optical->now)))
        spare = INFINITY;
    if (spare <= 0 || optical->cycle_bytes[onward] == 0)
        return 0;
    /* Only whole frames, since one too many would wait there for another cycle. */
    return fmin(spare,
                room_at_peer(optical, port, optical->cycle_bytes[onward] - train->frame_bytes + 1,
                             optical->backlog[onward]));
}

double optical_relay_room(struct optical_switch *optical, uint32_t number, uint32_t destination,
                          enum queue_kind kind)
{
    const struct optical_port *port = &optical->ports[number];
    uint32_t host = number / optical->degree;
    size_t pair = optical_pair(optical, host, destination);
    const struct optical_train *train = &optical->queues[pair].first[kind]->train;
    enum relay relay = optical->calendar->relay;
    const uint16_t *hops = relay == RELAY_SHORTEST ? hops_to(optical, destination, true) : NULL;

    if (hops && hops[host] != NO_HOPS)
        return hops[port->peer] < hops[host] ? shortest_path_room(optical, port, train, hops[host])
                                             : 0;
    if (!optical->cycle_bytes)
        return 0;
    if (optical->cycle_bytes[pair] > 0)
        return relay == RELAY_TWO_HOP && kind == QUEUE_OWN
                   ? two_hop_room(optical, port, train, pair)
                   : 0;
    /* The calendar never joins the two, or a cut has parted them. */
    hops = hops_to(optical, destination, false);
    if (hops[port->peer] >= hops[host])
        return 0;
    return room_at_peer(
        optical, port, optical->cycle_bytes[optical_pair(optical, host, port->peer)],
        optical->queues[optical_pair(optical, port->peer, destination)].relayed_bytes);
}

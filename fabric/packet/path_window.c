#include "fabric/packet/path_window.h"

#include <math.h>

#include "fabric/graph/rules/rule.h"

/* A frame may take so many hops' time on a changing fabric, with the queues on the way. */
#define DIRECT_HOPS 3
#define RELAYED_HOPS 24

struct path_delay {
    int64_t worst_ns;         /* with a full read-ahead wherever a host sends */
    int64_t slowest_frame_ns; /* a full frame's time on the slowest circuit */
    int64_t first_depth_ns;
    uint32_t relays;
};

static struct path_delay measure_path(struct routes *routes, struct route_key key, struct pace pace)
{
    const struct fabric *fabric = routes_fabric(routes);
    struct path_delay delay = {0};
    const struct circuit *last = NULL;
    struct link link;

    for (uint32_t node = key.source; node != key.destination;) {
        uint32_t next = routes_next(routes, node, key);

        if (next == NO_CIRCUIT)
            break;

        const struct circuit *circuit = &fabric->circuits[next];

        if (!last || circuit->rate_bps != last->rate_bps || circuit->latency_ns != last->latency_ns)
            link_configure(&link, circuit->rate_bps, circuit->latency_ns, fabric->settings.mtu,
                           pace);
        last = circuit;
        delay.worst_ns += link.latency_ns + link.frame_ns;
        delay.slowest_frame_ns = MAX(delay.slowest_frame_ns, link.frame_ns);
        if (node == key.source)
            delay.first_depth_ns = link.depth_ns;
        if (!fabric_is_switch(fabric, node)) {
            delay.worst_ns += link.depth_ns;
            delay.relays += node != key.source;
        }
        node = circuit->to.node;
    }
    return delay;
}

/* For how long a changing fabric must see all that a host could send, in fabric time. */
static double horizon_ns(const struct calendar *calendar, struct pace pace)
{
    if (!calendar->rule->takes_wirings)
        return INFINITY;
    /* A live rank that wakes late must not cost a visit, which comes only once a cycle. */
    if (calendar->relay == RELAY_OFF)
        return pace.read_ahead_ns ? (double)calendar->slot_ns : 0;
    return (double)(calendar->relay == RELAY_TWO_HOP ? calendar->cycle_ns + 2 * calendar->slot_ns
                                                     : 2 * calendar->dark_ns);
}

static double host_frames_per_ns(const struct fabric *of_hosts)
{
    return of_hosts->settings.degree * (double)of_hosts->circuits[0].rate_bps / 8e9 /
           wire_bytes(of_hosts->settings.mtu + ETHERNET_HEADER_BYTES);
}

/* One channel may have all of a host's ports, and its frames may wait a cycle at a relay. */
static struct path_window widen(struct path_window window, const struct fabric *of_hosts,
                                struct pace pace, int64_t relay_latency_ns)
{
    const struct calendar *calendar = of_hosts->calendar;
    double per_ns = host_frames_per_ns(of_hosts);
    double hop_ns = (double)(of_hosts->settings.latency_ns + relay_latency_ns) +
                    of_hosts->settings.degree / per_ns;
    double ns = horizon_ns(calendar, pace) + 2 * (double)pace.read_ahead_ns / pace.dilation +
                hop_ns * (calendar->relay == RELAY_OFF ? DIRECT_HOPS : RELAYED_HOPS);

    window.slices = (uint32_t)fmin(ns * per_ns + 2 * ACK_EVERY, WINDOW_MAX);
    window.round_trip_ns +=
        (int64_t)fmin((double)MAX(calendar->cycle_ns, calendar->slot_ns) * pace.dilation, 1e17);
    return window;
}

double changing_fabric_frames(const struct fabric *fabric)
{
    const struct fabric *of_hosts = fabric_of_hosts(fabric);
    const struct calendar *calendar = of_hosts->calendar;
    double ns = calendar->rule->takes_wirings ? 2.0 * (double)calendar->cycle_ns
                                              : (of_hosts->hosts - 1.0) * (double)calendar->slot_ns;

    return ns * host_frames_per_ns(of_hosts);
}

struct path_window path_window(struct routes *routes, struct route_key key, struct pace pace,
                               int64_t relay_latency_ns)
{
    struct path_delay there = measure_path(routes, key, pace);
    struct path_delay back =
        measure_path(routes, (struct route_key){key.destination, key.source, key.lane}, pace);
    int64_t round_trip_ns = there.worst_ns + back.worst_ns + there.first_depth_ns +
                            (there.relays + back.relays) * relay_latency_ns;
    int64_t slices =
        there.slowest_frame_ns ? round_trip_ns / there.slowest_frame_ns + ACK_EVERY : 0;
    const struct fabric *fabric = routes_fabric(routes);
    const struct path_window window = {(uint32_t)MIN(slices, WINDOW_MAX), round_trip_ns,
                                       there.relays > 0};

    return fabric_calendar(fabric) &&
                   fabric_host_of(fabric, key.source) != fabric_host_of(fabric, key.destination)
               ? widen(window, fabric_of_hosts(fabric), pace, relay_latency_ns)
               : window;
}

#include "fabric/routing/routes.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/macros.h"
#include "fabric/graph/gpus.h"
#include "fabric/routing/detours.h"
#include "fabric/routing/distances.h"
#include "fabric/routing/last_rings.h"
#include "fabric/routing/legs.h"
#include "fabric/routing/trunks.h"

/* A way is as good as the cheapest if it has as many hops, and costs under 1/8 of a hop more. */
#define SLACK_SHARE 8
/* A larger table of choices would leave the cache, and be no quicker than the search. */
#define KNOWN_PAIRS_MAX (1U << 19)
#define KNOWN_CIRCUITS_MAX 32U
#define LEG_LANES (LANE_FIRST_DETOUR - LANE_FIRST_LEG)

enum trunking {
    TRUNKS_UNSEEN,
    TRUNKS_EVEN,
    TRUNKS_UNEVEN,
};

struct last_asked {
    uint32_t host; /* plus one */
    uint32_t count;
};

struct routes {
    const struct fabric *fabric;
    struct routes *of_hosts; /* made on first use */
    struct last_rings last_rings;
    bool is_mixed;
    struct distances distances;
    struct legs legs;
    struct detours detours;
    uint32_t *least_out;     /* for each node, the cost of its cheapest circuit */
    enum trunking *trunking; /* of each switch */
    /* Each node's choices towards the host that it was last asked about, in its circuits' places.
     */
    struct last_asked *asked;
    uint32_t *answers;
    /* On a small fabric that is asked often: by node and host, a bit for each choice; else NULL. */
    uint32_t *known;
    size_t searches;
    /* Working space, with room for any node's circuits; then that of routes_uses(). */
    uint32_t *choices;
    struct route_use *uses;
    double *arriving;
    uint32_t *reached;
};

/* The circuits of a pinned lane. Of a leg through several switches, only the first and last. */
struct pinned_path {
    uint32_t hops;
    uint32_t circuits[DETOUR_HOPS_MAX];
};

static uint32_t switch_choices(struct routes *routes, uint32_t node, struct port_ref address,
                               uint32_t lane);

/* Switches are not told of detours, so each on the way must have no other choice. */
static bool switches_follow(void *context, const struct detour *path)
{
    struct routes *routes = context;
    const struct circuit *circuits = routes->fabric->circuits;
    struct port_ref address = {0};

    for (uint32_t hop = path->hops; hop-- > 0;) {
        const struct circuit *circuit = &circuits[path->circuits[hop]];

        if (!fabric_is_switch(routes->fabric, circuit->to.node))
            address = circuit->to;
        else if (fabric_is_switch(routes->fabric, circuit->from.node) &&
                 (switch_choices(routes, circuit->from.node, address, LANE_FIRST_DETOUR) != 1 ||
                  routes->choices[0] != path->circuits[hop]))
            return false;
    }
    return true;
}

struct routes *routes_create(const struct fabric *fabric)
{
    struct routes *routes = ARRAY_NEW(struct routes, 1);
    uint32_t nodes = fabric_nodes(fabric);

    if (!routes)
        return NULL;
    *routes = (struct routes){
        .fabric = fabric,
        .detours = {&routes->distances.search, switches_follow, routes},
        .least_out = ARRAY_NEW(uint32_t, nodes),
        .trunking = ARRAY_NEW(enum trunking, fabric->switches),
        .asked = ARRAY_NEW(struct last_asked, nodes),
        .answers = ARRAY_NEW(uint32_t, fabric->circuit_count),
        .choices = ARRAY_NEW(uint32_t, fabric->circuit_count),
        .uses = ARRAY_NEW(struct route_use, fabric->circuit_count),
        .arriving = ARRAY_NEW(double, nodes),
        .reached = ARRAY_NEW(uint32_t, nodes),
    };
    if (!distances_init(&routes->distances, fabric) ||
        !legs_init(&routes->legs, &routes->distances) || !routes->least_out || !routes->trunking ||
        !routes->asked || !routes->answers || !routes->choices || !routes->uses ||
        !routes->arriving || !routes->reached) {
        routes_free(routes);
        return NULL;
    }
    for (uint32_t i = 0; i < fabric->circuit_count; i++) {
        uint32_t *least = &routes->least_out[fabric->circuits[i].from.node];

        if (!*least || routes_circuit_cost(routes, i) < *least)
            *least = routes_circuit_cost(routes, i);
        routes->is_mixed |= fabric->circuits[i].rate_bps != fabric->circuits[0].rate_bps;
    }
    return routes;
}

void routes_free(struct routes *routes)
{
    if (!routes)
        return;
    routes_free(routes->of_hosts);
    rings_free(&routes->last_rings.rings);
    distances_free(&routes->distances);
    legs_free(&routes->legs);
    detours_free(&routes->detours);
    free(routes->least_out);
    free(routes->trunking);
    free(routes->asked);
    free(routes->answers);
    free(routes->known);
    free(routes->choices);
    free(routes->uses);
    free(routes->arriving);
    free(routes->reached);
    free(routes);
}

const struct fabric *routes_fabric(const struct routes *routes)
{
    return routes->fabric;
}

struct routes *routes_of_hosts(struct routes *routes)
{
    if (!routes->of_hosts)
        routes->of_hosts = routes_create(routes->fabric->of_hosts);
    return routes->of_hosts;
}

bool routes_are_mixed(const struct routes *routes)
{
    return routes->is_mixed;
}

uint32_t routes_circuit_cost(const struct routes *routes, uint32_t circuit)
{
    return distances_cost(&routes->distances, circuit);
}

static struct distance distance_between(struct routes *routes, uint32_t node, uint32_t host)
{
    struct distance_view view;

    distances_view(&routes->distances, node, host, &view);
    return distance_from(&view, node);
}

uint32_t routes_hops(struct routes *routes, uint32_t node, uint32_t host)
{
    return distance_between(routes, node, host).hops;
}

uint32_t routes_cost(struct routes *routes, uint32_t node, uint32_t host)
{
    return distance_between(routes, node, host).cost;
}

struct last_rings *routes_last_rings(struct routes *routes)
{
    return &routes->last_rings;
}

struct path_search *routes_search(struct routes *routes, uint32_t node, bool upstream)
{
    path_search_start(&routes->distances.search, node, upstream, routes->distances.costs);
    return &routes->distances.search;
}

static bool is_as_good(uint32_t circuit_cost, uint32_t rest, uint32_t cheapest)
{
    return circuit_cost + rest <= cheapest + circuit_cost / SLACK_SHARE;
}

static bool leads_on(const struct routes *routes, uint32_t circuit, struct distance here,
                     struct distance there)
{
    return there.cost < here.cost && there.hops + 1 == here.hops &&
           is_as_good(routes_circuit_cost(routes, circuit), there.cost, here.cost);
}

/*
 * A circuit straight to the host needs no search if no two circuits could be cheaper, which spares
 * a ring of thousands of hosts all of its searches. Returns 0 if it takes one to tell.
 */
static uint32_t direct_choices(const struct routes *routes, uint32_t node, uint32_t host,
                               uint32_t *circuits, uint32_t capacity)
{
    const struct fabric *fabric = routes->fabric;
    uint32_t cheapest = routes->distances.costs ? UINT32_MAX : 1;
    uint32_t least_in = cheapest;
    uint32_t count = 0;

    for (uint32_t i = fabric->first_in[host];
         routes->distances.costs && i < fabric->first_in[host + 1]; i++) {
        uint32_t cost = routes_circuit_cost(routes, fabric->incoming[i]);

        least_in = MIN(least_in, cost);
        if (fabric->circuits[fabric->incoming[i]].from.node == node)
            cheapest = MIN(cheapest, cost);
    }
    if (cheapest > (uint64_t)routes->least_out[node] + least_in)
        return 0;
    for (uint32_t i = fabric->first_in[host]; i < fabric->first_in[host + 1]; i++) {
        uint32_t circuit = fabric->incoming[i];

        if (fabric->circuits[circuit].from.node != node ||
            !is_as_good(routes_circuit_cost(routes, circuit), 0, cheapest))
            continue;
        /* Insert in the sender's port order, which is the order of circuit numbers. */
        uint32_t at = MIN(count, capacity);

        for (; at > 0 && circuits[at - 1] > circuit; at--)
            if (at < capacity)
                circuits[at] = circuits[at - 1];
        if (at < capacity)
            circuits[at] = circuit;
        count++;
    }
    return count;
}

static uint32_t distant_choices(struct routes *routes, uint32_t node, uint32_t host,
                                uint32_t *circuits, uint32_t capacity)
{
    const struct fabric *fabric = routes->fabric;
    struct distance_view view;
    uint32_t count = 0;

    distances_view(&routes->distances, node, host, &view);

    struct distance here = distance_from(&view, node);

    for (uint32_t i = fabric->first_out[node]; i < fabric->first_out[node + 1]; i++) {
        if (!leads_on(routes, i, here, distance_from(&view, fabric->circuits[i].to.node)))
            continue;
        if (count < capacity)
            circuits[count] = i;
        count++;
    }
    return count;
}

/* Whether two GPUs share an inner switch, and the first one's NICs cost much more than that way. */
static bool meet_inside(const struct routes *routes, uint32_t node, uint32_t gpu)
{
    const struct fabric *fabric = routes->fabric;
    uint32_t first = fabric->first_out[node];

    if (!fabric->of_hosts || node == gpu ||
        fabric_host_of(fabric, node) != fabric_host_of(fabric, gpu) ||
        !fabric_is_inner_switch(fabric, fabric->circuits[first].to.node))
        return false;
    for (uint32_t i = first + 1; i < fabric->first_out[node + 1]; i++)
        if (routes_circuit_cost(routes, i) < 3 * routes_circuit_cost(routes, first))
            return false;
    return true;
}

uint32_t routes_choices(struct routes *routes, uint32_t node, uint32_t host, uint32_t *circuits,
                        uint32_t capacity)
{
    if (meet_inside(routes, node, host)) {
        if (capacity)
            circuits[0] = routes->fabric->first_out[node];
        return 1;
    }

    uint32_t count = direct_choices(routes, node, host, circuits, capacity);

    return count ? count : distant_choices(routes, node, host, circuits, capacity);
}

/* As routes_choices(), with room for them all. */
static uint32_t look_up_choices(struct routes *routes, uint32_t node, uint32_t host,
                                uint32_t *circuits)
{
    const struct fabric *fabric = routes->fabric;
    uint32_t first = fabric->first_out[node];
    uint32_t room = fabric->first_out[node + 1] - first;
    size_t pairs = (size_t)fabric_nodes(fabric) * fabric->hosts;
    uint32_t count = 0;

    if (pairs <= KNOWN_PAIRS_MAX && ++routes->searches == pairs / 16)
        routes->known = ARRAY_NEW(uint32_t, pairs);
    if (!routes->known || room > KNOWN_CIRCUITS_MAX)
        return routes_choices(routes, node, host, circuits, room);

    uint32_t *known = &routes->known[(size_t)host * fabric_nodes(fabric) + node];

    for (uint32_t bits = *known; bits; bits &= bits - 1)
        circuits[count++] = first + (uint32_t)__builtin_ctz(bits);
    if (count)
        return count;
    count = routes_choices(routes, node, host, circuits, room);
    for (uint32_t i = 0; i < count; i++)
        *known |= 1U << (circuits[i] - first);
    return count;
}

/* The list lasts until that node is asked about another host. */
static inline const uint32_t *recall_choices(struct routes *routes, uint32_t node, uint32_t host,
                                             uint32_t *count)
{
    struct last_asked *asked = &routes->asked[node];
    uint32_t *answers = routes->answers + routes->fabric->first_out[node];

    if (asked->host != host + 1)
        *asked = (struct last_asked){host + 1, look_up_choices(routes, node, host, answers)};
    *count = asked->count;
    return answers;
}

static uint32_t list_choices(struct routes *routes, uint32_t node, uint32_t host)
{
    uint32_t count;
    const uint32_t *choices = recall_choices(routes, node, host, &count);

    memcpy(routes->choices, choices, count * sizeof(*choices));
    return count;
}

/* A circuit's place among its sender's choices towards the host at its end, or NO_LANE. */
static uint32_t place_among_choices(struct routes *routes, uint32_t circuit)
{
    const struct circuit *ends = &routes->fabric->circuits[circuit];
    uint32_t count = list_choices(routes, ends->from.node, ends->to.node);

    for (uint32_t place = 0; place < count; place++)
        if (routes->choices[place] == circuit)
            return place;
    return NO_LANE;
}

static bool pins_lanes(const struct routes *routes)
{
    return routes->fabric->settings.degree <= LANE_FIRST_LEG;
}

uint32_t routes_cheap_lanes(const struct routes *routes)
{
    return pins_lanes(routes) ? LANE_FIRST_LEG : ROUTE_LANES;
}

uint32_t routes_legs(struct routes *routes, uint32_t from, uint32_t to)
{
    struct leg first;
    uint32_t count =
        pins_lanes(routes) && from != to ? legs_find(&routes->legs, from, to, 0, &first) : 0;

    return MIN(count, LEG_LANES);
}

uint32_t routes_detours(struct routes *routes, uint32_t from, uint32_t to)
{
    return pins_lanes(routes) ? detours_between(&routes->detours, from, to)->count : 0;
}

uint32_t routes_lane_on(struct routes *routes, uint32_t circuit, uint32_t copy)
{
    const struct fabric *fabric = routes->fabric;
    uint32_t from = fabric->circuits[circuit].from.node;
    uint32_t to = fabric->circuits[circuit].to.node;
    uint32_t cheap = place_among_choices(routes, circuit);

    if (cheap != NO_LANE && copy == 0)
        return cheap;

    uint32_t leg = (copy - (cheap != NO_LANE)) * routes_legs(routes, from, to);

    for (uint32_t i = fabric->first_out[from]; i < circuit; i++)
        leg += fabric->circuits[i].to.node == to;
    return pins_lanes(routes) && leg < LEG_LANES ? LANE_FIRST_LEG + leg : NO_LANE;
}

/* False if the key takes the cheapest paths. */
static bool find_pinned(struct routes *routes, struct route_key key, struct pinned_path *path)
{
    if (key.lane < LANE_FIRST_LEG || !pins_lanes(routes))
        return false;

    bool is_leg = key.lane < LANE_FIRST_DETOUR;
    uint32_t legs = is_leg ? routes_legs(routes, key.source, key.destination) : 0;

    path->hops = 0;
    if (legs) {
        struct leg leg;

        legs_find(&routes->legs, key.source, key.destination, (key.lane - LANE_FIRST_LEG) % legs,
                  &leg);
        *path = (struct pinned_path){leg.out == leg.in ? 1 : 2, {leg.out, leg.in}};
        return true;
    }

    const struct detour_set *set = detours_between(&routes->detours, key.source, key.destination);

    if (!set->count)
        return false;

    const struct detour *detour =
        &set->paths[is_leg ? 0 : (key.lane - LANE_FIRST_DETOUR) % set->count];

    for (; path->hops < detour->hops; path->hops++)
        path->circuits[path->hops] = detour->circuits[path->hops];
    return true;
}

/* The hop that leaves a node, or the count of hops if the path does not. */
static uint32_t hop_from(const struct fabric *fabric, const struct pinned_path *path, uint32_t node)
{
    uint32_t hop = 0;

    while (hop < path->hops && fabric->circuits[path->circuits[hop]].from.node != node)
        hop++;
    return hop;
}

/* A switch delivers to the very port, so none is named that its own switch would avoid. */
static struct port_ref cheap_address(struct routes *routes, struct route_key key)
{
    const struct fabric *fabric = routes->fabric;
    uint32_t first = fabric->first_in[key.destination];
    uint32_t count = fabric->first_in[key.destination + 1] - first;
    const uint32_t *circuits = &fabric->incoming[first];
    uint32_t worthwhile[FABRIC_DEGREE_MAX];

    if (routes->distances.costs && count > 1) {
        uint32_t kept = 0;

        for (uint32_t i = 0; i < count; i++)
            if (!fabric_is_switch(fabric, fabric->circuits[circuits[i]].from.node) ||
                place_among_choices(routes, circuits[i]) != NO_LANE)
                worthwhile[kept++] = circuits[i];
        circuits = worthwhile;
        count = kept;
    }
    return count ? fabric->circuits[circuits[key.lane % count]].to
                 : (struct port_ref){key.destination, 0};
}

struct port_ref routes_address(struct routes *routes, uint32_t node, struct route_key key)
{
    const struct fabric *fabric = routes->fabric;
    struct pinned_path path;

    if (!find_pinned(routes, key, &path))
        return cheap_address(routes, key);

    uint32_t from = hop_from(fabric, &path, node);
    struct port_ref address = {0};

    /* The last hop ends at a host. A switch in the middle of a leg is on no hop. */
    for (uint32_t hop = path.hops; hop-- > 0;) {
        struct port_ref to = fabric->circuits[path.circuits[hop]].to;

        if ((hop >= from || hop + 1 == path.hops) && !fabric_is_switch(fabric, to.node))
            address = to;
    }
    return address;
}

/* Lists in routes->choices a switch's cheapest ways to another on which no host relays. */
static uint32_t leg_choices(struct routes *routes, uint32_t node, uint32_t last_switch)
{
    const struct fabric *fabric = routes->fabric;
    struct distance here = legs_distance(&routes->legs, node, last_switch);
    uint32_t count = 0;

    for (uint32_t i = fabric->first_out[node];
         here.hops != HOPS_UNREACHABLE && i < fabric->first_out[node + 1]; i++)
        if (leads_on(routes, i, here,
                     legs_distance(&routes->legs, fabric->circuits[i].to.node, last_switch)))
            routes->choices[count++] = i;
    return count;
}

/* Lists in routes->choices the circuits among which a switch spreads frames. */
static uint32_t switch_choices(struct routes *routes, uint32_t node, struct port_ref address,
                               uint32_t lane)
{
    uint32_t last = fabric_circuit_to(routes->fabric, address);
    uint32_t sender = last == NO_CIRCUIT ? NO_NODE : routes->fabric->circuits[last].from.node;
    uint32_t count = 0;
    enum trunking *trunking = &routes->trunking[node - routes->fabric->hosts];

    if (sender == node) {
        routes->choices[0] = last;
        return 1;
    }
    if (sender != NO_NODE && lane >= routes_cheap_lanes(routes))
        count = leg_choices(routes, node, sender);
    if (!count)
        count = list_choices(routes, node, address.node);
    if (*trunking == TRUNKS_UNSEEN)
        *trunking = trunks_are_uneven(routes->fabric, node) ? TRUNKS_UNEVEN : TRUNKS_EVEN;
    return *trunking == TRUNKS_EVEN ? count
                                    : trunks_trim(routes, address.node, routes->choices, count);
}

uint32_t routes_switch(struct routes *routes, uint32_t node, struct port_ref address, uint32_t lane,
                       uint64_t pick)
{
    uint32_t count = switch_choices(routes, node, address, lane);

    return count ? routes->choices[pick % count] : NO_CIRCUIT;
}

uint64_t routes_flow_pick(const struct fabric *fabric, uint32_t node, struct route_key key)
{
    uint64_t pair = hash_add(node, (uint64_t)key.source << 32 | key.destination);

    if (fabric_hashes_at(fabric, node))
        return hash_add(pair, (uint64_t)key.path << 32 | key.lane) >> 32;
    /* A host knows its lanes, and keeps them off each other's circuits. */
    return (pair >> 32) + key.lane;
}

static inline uint32_t cheap_next(struct routes *routes, uint32_t host, struct route_key key)
{
    const struct fabric *fabric = routes->fabric;
    uint32_t count;
    const uint32_t *choices = recall_choices(routes, host, key.destination, &count);

    if (count <= 1)
        return count ? choices[0] : NO_CIRCUIT;

    uint32_t next = fabric->circuits[choices[0]].to.node;
    /* Towards a switch a lane keeps its port, as it does at the far end. */
    uint64_t pick = next == key.destination || fabric_is_switch(fabric, next)
                        ? key.lane
                        : routes_flow_pick(fabric, host, key);

    return choices[count == 2 ? pick % 2 : pick % count];
}

uint32_t routes_next(struct routes *routes, uint32_t node, struct route_key key)
{
    const struct fabric *fabric = routes->fabric;
    struct pinned_path path;

    if (fabric_is_switch(fabric, node))
        return routes_switch(routes, node, routes_address(routes, node, key), key.lane,
                             routes_flow_pick(fabric, node, key));
    if (key.lane < LANE_FIRST_LEG || !find_pinned(routes, key, &path))
        return cheap_next(routes, node, key);

    uint32_t hop = hop_from(fabric, &path, node);

    return hop < path.hops ? path.circuits[hop] : NO_CIRCUIT;
}

static uint32_t list_one_path(struct routes *routes, struct route_key key)
{
    const struct fabric *fabric = routes->fabric;
    bool is_cheap = key.lane < LANE_FIRST_LEG;
    uint32_t count = 0;

    for (uint32_t node = key.source; node != key.destination; count++) {
        uint32_t circuit = is_cheap && !fabric_is_switch(fabric, node)
                               ? cheap_next(routes, node, key)
                               : routes_next(routes, node, key);

        routes->uses[count] = (struct route_use){circuit, 1};
        node = fabric->circuits[circuit].to.node;
    }
    return count;
}

/* Every hop brings a frame one nearer, so breadth first a node has all its share before its turn.
 */
uint32_t routes_uses(struct routes *routes, struct route_key key, enum ecmp ecmp,
                     const struct route_use **uses)
{
    const struct fabric *fabric = routes->fabric;
    uint32_t reached = 1;
    uint32_t count = 0;

    *uses = routes->uses;
    if (ecmp != ECMP_BY_FRAME || !fabric->switches)
        return list_one_path(routes, key);
    routes->reached[0] = key.source;
    routes->arriving[key.source] = 1;
    for (uint32_t at = 0; at < reached; at++) {
        uint32_t node = routes->reached[at];
        uint32_t ways = node != key.destination;

        if (fabric_is_switch(fabric, node))
            ways = switch_choices(routes, node, routes_address(routes, node, key), key.lane);
        else if (ways)
            routes->choices[0] = routes_next(routes, node, key);
        for (uint32_t i = 0; i < ways; i++) {
            struct route_use use = {routes->choices[i], routes->arriving[node] / ways};
            uint32_t next = fabric->circuits[use.circuit].to.node;

            routes->uses[count++] = use;
            if (routes->arriving[next] == 0)
                routes->reached[reached++] = next;
            routes->arriving[next] += use.share;
        }
        routes->arriving[node] = 0;
    }
    return count;
}

int fabric_require_connected(const struct fabric *fabric, struct error *err)
{
    fabric = fabric_of_hosts(fabric);

    struct path_search search;
    int rc = path_search_init(&search, fabric) ? 0 : error_no_memory(err);

    for (int upstream = 0; upstream < 2 && rc == 0; upstream++) {
        path_search_start(&search, 0, upstream, NULL);
        while (path_search_next(&search) != NO_NODE)
            continue;
        for (uint32_t host = 1; host < fabric->hosts && rc == 0; host++)
            if (!search.is_reached[host])
                rc = error_input(err, "%s: the fabric is disconnected: h%u cannot reach h%u",
                                 fabric->origin, upstream ? host : 0, upstream ? 0 : host);
    }
    path_search_free(&search);
    return rc;
}

#include "collectives/algorithms/ways.h"

#include <math.h>
#include <stdlib.h>

#include "base/array.h"
#include "fabric/flow/flow_path.h"
#include "fabric/graph/gpus.h"
#include "fabric/graph/wire.h"
#include "fabric/routing/circuit_costs.h"
#include "fabric/routing/lanes.h"

#define CHEAP_LANES_TRIED 16U
/* The norm's power is 2 to one of these. It takes only arithmetic that all machines round alike. */
#define SQUARINGS_FIRST 2
#define SQUARINGS_LAST 6
/* Past this many times the busiest circuit's time it goes on straight, and so cannot overflow. */
#define STEEPEST_AT 2.0

/* Some lanes of one pair that all take the same way. */
struct lane_run {
    uint32_t first;
    uint32_t step; /* 0 if it is yet to be found */
    uint32_t end;
};

static uint32_t common_multiple(uint32_t a, uint32_t b)
{
    uint32_t multiple = a;

    while (multiple % b && multiple < ROUTE_LANES)
        multiple += a;
    return multiple;
}

/* After how many of the cheapest lanes every host on the way picks as it did. */
static uint32_t lane_period(const struct group *group, struct route_key key)
{
    const struct fabric *fabric = group->fabric;
    uint32_t period = 1;

    for (uint32_t node = key.source; node != key.destination;) {
        const struct circuit *circuit = &fabric->circuits[routes_next(group->routes, node, key)];
        uint32_t turn = 1;

        if (!fabric_is_switch(fabric, node)) {
            turn = routes_choices(group->routes, node, key.destination, NULL, 0);
        } else if (circuit->to.node == key.destination) {
            struct port_ref address = routes_address(group->routes, key.source, key);
            struct route_key later = key;

            for (later.lane++;
                 later.lane < routes_cheap_lanes(group->routes) &&
                 !port_equal(routes_address(group->routes, key.source, later), address);
                 later.lane++)
                turn++;
        }
        period = common_multiple(period, turn);
        node = circuit->to.node;
    }
    return period;
}

static bool append_use(struct ways *ways, struct route_use use)
{
    const struct circuit *circuit = &ways->group->fabric->circuits[use.circuit];

    if (!ways->load_of[use.circuit]) {
        if (!ARRAY_RESERVE(ways->loads, ways->load_capacity, (size_t)ways->load_count + 1))
            return false;
        ways->load_of[use.circuit] = ++ways->load_count;
        if (ways->group->rank_of[circuit->from.node] != NO_RANK)
            ways->sending_rate += 1 / circuit_ns_per_byte(circuit);
    }
    if (!ARRAY_RESERVE(ways->uses, ways->use_capacity, (size_t)ways->use_count + 1))
        return false;
    ways->uses[ways->use_count++] =
        (struct way_use){ways->load_of[use.circuit] - 1, use.share * circuit_ns_per_byte(circuit)};
    return true;
}

/* The way that this pair already has over just these circuits, or NULL. */
static struct way *find_same(struct ways *ways, const struct way *new, const struct route_use *uses)
{
    for (uint32_t at = ways->count; at-- > 0;) {
        struct way *way = &ways->items[at];
        uint32_t same = 0;

        if (way->from != new->from || way->to != new->to)
            break;
        while (way->use_count == new->use_count && same < way->use_count &&
               ways->uses[way->first_use + same].load + 1 == ways->load_of[uses[same].circuit])
            same++;
        if (same == new->use_count)
            return way;
    }
    return NULL;
}

static struct way *append_way(struct ways *ways, struct way way, struct route_key key,
                              const struct route_use *uses)
{
    const struct host_costs no_costs = {0};

    if (!ARRAY_RESERVE(ways->items, ways->capacity, (size_t)ways->count + 1))
        return NULL;
    for (uint32_t i = 0; i < way.use_count; i++)
        if (!append_use(ways, uses[i]))
            return NULL;

    struct flow_path path = flow_path_of(ways->group->routes, &no_costs, key);

    way.latency_ns = path.latency_ns;
    way.ns_per_byte = path.ns_per_byte;
    way.ack_ns = flow_ack_ns(ways->group->routes, &no_costs, key);
    ways->items[ways->count] = way;
    return &ways->items[ways->count++];
}

/* No sender sees a switch's hash, so it expects the load that spraying would give. */
static bool add_run(struct ways *ways, struct way new, struct lane_run run, bool through_ranks)
{
    const struct group *group = ways->group;
    struct route_key key = {group->hosts[new.from], group->hosts[new.to], run.first};
    const struct route_use *uses;

    new.first_use = ways->use_count;
    new.use_count = routes_uses(group->routes, key, ECMP_BY_FRAME, &uses);
    new.first_lane = run.first;
    for (uint32_t i = 1; i < new.use_count; i++) {
        uint32_t node = group->fabric->circuits[uses[i].circuit].from.node;

        if (!through_ranks && group->rank_of[node] != NO_RANK)
            return true;
        new.is_hashed |=
            uses[i].share < 1 &&
            group->fabric->settings.ecmp == ECMP_BY_FLOW &&fabric_hashes_at(group->fabric, node);
    }

    struct way *way = find_same(ways, &new, uses);

    if (!way && !(way = append_way(ways, new, key, uses)))
        return false;
    if (!run.step)
        run.step = lane_period(group, key);
    for (uint32_t lane = run.first; lane < run.end; lane += run.step)
        way->lanes[lane / 64] |= UINT64_C(1) << lane % 64;
    return true;
}

bool ways_add(struct ways *ways, uint32_t from, uint32_t to, struct way_kinds kinds)
{
    struct routes *routes = ways->group->routes;
    uint32_t source = ways->group->hosts[from];
    uint32_t destination = ways->group->hosts[to];
    uint32_t legs = routes_legs(routes, source, destination);
    uint32_t detours = kinds.detours ? routes_detours(routes, source, destination) : 0;
    uint32_t cheap = kinds.cheapest ? lanes_to_try(routes, source, destination) : 0;
    struct way new = {from, to};

    if (!ways->load_of)
        ways->load_of = ARRAY_NEW(uint32_t, ways->group->fabric->circuit_count);

    bool added = ways->load_of != NULL;

    for (uint32_t i = 0; added && i < legs; i++)
        added = add_run(ways, new, (struct lane_run){LANE_FIRST_LEG + i, legs, LANE_FIRST_DETOUR},
                        kinds.through_ranks);
    for (uint32_t i = 0; added && i < detours; i++)
        added = add_run(ways, new, (struct lane_run){LANE_FIRST_DETOUR + i, detours, ROUTE_LANES},
                        kinds.through_ranks);
    for (uint32_t i = 0; added && i < MIN(cheap, CHEAP_LANES_TRIED); i++)
        added = add_run(ways, new, (struct lane_run){i, 0, routes_cheap_lanes(routes)},
                        kinds.through_ranks);
    return added;
}

void ways_free(struct ways *ways)
{
    free(ways->items);
    free(ways->uses);
    free(ways->load_of);
    free(ways->loads);
    *ways = (struct ways){ways->group};
}

void ways_start(struct ways *ways, const struct way_goal *goal, uint32_t pieces)
{
    uint32_t mtu = ways->group->fabric->settings.mtu;
    uint64_t payload = DIV_ROUND_UP(goal->block_bytes, pieces);

    ways->chunk_bytes = (double)wire_message_bytes(payload, mtu);
    ways->frame_bytes = (double)wire_message_bytes(MIN(payload, wire_slice_bytes(mtu)), mtu);
    ways->latency_ns = goal->latency_ns + 1;
    ways->work = 0;
    for (uint32_t i = 0; i < ways->load_count; i++)
        ways->loads[i].ns = 0;
    for (uint32_t i = 0; i < ways->count; i++)
        ways->items[i].turn = 0;
}

static double term_of(const struct ways *ways, double ns)
{
    double share = (ns + ways->latency_ns) * ways->scale;
    double term = share < STEEPEST_AT ? share : STEEPEST_AT;

    for (uint32_t i = 0; i < ways->squarings; i++)
        term *= term;
    if (share > STEEPEST_AT)
        term *= 1 + (share / STEEPEST_AT - 1) * (1U << ways->squarings);
    return term;
}

void ways_sharpen(struct ways *ways, uint32_t pass, uint32_t passes)
{
    double peak_ns = 0;
    double sum = 0;

    for (uint32_t i = 0; i < ways->load_count; i++)
        peak_ns = MAX(peak_ns, ways->loads[i].ns);
    ways->squarings = SQUARINGS_FIRST + pass * (SQUARINGS_LAST - SQUARINGS_FIRST + 1) / passes;
    ways->scale = 1 / (peak_ns + ways->latency_ns);
    for (uint32_t i = 0; i < ways->load_count; i++) {
        ways->loads[i].term = term_of(ways, ways->loads[i].ns);
        sum += ways->loads[i].term;
    }
    ways->unit_ns = 1 / (ways->scale * sum * (1U << ways->squarings));
    ways->work += ways->load_count;
}

double ways_price(struct ways *ways, uint32_t way)
{
    const struct way_use *uses = ways->uses + ways->items[way].first_use;
    uint32_t count = ways->items[way].use_count;
    double rise = 0;

    for (uint32_t i = 0; i < count; i++) {
        const struct way_load *load = &ways->loads[uses[i].load];

        rise += term_of(ways, load->ns + ways->chunk_bytes * uses[i].ns_per_byte) - load->term;
    }
    ways->work += count;
    return rise * ways->unit_ns;
}

double ways_price_end(const struct ways *ways, uint32_t way)
{
    const struct way_use *uses = ways->uses + ways->items[way].first_use;
    double end_ns = 0;

    for (uint32_t i = 0; i < ways->items[way].use_count; i++)
        end_ns = MAX(end_ns, ways->loads[uses[i].load].ns +
                                 (ways->chunk_bytes - ways->frame_bytes) * uses[i].ns_per_byte);
    end_ns += ways_trip_ns(ways, way) + ways->items[way].ack_ns;
    return term_of(ways, end_ns - ways->latency_ns) * ways->unit_ns;
}

void ways_load(struct ways *ways, uint32_t way, double chunks)
{
    const struct way_use *uses = ways->uses + ways->items[way].first_use;

    for (uint32_t i = 0; i < ways->items[way].use_count; i++) {
        struct way_load *load = &ways->loads[uses[i].load];

        load->ns += chunks * ways->chunk_bytes * uses[i].ns_per_byte;
        load->term = term_of(ways, load->ns);
    }
}

uint32_t ways_lane_count(const struct ways *ways, uint32_t way)
{
    uint32_t count = 0;

    for (size_t i = 0; i < ARRAY_SIZE(ways->items[way].lanes); i++)
        count += (uint32_t)__builtin_popcountll(ways->items[way].lanes[i]);
    return count;
}

uint8_t ways_take_lane(struct ways *ways, uint32_t way, uint32_t most)
{
    struct way *taken = &ways->items[way];
    uint32_t lane = taken->turn++ % most ? taken->next_lane : taken->first_lane;

    taken->next_lane = lane;
    do
        taken->next_lane = (taken->next_lane + 1) % ROUTE_LANES;
    while (!(taken->lanes[taken->next_lane / 64] >> taken->next_lane % 64 & 1));
    return (uint8_t)lane;
}

#include "fabric/packet/packet_switch.h"

#include <net/ethernet.h>
#include <netinet/ip.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/random.h"
#include "fabric/graph/wire.h"

#define CACHED_FLOWS_PER_CIRCUIT 4U

/* All that a switch reads of one of Weft's frames, and where it sent the frame. */
struct cached_flow {
    uint64_t first_bytes; /* these two hold both addresses */
    uint32_t next_bytes;
    uint32_t lane_and_path;
    uint32_t node; /* a switch, so 0 marks a free place */
    uint32_t circuit;
};

/* TCP and RoCE flows are told apart by their port numbers, as real switches do. */
static uint32_t flow_of_ipv4(const uint8_t *packet, uint32_t length)
{
    struct iphdr header;
    uint32_t ports = 0;

    if (length < sizeof(header))
        return 0;
    memcpy(&header, packet, sizeof(header));

    uint32_t header_bytes = header.ihl * 4U;
    bool is_fragment = ntohs(header.frag_off) & (IP_MF | IP_OFFMASK);
    bool has_ports = header.protocol == IPPROTO_TCP || header.protocol == IPPROTO_UDP;

    if (has_ports && !is_fragment && header_bytes + sizeof(ports) <= length)
        memcpy(&ports, packet + header_bytes, sizeof(ports));
    return (uint32_t)(hash_add((uint64_t)header.saddr << 32 | header.daddr, ports) >> 32);
}

static bool is_wefts(const uint8_t *frame, uint32_t length)
{
    const uint8_t *payload = frame + ETHERNET_HEADER_BYTES;

    return length >= WIRE_HEADER_BYTES && (payload[-2] << 8 | payload[-1]) == WIRE_ETHERTYPE;
}

/* Only Weft's own frames can be on a pinned lane. */
static uint32_t lane_of(const uint8_t *frame, uint32_t length)
{
    return is_wefts(frame, length) ? frame[ETHERNET_HEADER_BYTES] : 0;
}

static uint32_t path_of(uint32_t paths, const uint8_t *frame)
{
    uint16_t sequence;

    memcpy(&sequence, frame + WIRE_SEQUENCE_OFFSET, sizeof(sequence));
    return paths > 1 ? sequence % paths : 0;
}

static struct route_key key_of(const struct fabric *fabric, const uint8_t *frame, uint32_t length,
                               uint32_t destination)
{
    const uint8_t *payload = frame + ETHERNET_HEADER_BYTES;
    unsigned type = (unsigned)payload[-2] << 8 | payload[-1];
    struct port_ref source;

    wire_address_port(frame + ETHERNET_ADDRESS_BYTES, &source);

    struct route_key key = {source.node, destination};

    if (type == ETHERTYPE_IP) {
        key.lane = flow_of_ipv4(payload, length - ETHERNET_HEADER_BYTES);
    } else if (is_wefts(frame, length)) {
        key.lane = lane_of(frame, length);
        key.path = path_of(fabric_paths(fabric), frame);
    }
    return key;
}

static RARELY_CALLED uint32_t find_route(struct routes *routes, uint32_t node, const uint8_t *frame,
                                         uint32_t length, uint64_t turn)
{
    const struct fabric *fabric = routes_fabric(routes);
    struct port_ref destination;

    if (length < ETHERNET_HEADER_BYTES || !wire_address_port(frame, &destination) ||
        destination.node >= fabric->hosts)
        return NO_CIRCUIT;
    if (fabric->settings.ecmp != ECMP_BY_FRAME)
        turn = routes_flow_pick(fabric, node, key_of(fabric, frame, length, destination.node));
    return routes_switch(routes, node, destination, lane_of(frame, length), turn);
}

void flow_cache_clear(struct flow_cache *cache)
{
    free(cache->flows);
    *cache = (struct flow_cache){0};
}

static RARELY_CALLED bool open_cache(struct flow_cache *cache, const struct fabric *fabric)
{
    size_t count = 1;

    if (fabric->settings.ecmp == ECMP_BY_FRAME)
        return false;
    while (count < (size_t)fabric->circuit_count * CACHED_FLOWS_PER_CIRCUIT)
        count *= 2;
    *cache =
        (struct flow_cache){ARRAY_NEW(struct cached_flow, count), count - 1, fabric_paths(fabric)};
    return cache->flows != NULL;
}

uint32_t packet_switch_route(struct routes *routes, struct flow_cache *cache, uint32_t node,
                             const uint8_t *frame, uint32_t length, uint64_t turn)
{
    if (!cache || !is_wefts(frame, length) ||
        (!cache->flows && !open_cache(cache, routes_fabric(routes))))
        return find_route(routes, node, frame, length, turn);

    uint64_t first_bytes;
    uint32_t next_bytes;
    uint32_t lane_and_path = lane_of(frame, length) | path_of(cache->paths, frame) << 8;

    memcpy(&first_bytes, frame, sizeof(first_bytes));
    memcpy(&next_bytes, frame + sizeof(first_bytes), sizeof(next_bytes));

    uint64_t mixed = (first_bytes >> 24 ^ (uint64_t)next_bytes << 32) * RANDOM_INCREMENT;
    uint64_t hash = (mixed ^ mixed >> 32 ^ (uint64_t)lane_and_path << 20 ^ node) * RANDOM_INCREMENT;
    struct cached_flow *flow = &cache->flows[hash >> 32 & cache->mask];

    if (flow->first_bytes != first_bytes || flow->next_bytes != next_bytes ||
        flow->lane_and_path != lane_and_path || flow->node != node) {
        *flow = (struct cached_flow){first_bytes, next_bytes, lane_and_path, node};
        flow->circuit = find_route(routes, node, frame, length, turn);
    }
    return flow->circuit;
}

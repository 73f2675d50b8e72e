/* Where a packet switch sends a frame. */
#ifndef FABRIC_PACKET_PACKET_SWITCH_H
#define FABRIC_PACKET_PACKET_SWITCH_H

#include "fabric/routing/routes.h"

/* Where Weft's recent flows went, by one set of routes. Zeroed, it is empty. */
struct flow_cache {
    struct cached_flow *flows; /* made on first use */
    size_t mask;
    uint32_t paths;
};

void flow_cache_clear(struct flow_cache *cache);

/*
 * Returns the circuit out of switch @p node, or NO_CIRCUIT if no reachable port has the frame's
 * destination address. @p turn picks the path when the fabric spreads by frame. @p cache may be
 * NULL.
 */
uint32_t packet_switch_route(struct routes *routes, struct flow_cache *cache, uint32_t node,
                             const uint8_t *frame, uint32_t length, uint64_t turn);

#endif

/* TopoOpt's TopologyFinder: the circuits for a job's traffic (docs/reference/topologies.md). */
#ifndef TOPOLOGIES_FINDER_FINDER_H
#define TOPOLOGIES_FINDER_FINDER_H

#include "topologies/finder/strides.h"
#include "topologies/finder/wiring.h"
#include "work/traffic.h"

struct finder_request {
    const struct traffic *traffic; /* pooled; with nothing in it, every port goes to rings */
    uint32_t degree;               /* enough for a ring through all hosts */
    enum finder_rule rule;
    bool rings_only;     /* give all-reduce every port, whatever its share */
    uint32_t ring_ports; /* if not 0, all-reduce's ports, in place of its share by bytes */
};

/* All-reduce's share of a host's ports, by the bytes of each kind. */
uint32_t finder_ring_ports(uint32_t degree, bool one_way, double allreduce_bytes,
                           double pair_bytes);

/* Adds rounds of matchings, in which each link lowers what its pair asks of the next round. */
void finder_link_pairs(const struct finder_request *request, struct wiring *wiring);

/* Fills an empty wiring for the traffic's hosts. It connects them all. */
void finder_wire(const struct finder_request *request, struct wiring *wiring);

#endif

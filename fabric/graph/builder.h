/* The one way to make a fabric. Generators and readers list links; this checks and numbers them. */
#ifndef FABRIC_GRAPH_BUILDER_H
#define FABRIC_GRAPH_BUILDER_H

#include "fabric/graph/fabric.h"

struct link_request {
    struct port_ref from; /* a port may be PORT_ANY: the lowest that no link names */
    struct port_ref to;
    bool duplex;
    uint64_t rate_bps;  /* 0 for the fabric's */
    int64_t latency_ns; /* LATENCY_UNSET for the fabric's */
    uint32_t line;      /* in the origin, for errors; 0 if it has no lines */
};

struct fabric_builder {
    const char *origin;
    uint32_t line; /* where the links start, for errors about the fabric as a whole */
    struct fabric *fabric;
    struct link_request *links;
    size_t link_count;
    size_t link_capacity;
    size_t ring_capacity;
    int failure; /* the first failure of any call, which builder_finish() reports */
};

/* With the degree unset, hosts get as many ports as the busiest needs. Borrows @p origin. */
void builder_start(struct fabric_builder *builder, const char *origin, uint32_t hosts,
                   uint32_t switches, const struct fabric_settings *settings);

void builder_add(struct fabric_builder *builder, struct link_request link);

/* Adds a link with the fabric's rate and latency. */
void builder_link(struct fabric_builder *builder, struct port_ref from, struct port_ref to,
                  bool duplex);

/* Adds one with its own rate and latency, as when it is copied from another fabric. */
void builder_circuit(struct fabric_builder *builder, struct circuit circuit);

/* These copy their arrays. A ring's hosts are distinct and exist. */
void builder_ring(struct fabric_builder *builder, const uint32_t *hosts, uint32_t length);
void builder_strides(struct fabric_builder *builder, const uint32_t *strides, uint32_t count);

/* Each of these ends the builder. */
int builder_finish(struct fabric_builder *builder, struct fabric **fabric, struct error *err);
void builder_abandon(struct fabric_builder *builder);

#endif

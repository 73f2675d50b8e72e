#include "controller/scheduler/cluster/patching.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "fabric/graph/builder.h"

enum port_state {
    PORT_FREE,
    PORT_LEASED,
    PORT_RETIRED,
};

struct panel_port {
    enum port_state state;
    bool sends;
    bool receives;
    struct circuit circuit; /* on its transmitter */
    struct port_ref sender; /* to its receiver */
};

static size_t port_count(const struct patching *patching)
{
    return (size_t)patching->cluster->hosts * patching->cluster->options.settings.degree;
}

static struct panel_port *port_at(const struct patching *patching, struct port_ref port)
{
    return &patching->ports[port.node * patching->cluster->options.settings.degree + port.port];
}

int patching_init(struct patching *patching, const struct cluster *cluster,
                  const struct patching *like, struct error *err)
{
    patching->cluster = cluster;
    patching->ports = ARRAY_NEW(struct panel_port, port_count(patching));
    if (!patching->ports)
        return error_no_memory(err);
    if (like)
        memcpy(patching->ports, like->ports, port_count(patching) * sizeof(*like->ports));
    return 0;
}

void patching_free(struct patching *patching)
{
    free(patching->ports);
    patching->ports = NULL;
}

static void claim(struct patching *patching, struct panel_port *port, enum port_state state)
{
    if (port->sends)
        port_at(patching, port->circuit.to)->receives = false;
    if (port->receives)
        port_at(patching, port->sender)->sends = false;
    *port = (struct panel_port){state};
}

int patching_lease(struct patching *patching, const struct placement *where, struct lease *lease,
                   struct error *err)
{
    const struct fabric *shard = lease->shard;
    uint32_t count = lease_port_count(lease);

    lease->ports = count ? ARRAY_NEW(struct port_ref, count) : NULL;
    if (!lease->ports)
        return count ? error_no_memory(err) : 0;
    for (uint32_t i = 0; i < count; i++) {
        struct port_ref port = {where->parts[i / shard->settings.degree].host, 0};

        while (port_at(patching, port)->state != PORT_FREE)
            port.port++;
        claim(patching, port_at(patching, port), PORT_LEASED);
        lease->ports[i] = port;
    }
    for (uint32_t i = 0; i < shard->circuit_count; i++) {
        struct circuit circuit = shard->circuits[i];

        circuit.from = lease_port(lease, circuit.from);
        circuit.to = lease_port(lease, circuit.to);
        port_at(patching, circuit.from)->sends = true;
        port_at(patching, circuit.from)->circuit = circuit;
        port_at(patching, circuit.to)->receives = true;
        port_at(patching, circuit.to)->sender = circuit.from;
    }
    return 0;
}

void patching_release(struct patching *patching, const struct lease *lease)
{
    for (uint32_t i = 0; i < lease_port_count(lease); i++)
        port_at(patching, lease->ports[i])->state = PORT_FREE;
}

bool patching_retire(struct patching *patching, struct port_ref port)
{
    bool was_in_use = port_at(patching, port)->state != PORT_RETIRED;

    claim(patching, port_at(patching, port), PORT_RETIRED);
    return was_in_use;
}

int patching_fabric(const struct patching *patching, struct fabric **fabric, struct error *err)
{
    const struct cluster *cluster = patching->cluster;
    struct fabric_builder builder;

    builder_start(&builder, "the cluster", cluster->hosts, 0, &cluster->options.settings);
    for (size_t i = 0; i < port_count(patching); i++)
        if (patching->ports[i].sends)
            builder_circuit(&builder, patching->ports[i].circuit);
    return builder_finish(&builder, fabric, err);
}

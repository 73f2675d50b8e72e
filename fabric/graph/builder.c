#include "fabric/graph/builder.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/map.h"
#include "fabric/graph/settings.h"

enum side {
    SIDE_TRANSMIT = 1,
    SIDE_RECEIVE = 2,
    SIDE_BOTH = 3,
};

/* Which link holds each side of each port, while ports are being handed out. */
struct patching {
    const struct fabric *fabric;
    struct map holders;
    uint32_t (*lowest_free)[SIDE_BOTH]; /* by node and sides: no lower port has them free */
};

void builder_start(struct fabric_builder *builder, const char *origin, uint32_t hosts,
                   uint32_t switches, const struct fabric_settings *settings)
{
    *builder = (struct fabric_builder){.origin = origin, .fabric = ARRAY_NEW(struct fabric, 1)};
    if (!builder->fabric) {
        builder->failure = -ENOMEM;
        return;
    }
    builder->fabric->hosts = hosts;
    builder->fabric->switches = switches;
    builder->fabric->settings = *settings;
    fabric_settings_complete(&builder->fabric->settings);
}

void builder_add(struct fabric_builder *builder, struct link_request link)
{
    if (builder->failure)
        return;
    builder->fabric->circuit_count += link.duplex ? 2 : 1;
    if (builder->fabric->circuit_count > FABRIC_CIRCUITS_MAX)
        builder->failure = -E2BIG;
    else if (!ARRAY_RESERVE(builder->links, builder->link_capacity, builder->link_count + 1))
        builder->failure = -ENOMEM;
    else
        builder->links[builder->link_count++] = link;
}

void builder_link(struct fabric_builder *builder, struct port_ref from, struct port_ref to,
                  bool duplex)
{
    builder_add(builder, (struct link_request){from, to, duplex, .latency_ns = LATENCY_UNSET});
}

void builder_circuit(struct fabric_builder *builder, struct circuit circuit)
{
    builder_add(builder, (struct link_request){circuit.from, circuit.to, false, circuit.rate_bps,
                                               circuit.latency_ns});
}

static uint32_t *copy_numbers(struct fabric_builder *builder, const uint32_t *numbers,
                              uint32_t count)
{
    uint32_t *copy = ARRAY_NEW(uint32_t, count);

    if (!copy)
        builder->failure = -ENOMEM;
    else if (count)
        memcpy(copy, numbers, count * sizeof(*copy));
    return copy;
}

void builder_ring(struct fabric_builder *builder, const uint32_t *hosts, uint32_t length)
{
    struct fabric *fabric = builder->fabric;

    if (builder->failure)
        return;
    if (!ARRAY_RESERVE(fabric->rings, builder->ring_capacity, fabric->ring_count + 1))
        builder->failure = -ENOMEM;
    else
        fabric->rings[fabric->ring_count++] =
            (struct ring){copy_numbers(builder, hosts, length), length};
}

void builder_strides(struct fabric_builder *builder, const uint32_t *strides, uint32_t count)
{
    if (builder->failure)
        return;
    free(builder->fabric->strides);
    builder->fabric->strides = copy_numbers(builder, strides, count);
    builder->fabric->stride_count = count;
}

static uint64_t side_key(struct port_ref port, enum side side)
{
    return (uint64_t)port.node << 34 | (uint64_t)port.port << 2 | side;
}

static const struct link_request *holder_of(const struct patching *patching, struct port_ref port,
                                            enum side sides)
{
    const struct link_request *holder = NULL;

    for (enum side side = SIDE_TRANSMIT; side <= SIDE_RECEIVE && !holder; side++)
        if (sides & side)
            holder = map_get(&patching->holders, side_key(port, side));
    return holder;
}

static int claim_port(struct patching *patching, struct link_request *link, struct port_ref *port,
                      enum side sides, struct error *err)
{
    const struct fabric *fabric = patching->fabric;
    uint32_t degree = fabric->settings.degree ? fabric->settings.degree : FABRIC_DEGREE_MAX;
    const struct port_ref as_written = *port;
    bool choose = port->port == PORT_ANY;

    if (choose) {
        uint32_t *lowest = &patching->lowest_free[port->node][sides - 1];

        port->port = *lowest;
        while (holder_of(patching, *port, sides))
            port->port++;
        *lowest = port->port;
    }
    if (!fabric_is_switch(fabric, port->node) && port->port >= degree)
        return error_input(err,
                           choose ? "%s has no free port left: the degree is %u"
                                  : "there is no port %s: the degree is %u, and ports count from 0",
                           port_name(fabric->hosts, as_written).text, degree);

    const struct link_request *holder = holder_of(patching, *port, sides);

    if (holder && holder->line)
        return error_input(err, "port %s is patched twice: line %u has it too",
                           port_name(fabric->hosts, as_written).text, holder->line);
    if (holder)
        return error_input(err, "port %s is patched twice",
                           port_name(fabric->hosts, as_written).text);
    for (enum side side = SIDE_TRANSMIT; side <= SIDE_RECEIVE; side++)
        if ((sides & side) && !map_put(&patching->holders, side_key(*port, side), link))
            return error_no_memory(err);
    return 0;
}

/* Claims those ends of a link that name their port or, with @p chosen, those that do not. */
static int claim_ends(struct patching *patching, struct link_request *link, bool chosen,
                      struct error *err)
{
    const struct fabric *fabric = patching->fabric;
    int rc = 0;

    if (MAX(link->from.node, link->to.node) >= fabric_nodes(fabric))
        return error_input(err, "a link ends at a node that the fabric does not have");
    if (link->from.node == link->to.node)
        return error_input(
            err, "%s is linked to itself",
            port_name(fabric->hosts, (struct port_ref){link->to.node, PORT_ANY}).text);
    if ((link->from.port == PORT_ANY) == chosen)
        rc = claim_port(patching, link, &link->from, link->duplex ? SIDE_BOTH : SIDE_TRANSMIT, err);
    if (rc == 0 && (link->to.port == PORT_ANY) == chosen)
        rc = claim_port(patching, link, &link->to, link->duplex ? SIDE_BOTH : SIDE_RECEIVE, err);
    return rc;
}

/* Named ports go first, so that a port chosen early never takes one that a later line names. */
static int assign_ports(struct fabric_builder *builder, struct error *err)
{
    struct patching patching = {.fabric = builder->fabric};
    int rc = 0;

    patching.lowest_free =
        array_zeroed(fabric_nodes(builder->fabric), sizeof(*patching.lowest_free));
    if (!patching.lowest_free)
        return error_no_memory(err);
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < builder->link_count && rc == 0; i++) {
            rc = claim_ends(&patching, &builder->links[i], pass == 1, err);
            if (rc < 0)
                builder->line = builder->links[i].line;
        }
    }
    map_clear(&patching.holders, NULL);
    free(patching.lowest_free);
    return rc;
}

static int compare_ports(struct port_ref a, struct port_ref b)
{
    return COMPARE(side_key(a, SIDE_BOTH), side_key(b, SIDE_BOTH));
}

static int compare_senders(const void *a, const void *b)
{
    return compare_ports(((const struct circuit *)a)->from, ((const struct circuit *)b)->from);
}

static int compare_receivers(const void *a, const void *b, void *circuits)
{
    const struct circuit *all = circuits;

    return compare_ports(all[*(const uint32_t *)a].to, all[*(const uint32_t *)b].to);
}

static void lay_circuits(const struct fabric_builder *builder)
{
    struct fabric *fabric = builder->fabric;
    struct circuit *next = fabric->circuits;
    uint32_t ports_used = 1;

    for (size_t i = 0; i < builder->link_count; i++) {
        const struct link_request *link = &builder->links[i];
        uint64_t rate = link->rate_bps ? link->rate_bps : fabric->settings.rate_bps;
        int64_t latency =
            link->latency_ns == LATENCY_UNSET ? fabric->settings.latency_ns : link->latency_ns;

        *next++ = (struct circuit){link->from, link->to, rate, latency};
        if (link->duplex)
            *next++ = (struct circuit){link->to, link->from, rate, latency};
        if (!fabric_is_switch(fabric, link->from.node))
            ports_used = MAX(ports_used, link->from.port + 1);
        if (!fabric_is_switch(fabric, link->to.node))
            ports_used = MAX(ports_used, link->to.port + 1);
    }
    fabric->settings.degree = MAX(fabric->settings.degree, ports_used);
}

static int index_circuits(const struct fabric_builder *builder, struct error *err)
{
    struct fabric *fabric = builder->fabric;
    uint32_t count = fabric->circuit_count;

    fabric->circuits = ARRAY_NEW(struct circuit, count);
    fabric->incoming = ARRAY_NEW(uint32_t, count);
    fabric->first_out = ARRAY_NEW(uint32_t, fabric_nodes(fabric) + 1);
    fabric->first_in = ARRAY_NEW(uint32_t, fabric_nodes(fabric) + 1);
    if (!fabric->circuits || !fabric->incoming || !fabric->first_out || !fabric->first_in)
        return error_no_memory(err);
    lay_circuits(builder);
    qsort(fabric->circuits, count, sizeof(*fabric->circuits), compare_senders);
    for (uint32_t i = 0; i < count; i++) {
        fabric->incoming[i] = i;
        fabric->first_out[fabric->circuits[i].from.node + 1]++;
        fabric->first_in[fabric->circuits[i].to.node + 1]++;
    }
    qsort_r(fabric->incoming, count, sizeof(uint32_t), compare_receivers, fabric->circuits);
    for (uint32_t node = 0; node < fabric_nodes(fabric); node++) {
        fabric->first_out[node + 1] += fabric->first_out[node];
        fabric->first_in[node + 1] += fabric->first_in[node];
    }
    return 0;
}

static int check_limits(const struct fabric_builder *builder, struct error *err)
{
    const struct fabric *fabric = builder->fabric;

    if (builder->failure == -ENOMEM)
        return error_no_memory(err);
    if (builder->failure)
        return error_input(err, "more circuits than the limit of %d", FABRIC_CIRCUITS_MAX);
    if (fabric->hosts < 1 || fabric->hosts > HOSTS_MAX)
        return error_input(err, "a fabric has 1 to %d hosts, not %u", HOSTS_MAX, fabric->hosts);
    if (fabric->switches > FABRIC_SWITCHES_MAX)
        return error_input(err, "more switches than the limit of %d", FABRIC_SWITCHES_MAX);
    if (fabric->settings.degree > FABRIC_DEGREE_MAX)
        return error_input(err, "a degree of %u is over the limit of %d", fabric->settings.degree,
                           FABRIC_DEGREE_MAX);
    if (fabric->settings.buffer_bytes &&
        fabric->settings.buffer_bytes < 2 * (uint64_t)fabric->settings.mtu)
        return error_input(err, "a switch buffer must hold two frames: at least %u bytes",
                           2 * fabric->settings.mtu);
    return 0;
}

/* The origin with its line, if it has lines. NULL when there is no memory. */
static char *locate(const struct fabric_builder *builder)
{
    char *place;

    if (!builder->line)
        return strdup(builder->origin);
    return asprintf(&place, "%s:%u", builder->origin, builder->line) < 0 ? NULL : place;
}

int builder_finish(struct fabric_builder *builder, struct fabric **fabric, struct error *err)
{
    int rc = check_limits(builder, err);

    if (rc == 0)
        rc = assign_ports(builder, err);
    if (rc == 0)
        rc = index_circuits(builder, err);

    char *origin = locate(builder);

    *fabric = NULL;
    if (!origin) {
        rc = error_no_memory(err);
    } else if (rc < 0) {
        error_prefix(err, "%s", origin);
        free(origin);
    } else {
        builder->fabric->origin = origin;
        *fabric = builder->fabric;
        builder->fabric = NULL;
    }
    builder_abandon(builder);
    return rc;
}

void builder_abandon(struct fabric_builder *builder)
{
    fabric_free(builder->fabric);
    free(builder->links);
    *builder = (struct fabric_builder){0};
}

#include "fabric/graph/gpus.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/random.h"
#include "fabric/graph/builder.h"

/* The oldest preset whose switch joins any number of GPUs. */
#define FABRIC_DEVICE_DEFAULT "a100-80g"
/* Past about this many, groups search for their rings. */
#define PLACE_RINGS_MAX 65536

struct device fabric_device(const struct fabric *fabric)
{
    const struct fabric_settings *settings = &fabric->settings;
    struct device device =
        settings->device.name[0] ? settings->device : *device_find(FABRIC_DEVICE_DEFAULT);

    if (settings->gpu_rate_bps)
        device.link_bps = settings->gpu_rate_bps;
    return device;
}

/* The lowest of a host's ports that the GPU at @p place, or a later one, has. */
static uint32_t first_nic(const struct fabric *fabric, uint32_t place)
{
    return DIV_ROUND_UP(place * fabric_of_hosts(fabric)->settings.degree,
                        fabric_gpus_per_host(fabric));
}

uint32_t fabric_nic_count(const struct fabric *fabric, uint32_t gpu)
{
    uint32_t place = gpu % fabric_gpus_per_host(fabric);

    return first_nic(fabric, place + 1) - first_nic(fabric, place);
}

struct port_ref fabric_gpu_port(const struct fabric *fabric, struct port_ref host_port)
{
    const struct fabric *of_hosts = fabric_of_hosts(fabric);
    uint32_t gpus = fabric_gpus_per_host(fabric);

    if (fabric_is_switch(of_hosts, host_port.node))
        return (struct port_ref){host_port.node - of_hosts->hosts + fabric->hosts, host_port.port};

    uint32_t place = host_port.port * gpus / of_hosts->settings.degree;

    return (struct port_ref){host_port.node * gpus + place,
                             fabric->inner_ports + host_port.port - first_nic(fabric, place)};
}

struct port_ref fabric_host_port(const struct fabric *fabric, struct port_ref gpu_port)
{
    uint32_t gpus = fabric_gpus_per_host(fabric);

    if (fabric_is_switch(fabric, gpu_port.node))
        return (struct port_ref){gpu_port.node - fabric->hosts + fabric_of_hosts(fabric)->hosts,
                                 gpu_port.port};
    return (struct port_ref){gpu_port.node / gpus, first_nic(fabric, gpu_port.node % gpus) +
                                                       gpu_port.port - fabric->inner_ports};
}

/* The links of the GPU at @p place to those before @p end. Its ports are in their order. */
static uint32_t mesh_links(const struct device *device, uint32_t place, uint32_t end)
{
    uint32_t count = 0;

    for (uint32_t other = 0; other < end; other++)
        count += other != place && device_link_bps(device, place, other) > 0;
    return count;
}

static uint32_t count_inner_ports(const struct device *device, uint32_t gpus)
{
    uint32_t most = 1;

    for (uint32_t place = 0; device_mesh_size(device) && place < gpus; place++)
        most = MAX(most, mesh_links(device, place, gpus));
    return most;
}

static void join_directly(struct fabric_builder *builder, const struct device *device,
                          uint32_t first, uint32_t gpus)
{
    for (uint32_t high = 0; high < gpus; high++) {
        for (uint32_t low = 0; low < high; low++) {
            double rate = device_link_bps(device, low, high);

            if (rate > 0)
                builder_add(builder, (struct link_request){
                                         {first + low, mesh_links(device, low, high)},
                                         {first + high, mesh_links(device, high, low)},
                                         true,
                                         device->link_bps == RATE_UNLIMITED ? RATE_UNLIMITED
                                                                            : (uint64_t)ceil(rate),
                                         device->link_latency_ns});
        }
    }
}

static void join_by_switch(struct fabric_builder *builder, const struct device *device,
                           uint32_t first, uint32_t gpus, uint32_t node)
{
    for (uint32_t place = 0; place < gpus; place++)
        builder_add(builder, (struct link_request){{first + place, 0},
                                                   {node, place},
                                                   true,
                                                   device->link_bps,
                                                   device->link_latency_ns / 2});
}

/* One ring through all GPUs, a host at a time, in the order of the hosts' first whole ring. */
static void add_whole_ring(struct fabric_builder *builder, const struct fabric *of_hosts,
                           uint32_t gpus)
{
    const struct ring *end = of_hosts->rings + of_hosts->ring_count;
    uint32_t order[HOSTS_MAX];

    for (const struct ring *ring = of_hosts->rings; of_hosts->hosts > 1 && ring != end; ring++) {
        if (ring->length != of_hosts->hosts)
            continue;
        for (uint32_t i = 0; i < ring->length * gpus; i++)
            order[i] = ring->hosts[i / gpus] * gpus + i % gpus;
        builder_ring(builder, order, ring->length * gpus);
        return;
    }
}

struct sorted_ring {
    uint64_t members; /* a hash of its hosts, in any order */
    const struct ring *ring;
};

static int compare_rings(const void *a, const void *b)
{
    const struct sorted_ring *first = a;
    const struct sorted_ring *second = b;

    return COMPARE(first->members, second->members) ?: COMPARE(first->ring, second->ring);
}

static bool runs_backwards_too(const struct fabric *of_hosts, const struct ring *ring)
{
    uint32_t last = ring->hosts[ring->length - 1];

    for (uint32_t i = of_hosts->first_out[ring->hosts[0]];
         i < of_hosts->first_out[ring->hosts[0] + 1]; i++)
        if (of_hosts->circuits[i].to.node == last)
            return true;
    return false;
}

/*
 * Deals out rings over the same hosts as their ports are dealt, and gives every place one. A duplex
 * ring has two ports, and the places of the second take it the other way round.
 */
static void deal_rings(struct fabric_builder *builder, const struct fabric *of_hosts,
                       const struct sorted_ring *rings, uint32_t count, uint32_t gpus)
{
    uint32_t turns = MAX(count, gpus);
    uint32_t order[HOSTS_MAX];

    for (uint64_t turn = 0; turn < turns; turn++) {
        const struct ring *ring = rings[turn * count / turns].ring;
        bool backwards = 2 * turn * count / turns % 2 && runs_backwards_too(of_hosts, ring);

        for (uint32_t i = 0; i < ring->length; i++)
            order[i] = ring->hosts[backwards ? ring->length - 1 - i : i] * gpus +
                       (uint32_t)(turn * gpus / turns);
        builder_ring(builder, order, ring->length);
    }
}

/* The GPUs in one place are often a group. Left to choose, such groups crowd on the same ring. */
static void add_place_rings(struct fabric_builder *builder, const struct fabric *of_hosts,
                            uint32_t gpus)
{
    uint32_t count = of_hosts->ring_count;
    struct sorted_ring *rings = ARRAY_NEW(struct sorted_ring, count);

    if (!rings) {
        builder->failure = -ENOMEM;
        return;
    }
    for (uint32_t i = 0; i < count; i++) {
        rings[i].ring = &of_hosts->rings[i];
        for (uint32_t at = 0; at < rings[i].ring->length; at++)
            rings[i].members += hash_add(0, rings[i].ring->hosts[at]);
    }
    qsort(rings, count, sizeof(*rings), compare_rings);
    for (uint32_t first = 0, end = 0; first < count && first * gpus < PLACE_RINGS_MAX;
         first = end) {
        while (end < count && rings[end].members == rings[first].members)
            end++;
        deal_rings(builder, of_hosts, rings + first, end - first, gpus);
    }
    free(rings);
}

static int check_gpus(const struct fabric *of_hosts, const struct device *device, struct error *err)
{
    uint32_t gpus = of_hosts->settings.gpus_per_host;

    if ((uint64_t)of_hosts->hosts * gpus > HOSTS_MAX)
        return error_input(err, "%s: %u hosts of %u GPUs are over the limit of %d ranks",
                           of_hosts->origin, of_hosts->hosts, gpus, HOSTS_MAX);
    if (device_mesh_size(device) && gpus > device_mesh_size(device))
        return error_input(err, "%s: the links of %s join up to %u GPUs in a host, not %u",
                           of_hosts->origin, device->name, device_mesh_size(device), gpus);
    if (fabric_is_external(of_hosts))
        return error_input(
            err,
            "%s: an external panel or Ethernet switch has no daemon to stand for NVLink, so it "
            "takes one GPU in a host",
            of_hosts->origin);
    return 0;
}

static int expand(struct fabric *of_hosts, struct fabric **expanded, struct error *err)
{
    const struct device device = fabric_device(of_hosts);
    uint32_t gpus = of_hosts->settings.gpus_per_host;
    struct fabric_builder builder;

    if (check_gpus(of_hosts, &device, err) < 0)
        return -EINVAL;

    struct fabric shape = {.hosts = of_hosts->hosts * gpus,
                           .switches = of_hosts->switches,
                           .settings = of_hosts->settings,
                           .of_hosts = of_hosts,
                           .inner_ports = count_inner_ports(&device, gpus)};

    shape.switches += device_mesh_size(&device) ? 0 : of_hosts->hosts;
    shape.settings.degree = shape.inner_ports + fabric_nic_count(&shape, 0);
    builder_start(&builder, of_hosts->origin, shape.hosts, shape.switches, &shape.settings);
    for (uint32_t host = 0; host < of_hosts->hosts; host++) {
        if (device_mesh_size(&device))
            join_directly(&builder, &device, host * gpus, gpus);
        else
            join_by_switch(&builder, &device, host * gpus, gpus,
                           fabric_first_inner_switch(&shape) + host);
    }
    for (uint32_t i = 0; i < of_hosts->circuit_count; i++) {
        struct circuit circuit = of_hosts->circuits[i];

        circuit.from = fabric_gpu_port(&shape, circuit.from);
        circuit.to = fabric_gpu_port(&shape, circuit.to);
        builder_circuit(&builder, circuit);
    }
    add_whole_ring(&builder, of_hosts, gpus);
    add_place_rings(&builder, of_hosts, gpus);

    int rc = builder_finish(&builder, expanded, err);

    if (rc == 0) {
        (*expanded)->of_hosts = of_hosts;
        (*expanded)->inner_ports = shape.inner_ports;
    }
    return rc;
}

void fabric_contract(struct fabric **fabric)
{
    struct fabric *of_hosts = (*fabric)->of_hosts;

    if (!of_hosts)
        return;
    (*fabric)->of_hosts = NULL;
    fabric_free(*fabric);
    of_hosts->settings.gpus_per_host = 0;
    *fabric = of_hosts;
}

int fabric_expand(struct fabric **fabric, struct error *err)
{
    struct fabric *of_hosts = *fabric;

    if (of_hosts->of_hosts || of_hosts->settings.gpus_per_host <= 1)
        return 0;
    *fabric = NULL;

    int rc = expand(of_hosts, fabric, err);

    if (rc < 0)
        fabric_free(of_hosts);
    return rc;
}

static struct quantity name_with(char letter, struct port_ref port)
{
    struct quantity name = port_name(UINT32_MAX, port);

    name.text[0] = letter;
    return name;
}

struct quantity fabric_port_name(const struct fabric *fabric, struct port_ref port)
{
    if (fabric_is_inner_switch(fabric, port.node))
        return name_with(
            'n', (struct port_ref){port.node - fabric_first_inner_switch(fabric), port.port});
    if (!fabric->of_hosts || fabric_is_switch(fabric, port.node))
        return port_name(fabric->hosts, port);
    if (port.port == PORT_ANY || port.port < fabric->inner_ports)
        return name_with('g', port);
    return port_name(fabric->of_hosts->hosts, fabric_host_port(fabric, port));
}

struct quantity fabric_panel_port_name(const struct fabric *job, struct port_ref port)
{
    uint32_t gpus = fabric_gpus_per_host(job);

    if (fabric_is_inner_switch(job, port.node)) {
        struct port_ref first_gpu = {(port.node - fabric_first_inner_switch(job)) * gpus, 0};

        port.node = fabric_job_port(job, first_gpu).node / gpus;
        return name_with('n', port);
    }
    if (fabric_is_switch(job, port.node))
        return port_name(job->hosts, port);

    struct port_ref placed = fabric_job_port(job, port);

    if (port.port < job->inner_ports)
        return name_with('g', placed);
    if (job->of_hosts)
        placed = (struct port_ref){placed.node / gpus, fabric_host_port(job, port).port};
    return name_with('h', placed);
}

static int parse_inner_port(const struct fabric *fabric, const char *text, struct port_ref *port,
                            struct error *err)
{
    bool is_gpu = tolower((unsigned char)text[0]) == 'g';
    uint32_t first = is_gpu ? 0 : fabric_first_inner_switch(fabric);
    uint32_t end = is_gpu ? fabric->hosts : fabric_nodes(fabric);
    struct quantity as_host;

    snprintf(as_host.text, sizeof(as_host.text), "h%s", text + 1);
    if (port_parse(as_host.text, end - first, 0, port, err) < 0 ||
        port->port >= (is_gpu ? fabric->inner_ports : fabric_gpus_per_host(fabric)))
        return error_input(err,
                           "there is no port %.40s: write a NIC as h0.1, and a GPU's link in its "
                           "host as g0.0, up to g%u.%u",
                           text, fabric->hosts - 1, fabric->inner_ports - 1);
    port->node += first;
    return 0;
}

int fabric_port_parse(const struct fabric *fabric, const char *text, struct port_ref *port,
                      struct error *err)
{
    const struct fabric *of_hosts = fabric_of_hosts(fabric);

    if (fabric->of_hosts && text[0] && strchr("gGnN", text[0]))
        return parse_inner_port(fabric, text, port, err);
    if (port_parse(text, of_hosts->hosts, of_hosts->switches, port, err) < 0)
        return -EINVAL;
    if (port->port == PORT_ANY)
        return error_input(err, "name one port, such as %s.0", text);
    if (!fabric_is_switch(of_hosts, port->node) && port->port >= of_hosts->settings.degree)
        return error_input(err, "there is no port %s: the degree is %u, and ports count from 0",
                           text, of_hosts->settings.degree);
    *port = fabric_gpu_port(fabric, *port);
    return 0;
}

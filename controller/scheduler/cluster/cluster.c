#include "controller/scheduler/cluster/cluster.h"

#include <stdlib.h>

#include "base/array.h"
#include "topologies/generators/specs.h"
#include "topologies/metrics.h"

static uint64_t sending_bps(const struct fabric *fabric, uint32_t host)
{
    uint64_t sum = 0;

    for (uint32_t i = fabric->first_out[host]; i < fabric->first_out[host + 1]; i++)
        if (__builtin_add_overflow(sum, fabric->circuits[i].rate_bps, &sum))
            return RATE_UNLIMITED;
    return sum;
}

static int open_fixed(struct cluster *cluster, struct error *err)
{
    const struct fabric *fixed = cluster->fixed;
    struct fabric_settings *settings = &cluster->options.settings;
    int64_t latency_ns = 0;
    int rc = fabric_require_connected(fixed, err);

    if (rc == 0)
        rc = links_open(&cluster->links, fixed, err);
    if (rc < 0)
        return rc;
    cluster->host_bps = RATE_UNLIMITED;
    for (uint32_t host = 0; host < fixed->hosts; host++)
        cluster->host_bps = MIN(cluster->host_bps, sending_bps(fixed, host));
    for (uint32_t i = 0; i < fixed->circuit_count; i++)
        latency_ns = MAX(latency_ns, fixed->circuits[i].latency_ns);
    cluster->options.one_way = false;
    cluster->ring_ports = 2;
    *settings = FABRIC_SETTINGS_UNSET;
    settings->degree = cluster->ring_ports * cluster->most_gpus;
    settings->mtu = fixed->settings.mtu;
    settings->latency_ns =
        MIN(latency_ns * metrics_hops(cluster->links.routes).diameter, FABRIC_LATENCY_MAX_NS);
    /* A route through a switch is two circuits. */
    settings->latency_ns /= cluster->reserves ? 1 : 2;
    return 0;
}

int cluster_open(struct cluster *cluster, struct error *err)
{
    struct fabric_settings *settings = &cluster->options.settings;

    for (uint32_t host = 0; host < cluster->hosts; host++) {
        cluster->gpus += cluster->kinds.gpus[host % cluster->kinds.count];
        cluster->most_gpus =
            MAX(cluster->most_gpus, cluster->kinds.gpus[host % cluster->kinds.count]);
    }
    cluster->ring_ports = cluster->options.one_way ? 1 : 2;

    int rc = cluster->fixed ? open_fixed(cluster, err) : 0;

    if (!settings->degree)
        settings->degree = SPEC_DEFAULT_DEGREE;
    fabric_settings_complete(settings);
    settings->panel = panel_settings_complete(settings->panel);
    if (rc == 0 && settings->degree < cluster->ring_ports)
        return error_input(err, "a duplex ring needs --degree 2: raise it, or give --one-way");
    if (rc == 0 && (uint64_t)cluster->hosts * settings->degree > FABRIC_CIRCUITS_MAX)
        return error_input(err, "more ports than the limit of %d", FABRIC_CIRCUITS_MAX);
    return rc;
}

void cluster_close(struct cluster *cluster)
{
    links_close(&cluster->links);
}

int cluster_capacity(struct cluster *cluster, struct capacity *capacity, struct error *err)
{
    struct host_capacity *hosts_free = ARRAY_NEW(struct host_capacity, cluster->hosts);

    *capacity = (struct capacity){0};
    for (uint32_t host = 0; hosts_free && host < cluster->hosts; host++)
        hosts_free[host] = (struct host_capacity){cluster->kinds.gpus[host % cluster->kinds.count],
                                                  cluster->options.settings.degree};

    bool ok = hosts_free && capacity_init(capacity, cluster->hosts, hosts_free,
                                          cluster->reserves ? &cluster->links : NULL);

    free(hosts_free);
    return ok ? 0 : error_no_memory(err);
}

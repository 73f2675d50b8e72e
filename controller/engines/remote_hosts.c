#include "controller/engines/remote_hosts.h"

#define GUEST_BASE_BYTES (UINT64_C(512) << 20)

enum hosts_form remote_hosts_form(const struct engine_options *options)
{
    if (options->testbed || options->transport == TRANSPORT_DPDK)
        return HOSTS_SOCKETS;
    return options->transport == TRANSPORT_VERBS ? HOSTS_VM : HOSTS_NETNS;
}

struct machine_costs remote_hosts_costs(const struct engine_options *options)
{
    const struct machine_costs costs[] = {
        [HOSTS_SOCKETS] = MACHINE_COSTS_GUESS, [HOSTS_NETNS] = {3, 0.3}, [HOSTS_VM] = {30, 0.1}};

    return costs[remote_hosts_form(options)];
}

int remote_hosts_admit(const struct engine_options *options, const struct fabric *fabric,
                       struct error *err)
{
    int rc = options->testbed ? testbed_admit(options->testbed, fabric, err) : 0;

    if (rc == 0)
        rc = hosts_admit(remote_hosts_form(options), fabric, err);
    if (rc == 0)
        rc = launch_admit(&(struct rank_launch){options->launcher, options->testbed, fabric}, err);
    if (rc < 0 || !fabric_is_external(fabric))
        return rc < 0 ? rc : live_engine.admit(fabric, err);
    if (!options->testbed)
        return error_input(err, "an external panel needs --testbed FILE, which names its ports");
    for (uint32_t i = 0; options->transport == TRANSPORT_DPDK && i < fabric->circuit_count; i++) {
        struct port_ref name = fabric->circuits[i].from;
        const struct testbed_port *port = testbed_find(options->testbed, name);

        if (name.node < fabric->hosts && !port->device.kind)
            return error_input(err,
                               "%s:%u: with an external panel, the dpdk transport needs a "
                               "'device' for %s",
                               options->testbed->name, port->line,
                               port_name(fabric->hosts, name).text);
    }
    return 0;
}

int remote_admit(const struct engine_options *options, const struct fabric *fabric,
                 struct error *err)
{
    int rc = transport_admit(options->transport, fabric, err);

    return rc < 0 ? rc : remote_hosts_admit(options, fabric, err);
}

int remote_hosts_start(struct private_daemon *daemon, const struct engine_options *options,
                       const struct fabric *fabric, double dilation, uint64_t buffer_bytes,
                       struct error *err)
{
    struct hosts_options hosts = {remote_hosts_form(options)};
    struct daemon_options wanted = {fabric, dilation, .testbed = options->testbed};

    if (hosts.form == HOSTS_VM)
        hosts.memory_bytes = roundup(GUEST_BASE_BYTES + buffer_bytes, 1U << 20);

    int rc = hosts_prepare(&hosts, &wanted, err);

    if (rc == 0)
        rc = daemon_start_private(daemon, &wanted, err);
    if (rc < 0)
        return rc;
    rc = hosts_start(daemon->dir, &hosts, err);
    if (rc < 0)
        daemon_stop_private(daemon);
    return rc;
}

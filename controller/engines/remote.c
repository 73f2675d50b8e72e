/*
 * The live engine for ranks that are out of reach: in namespaces, in guests, or on a testbed's
 * machines. Each measurement launches them afresh, and they time and check themselves.
 */
#include "controller/engines/remote_state.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/array.h"
#include "controller/engines/dilation.h"
#include "controller/engines/remote_evidence.h"
#include "controller/engines/share.h"
#include "controller/hosts/external.h"

#define AUTO_TRIES 4
/* A higher dilation is not tried if its iterations would take longer than this in all. */
#define TRY_MAX_NS (30.0 * NS_PER_S)
#define GUEST_BASE_BYTES (UINT64_C(512) << 20)
/* Input, output, and the executor's scratch space. */
#define GUEST_BUFFERS 4

static bool is_external(const struct fabric *fabric)
{
    return fabric->settings.panel.kind == PANEL_EXTERNAL;
}

/* The hosts to bring up. A testbed has its own. */
static enum hosts_form form_of(const struct engine_options *options)
{
    if (options->testbed || options->transport == TRANSPORT_DPDK)
        return HOSTS_SOCKETS;
    return options->transport == TRANSPORT_VERBS ? HOSTS_VM : HOSTS_NETNS;
}

int remote_admit(const struct engine_options *options, const struct fabric *fabric,
                 struct error *err)
{
    int rc = transport_admit(options->transport, fabric, err);

    if (rc == 0 && options->testbed)
        rc = testbed_admit(options->testbed, fabric, err);
    if (rc == 0)
        rc = hosts_admit(form_of(options), fabric, err);
    if (rc == 0)
        rc = launch_admit(&(struct rank_launch){options->launcher, options->testbed, fabric}, err);
    if (rc < 0 || !is_external(fabric))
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

static void stop_daemon(struct remote *remote)
{
    if (remote->has_daemon)
        daemon_stop_private(&remote->daemon);
    remote->has_daemon = false;
}

static int start_daemon(struct remote *remote, struct error *err)
{
    struct daemon_options daemon = {remote->fabric, .testbed = remote->options->testbed};
    int rc = hosts_prepare(&remote->hosts, &daemon, err);

    if (rc == 0)
        rc = daemon_start_private(&remote->daemon, &daemon, err);
    remote->has_daemon = rc == 0;
    if (rc < 0 || remote->hosts.form == HOSTS_SOCKETS)
        return rc;
    remote->options->progress("starting %u %s", remote->fabric->hosts,
                              remote->hosts.form == HOSTS_VM ? "guests" : "namespaces");
    return hosts_start(remote->daemon.dir, &remote->hosts, err);
}

/* Weft cannot see the light, so the dark time is all that patching and checking took. */
static int patch_external(struct remote *remote, const struct fabric *before,
                          struct repatch *repatch, struct error *err)
{
    const struct fabric *fabric = remote->fabric;
    int64_t started_at = clock_now();

    stop_daemon(remote);

    int rc = external_patch(remote->options->testbed, fabric, err);

    repatch->dark_ns = clock_now() - started_at;
    for (uint32_t i = 0; before && i < fabric->circuit_count; i++) {
        const struct circuit *circuit = &fabric->circuits[i];
        uint32_t old = circuit->from.node < before->hosts
                           ? fabric_circuit_from(before, circuit->from)
                           : NO_CIRCUIT;

        repatch->circuits_moved +=
            old == NO_CIRCUIT || !port_equal(before->circuits[old].to, circuit->to);
    }
    return rc;
}

static struct remote *remote_create(const struct engine_options *options)
{
    struct remote *remote = ARRAY_NEW(struct remote, 1);

    if (!remote)
        return NULL;
    *remote = (struct remote){options, .salt = options->seed};
    remote->hosts.form = form_of(options);
    if (remote->hosts.form == HOSTS_VM)
        remote->hosts.memory_bytes =
            roundup(GUEST_BASE_BYTES + GUEST_BUFFERS * options->largest_bytes, 1U << 20);
    return remote;
}

static int remote_patch(struct engine *engine, const struct workshop *workshop,
                        struct repatch *repatch, struct error *err)
{
    if (!engine->state)
        engine->state = remote_create(&engine->options);
    if (!engine->state)
        return error_no_memory(err);

    struct remote *remote = engine->state;
    const struct fabric *before = remote->fabric;

    remote->fabric = workshop->fabric;
    if (is_external(remote->fabric))
        return patch_external(remote, before, repatch, err);
    engine->options.progress("patching");
    if (!remote->has_daemon)
        return start_daemon(remote, err);

    int rc = daemon_apply(&remote->daemon.client, remote->fabric, 1, repatch, err);

    return rc < 0 ? rc : hosts_update(remote->daemon.dir, err);
}

static double first_dilation(const struct remote *remote, const struct price *price)
{
    /* Rough: a try that these get wrong shows what the next one needs. */
    const struct machine_costs costs[] = {
        [HOSTS_SOCKETS] = MACHINE_COSTS_GUESS, [HOSTS_NETNS] = {3, 0.3}, [HOSTS_VM] = {30, 0.1}};

    return dilation_choose(&costs[remote->hosts.form], (uint32_t)sysconf(_SC_NPROCESSORS_ONLN),
                           remote->fabric, price);
}

static int run_tries(struct attempt *attempt, const struct price *price, struct error *err)
{
    const struct remote *remote = attempt->remote;
    const struct engine_options *options = remote->options;
    struct measurement *measurement = attempt->measurement;
    /* A lab's own cables are there to be measured as they are. */
    bool searches = options->dilation == DILATION_AUTO && remote->has_daemon &&
                    dilation_helps(remote->fabric, price);
    double dilation = searches ? first_dilation(remote, price) : fmax(options->dilation, 1);
    struct remote_try earlier = {0};

    for (int tries = 1;; tries++) {
        int rc = attempt_run(attempt, dilation, err);

        if (rc < 0)
            return rc;

        const struct remote_try last =
            remote_try_of(measurement, options->iterations, remote->fabric, price->chain_crossings);

        measurement->host_delay_share = remote_delay_share(&last, &earlier);
        measurement->host_limited =
            measurement->host_delay_share > HOST_DELAY_SHARE_MAX || measurement->nic_drops;
        dilation = remote_next_dilation(&last);
        if (!measurement->host_limited || !searches || tries == AUTO_TRIES ||
            last.accounted_ns * dilation * (options->warmup + options->iterations) > TRY_MAX_NS)
            return 0;
        earlier = last;
    }
}

static int remote_measure(struct engine *engine, const struct work *work,
                          struct measurement *measurement, struct error *err)
{
    struct remote *remote = engine->state;
    struct attempt attempt = {remote, work, measurement};
    struct price price;
    int rc = engine->options.testbed ? 0 : shares_require_memory(work, err);

    if (rc == 0 && !remote->has_daemon && !is_external(remote->fabric))
        rc = start_daemon(remote, err);
    if (rc == 0)
        rc = work_price(work, &price, err);
    if (rc != 0)
        return rc;
    measurement->is_checked = true;
    measurement->has_queues = remote->has_daemon;
    measurement->sees_only_hosts = true;
    measurement->cpu_share = NAN;
    rc = run_tries(&attempt, &price, err);
    price_free(&price);
    if (rc == -EPIPE || rc == -ETIMEDOUT)
        stop_daemon(remote);
    return rc;
}

static void remote_close(struct engine *engine)
{
    if (engine->state)
        stop_daemon(engine->state);
    free(engine->state);
}

const struct engine_ops remote_engine = {
    .name = "live",
    .is_measured = true,
    .patch = remote_patch,
    .measure = remote_measure,
    .close = remote_close,
};

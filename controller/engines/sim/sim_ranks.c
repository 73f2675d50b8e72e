#include "controller/engines/sim/sim_ranks.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/gauge.h"
#include "base/random.h"
#include "base/system/interrupt.h"
#include "base/timers.h"
#include "controller/engines/sim/sim_port.h"

/*
 * Heartbeats keep a deadlocked simulation busy for ever. This many for each circuit, with no data
 * among them, is far more than any timeout takes.
 */
#define IDLE_BEATS_LIMIT 20000U
/* The state of so few stays in a core's cache. */
#define CACHED_HOSTS 64U
#define CACHED_FLOWS 2048U
/* With no more than these, all of a host's flows are loaded before it runs. */
#define HOST_FLOWS 16U
#define FORESIGHT_MAX_NS NS_PER_MS

struct host {
    struct sim_ports *ports;
    struct sim_ranks *sim;
    struct executor *executor;
    struct endpoint *endpoint;
    uint32_t rank;
    bool is_runnable;
    bool takes_trains; /* frames for it wait for its next poll, which is far quicker to simulate */
    uint32_t calls;
    int64_t paused_until;
};

struct sim_ranks {
    struct sim_config config;
    const struct fabric *fabric;
    struct sim_medium medium;
    struct host *hosts;
    struct timers wakeups;  /* by host */
    struct host **runnable; /* a stack */
    uint32_t runnable_count;
    size_t calls;
    bool holds_frames_back;
    bool has_many_flows;
    uint64_t instants; /* at which hosts have run */
    int64_t foreseen_until;
    int64_t foresight_ns;
    int64_t turns_to_gauge;
    int64_t darken_at;
    struct fault_state timed;
    struct damage *damage;
    int64_t run_started_at;
    int64_t fault_at;
    struct random random;
};

static void make_runnable(struct host *host)
{
    if (host->is_runnable)
        return;
    host->is_runnable = true;
    host->sim->runnable[host->sim->runnable_count++] = host;
}

static bool happens(struct sim_ranks *sim, double chance)
{
    return chance > 0 && random_unit(&sim->random) < chance;
}

static void deliver_later(struct host *host, struct frame *frame)
{
    struct sim_ranks *sim = host->sim;
    const struct sim_faults *faults = &sim->config.faults;
    int64_t ready_at = sim->medium.now;

    if (frame->header->destination != host->rank)
        ready_at += sim->config.costs.relay_latency_ns;
    if (happens(sim, faults->reordering))
        ready_at += (int64_t)(random_unit(&sim->random) * (double)faults->reorder_ns);
    sim_ports_delay(host->ports, frame, ready_at);
}

static RARELY_CALLED void hold_back(struct host *host, struct frame *frame)
{
    struct frame *twin = happens(host->sim, host->sim->config.faults.duplication)
                             ? sim_frames_clone(&host->sim->medium.frames, frame)
                             : NULL;

    deliver_later(host, frame);
    if (twin)
        deliver_later(host, twin);
}

static int deliver(void *context, struct port_ref port, void **frames, uint32_t count)
{
    struct sim_ranks *sim = context;
    struct host *host = &sim->hosts[port.node];
    bool wakes = !host->takes_trains;

    for (uint32_t i = 0; i < count; i++) {
        struct frame *frame = frames[i];

        wakes = wakes || frame->header->destination != host->rank;
        if (sim->holds_frames_back)
            hold_back(host, frame);
        else
            sim_ports_accept(host->ports, frame);
    }
    if (wakes)
        make_runnable(host);
    return (int)count;
}

static void discard(void *context, void *frame)
{
    sim_frames_release(&((struct sim_ranks *)context)->medium.frames, frame);
}

static const uint8_t *frame_bytes(const void *frame)
{
    return (const uint8_t *)((const struct frame *)frame)->header;
}

static bool start_hosts(struct sim_ranks *sim, struct pace pace)
{
    const struct sim_config *config = &sim->config;
    struct endpoint_config endpoint = {
        .routes = config->routes,
        .summary = fabric_summarise(sim->fabric),
        .pace = pace,
        .timeout_ns = config->timeout_ns,
        .costs = config->costs,
        /* Queues in switches use up the slack in a window that late acknowledgements would need. */
        .refills_when_dry = !sim->fabric->switches,
    };

    for (; endpoint.rank < sim->fabric->hosts; endpoint.rank++) {
        struct host *host = &sim->hosts[endpoint.rank];

        host->sim = sim;
        host->rank = endpoint.rank;
        host->paused_until = -1;
        host->ports = &sim->medium.hosts[endpoint.rank];
        endpoint.transport = &host->ports->transport;
        if (!sim_ports_open(&sim->medium, endpoint.rank, config->carries_payload))
            return false;
        host->executor = executor_create(&endpoint, 0);
        if (!host->executor)
            return false;
        host->endpoint = executor_endpoint(host->executor);
        make_runnable(host);
    }
    return true;
}

struct sim_ranks *sim_ranks_create(const struct sim_config *config)
{
    const struct fabric *fabric = routes_fabric(config->routes);
    const struct sim_faults *faults = &config->faults;
    const struct pace pace = {1, config->read_ahead_ns};
    struct sim_ranks *sim = ARRAY_NEW(struct sim_ranks, 1);

    if (!sim)
        return NULL;

    const struct network_driver driver = {
        deliver, discard,       frame_bytes,
        sim,     .retry_ns = 1, .relay_latency_ns = config->costs.relay_latency_ns};

    *sim = (struct sim_ranks){
        .config = *config,
        .fabric = fabric,
        .medium = {fabric, network_create(&driver), ARRAY_NEW(struct sim_ports, fabric->hosts),
                   .frames.mtu = fabric->settings.mtu},
        .hosts = ARRAY_NEW(struct host, fabric->hosts),
        .runnable = ARRAY_NEW(struct host *, fabric->hosts),
        .holds_frames_back =
            config->costs.relay_latency_ns || faults->duplication > 0 || faults->reordering > 0,
        .darken_at = faults->dark_until ? faults->dark_from : TIME_NEVER,
        .fault_at = TIME_NEVER,
        .random = {faults->seed},
    };
    if (!sim->medium.network || !sim->medium.hosts || !sim->hosts || !sim->runnable ||
        !timers_init(&sim->wakeups, fabric->hosts) ||
        (config->timed && !fault_state_init(&sim->timed, config->timed, fabric)) ||
        network_patch(sim->medium.network, fabric, pace, NULL) < 0 || !start_hosts(sim, pace)) {
        sim_ranks_free(sim);
        return NULL;
    }
    for (uint32_t i = 0; faults->loss > 0 && i < fabric->circuit_count; i++)
        network_impair(sim->medium.network, i,
                       &(struct impairment){.loss = faults->loss, .seed = faults->seed});
    return sim;
}

void sim_ranks_free(struct sim_ranks *sim)
{
    if (!sim)
        return;
    for (uint32_t i = 0; sim->hosts && i < sim->fabric->hosts; i++) {
        struct host *host = &sim->hosts[i];

        executor_free(host->executor);
        if (host->ports)
            host->ports->transport.ops->close(&host->ports->transport);
    }
    network_free(sim->medium.network);
    sim_frames_clear(&sim->medium.frames);
    timers_free(&sim->wakeups);
    fault_state_free(&sim->timed);
    damage_free(sim->damage);
    free(sim->medium.hosts);
    free(sim->hosts);
    free(sim->runnable);
    free(sim);
}

static void on_done(struct call *call, int status)
{
    struct host *host = call->owner;

    (void)status; /* a failure stays with the endpoint */
    call->done_at = host->sim->medium.now;
    host->calls--;
    host->sim->calls--;
}

void sim_ranks_start(struct sim_ranks *sim, uint32_t rank, struct call *call)
{
    struct host *host = &sim->hosts[rank];

    call->done = on_done;
    call->owner = host;
    host->calls++;
    sim->calls++;
    executor_start(host->executor, call, sim->medium.now);
    make_runnable(host);
}

/* Returns when the host wakes up again, if it is paused. */
static int64_t pause_of(struct sim_ranks *sim, struct host *host)
{
    const struct sim_faults *faults = &sim->config.faults;
    int64_t now = sim->medium.now;

    if (host->rank != faults->slow_host || host->paused_until >= now ||
        !happens(sim, faults->pause_chance))
        return host->paused_until;
    host->paused_until = faults->pause_ns == TIME_NEVER ? TIME_NEVER : now + faults->pause_ns;
    if (host->paused_until == TIME_NEVER)
        sim->calls -= host->calls;
    return host->paused_until;
}

static void run_host(struct sim_ranks *sim, struct host *host)
{
    int64_t now = sim->medium.now;
    int64_t next = sim->config.faults.pause_ns ? pause_of(sim, host) : now;

    if (next <= now) {
        int64_t ripe_at = sim->holds_frames_back ? sim_ports_ripen(host->ports) : TIME_NEVER;

        if (host->takes_trains)
            sim_ports_collect(host->ports);
        while (next <= now)
            next = executor_poll(host->executor, now);
        next = MIN(next, ripe_at);
        if (!sim->holds_frames_back &&
            host->takes_trains != executor_is_backlogged(host->executor)) {
            host->takes_trains = !host->takes_trains;
            sim_ports_mute(host->ports, host->takes_trains);
        }
    }
    /* A wake-up that has become too early is left: a needless poll is cheaper than moving it. */
    int64_t set_for = timers_get(&sim->wakeups, host->rank);

    if (next < set_for || set_for <= now)
        timers_set(&sim->wakeups, host->rank, next);
}

static void darken(struct sim_ranks *sim)
{
    const struct sim_faults *faults = &sim->config.faults;
    uint32_t far_node = sim->fabric->circuits[faults->dark_circuit].to.node;

    /* What has arrived is not lost. */
    if (!fabric_is_switch(sim->fabric, far_node))
        sim_ports_collect(sim->hosts[far_node].ports);
    network_darken(sim->medium.network, faults->dark_circuit, faults->dark_until);
    sim->darken_at = TIME_NEVER;
}

/* Makes the network, and all that ranks know of it, as the timed faults have left it. */
static void show_faults(struct sim_ranks *sim)
{
    struct network *network = sim->medium.network;
    struct damage *old = sim->damage;
    bool cuts_differ = false;

    for (uint32_t rank = 0; rank < sim->fabric->hosts; rank++) {
        sim_ports_collect(sim->hosts[rank].ports);
        make_runnable(&sim->hosts[rank]);
    }
    for (uint32_t i = 0; i < sim->fabric->circuit_count; i++) {
        struct circuit_status status = network_circuit(network, i);
        const struct impairment *wanted = &sim->timed.impairments[i];

        cuts_differ |= status.cut != sim->timed.is_cut[i];
        if (status.cut != sim->timed.is_cut[i])
            network_cut(network, i, !status.cut);
        if (!(sim->config.faults.loss > 0) || wanted->loss > 0)
            network_impair(network, i, wanted);
    }
    sim->fault_at =
        sim->timed.next_ns == TIME_NEVER ? TIME_NEVER : sim->run_started_at + sim->timed.next_ns;
    if (!cuts_differ)
        return;
    sim->medium.is_out_of_memory |= !damage_create(sim->fabric, sim->timed.is_cut, &sim->damage);
    network_reroute(network, sim->timed.is_cut);
    for (uint32_t rank = 0; rank < sim->fabric->hosts; rank++)
        endpoint_reroute(sim_ranks_endpoint(sim, rank), sim->damage, sim->medium.now);
    damage_free(old);
}

static void wake_hosts(struct sim_ranks *sim)
{
    struct timer first;

    while ((first = timers_first(&sim->wakeups)).when <= sim->medium.now) {
        timers_set(&sim->wakeups, first.id, TIME_NEVER);
        make_runnable(&sim->hosts[first.id]);
    }
}

/*
 * Hosts that run at one instant do so in rising and falling order by turns, so that those that ran
 * last, and are still in the cache, come first the next time.
 */
static void alternate_order(struct sim_ranks *sim)
{
    if (!sim->runnable_count || (sim->instants++ & 1))
        return;
    for (uint32_t low = 0, high = sim->runnable_count - 1; low < high; low++, high--)
        SWAP(sim->runnable[low], sim->runnable[high]);
}

/* Has each of the hosts that run next load one stage more of its state. */
static RARELY_CALLED void prefetch_hosts(const struct sim_ranks *sim)
{
#pragma GCC unroll 4
    for (enum prefetch_stage stage = 0; stage < PREFETCH_STAGES; stage++) {
        const struct host *host = sim->runnable[sim->runnable_count - (PREFETCH_STAGES - stage)];

        if (host->takes_trains)
            continue;
        sim_ports_prefetch(host->ports, stage);
        executor_prefetch(host->executor, stage);
        endpoint_prefetch(host->endpoint, stage);
    }
}

/*
 * Loads what the next few dozen frames will need, so that their cache misses overlap. The span of
 * time that holds so many is found as the run goes.
 */
static RARELY_CALLED void prefetch_arrivals(struct sim_ranks *sim, int64_t now)
{
    const void *frames[NETWORK_FORESEEN_MAX];
    uint32_t nodes[NETWORK_FORESEEN_MAX];
    struct expected_frame arrivals[NETWORK_FORESEEN_MAX];
    uint32_t count = 0;

    sim->foreseen_until = now + sim->foresight_ns;

    uint32_t foreseen = network_foresee(sim->medium.network, sim->foreseen_until, frames, nodes);

    if (foreseen < NETWORK_FORESEEN_MAX / 4)
        sim->foresight_ns = MIN(sim->foresight_ns + sim->foresight_ns / 4 + 1, FORESIGHT_MAX_NS);
    else if (foreseen > NETWORK_FORESEEN_MAX / 2)
        sim->foresight_ns -= DIV_ROUND_UP(sim->foresight_ns, 4);
    for (uint32_t i = 0; i < foreseen; i++)
        if (!fabric_is_switch(sim->fabric, nodes[i]))
            arrivals[count++] = (struct expected_frame){sim->hosts[nodes[i]].endpoint, frames[i]};
    endpoints_prefetch_arrivals(arrivals, count);
}

/* Moves the clock to the next event. False if there is none. */
static bool advance(struct sim_ranks *sim)
{
    struct network *network = sim->medium.network;
    int64_t release_at = network_next(network);
    int64_t now =
        MIN(MIN(timers_first(&sim->wakeups).when, release_at), MIN(sim->darken_at, sim->fault_at));

    if (now == TIME_NEVER)
        return false;
    /* A frame that was held up in a switch is due in the past. */
    sim->medium.now = MAX(sim->medium.now, now);
    if (now == sim->darken_at) {
        darken(sim);
    } else if (now == sim->fault_at) {
        fault_state_advance(&sim->timed);
        show_faults(sim);
    } else if (now == release_at) {
        if (now > sim->foreseen_until && sim->has_many_flows)
            prefetch_arrivals(sim, now);
        network_poll(network, sim->medium.now);
    } else {
        wake_hosts(sim);
    }
    alternate_order(sim);
    return true;
}

/* Sets the gauge, and finds whether ranks' flows have outgrown the cache. */
static void survey_ranks(struct sim_ranks *sim)
{
    uint64_t bytes = 0;
    size_t flows = 0;

    for (uint32_t rank = 0; rank < sim->fabric->hosts; rank++) {
        bytes += executor_received_bytes(sim->hosts[rank].executor);
        flows += endpoint_flow_count(sim->hosts[rank].endpoint);
    }
    sim->has_many_flows = flows > MAX(CACHED_FLOWS, (size_t)HOST_FLOWS * sim->fabric->hosts);
    gauge_set((double)bytes, sim->config.expected_bytes);
}

int sim_ranks_run(struct sim_ranks *sim, struct error *err)
{
    uint64_t idle_limit = (uint64_t)IDLE_BEATS_LIMIT * sim->fabric->circuit_count;

    sim->medium.idle_beats = 0;
    if (sim->config.timed) {
        sim->run_started_at = sim->medium.now;
        fault_state_restart(&sim->timed);
        show_faults(sim);
    }
    while (sim->calls || sim->runnable_count) {
        if (sim->runnable_count) {
            struct host *host = sim->runnable[--sim->runnable_count];

            host->is_runnable = false;
            if (sim->runnable_count >= PREFETCH_STAGES && sim->fabric->hosts > CACHED_HOSTS)
                prefetch_hosts(sim);
            run_host(sim, host);
            if (--sim->turns_to_gauge <= 0) {
                sim->turns_to_gauge = GAUGE_TURNS + sim->fabric->hosts;
                survey_ranks(sim);
                if (interrupted)
                    return interrupt_check(err);
            }
        } else if (sim->medium.is_out_of_memory) {
            return error_no_memory(err);
        } else if (sim->medium.idle_beats > idle_limit || !advance(sim)) {
            return error_set(err, EDEADLK, "the simulation is stuck, with %zu calls unfinished",
                             sim->calls);
        }
    }
    for (uint32_t rank = 0; rank < sim->fabric->hosts; rank++) {
        int rc = endpoint_failure(sim_ranks_endpoint(sim, rank), err);

        if (rc < 0)
            return rc;
    }
    return 0;
}

int64_t sim_ranks_now(const struct sim_ranks *sim)
{
    return sim->medium.now;
}

struct network *sim_ranks_network(struct sim_ranks *sim)
{
    return sim->medium.network;
}

struct endpoint *sim_ranks_endpoint(struct sim_ranks *sim, uint32_t rank)
{
    return sim->hosts[rank].endpoint;
}

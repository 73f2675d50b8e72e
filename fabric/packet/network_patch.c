/* A network's slow paths: making it, re-patching it, faults and counters. */
#include "fabric/packet/network_state.h"

#include <stdlib.h>

#include "base/array.h"
#include "fabric/graph/gpus.h"

/* Frames that a circuit may hold beyond its read-ahead and those in flight: small ones, and those
 * that a switch port or a slow receiver has yet to take. */
#define PIPE_SPARE_FRAMES 256U
#define PIPE_FRAMES_MAX (1U << 16)

struct network *network_create(const struct network_driver *driver)
{
    struct network *network = ARRAY_NEW(struct network, 1);

    if (!network || !timers_init(&network->releases, 0)) {
        free(network);
        return NULL;
    }
    network->driver = *driver;
    return network;
}

static uint32_t circuit_count(const struct network *network)
{
    return network->fabric ? network->fabric->circuit_count : 0;
}

/* Drops the circuits that are not in @p kept, and frees all that belongs to the old fabric. */
static void unpatch(struct network *network, const struct fabric *kept)
{
    for (uint32_t i = 0; i < circuit_count(network); i++) {
        if (kept && fabric_match_circuit(network->fabric, i, kept) != NO_CIRCUIT)
            continue;
        STAILQ_INIT(&network->pipes[i].waiters);
        network_flush(network, i, DROP_DARK);
        free(network->pipes[i].queue);
    }
    free(network->pipes);
    timers_free(&network->releases);
    routes_free(network->routes);
    flow_cache_clear(&network->flow_cache);
    damage_free(network->damage);
    network->damage = NULL;
}

static void free_optical(struct network *network)
{
    if (network->fabric)
        network_optical_free(network->optical, fabric_of_hosts(network->fabric)->hosts);
}

void network_free(struct network *network)
{
    if (!network)
        return;
    free_optical(network);
    unpatch(network, NULL);
    free(network);
}

static void configure(struct network *network, uint32_t index)
{
    const struct fabric_settings *settings = &network->fabric->settings;
    const struct circuit *circuit = &network->fabric->circuits[index];
    struct pipe *pipe = &network->pipes[index];
    struct link *link = &pipe->link;
    uint64_t rate = impaired_rate(&pipe->impairment, circuit->rate_bps);

    bool is_optical = fabric_is_optical_circuit(network->fabric, circuit);
    bool is_cut = pipe->cut || pipe->is_port_cut;

    pipe->to = circuit->to;
    pipe->cut = is_cut && !is_optical;
    pipe->is_port_cut = is_cut && is_optical;
    pipe->loss = is_optical ? 0 : pipe->impairment.loss;
    pipe->port_loss = is_optical ? pipe->impairment.loss : 0;
    if (is_optical) {
        link_configure(link, RATE_UNLIMITED, 0, settings->mtu, network->pace);
        pipe->limit = PIPE_FRAMES_MAX;
        network_optical_note_faults(network);
        return;
    }
    link_configure(link, rate, circuit->latency_ns + pipe->impairment.latency_ns, settings->mtu,
                   network->pace);

    uint64_t limit = PIPE_SPARE_FRAMES + link->depth_frames;

    if (link->frame_ns)
        limit += (uint64_t)(link->latency_ns / link->frame_ns);
    /*
     * Windows grow with the read-ahead. A lossless switch's room must too, or it would hold up its
     * senders at one dilation and not at another.
     */
    if (fabric_is_switch(network->fabric, circuit->from.node))
        limit += fabric_buffer_bytes(network->fabric, circuit->from.node)
                     ? settings->buffer_bytes / settings->mtu
                     : PIPE_SPARE_FRAMES * (link->depth_frames - LINK_DEPTH_MIN) / LINK_DEPTH_MIN;
    pipe->limit = (uint32_t)MIN(limit, PIPE_FRAMES_MAX);
}

int network_patch(struct network *network, const struct fabric *fabric, struct pace pace,
                  const int64_t *ready_at)
{
    struct pipe *pipes = ARRAY_NEW_ALIGNED(struct pipe, fabric->circuit_count + 1);
    struct routes *routes = fabric->switches ? routes_create(fabric) : NULL;
    bool changes = fabric_calendar(fabric) != NULL;
    bool keeps_optical =
        network->optical && fabric_digest(fabric) == fabric_digest(network->fabric);
    struct network_optical *optical =
        changes && !keeps_optical ? network_optical_create(network, fabric) : NULL;
    double dilation_before = network->pace.dilation;
    struct timers releases;

    if (!timers_init(&releases, fabric->circuit_count + changes) || !pipes ||
        (fabric->switches && !routes) || (changes && !keeps_optical && !optical)) {
        network_optical_free(optical, 0);
        timers_free(&releases);
        routes_free(routes);
        free(pipes);
        return -ENOMEM;
    }
    for (uint32_t i = 0; i < fabric->circuit_count; i++) {
        uint32_t old =
            network->fabric ? fabric_match_circuit(fabric, i, network->fabric) : NO_CIRCUIT;

        if (old != NO_CIRCUIT)
            pipes[i] = network->pipes[old];
        else if (ready_at)
            pipes[i].dark_until = ready_at[i];
        /* Routes may have changed, so whatever waited tries again. */
        STAILQ_INIT(&pipes[i].waiters);
        pipes[i].is_waiting = false;
    }
    if (!keeps_optical) {
        free_optical(network);
        network->optical = optical;
    }
    unpatch(network, fabric);
    network->fabric = fabric;
    network->pace = pace;
    network->pipes = pipes;
    network->routes = routes;
    network->releases = releases;
    pipes[fabric->circuit_count] =
        (struct pipe){.to = {fabric->hosts}, .timer = fabric->circuit_count};
    if (changes)
        network_optical_adopt(network, dilation_before);
    for (uint32_t i = 0; i < fabric->circuit_count; i++) {
        uint32_t circuit = fabric->incoming[i];

        configure(network, circuit);
        pipes[circuit].timer = i;
        network_schedule_release(network, &pipes[circuit]);
    }
    return 0;
}

void network_darken(struct network *network, uint32_t circuit, int64_t until)
{
    network_flush(network, circuit, DROP_DARK);
    network->pipes[circuit].dark_until = until;
}

void network_cut(struct network *network, uint32_t circuit, bool cut)
{
    if (cut)
        network_flush(network, circuit, DROP_CUT);
    network->pipes[circuit].cut = cut;
    network->pipes[circuit].is_port_cut = false;
    if (network->optical)
        configure(network, circuit);
}

void network_reroute(struct network *network, const bool *is_cut)
{
    flow_cache_clear(&network->flow_cache);
    damage_free(network->damage);
    damage_create(network->fabric, is_cut, &network->damage);
}

void network_impair(struct network *network, uint32_t circuit, const struct impairment *impairment)
{
    struct pipe *pipe = &network->pipes[circuit];

    pipe->impairment = *impairment;
    pipe->random = (struct random){hash_add(impairment->seed, circuit)};
    configure(network, circuit);
}

struct circuit_status network_circuit(const struct network *network, uint32_t circuit)
{
    const struct pipe *pipe = &network->pipes[circuit];
    struct circuit_counters counters = pipe->counters;

    if (network->optical)
        network_optical_count(network, circuit, &counters);
    return (struct circuit_status){
        .counters = counters,
        .impairment = pipe->impairment,
        .dark_until = pipe->dark_until,
        .cut = pipe->cut || pipe->is_port_cut,
        .queued_frames = pipe->count,
        .frame_limit = pipe->limit,
    };
}

const struct network_totals *network_totals(const struct network *network)
{
    return &network->totals;
}

void network_reset_peaks(struct network *network)
{
    for (uint32_t i = 0; i < circuit_count(network); i++)
        network->pipes[i].counters.peak_queue_bytes = network->pipes[i].queued_bytes;
    network->totals.lateness.worst_ns = 0;
}

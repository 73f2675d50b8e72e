/*
 * A changing fabric's optical switch in a network. The pipes to and from it take no time: it stands
 * for the hosts' own queues, and times their circuits itself. Weft's acknowledgements and
 * heartbeats take no circuit, but the control network that also carries the fabric's clock.
 */
#include <math.h>
#include <stdlib.h>

#include "base/array.h"
#include "fabric/optics/optical_switch.h"
#include "fabric/packet/network_state.h"

/* A live switch holds this many for a pair, and as many for each host in all. No rank has more. */
#define LIVE_FRAMES_MAX 8192U
#define HELD_PROBES_MAX 1024U

/* A probe asks what has arrived, so it waits until its pair has nothing on the way. */
struct held_probe {
    struct held_probe *next;
    struct optical_train train;
};

struct network_optical {
    struct network *network;
    struct optical_switch *optical;
    int64_t origin;                    /* of its clock, on the driver's */
    struct held_probe **probes;        /* by source */
    struct circuit_counters *received; /* by port, as is the next */
    double *loop_free_at;              /* for frames between two GPUs of one host */
};

static int64_t fabric_time(const struct network *network, int64_t time)
{
    return (int64_t)floor((double)(time - network->optical->origin) / network->pace.dilation);
}

static int64_t driver_time(const struct network *network, int64_t time)
{
    return network->optical->origin + (int64_t)ceil((double)time * network->pace.dilation);
}

/* The pipe on which a port's frames come to the switch. Both kinds of port are in the same order.
 */
static struct pipe *pipe_into(const struct network *network, uint32_t port)
{
    const struct fabric *fabric = network->fabric;

    return &network->pipes[fabric->incoming[fabric->first_in[fabric->hosts] + port]];
}

static void hand_over(struct network *network, const struct optical_train *train, int64_t due)
{
    uint32_t length = (uint32_t)(train->payload_bytes + WIRE_HEADER_BYTES);
    struct pipe *out = &network->pipes[train->label];

    if (network->driver.tick_ns && out->count >= LIVE_FRAMES_MAX)
        network_drop(network, out, train->owner, DROP_BUFFER_FULL);
    else
        network_send(network, train->label, &train->owner, &length, 1, due);
}

static int64_t control_due(const struct network *network, int64_t sent_at)
{
    return sent_at +
           (int64_t)ceil((double)network->fabric->settings.latency_ns * network->pace.dilation);
}

static void count(struct circuit_counters *counters, const struct optical_train *train)
{
    counters->frames++;
    counters->bytes += (uint64_t)(train->payload_bytes + WIRE_HEADER_BYTES);
    counters->wire_bytes += train->frame_bytes;
}

static bool loses(void *context, uint32_t from_port, uint32_t to_port)
{
    const struct network *network = ((struct network_optical *)context)->network;
    struct pipe *sender = pipe_into(network, from_port);
    struct pipe *receiver =
        &network->pipes[network->fabric->first_out[network->fabric->hosts] + to_port];

    return (sender->port_loss > 0 && random_unit(&sender->random) < sender->port_loss) ||
           (receiver->port_loss > 0 && random_unit(&receiver->random) < receiver->port_loss);
}

static void on_crossed(void *context, const struct optical_crossing *crossing)
{
    struct network_optical *part = context;
    struct network *network = part->network;
    const struct optical_train *train = &crossing->train;
    struct held_probe **link = &part->probes[train->source];

    if (!crossing->is_lost) {
        count(&pipe_into(network, crossing->from_port)->counters, train);
        count(&part->received[crossing->to_port], train);
    }
    if (!crossing->is_last)
        return;
    network->totals.queued_frames--;
    if (crossing->is_lost)
        network_drop(network, pipe_into(network, crossing->from_port), train->owner, DROP_IMPAIRED);
    else
        hand_over(network, train, driver_time(network, crossing->due));
    while (*link && !optical_switch_holds(part->optical, train->source, train->destination)) {
        struct held_probe *probe = *link;

        if (probe->train.destination != train->destination) {
            link = &probe->next;
            continue;
        }
        *link = probe->next;
        hand_over(network, &probe->train, driver_time(network, crossing->due));
        free(probe);
    }
}

struct network_optical *network_optical_create(struct network *network, const struct fabric *fabric)
{
    const struct fabric *of_hosts = fabric_of_hosts(fabric);
    uint32_t ports = of_hosts->hosts * of_hosts->settings.degree;
    struct network_optical *part = ARRAY_NEW(struct network_optical, 1);

    if (!part)
        return NULL;
    *part = (struct network_optical){
        .network = network,
        .optical = optical_switch_create(
            fabric,
            &(struct optical_driver){on_crossed, part, network->driver.relay_latency_ns, loses}),
        .probes = ARRAY_NEW(struct held_probe *, of_hosts->hosts),
        .received = ARRAY_NEW(struct circuit_counters, ports),
        .loop_free_at = ARRAY_NEW(double, ports),
    };
    if (part->optical && part->probes && part->received && part->loop_free_at)
        return part;
    network_optical_free(part, 0);
    return NULL;
}

static void discard(void *context, void *frame)
{
    struct network *network = ((struct network_optical *)context)->network;

    network->totals.queued_frames--;
    network_drop(network, NULL, frame, DROP_DARK);
}

void network_optical_free(struct network_optical *part, uint32_t hosts)
{
    if (!part)
        return;
    for (uint32_t host = 0; host < hosts; host++) {
        for (struct held_probe *probe; (probe = part->probes[host]); free(probe)) {
            part->probes[host] = probe->next;
            network_drop(part->network, NULL, probe->train.owner, DROP_DARK);
        }
    }
    optical_switch_free(part->optical, discard);
    free(part->probes);
    free(part->received);
    free(part->loop_free_at);
    free(part);
}

/* It is held up while it has faults to pass on, so that its timer does not count as late. */
static struct pipe *clock_pipe(const struct network *network)
{
    return &network->pipes[network->fabric->circuit_count];
}

/* With many frames in hand, one wake-up serves all that a tick has. */
static void set_timer(struct network *network)
{
    const struct optical_switch *optical = network->optical->optical;
    int64_t next = optical_switch_next(optical);
    int64_t tick = network->driver.tick_ns;

    if (clock_pipe(network)->held_up)
        return;
    if (next != TIME_NEVER)
        next = driver_time(network, next);
    if (next != TIME_NEVER && tick && optical_switch_frames(optical) >= NETWORK_TRAIN_FRAMES)
        next = DIV_ROUND_UP(next, tick) * tick;
    timers_set(&network->releases, network->fabric->circuit_count, next);
}

void network_optical_adopt(struct network *network, double dilation_before)
{
    struct network_optical *part = network->optical;
    int64_t now = optical_switch_now(part->optical);

    optical_switch_adopt(part->optical, network->fabric);
    part->origin += (int64_t)((double)now * (dilation_before - network->pace.dilation));
    set_timer(network);
}

bool network_restart_calendar(struct network *network, int64_t at)
{
    struct network_optical *part = network->optical;
    const struct fabric *of_hosts = part ? fabric_of_hosts(network->fabric) : NULL;

    if (!part || !optical_switch_restart(part->optical))
        return false;
    part->origin = at;
    for (uint32_t i = 0; i < of_hosts->hosts * of_hosts->settings.degree; i++)
        part->loop_free_at[i] = 0;
    return true;
}

const struct light_log *network_light_log(const struct network *network)
{
    return network->optical ? optical_switch_log(network->optical->optical) : NULL;
}

void network_optical_note_faults(struct network *network)
{
    clock_pipe(network)->held_up = true;
    timers_set(&network->releases, network->fabric->circuit_count, 0);
}

static void pass_faults_on(struct network *network, int64_t now)
{
    const struct fabric *fabric = network->fabric;

    for (uint32_t i = 0; i < fabric->circuit_count; i++) {
        const struct pipe *pipe = &network->pipes[i];

        if (fabric_is_optical_circuit(fabric, &fabric->circuits[i]))
            optical_switch_set_fault(network->optical->optical, &fabric->circuits[i],
                                     (struct optical_fault){pipe->is_port_cut,
                                                            pipe->impairment.rate_bps,
                                                            pipe->impairment.latency_ns},
                                     fabric_time(network, now));
    }
    clock_pipe(network)->held_up = false;
}

void network_optical_run(struct network *network, int64_t now)
{
    struct optical_switch *optical = network->optical->optical;

    /* Rounding must not leave what the timer was set for. */
    if (!clock_pipe(network)->held_up)
        optical_switch_run(optical, MAX(fabric_time(network, now), optical_switch_next(optical)));
    else
        pass_faults_on(network, now);
    set_timer(network);
}

static bool is_full(const struct network *network, const struct optical_train *train)
{
    const struct optical_switch *optical = network->optical->optical;
    const struct fabric *of_hosts = fabric_of_hosts(network->fabric);
    uint64_t held = optical_switch_holds(optical, train->source, train->destination);

    if (of_hosts->settings.buffer_bytes &&
        (held + 1) * of_hosts->settings.mtu > of_hosts->settings.buffer_bytes)
        return true;
    return network->driver.tick_ns &&
           (held >= LIVE_FRAMES_MAX ||
            optical_switch_frames(optical) >= (uint64_t)of_hosts->hosts * LIVE_FRAMES_MAX);
}

static enum drop_reason hold_probe(struct network_optical *part, const struct optical_train *train)
{
    struct held_probe *probe = ARRAY_NEW(struct held_probe, 1);
    struct held_probe **link = &part->probes[train->source];
    uint32_t held = 0;

    for (; *link; link = &(*link)->next)
        held++;
    if (!probe || held >= HELD_PROBES_MAX) {
        free(probe);
        return DROP_BUFFER_FULL;
    }
    probe->train = *train;
    *link = probe;
    return DROP_REASONS;
}

static void loop_back(struct network *network, uint32_t port, const struct optical_train *train,
                      int64_t now)
{
    double *free_at = &network->optical->loop_free_at[port];

    *free_at = fmax(*free_at, (double)fabric_time(network, now)) +
               train->frame_bytes * 8e9 / (double)network->fabric->settings.rate_bps;
    hand_over(network, train, control_due(network, driver_time(network, (int64_t)ceil(*free_at))));
}

static enum drop_reason take(struct network *network, const struct optical_train *train,
                             enum wire_class class, int64_t now)
{
    struct network_optical *part = network->optical;

    if (class == CLASS_PROBE &&
        optical_switch_holds(part->optical, train->source, train->destination))
        return hold_probe(part, train);
    if (class != CLASS_DATA) {
        hand_over(network, train, control_due(network, now));
        return DROP_REASONS;
    }
    if (is_full(network, train) ||
        !optical_switch_send(part->optical, train, fabric_time(network, now)))
        return DROP_BUFFER_FULL;
    network->totals.queued_frames++;
    set_timer(network);
    return DROP_REASONS;
}

enum drop_reason network_optical_take(struct network *network, const struct pipe *pipe,
                                      const struct queued_frame *queued)
{
    const struct fabric *fabric = network->fabric;
    const uint8_t *bytes = network->driver.bytes(queued->frame);
    uint32_t degree = fabric_of_hosts(fabric)->settings.degree;
    uint32_t circuit = packet_switch_route(network->routes, NULL, pipe->to.node, bytes,
                                           queued->length, pipe->to.port);

    if (circuit == NO_CIRCUIT)
        return DROP_NO_ROUTE;

    const struct optical_train train = {
        .owner = queued->frame,
        .label = circuit,
        .source = (uint16_t)(pipe->to.port / degree),
        .destination = (uint16_t)(fabric->circuits[circuit].from.port / degree),
        .frames = 1,
        .turn = 1,
        .frame_bytes = wire_bytes(queued->length),
        .payload_bytes = (double)queued->length - WIRE_HEADER_BYTES,
    };

    if (train.source != train.destination)
        return take(network, &train, wire_class(bytes, queued->length), queued->due);
    loop_back(network, pipe->to.port, &train, queued->due);
    return DROP_REASONS;
}

void network_optical_count(const struct network *network, uint32_t circuit,
                           struct circuit_counters *counters)
{
    struct port_ref from = network->fabric->circuits[circuit].from;

    if (!fabric_is_optical_switch(network->fabric, from.node))
        return;
    counters->frames = network->optical->received[from.port].frames;
    counters->bytes = network->optical->received[from.port].bytes;
    counters->wire_bytes = network->optical->received[from.port].wire_bytes;
}

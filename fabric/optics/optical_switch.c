#include "fabric/optics/optical_state.h"

#include <math.h>
#include <stdlib.h>

#include "base/array.h"

/* A queue that a port may serve now. */
struct pick {
    uint32_t destination;
    enum queue_kind kind;
    double room;     /* in bytes; 0 if there is none */
    int64_t soonest; /* at which one that was passed over is ready */
};

static bool open_hops(struct hop_table *table, size_t hosts)
{
    *table = (struct hop_table){ARRAY_NEW(uint16_t, hosts * hosts), ARRAY_NEW(bool, hosts)};
    return table->rows && table->is_known;
}

struct optical_switch *optical_switch_create(const struct fabric *fabric,
                                             const struct optical_driver *driver)
{
    struct optical_switch *optical = ARRAY_NEW(struct optical_switch, 1);

    if (!optical)
        return NULL;
    optical_switch_adopt(optical, fabric);
    optical->driver = *driver;
    optical->hosts = optical->fabric->hosts;
    optical->degree = optical->fabric->settings.degree;
    optical->words = DIV_ROUND_UP(optical->hosts, 64);

    size_t hosts = optical->hosts;
    uint32_t ports = optical_port_count(optical);
    bool repeats = optical->calendar->rule->repeats;

    optical->queues = ARRAY_NEW(struct pair_queues, hosts * hosts);
    optical->backlog = ARRAY_NEW(uint64_t, hosts * hosts);
    optical->cycle_bytes = repeats ? ARRAY_NEW(double, hosts *hosts) : NULL;
    optical->first_slot = ARRAY_NEW(uint32_t, hosts * hosts);
    optical->has_trains = ARRAY_NEW(uint64_t, hosts * QUEUE_KINDS * optical->words);
    optical->by_host = ARRAY_NEW(struct optical_host, hosts);
    optical->ports = ARRAY_NEW(struct optical_port, ports);
    optical->chosen = ARRAY_NEW(struct circuit, ports);
    optical->next_to = ARRAY_NEW(uint32_t, ports);
    optical->joined_to = ARRAY_NEW(uint32_t, ports);
    optical->is_cut = ARRAY_NEW(bool, ports);
    if (!optical->queues || !optical->backlog || (repeats && !optical->cycle_bytes) ||
        !optical->first_slot || !optical->has_trains || !optical->by_host || !optical->ports ||
        !optical->chosen || !optical->next_to || !optical->joined_to || !optical->is_cut ||
        !open_hops(&optical->lit_hops, hosts) || !open_hops(&optical->cycle_hops, hosts) ||
        !timers_init(&optical->turns, ports) || !light_log_open(&optical->log, ports)) {
        optical_switch_free(optical, NULL);
        return NULL;
    }
    optical_survey_cycle(optical);
    optical_switch_restart(optical);
    return optical;
}

void optical_switch_free(struct optical_switch *optical, void (*discard)(void *, void *owner))
{
    if (!optical)
        return;
    for (size_t i = 0; discard && optical->frames && i < optical_pair(optical, optical->hosts, 0);
         i++)
        for (enum queue_kind kind = 0; kind < QUEUE_KINDS; kind++)
            for (struct queued_train *queued = optical->queues[i].first[kind]; queued;
                 queued = queued->next)
                discard(optical->driver.context, queued->train.owner);
    arena_free(&optical->trains);
    free(optical->queues);
    free(optical->backlog);
    free(optical->cycle_bytes);
    free(optical->first_slot);
    free(optical->has_trains);
    free(optical->by_host);
    free(optical->ports);
    free(optical->chosen);
    free(optical->next_to);
    free(optical->joined_to);
    free(optical->is_cut);
    free(optical->lit_hops.rows);
    free(optical->lit_hops.is_known);
    free(optical->cycle_hops.rows);
    free(optical->cycle_hops.is_known);
    timers_free(&optical->turns);
    light_log_free(&optical->log);
    free(optical);
}

void optical_switch_adopt(struct optical_switch *optical, const struct fabric *fabric)
{
    optical->fabric = fabric_of_hosts(fabric);
    optical->calendar = fabric_calendar(fabric);
    optical->node = fabric->hosts;
}

bool optical_switch_restart(struct optical_switch *optical)
{
    if (optical->frames)
        return false;
    for (uint32_t i = 0; i < optical_port_count(optical); i++) {
        struct optical_port *port = &optical->ports[i];

        *port = (struct optical_port){.faults = {port->faults[0], port->faults[1]},
                                      .last_served = {i / optical->degree, i / optical->degree}};
        timers_set(&optical->turns, i, TIME_NEVER);
    }
    optical->now = optical->last_due = 0;
    optical->log.slot_count = optical->log.listed = 0;
    optical->log.lost_ns = 0;
    optical_begin_first_slot(optical);
    return true;
}

static uint64_t *train_bits(const struct optical_switch *optical, uint32_t host,
                            enum queue_kind kind)
{
    return &optical->has_trains[((size_t)host * QUEUE_KINDS + kind) * optical->words];
}

static bool reserve_train(struct optical_switch *optical)
{
    if (!optical->spare)
        optical->spare = ARENA_NEW(&optical->trains, struct queued_train, 1);
    optical->is_out_of_memory |= !optical->spare;
    return optical->spare != NULL;
}

/* Takes the train that was reserved. */
static void push(struct optical_switch *optical, uint32_t host, const struct optical_train *train,
                 enum queue_kind kind, int64_t ready_at)
{
    uint32_t destination = train->destination;
    size_t pair = optical_pair(optical, host, destination);
    struct pair_queues *queues = &optical->queues[pair];
    struct queued_train *queued = optical->spare;
    uint64_t bytes = (uint64_t)train->frames * train->frame_bytes;

    optical->spare = queued->next;
    *queued = (struct queued_train){NULL, ready_at, *train};
    *(queues->first[kind] ? &queues->last[kind]->next : &queues->first[kind]) = queued;
    queues->last[kind] = queued;
    queues->relayed_bytes += kind == QUEUE_RELAYED ? bytes : 0;
    optical->backlog[pair] += bytes;
    train_bits(optical, host, kind)[destination / 64] |= UINT64_C(1) << destination % 64;
    if (!optical->by_host[host].frames)
        optical->by_host[host].waiting_since = ready_at;
    optical->by_host[host].frames += train->frames;
    for (uint32_t i = host * optical->degree; i < (host + 1) * optical->degree; i++) {
        const struct optical_port *port = &optical->ports[i];

        if (port->peer != NO_PORT &&
            timers_get(&optical->turns, i) > MAX(ready_at, (int64_t)port->free_at) &&
            (port->peer == destination || (optical_may_relay(optical, kind) &&
                                           optical_relay_room(optical, i, destination, kind) > 0)))
            optical_wake(optical, i, ready_at);
    }
}

/* Takes @p frames off the first train of a queue. */
static void pop(struct optical_switch *optical, uint32_t host, struct pick pick, uint32_t frames)
{
    size_t pair = optical_pair(optical, host, pick.destination);
    struct pair_queues *queues = &optical->queues[pair];
    struct queued_train *queued = queues->first[pick.kind];
    uint64_t bytes = (uint64_t)frames * queued->train.frame_bytes;

    queues->relayed_bytes -= pick.kind == QUEUE_RELAYED ? bytes : 0;
    optical->backlog[pair] -= bytes;
    optical->by_host[host].frames -= frames;
    queued->train.frames -= frames;
    if (!queued->train.frames) {
        queues->first[pick.kind] = queued->next;
        queued->next = optical->spare;
        optical->spare = queued;
    }
    if (!queues->first[pick.kind])
        train_bits(optical, host, pick.kind)[pick.destination / 64] &=
            ~(UINT64_C(1) << pick.destination % 64);
    if (!optical->by_host[host].holds_up_others)
        return;
    optical->by_host[host].holds_up_others = false;
    for (uint32_t i = host * optical->degree; i < (host + 1) * optical->degree; i++)
        if (optical->ports[i].fed_by != NO_PORT)
            optical_wake(optical, optical->ports[i].fed_by, optical->now);
}

static bool try_queue(struct optical_switch *optical, uint32_t number, uint32_t destination,
                      enum queue_kind kind, struct pick *pick)
{
    const struct queued_train *first =
        optical->queues[optical_pair(optical, number / optical->degree, destination)].first[kind];

    if (!first)
        return false;

    double room = optical->ports[number].peer == destination
                      ? INFINITY
                      : optical_relay_room(optical, number, destination, kind);

    if (room <= 0)
        return false;
    if (first->ready_at > optical->now) {
        pick->soonest = MIN(pick->soonest, first->ready_at);
        return false;
    }
    *pick = (struct pick){destination, kind, room};
    return true;
}

/* Destinations take turns, from the one after that which the port served last. */
static bool try_in_turn(struct optical_switch *optical, uint32_t number, enum queue_kind kind,
                        struct pick *pick)
{
    uint32_t host = number / optical->degree;
    size_t own = optical_pair(optical, host, 0);
    size_t onward = optical_pair(optical, optical->ports[number].peer, 0);
    const uint64_t *bits = train_bits(optical, host, kind);
    uint32_t *last = &optical->ports[number].last_served[kind];
    uint32_t word = *last / 64;
    uint64_t later = ~UINT64_C(1) << *last % 64;

    for (uint32_t i = 0; i <= optical->words; i++) {
        uint64_t left = bits[word] & (i == 0 ? later : i == optical->words ? ~later : UINT64_MAX);

        for (; left; left &= left - 1) {
            uint32_t destination = word * 64 + (uint32_t)__builtin_ctzll(left);

            if (optical_may_gain(optical, own + destination, onward + destination) &&
                try_queue(optical, number, destination, kind, pick)) {
                *last = pick->destination;
                return true;
            }
        }
        word = word + 1 == optical->words ? 0 : word + 1;
    }
    return false;
}

/* Relayed bytes go before a host's own. Unless all take shortest paths, the peer's go first. */
static struct pick pick_queue(struct optical_switch *optical, uint32_t number)
{
    struct pick pick = {.soonest = TIME_NEVER};
    uint32_t peer = optical->ports[number].peer;

    for (enum queue_kind kind = 0; kind < QUEUE_KINDS; kind++)
        if ((optical->calendar->relay != RELAY_SHORTEST &&
             try_queue(optical, number, peer, kind, &pick)) ||
            (optical_may_relay(optical, kind) && try_in_turn(optical, number, kind, &pick)))
            break;
    return pick;
}

static void cross(struct optical_switch *optical, uint32_t number, struct pick pick,
                  struct optical_train train)
{
    struct optical_port *port = &optical->ports[number];
    double start = fmax(port->free_at, (double)optical->now);
    double frame_ns = train.frame_bytes * port->ns_per_byte;

    port->free_at = start + train.frames * frame_ns;

    bool is_lost = optical->driver.loses &&
                   optical->driver.loses(optical->driver.context, number, port->patched_to);
    const struct optical_crossing crossing = {train,
                                              number,
                                              port->patched_to,
                                              (int64_t)ceil(port->free_at) + port->latency_ns,
                                              is_lost || port->peer == train.destination,
                                              is_lost};

    optical->last_due = MAX(optical->last_due, crossing.due);
    optical_wake(optical, number, optical->now);
    pop(optical, number / optical->degree, pick, train.frames);
    if (crossing.is_last) {
        optical->frames -= train.frames;
        optical->queues[optical_pair(optical, train.source, train.destination)].frames_inside -=
            train.frames;
        if (!is_lost)
            optical_note_arrival(optical, &crossing);
    } else {
        /* Each frame can go on as it arrives, so the train is ready with its first. */
        push(optical, port->peer, &train, QUEUE_RELAYED,
             (int64_t)ceil(start + frame_ns) + port->latency_ns + optical->driver.relay_latency_ns);
    }
    optical->driver.crossed(optical->driver.context, &crossing);
}

/* A port that finds nothing to send sleeps until a train, a change or its peer wakes it. */
static void take_turn(struct optical_switch *optical, uint32_t number)
{
    const struct optical_port *port = &optical->ports[number];

    timers_set(&optical->turns, number, TIME_NEVER);
    if (port->peer == NO_PORT || port->lit_at > optical->now) {
        optical_wake(optical, number, optical->now);
        return;
    }

    struct pick pick = pick_queue(optical, number);

    if (pick.room == 0) {
        optical_wake(optical, number, pick.soonest);
        return;
    }

    struct optical_train train =
        optical->queues[optical_pair(optical, number / optical->degree, pick.destination)]
            .first[pick.kind]
            ->train;
    double left_ns =
        (double)(port->dark_at - port->latency_ns) - fmax(port->free_at, (double)optical->now);
    double fitting = left_ns > 0 ? floor(left_ns / (train.frame_bytes * port->ns_per_byte)) : 0;

    train.frames = (uint32_t)fmin(MIN(train.frames, train.turn),
                                  fmin(fitting, ceil(pick.room / train.frame_bytes)));
    if (train.frames && reserve_train(optical))
        cross(optical, number, pick, train);
}

int64_t optical_switch_now(const struct optical_switch *optical)
{
    return optical->now;
}

int64_t optical_switch_next(const struct optical_switch *optical)
{
    int64_t next = MIN(optical->change_at, timers_first(&optical->turns).when);

    if (!optical->frames || optical->is_stuck)
        return TIME_NEVER;
    return next == TIME_NEVER ? optical_stalls_at(optical) : next;
}

bool optical_switch_run(struct optical_switch *optical, int64_t now)
{
    for (int64_t next; (next = optical_switch_next(optical)) <= now && next != TIME_NEVER;) {
        optical->now = MAX(optical->now, next);
        if (next == optical->change_at)
            optical_change(optical, next);
        else if (next == timers_first(&optical->turns).when)
            take_turn(optical, timers_first(&optical->turns).id);
        else
            optical_end_slot(optical);
    }
    return !optical->is_out_of_memory;
}

/* Turns at @p now itself are left, so that all that is sent at one instant is seen together. */
static void catch_up(struct optical_switch *optical, int64_t now)
{
    optical_switch_run(optical, now - 1);
    optical_change(optical, now);
    optical->now = MAX(optical->now, now);
}

bool optical_switch_send(struct optical_switch *optical, const struct optical_train *train,
                         int64_t now)
{
    catch_up(optical, now);
    if (!reserve_train(optical))
        return false;
    if (!optical->is_logged)
        optical_log_slot(optical);
    if (!optical->frames)
        optical->filled_at = optical->now;
    optical->is_stuck =
        optical->is_stuck && !optical_reaches(optical, train->source, train->destination);
    optical->frames += train->frames;
    optical->queues[optical_pair(optical, train->source, train->destination)].frames_inside +=
        train->frames;
    push(optical, train->source, train, QUEUE_OWN, optical->now);
    return true;
}

uint64_t optical_switch_holds(const struct optical_switch *optical, uint32_t source,
                              uint32_t destination)
{
    return optical->queues[optical_pair(optical, source, destination)].frames_inside;
}

uint64_t optical_switch_frames(const struct optical_switch *optical)
{
    return optical->frames;
}

/* Its source would send again what a relay can no longer pass on. */
static void recall_relayed(struct optical_switch *optical, uint32_t host, uint32_t destination)
{
    const struct pair_queues *queues = &optical->queues[optical_pair(optical, host, destination)];

    while (queues->first[QUEUE_RELAYED] && !optical_reaches(optical, host, destination)) {
        const struct optical_train train = queues->first[QUEUE_RELAYED]->train;

        pop(optical, host, (struct pick){destination, QUEUE_RELAYED}, train.frames);
        push(optical, train.source, &train, QUEUE_OWN, optical->now);
    }
}

void optical_switch_set_fault(struct optical_switch *optical, const struct circuit *circuit,
                              struct optical_fault fault, int64_t now)
{
    bool is_receiver = circuit->from.node == optical->node;
    uint32_t port = is_receiver ? circuit->from.port : circuit->to.port;
    struct optical_fault *faults = optical->ports[port].faults;
    const struct optical_fault old = faults[is_receiver];

    if (old.is_cut == fault.is_cut && old.rate_bps == fault.rate_bps &&
        old.latency_ns == fault.latency_ns)
        return;
    catch_up(optical, now);
    faults[is_receiver] = fault;
    optical->is_cut[port] = faults[0].is_cut || faults[1].is_cut;
    optical->cut_sides += (uint32_t)fault.is_cut - old.is_cut;
    optical->is_stuck = false;
    if (old.is_cut != fault.is_cut)
        optical_survey_cycle(optical);
    optical_connect(optical);
    for (uint32_t pair = 0;
         fault.is_cut && optical->frames && pair < optical->hosts * optical->hosts; pair++)
        recall_relayed(optical, pair / optical->hosts, pair % optical->hosts);
}

const struct light_log *optical_switch_log(const struct optical_switch *optical)
{
    return &optical->log;
}

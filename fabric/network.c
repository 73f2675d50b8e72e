#include "fabric/network_state.h"

#include <stdlib.h>

#include "base/array.h"
#include "fabric/packet_switch.h"

/* An 802.1Q tag does not count against the MTU. */
#define VLAN_TAG_BYTES 4U
/* A train is released before the next tick once it is this long. */
#define TRAIN_FRAMES 32U

const char *drop_reason_name(enum drop_reason reason)
{
    static const char *const names[DROP_REASONS] = {
        [DROP_UNPATCHED] = "unpatched",
        [DROP_DARK] = "dark",
        [DROP_CUT] = "cut",
        [DROP_IMPAIRED] = "impaired",
        [DROP_RUNT] = "runt",
        [DROP_OVERSIZED] = "oversized",
        [DROP_NO_CLIENT] = "no_client",
        [DROP_NO_ROUTE] = "no_route",
        [DROP_BUFFER_FULL] = "buffer_full",
    };

    return names[reason];
}

static struct pipe *pipe_of(const struct network *network, struct timer timer)
{
    return &network->pipes[network->fabric->incoming[timer.id]];
}

static void drop(struct network *network, struct pipe *pipe, void *frame, enum drop_reason reason)
{
    if (pipe)
        pipe->counters.drops[reason]++;
    network->totals.drops[reason]++;
    network->driver.discard(network->driver.context, frame);
}

static int64_t next_tick(const struct network *network, int64_t time)
{
    int64_t tick = network->driver.tick_ns;

    return tick ? DIV_ROUND_UP(time, tick) * tick : time;
}

void network_schedule_release(struct network *network, struct pipe *pipe)
{
    int64_t when = TIME_NEVER;

    if (pipe->count) {
        when = pipe_parcel(pipe, 0)->due;
        if (network->driver.tick_ns && pipe->count > 1)
            when = MIN(next_tick(network, when),
                       pipe_parcel(pipe, MIN(pipe->count, TRAIN_FRAMES) - 1)->due);
    }
    timers_set(&network->releases, pipe->timer, when);
}

static bool grow_queue(struct pipe *pipe)
{
    uint32_t capacity = pipe->capacity ? 2 * pipe->capacity : 8;
    struct parcel *parcels = ARRAY_NEW(struct parcel, capacity);

    if (!parcels)
        return false;
    for (uint32_t i = 0; i < pipe->count; i++)
        parcels[i] = *pipe_parcel(pipe, i);
    free(pipe->parcels);
    pipe->parcels = parcels;
    pipe->capacity = capacity;
    pipe->head = 0;
    return true;
}

/* Stamps one frame on entry. Returns why it is lost, or DROP_REASONS if it is on its way. */
static inline enum drop_reason enter(struct network *network, struct pipe *pipe, void *frame,
                                     uint32_t length, int64_t now)
{
    if (pipe->cut)
        return DROP_CUT;
    if (now < pipe->dark_until)
        return DROP_DARK;
    if (length < ETHERNET_HEADER_BYTES)
        return DROP_RUNT;
    if (length > network->fabric->settings.mtu + ETHERNET_HEADER_BYTES + VLAN_TAG_BYTES)
        return DROP_OVERSIZED;
    if (pipe->count == pipe->capacity && !grow_queue(pipe))
        return DROP_BUFFER_FULL;

    int64_t due = link_stamp(&pipe->link, now, length);

    if (pipe->impairment.loss > 0 && random_unit(&pipe->loss) < pipe->impairment.loss)
        return DROP_IMPAIRED;
    /* A latency that was just lowered must not let a frame overtake. */
    pipe->last_due = MAX(pipe->last_due, due);
    *pipe_parcel(pipe, pipe->count++) = (struct parcel){frame, pipe->last_due, length};
    pipe->queued_bytes += length;
    network->totals.queued_frames++;
    return DROP_REASONS;
}

static void send_on(struct network *network, struct pipe *pipe, void *const *frames,
                    const uint32_t *lengths, uint32_t count, int64_t now)
{
    /* More frames move a release only while the train is short. */
    bool release_moves = pipe->count < (network->driver.tick_ns ? TRAIN_FRAMES : 1);

    for (uint32_t i = 0; i < count; i++) {
        enum drop_reason reason = enter(network, pipe, frames[i], lengths[i], now);

        if (reason != DROP_REASONS)
            drop(network, pipe, frames[i], reason);
    }
    pipe->counters.peak_queue_bytes = MAX(pipe->counters.peak_queue_bytes, pipe->queued_bytes);
    if (release_moves && !pipe->held_up)
        network_schedule_release(network, pipe);
}

void network_send(struct network *network, uint32_t circuit, void *const *frames,
                  const uint32_t *lengths, uint32_t count, int64_t now)
{
    if (circuit != NO_CIRCUIT) {
        send_on(network, &network->pipes[circuit], frames, lengths, count, now);
        return;
    }
    for (uint32_t i = 0; i < count; i++)
        drop(network, NULL, frames[i], DROP_UNPATCHED);
}

uint32_t network_room(const struct network *network, uint32_t circuit, int64_t now)
{
    if (circuit == NO_CIRCUIT)
        return NETWORK_BURST;

    const struct pipe *pipe = &network->pipes[circuit];

    /* The read-ahead may be overshot by a burst, since frames' lengths are not known in advance. */
    if (pipe->count >= pipe->limit || !link_has_room(&pipe->link, now))
        return 0;
    return MIN(pipe->limit - pipe->count, NETWORK_BURST);
}

int64_t network_read_at(const struct network *network, uint32_t circuit, int64_t now)
{
    if (circuit == NO_CIRCUIT)
        return now;

    const struct pipe *pipe = &network->pipes[circuit];
    int64_t refill_at = link_refill_at(&pipe->link, 4);
    int64_t tick = network->driver.tick_ns;

    if (pipe->count >= pipe->limit) {
        int64_t release = timers_get(&network->releases, pipe->timer);

        return MAX(refill_at, release == TIME_NEVER ? now + network->driver.retry_ns : release);
    }
    /* With two ticks of work in hand, it can wait for the next tick. */
    if (tick && pipe->link.free_at - now > 2 * tick)
        return MAX(refill_at / tick * tick, next_tick(network, now + 1));
    return link_has_room(&pipe->link, now) ? now : refill_at;
}

/* Takes the first frame off, and gives its place to the circuit that has waited longest. */
static inline void leave(struct network *network, struct pipe *pipe)
{
    struct pipe *waiter;

    pipe->queued_bytes -= pipe_parcel(pipe, 0)->length;
    pipe->head++;
    pipe->count--;
    network->totals.queued_frames--;
    while ((waiter = STAILQ_FIRST(&pipe->waiters))) {
        STAILQ_REMOVE_HEAD(&pipe->waiters, waiting);
        waiter->is_waiting = false;
        network_schedule_release(network, waiter);
        if (pipe->count)
            break;
    }
}

static inline void arrive(struct network *network, struct pipe *pipe)
{
    uint32_t length = pipe_parcel(pipe, 0)->length;

    pipe->counters.frames++;
    pipe->counters.bytes += length;
    pipe->counters.wire_bytes += wire_bytes(length);
    leave(network, pipe);
}

static void drop_first(struct network *network, struct pipe *pipe, enum drop_reason reason)
{
    drop(network, pipe, pipe_parcel(pipe, 0)->frame, reason);
    leave(network, pipe);
}

void network_flush(struct network *network, uint32_t circuit, enum drop_reason reason)
{
    struct pipe *pipe = &network->pipes[circuit];

    while (pipe->count)
        drop_first(network, pipe, reason);
    pipe->held_up = false;
    pipe->last_due = 0;
    pipe->link.free_at = 0;
    network_schedule_release(network, pipe);
}

static void release_to_host(struct network *network, struct pipe *pipe, int64_t now)
{
    struct network_lateness *lateness = &network->totals.lateness;
    int64_t overdue = now - pipe_parcel(pipe, 0)->due;
    void *frames[NETWORK_BURST];
    uint32_t due = 0;

    for (; due < MIN(pipe->count, NETWORK_BURST) && pipe_parcel(pipe, due)->due <= now; due++)
        frames[due] = pipe_parcel(pipe, due)->frame;

    int taken = network->driver.deliver(network->driver.context, pipe->to, frames, due);

    if (taken == NETWORK_NO_CLIENT) {
        for (; due > 0; due--)
            drop_first(network, pipe, DROP_NO_CLIENT);
        taken = 0;
    }
    for (int i = 0; i < taken; i++)
        arrive(network, pipe);
    if (taken > 0) {
        lateness->releases++;
        lateness->total_ns += overdue;
        lateness->worst_ns = MAX(lateness->worst_ns, overdue);
    }
    pipe->held_up = (uint32_t)taken < due;
    if (!pipe->held_up) {
        network_schedule_release(network, pipe);
        return;
    }
    /* A receiver that has stopped reading is tried less and less often. */
    timers_set(&network->releases, pipe->timer,
               now + MAX(network->driver.retry_ns, taken ? 0 : MIN(overdue / 8, 10 * NS_PER_MS)));
}

/* Whether a finite buffer has room, judged by what still waits to be sent at that instant. */
static bool fits_buffer(const struct network *network, const struct pipe *out,
                        const struct parcel *parcel)
{
    const struct fabric_settings *settings = &network->fabric->settings;
    double waiting = (double)out->queued_bytes;

    if (out->link.frame_ns)
        waiting = (double)MAX(out->link.free_at - parcel->due, 0) / (double)out->link.frame_ns *
                  (settings->mtu + ETHERNET_HEADER_BYTES);
    return out->count < out->limit && waiting + parcel->length <= (double)settings->buffer_bytes;
}

/* A frame goes on from when it was due at the switch, so a late poll costs no link time. */
static void release_to_switch(struct network *network, struct pipe *pipe, int64_t now)
{
    bool lossless = !network->fabric->settings.buffer_bytes;

    while (pipe->count && pipe_parcel(pipe, 0)->due <= now) {
        const struct parcel parcel = *pipe_parcel(pipe, 0);
        uint32_t circuit =
            packet_switch_route(network->routes, pipe->to.node, network->driver.bytes(parcel.frame),
                                parcel.length, pipe->to.port + pipe->frames_switched);

        if (circuit == NO_CIRCUIT) {
            drop_first(network, pipe, DROP_NO_ROUTE);
            continue;
        }
        struct pipe *out = &network->pipes[circuit];

        if (lossless && out->count >= out->limit) {
            if (!pipe->is_waiting)
                STAILQ_INSERT_TAIL(&out->waiters, pipe, waiting);
            pipe->is_waiting = true;
            pipe->held_up = true;
            timers_set(&network->releases, pipe->timer, TIME_NEVER);
            return;
        }
        pipe->frames_switched++;
        arrive(network, pipe);
        if (lossless || fits_buffer(network, out, &parcel))
            send_on(network, out, &parcel.frame, &parcel.length, 1, parcel.due);
        else
            drop(network, out, parcel.frame, DROP_BUFFER_FULL);
    }
    pipe->held_up = false;
    network_schedule_release(network, pipe);
}

int64_t network_next(const struct network *network)
{
    return timers_first(&network->releases).when;
}

int64_t network_poll(struct network *network, int64_t now)
{
    struct timer first = timers_first(&network->releases);

    if (first.when < now - LINK_READ_AHEAD_NS && !pipe_of(network, first)->held_up)
        network->totals.lateness.stalled_ns += now - LINK_READ_AHEAD_NS - first.when;
    for (; first.when <= now; first = timers_first(&network->releases)) {
        struct pipe *pipe = pipe_of(network, first);

        if (fabric_is_switch(network->fabric, pipe->to.node))
            release_to_switch(network, pipe, now);
        else
            release_to_host(network, pipe, now);
    }
    return first.when;
}

#include "fabric/packet/network_state.h"

#include <math.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/prefetch.h"
#include "fabric/graph/gpus.h"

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

/* How far ahead, among circuits that are due together, each thing that a release reads is loaded.
 */
#define PIPE_LEAD 12U
#define QUEUE_LEAD 6U

static inline struct pipe *pipe_of_timer(const struct network *network, uint32_t id)
{
    return &network
                ->pipes[id < network->fabric->circuit_count ? network->fabric->incoming[id] : id];
}

void network_drop(struct network *network, struct pipe *pipe, void *frame, enum drop_reason reason)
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

static ALWAYS_INLINE void schedule_release(struct network *network, struct pipe *pipe)
{
    int64_t when = TIME_NEVER;

    if (pipe->count && !pipe->is_muted) {
        when = queued_at(pipe, 0)->due;
        if (network->driver.tick_ns && pipe->count > 1)
            when = MIN(next_tick(network, when),
                       queued_at(pipe, MIN(pipe->count, NETWORK_TRAIN_FRAMES) - 1)->due);
    }
    timers_set(&network->releases, pipe->timer, when);
}

void network_schedule_release(struct network *network, struct pipe *pipe)
{
    schedule_release(network, pipe);
}

static bool grow_queue(struct pipe *pipe)
{
    uint32_t capacity = pipe->capacity ? 2 * pipe->capacity : 8;
    struct queued_frame *queue = ARRAY_NEW(struct queued_frame, capacity);

    if (!queue)
        return false;
    for (uint32_t i = 0; i < pipe->count; i++)
        queue[i] = *queued_at(pipe, i);
    free(pipe->queue);
    pipe->queue = queue;
    pipe->capacity = capacity;
    pipe->head = 0;
    return true;
}

static inline bool is_sound(uint32_t length, uint32_t longest)
{
    return length >= ETHERNET_HEADER_BYTES && length <= longest;
}

static inline uint32_t longest_frame(const struct network *network)
{
    return network->fabric->settings.mtu + ETHERNET_HEADER_BYTES + VLAN_TAG_BYTES;
}

/* Stamps and queues frames, up to one of a bad length. They must have room. Returns how many. */
static ALWAYS_INLINE uint32_t enter(struct network *network, struct pipe *pipe, void *const *frames,
                                    const uint32_t *lengths, uint32_t count, int64_t now)
{
    uint32_t longest = longest_frame(network);
    /* Copies, which the stores in the loop cannot be taken to change. */
    struct link link = pipe->link;
    struct queued_frame *queue = pipe->queue;
    uint32_t mask = pipe->capacity - 1;
    uint32_t tail = pipe->head + pipe->count;
    int64_t last_due = pipe->last_due;
    uint64_t bytes = 0;
    uint32_t entered = 0;

    while (entered < count && is_sound(lengths[entered], longest)) {
        uint32_t length = lengths[entered];
        uint32_t first = entered;
        struct wire_time time = link_wire_time(&link, wire_bytes(length));

        link_start(&link, now);
        do {
            link_add(&link, time);
            /* A latency that was just lowered must not let a frame overtake. */
            last_due = MAX(last_due, link_due(&link));
            queue[(tail + entered) & mask] =
                (struct queued_frame){frames[entered], last_due, length};
        } while (++entered < count && lengths[entered] == length);
        bytes += (uint64_t)(entered - first) * length;
    }
    prefetch_line(queued_at(pipe, pipe->count + entered + 1));
    pipe->link.free_at = link.free_at;
    pipe->link.free_fraction = link.free_fraction;
    pipe->last_due = last_due;
    pipe->count += entered;
    pipe->queued_bytes += bytes;
    network->totals.queued_frames += entered;
    return entered;
}

/* Why a frame is lost on entry, or DROP_REASONS if it may enter. */
static enum drop_reason reason_to_drop(struct network *network, struct pipe *pipe, uint32_t length,
                                       int64_t now)
{
    if (pipe->cut)
        return DROP_CUT;
    if (now < pipe->dark_until)
        return DROP_DARK;
    if (!is_sound(length, longest_frame(network)))
        return length < ETHERNET_HEADER_BYTES ? DROP_RUNT : DROP_OVERSIZED;
    if (pipe->count == pipe->capacity && !grow_queue(pipe))
        return DROP_BUFFER_FULL;
    if (pipe->loss > 0 && random_unit(&pipe->random) < pipe->loss) {
        link_stamp(&pipe->link, now, length);
        return DROP_IMPAIRED;
    }
    return DROP_REASONS;
}

static RARELY_CALLED void enter_one_by_one(struct network *network, struct pipe *pipe,
                                           void *const *frames, const uint32_t *lengths,
                                           uint32_t count, int64_t now)
{
    for (uint32_t i = 0; i < count; i++) {
        enum drop_reason reason = reason_to_drop(network, pipe, lengths[i], now);

        if (reason == DROP_REASONS)
            enter(network, pipe, &frames[i], &lengths[i], 1, now);
        else
            network_drop(network, pipe, frames[i], reason);
    }
}

static ALWAYS_INLINE void send_on(struct network *network, struct pipe *pipe, void *const *frames,
                                  const uint32_t *lengths, uint32_t count, int64_t now)
{
    /* More frames move a release only while the train is short. */
    bool release_moves = pipe->count < (network->driver.tick_ns ? NETWORK_TRAIN_FRAMES : 1);
    bool is_clear = !pipe->cut && now >= pipe->dark_until && !(pipe->loss > 0) &&
                    pipe->count + count <= pipe->capacity;
    uint32_t entered = is_clear ? enter(network, pipe, frames, lengths, count, now) : 0;

    if (entered < count)
        enter_one_by_one(network, pipe, frames + entered, lengths + entered, count - entered, now);
    pipe->counters.peak_queue_bytes = MAX(pipe->counters.peak_queue_bytes, pipe->queued_bytes);
    if (release_moves && !pipe->held_up && !pipe->is_muted)
        network_schedule_release(network, pipe);
}

static RARELY_CALLED void send_many(struct network *network, uint32_t circuit, void *const *frames,
                                    const uint32_t *lengths, uint32_t count, int64_t now)
{
    if (circuit != NO_CIRCUIT) {
        send_on(network, &network->pipes[circuit], frames, lengths, count, now);
        return;
    }
    for (uint32_t i = 0; i < count; i++)
        network_drop(network, NULL, frames[i], DROP_UNPATCHED);
}

void network_send(struct network *network, uint32_t circuit, void *const *frames,
                  const uint32_t *lengths, uint32_t count, int64_t now)
{
    if (count == 1 && circuit != NO_CIRCUIT)
        send_on(network, &network->pipes[circuit], frames, lengths, 1, now);
    else
        send_many(network, circuit, frames, lengths, count, now);
}

static inline void prefetch_pipe(const struct pipe *pipe)
{
    prefetch_bytes(pipe, offsetof(struct pipe, counters.drops));
}

void network_prefetch(const struct network *network, uint32_t circuit)
{
    prefetch_pipe(&network->pipes[circuit]);
}

void network_prefetch_tail(const struct network *network, uint32_t circuit)
{
    const struct pipe *pipe = &network->pipes[circuit];

    if (pipe->queue)
        prefetch_line(&queued_at(pipe, pipe->count)->due);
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

/* The first frames of a circuit, added up. */
struct burst {
    uint32_t frames;
    uint64_t bytes;
    uint64_t wire_bytes;
};

static inline void burst_add(struct burst *burst, const struct queued_frame *queued)
{
    burst->frames++;
    burst->bytes += queued->length;
    burst->wire_bytes += wire_bytes(queued->length);
}

static inline struct burst first_frames(const struct pipe *pipe, uint32_t count)
{
    struct burst burst = {0};

    while (burst.frames < count)
        burst_add(&burst, queued_at(pipe, burst.frames));
    return burst;
}

/* Stores up to NETWORK_BURST frames, and leaves them on the circuit. */
static inline struct burst due_frames(const struct pipe *pipe, int64_t now, void **restrict frames)
{
    const struct queued_frame *queued = queued_at(pipe, 0);
    const struct queued_frame *queue = pipe->queue;
    const struct queued_frame *end = queue + pipe->capacity;
    uint32_t most = MIN(pipe->count, NETWORK_BURST);
    struct burst burst = {0};

    while (burst.frames < most && queued->due <= now) {
        frames[burst.frames] = queued->frame;
        burst_add(&burst, queued);
        if (++queued == end)
            queued = queue;
    }
    return burst;
}

/* Takes frames off, and gives their places to the circuits that have waited longest. */
static ALWAYS_INLINE void leave(struct network *network, struct pipe *pipe, struct burst burst)
{
    struct pipe *waiter;

    pipe->queued_bytes -= burst.bytes;
    pipe->head += burst.frames;
    pipe->count -= burst.frames;
    network->totals.queued_frames -= burst.frames;
    for (uint32_t places = pipe->count ? burst.frames : UINT32_MAX;
         places && (waiter = STAILQ_FIRST(&pipe->waiters)); places--) {
        STAILQ_REMOVE_HEAD(&pipe->waiters, waiting);
        waiter->is_waiting = false;
        network_schedule_release(network, waiter);
    }
}

static ALWAYS_INLINE void arrive(struct network *network, struct pipe *pipe, struct burst burst)
{
    pipe->counters.frames += burst.frames;
    pipe->counters.bytes += burst.bytes;
    pipe->counters.wire_bytes += burst.wire_bytes;
    leave(network, pipe, burst);
}

static void drop_first(struct network *network, struct pipe *pipe, enum drop_reason reason)
{
    network_drop(network, pipe, queued_at(pipe, 0)->frame, reason);
    leave(network, pipe, first_frames(pipe, 1));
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

static ALWAYS_INLINE void hand_to_host(struct network *network, struct pipe *pipe,
                                       struct burst burst, int64_t overdue, int64_t now)
{
    arrive(network, pipe, burst);
    pipe->taken_at = now;
    network->totals.lateness.releases++;
    network->totals.lateness.total_ns += overdue;
    network->poll_late_ns = MAX(network->poll_late_ns, overdue);
}

/* The host has taken fewer frames than were @p due, or has no client. */
static RARELY_CALLED void hand_over_some(struct network *network, struct pipe *pipe, uint32_t due,
                                         int taken, int64_t now)
{
    int64_t overdue = now - queued_at(pipe, 0)->due;

    pipe->held_up = taken != NETWORK_NO_CLIENT;
    if (!pipe->held_up) {
        for (; due > 0; due--)
            drop_first(network, pipe, DROP_NO_CLIENT);
        network_schedule_release(network, pipe);
        return;
    }
    if (taken > 0)
        hand_to_host(network, pipe, first_frames(pipe, (uint32_t)taken), overdue, now);

    /* A receiver that has stopped reading is tried less and less often. */
    int64_t stuck_ns = MIN(overdue, now - pipe->taken_at);

    timers_set(&network->releases, pipe->timer,
               now + MAX(network->driver.retry_ns, MIN(stuck_ns / 4, 10 * NS_PER_MS)));
}

static ALWAYS_INLINE void offer_to_host(struct network *network, struct pipe *pipe, void **frames,
                                        struct burst burst, int64_t now)
{
    int64_t overdue = now - queued_at(pipe, 0)->due;
    int taken = network->driver.deliver(network->driver.context, pipe->to, frames, burst.frames);

    if (taken != (int)burst.frames) {
        hand_over_some(network, pipe, burst.frames, taken, now);
        return;
    }
    hand_to_host(network, pipe, burst, overdue, now);
    pipe->held_up = false;
    schedule_release(network, pipe);
}

static inline void prefetch_next_frame(const struct pipe *pipe)
{
    if (pipe->count < 3)
        return;
    prefetch_bytes(queued_at(pipe, 0)->frame, (size_t)2 * CACHE_LINE_BYTES);
    prefetch_line(queued_at(pipe, 3));
}

static RARELY_CALLED void release_train(struct network *network, struct pipe *pipe, int64_t now)
{
    void *frames[NETWORK_BURST];

    offer_to_host(network, pipe, frames, due_frames(pipe, now, frames), now);
}

static inline void release_to_host(struct network *network, struct pipe *pipe, int64_t now)
{
    void *frame = queued_at(pipe, 0)->frame;

    if (pipe->count > 1 && queued_at(pipe, 1)->due <= now)
        release_train(network, pipe, now);
    else
        offer_to_host(network, pipe, &frame, first_frames(pipe, 1), now);
    prefetch_next_frame(pipe);
}

void network_mute(struct network *network, uint32_t circuit, bool muted)
{
    network->pipes[circuit].is_muted = muted;
    network_schedule_release(network, &network->pipes[circuit]);
}

uint32_t network_collect(struct network *network, uint32_t circuit, int64_t now, void **frames)
{
    struct pipe *pipe = &network->pipes[circuit];

    if (!pipe->is_muted || !pipe->count || queued_at(pipe, 0)->due > now)
        return 0;

    struct burst burst = due_frames(pipe, now, frames);

    arrive(network, pipe, burst);
    return burst.frames;
}

/* Whether a finite buffer has room, judged by what still waits to be sent at that instant. */
static bool fits_buffer(const struct network *network, const struct pipe *out,
                        const struct queued_frame *queued)
{
    const struct fabric_settings *settings = &network->fabric->settings;
    double waiting = (double)out->queued_bytes;

    if (out->link.frame_ns)
        waiting = (double)MAX(out->link.free_at - queued->due, 0) / (double)out->link.frame_ns *
                  (settings->mtu + ETHERNET_HEADER_BYTES);
    return out->count < out->limit && waiting + queued->length <= (double)settings->buffer_bytes;
}

/* A frame goes on from when it was due at the switch, so a late poll costs no link time. */
static RARELY_CALLED void release_to_switch(struct network *network, struct pipe *pipe, int64_t now)
{
    const struct damage *damage = network->damage;
    struct routes *routes = damage ? damage->routes : network->routes;
    bool lossless = !fabric_buffer_bytes(network->fabric, pipe->to.node);

    while (pipe->count && queued_at(pipe, 0)->due <= now) {
        const struct queued_frame queued = *queued_at(pipe, 0);
        uint32_t circuit = packet_switch_route(routes, &network->flow_cache, pipe->to.node,
                                               network->driver.bytes(queued.frame), queued.length,
                                               pipe->to.port + pipe->frames_switched);

        if (circuit == NO_CIRCUIT) {
            drop_first(network, pipe, DROP_NO_ROUTE);
            continue;
        }
        struct pipe *out = &network->pipes[damage ? damage->numbers[circuit] : circuit];

        if (lossless && out->count >= out->limit) {
            if (!pipe->is_waiting)
                STAILQ_INSERT_TAIL(&out->waiters, pipe, waiting);
            pipe->is_waiting = true;
            pipe->held_up = true;
            timers_set(&network->releases, pipe->timer, TIME_NEVER);
            return;
        }
        pipe->frames_switched++;
        arrive(network, pipe, first_frames(pipe, 1));
        if (lossless || fits_buffer(network, out, &queued))
            send_on(network, out, &queued.frame, &queued.length, 1, queued.due);
        else
            network_drop(network, out, queued.frame, DROP_BUFFER_FULL);
    }
    pipe->held_up = false;
    schedule_release(network, pipe);
    prefetch_next_frame(pipe);
}

static RARELY_CALLED void release_to_optical(struct network *network, struct pipe *pipe,
                                             int64_t now)
{
    if (pipe->timer == network->fabric->circuit_count) {
        network_optical_run(network, now);
        return;
    }
    while (pipe->count && queued_at(pipe, 0)->due <= now) {
        const struct queued_frame queued = *queued_at(pipe, 0);

        leave(network, pipe, first_frames(pipe, 1));

        enum drop_reason reason = network_optical_take(network, pipe, &queued);

        if (reason != DROP_REASONS)
            network_drop(network, pipe, queued.frame, reason);
    }
    network_schedule_release(network, pipe);
}

int64_t network_next(const struct network *network)
{
    return timers_first(&network->releases).when;
}

static RARELY_CALLED void count_poll(struct network *network)
{
    struct network_lateness *lateness = &network->totals.lateness;
    int64_t late_ns = network->poll_late_ns;

    network->poll_late_ns = 0;
    lateness->worst_ns = MAX(lateness->worst_ns, late_ns);
    if (late_ns >= LATE_BIN_FIRST_NS && network->driver.tick_ns) {
        int bin = (int)(LATE_BINS_PER_DOUBLING * log2((double)late_ns / LATE_BIN_FIRST_NS));

        lateness->polls[MIN(bin, LATE_BINS - 1)]++;
    }
}

static inline void prefetch_queue(const struct pipe *pipe)
{
    if (!pipe->count)
        return;
    prefetch_line(queued_at(pipe, 0));
    prefetch_line(&queued_at(pipe, 1)->due);
}

/* Circuits that are due at one time are released in the order of their timers. */
static inline void prefetch_releases(const struct network *network, uint32_t id, int64_t now)
{
    if (id + PIPE_LEAD >= network->fabric->circuit_count ||
        timers_get(&network->releases, id + QUEUE_LEAD) > now)
        return;
    prefetch_pipe(pipe_of_timer(network, id + PIPE_LEAD));
    prefetch_queue(pipe_of_timer(network, id + QUEUE_LEAD));
}

uint32_t network_foresee(const struct network *network, int64_t until, const void **frames,
                         uint32_t *nodes)
{
    uint32_t ids[TIMERS_LISTED_MAX];
    uint32_t due = timers_list(&network->releases, until, ids);
    uint32_t count = 0;

    for (uint32_t i = 0; i < due; i++)
        prefetch_queue(pipe_of_timer(network, ids[i]));
    for (uint32_t i = 0; i < due; i++) {
        const struct pipe *pipe = pipe_of_timer(network, ids[i]);

        for (uint32_t at = 0;
             at < pipe->count && count < NETWORK_FORESEEN_MAX && queued_at(pipe, at)->due <= until;
             at++, count++) {
            frames[count] = queued_at(pipe, at)->frame;
            nodes[count] = pipe->to.node;
            prefetch_bytes(frames[count], (size_t)2 * CACHE_LINE_BYTES);
        }
    }
    return count;
}

int64_t network_poll(struct network *network, int64_t now)
{
    int64_t next = network_next(network);

    if (next < now - LINK_READ_AHEAD_NS &&
        !pipe_of_timer(network, timers_first(&network->releases).id)->held_up)
        network->totals.lateness.stalled_ns += now - LINK_READ_AHEAD_NS - next;
    for (; next <= now; next = network_next(network)) {
        uint32_t id = timers_first(&network->releases).id;
        struct pipe *pipe = pipe_of_timer(network, id);

        prefetch_releases(network, id, now);
        if (!fabric_is_switch(network->fabric, pipe->to.node))
            release_to_host(network, pipe, now);
        else if (network->optical && pipe->to.node == network->fabric->hosts)
            release_to_optical(network, pipe, now);
        else
            release_to_switch(network, pipe, now);
    }
    if (network->poll_late_ns)
        count_poll(network);
    return next;
}

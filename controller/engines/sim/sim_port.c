#include "controller/engines/sim/sim_port.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/prefetch.h"

/* Simulated hosts have all the buffers and speed they need. */
#define SEND_BUDGET (1U << 16)
#define UNSHAPED_WINDOW (1U << 16)
#define RETRY_NS 100
#define RESPONSE_SLACK_NS (100 * NS_PER_US)

static struct sim_ports *ports_of(struct transport *transport)
{
    return CONTAINER_OF(transport, struct sim_ports, transport);
}

static ALWAYS_INLINE bool take(struct transport *transport, uint32_t payload_room, uint8_t holds,
                               struct frame **frames, uint32_t count)
{
    struct sim_medium *medium = ports_of(transport)->medium;

    if (sim_frames_take(&medium->frames, payload_room, holds, frames, count))
        return true;
    medium->is_out_of_memory = true;
    return false;
}

static struct frame *sim_allocate(struct transport *transport, uint32_t payload_room)
{
    struct frame *frame;

    return take(transport, payload_room, 1, &frame, 1) ? frame : NULL;
}

static uint32_t sim_allocate_held(struct transport *transport, uint32_t payload_room,
                                  struct frame **frames, uint32_t count)
{
    if (count == 1)
        return take(transport, payload_room, 2, frames, 1);
    return take(transport, payload_room, 2, frames, count) ? count : 0;
}

static void sim_release_many(struct transport *transport, struct frame *const *frames,
                             uint32_t count)
{
    struct sim_frames *pool = &ports_of(transport)->medium->frames;
    /* A copy, which the stores in the loop cannot be taken to change. */
    struct sim_shelf small = pool->shelves[false];

    for (uint32_t i = 0; i < count; i++) {
        struct frame *frame = frames[i];

        if (frame->holds > 1)
            frame->holds--;
        else if (frame->pool)
            sim_frames_release(pool, frame);
        else
            small.spare[small.count++] = frame;
    }
    pool->shelves[false].count = small.count;
}

static void sim_release(struct transport *transport, struct frame *frame)
{
    sim_frames_release(&ports_of(transport)->medium->frames, frame);
}

static void sim_hold(struct frame *frame)
{
    frame->holds++;
}

/* Where @p count more frames can be stored. NULL when there is no memory. */
static void **inbox_room(struct sim_ports *ports, uint32_t count)
{
    if (ports->inbox_end + count <= ports->inbox_capacity ||
        ARRAY_RESERVE(ports->inbox, ports->inbox_capacity, ports->inbox_end + count))
        return ports->inbox + ports->inbox_end;
    ports->medium->is_out_of_memory = true;
    return NULL;
}

void sim_ports_accept(struct sim_ports *ports, struct frame *frame)
{
    void **place = inbox_room(ports, 1);

    if (!place) {
        sim_release(&ports->transport, frame);
        return;
    }
    *place = frame;
    ports->inbox_end++;
}

static RARELY_CALLED void collect(struct sim_ports *ports, uint32_t circuit)
{
    const struct sim_medium *medium = ports->medium;
    uint32_t count = NETWORK_BURST;
    void **place;

    while (count == NETWORK_BURST && (place = inbox_room(ports, NETWORK_BURST))) {
        count = network_collect(medium->network, circuit, medium->now, place);
        ports->inbox_end += count;
    }
}

void sim_ports_collect(struct sim_ports *ports)
{
    const struct fabric *fabric = ports->medium->fabric;

    if (!ports->is_muted)
        return;
    for (uint32_t i = fabric->first_in[ports->rank]; i < fabric->first_in[ports->rank + 1]; i++)
        collect(ports, fabric->incoming[i]);
}

void sim_ports_mute(struct sim_ports *ports, bool muted)
{
    const struct sim_medium *medium = ports->medium;
    const struct fabric *fabric = medium->fabric;

    muted &= !ports->relays;
    if (muted == ports->is_muted)
        return;
    sim_ports_collect(ports);
    ports->is_muted = muted;
    for (uint32_t i = fabric->first_in[ports->rank]; i < fabric->first_in[ports->rank + 1]; i++) {
        struct port_ref from = fabric->circuits[fabric->incoming[i]].from;

        /* What a switch sends is not seen here, and might have to be relayed. */
        if (fabric_is_switch(fabric, from.node))
            continue;
        medium->hosts[from.node].outlets[from.port].is_muted = muted;
        network_mute(medium->network, fabric->incoming[i], muted);
    }
}

static ALWAYS_INLINE uint32_t send_frames(const struct sim_ports *ports, uint32_t port,
                                          struct frame **frames, uint32_t count)
{
    struct sim_medium *medium = ports->medium;
    struct sim_outlet *outlet = &ports->outlets[port];
    uint32_t lengths[TRANSPORT_BURST];
    uint32_t far_node = outlet->far_node;
    uint32_t goes_further = 0;

    /* Frames that have arrived must take no room, and must not count towards the peak queue. */
    if (outlet->is_muted)
        collect(&medium->hosts[far_node], outlet->circuit);

    /* A live port's ring holds what the read-ahead does not, so only a full circuit pushes back. */
    uint32_t room = network_room(medium->network, outlet->circuit, TIME_NEVER);

    count = MIN(count, room);
    if (!count)
        return 0;
    for (uint32_t i = 0; i < count; i++) {
        lengths[i] = frames[i]->length;
        goes_further |= frames[i]->header->destination ^ far_node;
    }
    /* The last frame is enough to go by: in a simulation that is stuck, few leave at a time. */
    if (frame_kind(frames[count - 1]) == FRAME_DATA)
        medium->idle_beats = 0;
    medium->idle_beats += frame_kind(frames[count - 1]) == FRAME_HEARTBEAT;
    if (goes_further && outlet->may_be_muted) {
        outlet->may_be_muted = false;
        medium->hosts[far_node].relays = true;
        sim_ports_mute(&medium->hosts[far_node], false);
    }
    network_send(medium->network, outlet->circuit, (void *const *)frames, lengths, count,
                 medium->now);
    return count;
}

static uint32_t sim_send(struct transport *transport, uint32_t port, struct frame **frames,
                         uint32_t count)
{
    return count == 1 ? send_frames(ports_of(transport), port, frames, 1)
                      : send_frames(ports_of(transport), port, frames, count);
}

static uint32_t sim_receive(struct transport *transport, struct frame **frames)
{
    struct sim_ports *ports = ports_of(transport);
    uint32_t count = (uint32_t)MIN(ports->inbox_end - ports->inbox_read, TRANSPORT_BURST);

    if (!count)
        return 0;

    void *const *unread = ports->inbox + ports->inbox_read;

    /* With many hosts, frames have left the cache since they were written. */
    for (uint32_t i = 0; i < count; i++) {
        frames[i] = unread[i];
        prefetch_line(frames[i]);
        prefetch_line(&sim_frame_of(frames[i])->header.tag);
    }
    ports->inbox_read += count;
    if (ports->inbox_read == ports->inbox_end)
        ports->inbox_read = ports->inbox_end = 0;
    return count;
}

static void sim_close(struct transport *transport)
{
    struct sim_ports *ports = ports_of(transport);
    struct frame *frame;

    while (ports->inbox_read < ports->inbox_end)
        sim_release(&ports->transport, ports->inbox[ports->inbox_read++]);
    while ((frame = frame_queue_pop(&ports->delayed)))
        sim_release(&ports->transport, frame);
    free(ports->inbox);
    free(ports->outlets);
}

static const struct transport_ops sim_ops = {
    .allocate = sim_allocate,
    .release = sim_release,
    .hold = sim_hold,
    .send = sim_send,
    .receive = sim_receive,
    .close = sim_close,
    .allocate_held = sim_allocate_held,
    .release_many = sim_release_many,
};

bool sim_ports_open(struct sim_medium *medium, uint32_t rank, bool carries_payload)
{
    const struct fabric *fabric = medium->fabric;
    struct sim_ports *ports = &medium->hosts[rank];

    *ports = (struct sim_ports){
        .transport = {.ops = &sim_ops,
                      .carries_payload = carries_payload,
                      .has_endless_buffers = true,
                      .send_budget = SEND_BUDGET,
                      .unshaped_window = UNSHAPED_WINDOW,
                      .retry_ns = RETRY_NS,
                      .response_slack_ns = RESPONSE_SLACK_NS},
        .medium = medium,
        .outlets = ARRAY_NEW(struct sim_outlet, fabric->settings.degree),
        .rank = rank,
    };
    for (uint32_t port = 0; ports->outlets && port < fabric->settings.degree; port++) {
        struct sim_outlet *outlet = &ports->outlets[port];

        outlet->circuit = fabric_circuit_from(fabric, (struct port_ref){rank, port});
        if (outlet->circuit == NO_CIRCUIT)
            continue;
        outlet->far_node = fabric->circuits[outlet->circuit].to.node;
        outlet->may_be_muted = !fabric_is_switch(fabric, outlet->far_node);
    }
    return ports->outlets != NULL;
}

void sim_ports_prefetch(const struct sim_ports *ports, enum prefetch_stage stage)
{
    if (stage == PREFETCH_RANK) {
        prefetch_bytes(ports, sizeof(*ports));
        return;
    }

    const struct fabric *fabric = ports->medium->fabric;

    if (stage == PREFETCH_CHANNELS) {
        prefetch_line(ports->outlets);
        prefetch_line(ports->inbox);
        return;
    }
    for (size_t i = ports->inbox_read;
         stage == PREFETCH_STEPS && i < MIN(ports->inbox_end, TRANSPORT_BURST); i++)
        prefetch_bytes(ports->inbox[i], (size_t)2 * CACHE_LINE_BYTES);
    /* With few frames in, few ports will send. */
    if (ports->inbox_end < fabric->settings.degree)
        return;
    for (uint32_t i = fabric->first_out[ports->rank]; i < fabric->first_out[ports->rank + 1]; i++) {
        if (stage == PREFETCH_STEPS)
            network_prefetch(ports->medium->network, i);
        else if (stage == PREFETCH_NEXT_STEPS)
            network_prefetch_tail(ports->medium->network, i);
    }
}

void sim_ports_delay(struct sim_ports *ports, struct frame *frame, int64_t ready_at)
{
    struct frame **place = &ports->delayed.first;

    sim_frame_of(frame)->ready_at = ready_at;
    if (!*place || sim_frame_of(ports->delayed.last)->ready_at <= ready_at) {
        frame_queue_push(&ports->delayed, frame);
        return;
    }
    while (sim_frame_of(*place)->ready_at <= ready_at)
        place = &(*place)->next;
    frame->next = *place;
    *place = frame;
}

int64_t sim_ports_ripen(struct sim_ports *ports)
{
    while (ports->delayed.first) {
        int64_t ready_at = sim_frame_of(ports->delayed.first)->ready_at;

        if (ready_at > ports->medium->now)
            return ready_at;
        sim_ports_accept(ports, frame_queue_pop(&ports->delayed));
    }
    return TIME_NEVER;
}

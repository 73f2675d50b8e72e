#include "controller/engines/sim_port.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"

/* Enough for a heartbeat, and for most acks that have a bitmap. */
#define SMALL_PAYLOAD 16U
/* Simulated hosts have all the buffers and speed they need. */
#define SEND_BUDGET (1U << 16)
#define UNSHAPED_WINDOW (1U << 16)
#define RETRY_NS 100
#define RESPONSE_SLACK_NS (100 * NS_PER_US)

struct sim_frame {
    struct frame frame;
    int64_t ready_at;
    uint32_t holds;
    bool is_full_size;
    struct frame_header header; /* and then the payload */
};

static struct sim_frame *sim_frame_of(const struct frame *frame)
{
    return CONTAINER_OF(frame, struct sim_frame, frame);
}

static struct sim_ports *ports_of(struct transport *transport)
{
    return CONTAINER_OF(transport, struct sim_ports, transport);
}

static struct frame *sim_allocate(struct transport *transport, uint32_t payload_room)
{
    struct sim_medium *medium = ports_of(transport)->medium;
    bool is_full_size = payload_room > SMALL_PAYLOAD;
    struct frame *spare = medium->spare[is_full_size];
    struct sim_frame *frame =
        spare ? sim_frame_of(spare)
              : malloc(sizeof(*frame) + (is_full_size ? medium->mtu : SMALL_PAYLOAD));

    if (!frame) {
        medium->is_out_of_memory = true;
        return NULL;
    }
    if (spare)
        medium->spare[is_full_size] = spare->next;
    frame->frame = (struct frame){.header = &frame->header};
    frame->is_full_size = is_full_size;
    frame->holds = 1;
    return &frame->frame;
}

void sim_frame_release(struct sim_medium *medium, struct frame *frame)
{
    struct sim_frame *held = sim_frame_of(frame);

    if (--held->holds)
        return;
    frame->next = medium->spare[held->is_full_size];
    medium->spare[held->is_full_size] = frame;
}

static void sim_release(struct transport *transport, struct frame *frame)
{
    sim_frame_release(ports_of(transport)->medium, frame);
}

static void sim_hold(struct frame *frame)
{
    sim_frame_of(frame)->holds++;
}

struct frame *sim_frame_clone(struct sim_ports *ports, const struct frame *frame)
{
    uint32_t room = sim_frame_of(frame)->is_full_size ? ports->medium->mtu : SMALL_PAYLOAD;
    struct frame *clone = sim_allocate(&ports->transport, room);

    if (clone) {
        memcpy(clone->header, frame->header, MIN(frame->length, WIRE_HEADER_BYTES + room));
        clone->length = frame->length;
    }
    return clone;
}

static uint32_t sim_send(struct transport *transport, uint32_t port, struct frame **frames,
                         uint32_t count)
{
    const struct sim_ports *ports = ports_of(transport);
    struct sim_medium *medium = ports->medium;
    uint32_t lengths[TRANSPORT_BURST];
    void *parcels[TRANSPORT_BURST];
    /* A live port's ring holds what the read-ahead does not, so only a full circuit pushes back. */
    uint32_t room = network_room(medium->network, ports->circuits[port], TIME_NEVER);

    count = MIN(count, room);
    for (uint32_t i = 0; i < count; i++) {
        parcels[i] = frames[i];
        lengths[i] = frames[i]->length;
    }
    if (count)
        network_send(medium->network, ports->circuits[port], parcels, lengths, count, medium->now);
    return count;
}

static uint32_t sim_receive(struct transport *transport, struct frame **frames)
{
    struct frame_queue *inbox = &ports_of(transport)->inbox;
    uint32_t count = 0;

    while (count < TRANSPORT_BURST && inbox->first)
        frames[count++] = frame_queue_pop(inbox);
    return count;
}

static void sim_close(struct transport *transport)
{
    struct sim_ports *ports = ports_of(transport);
    struct frame *frame;

    while ((frame = frame_queue_pop(&ports->inbox)) || (frame = frame_queue_pop(&ports->delayed)))
        sim_frame_release(ports->medium, frame);
    free(ports->circuits);
}

static const struct transport_ops sim_ops = {
    sim_allocate, sim_release, sim_hold, sim_send, sim_receive, NULL, sim_close,
};

bool sim_ports_open(struct sim_ports *ports, struct sim_medium *medium, const struct fabric *fabric,
                    uint32_t rank, bool carries_payload)
{
    *ports = (struct sim_ports){
        .transport = {.ops = &sim_ops,
                      .carries_payload = carries_payload,
                      .send_budget = SEND_BUDGET,
                      .unshaped_window = UNSHAPED_WINDOW,
                      .retry_ns = RETRY_NS,
                      .response_slack_ns = RESPONSE_SLACK_NS},
        .medium = medium,
        .circuits = ARRAY_NEW(uint32_t, fabric->settings.degree),
    };
    for (uint32_t port = 0; ports->circuits && port < fabric->settings.degree; port++)
        ports->circuits[port] = fabric_circuit_from(fabric, (struct port_ref){rank, port});
    return ports->circuits != NULL;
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
        frame_queue_push(&ports->inbox, frame_queue_pop(&ports->delayed));
    }
    return TIME_NEVER;
}

void sim_medium_clear(struct sim_medium *medium)
{
    for (size_t i = 0; i < ARRAY_SIZE(medium->spare); i++) {
        while (medium->spare[i]) {
            struct frame *frame = medium->spare[i];

            medium->spare[i] = frame->next;
            free(sim_frame_of(frame));
        }
    }
}

/*
 * Ranks run a real all-reduce, and the input says what befalls each frame on its way, so that
 * damaged frames meet endpoints in every state. A packet switch reads each frame too.
 */
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "collectives/executor/executor.h"
#include "fabric/packet/packet_switch.h"
#include "tests/fuzz/fuzz.h"
#include "topologies/load.h"

#define RANKS 3
#define COUNT 1000
#define FRAME_BYTES_MAX (FABRIC_MTU_MIN + ETHERNET_HEADER_BYTES)
#define TIMEOUT_NS (100 * NS_PER_MS)
/* After the input's end, for the ranks to finish in. */
#define CALM_STEPS 100

enum fate {
    FATE_PASS,
    FATE_DROP,
    FATE_DOUBLE,
    FATE_DELAY,
    FATE_WAIT,
    /* After any of these the data may be wrong, since Ethernet's checksum is not modelled. */
    FATE_CHANGE_BYTE,
    FATE_RESIZE,
    FATE_MISDELIVER,
    FATE_INVENT,
    FATES,
};

/* Each is on the heap at its exact size, so that the sanitizer sees any read past its end. */
struct held_frame {
    struct frame frame;
    uint32_t holds;
    uint32_t receiver;
};

struct rank {
    struct transport transport;
    uint32_t number;
    struct executor *executor;
    struct frame_queue inbox;
    struct call call;
    int status; /* 1 until the call is done */
    int32_t data[COUNT];
};

static struct {
    struct routes *routes; /* of a one-way ring, so that every ack is relayed */
    struct routes *switched[2];
    const struct schedule *schedule;
    struct catalog *catalog;
} fixed;

static struct run {
    const char *script;
    const char *script_end;
    struct rank ranks[RANKS];
    struct frame_queue wire;
    int64_t now;
    bool is_damaged;
} run;

static uint32_t next_byte(void)
{
    return run.script < run.script_end ? (uint8_t)*run.script++ : 0;
}

static struct held_frame *held(struct frame *frame)
{
    return CONTAINER_OF(frame, struct held_frame, frame);
}

static struct frame *make_frame(uint32_t length, uint32_t receiver)
{
    struct held_frame *made = ARRAY_NEW(struct held_frame, 1);

    FUZZ_REQUIRE(made);
    *made = (struct held_frame){{.header = array_zeroed(length, 1), .length = length}, 1, receiver};
    return &made->frame;
}

static struct frame *copy_frame(const struct frame *frame, uint32_t length, uint32_t receiver)
{
    struct frame *copy = make_frame(length, receiver);

    memcpy(copy->header, frame->header, MIN(length, frame->length));
    return copy;
}

static struct frame *allocate(struct transport *transport, uint32_t payload_room)
{
    (void)transport;
    return make_frame(WIRE_HEADER_BYTES + payload_room, 0);
}

static void release(struct transport *transport, struct frame *frame)
{
    (void)transport;
    if (--held(frame)->holds)
        return;
    free(frame->header);
    free(held(frame));
}

static void hold(struct frame *frame)
{
    held(frame)->holds++;
}

static uint32_t send_frames(struct transport *transport, uint32_t port, struct frame **frames,
                            uint32_t count)
{
    uint32_t next = (CONTAINER_OF(transport, struct rank, transport)->number + 1) % RANKS;

    FUZZ_REQUIRE(port == 0);
    for (uint32_t i = 0; i < count; i++) {
        frame_queue_push(&run.wire, copy_frame(frames[i], frames[i]->length, next));
        release(transport, frames[i]);
    }
    return count;
}

static uint32_t receive_frames(struct transport *transport, struct frame **frames)
{
    struct frame_queue *inbox = &CONTAINER_OF(transport, struct rank, transport)->inbox;
    uint32_t count = 0;

    while (count < TRANSPORT_BURST && inbox->first)
        frames[count++] = frame_queue_pop(inbox);
    return count;
}

static void deliver(struct frame *frame)
{
    for (size_t i = 0; i < ARRAY_SIZE(fixed.switched); i++) {
        const struct fabric *fabric = routes_fabric(fixed.switched[i]);
        uint32_t node = fabric->hosts + frame->length % fabric->switches;
        uint32_t circuit =
            packet_switch_route(fixed.switched[i], NULL, node, (uint8_t *)frame->header,
                                frame->length, (uint64_t)run.now);

        FUZZ_REQUIRE(circuit == NO_CIRCUIT || fabric->circuits[circuit].from.node == node);
    }
    frame_queue_push(&run.ranks[held(frame)->receiver].inbox, frame);
}

/* Returns a damaged copy. */
static struct frame *damage(const struct frame *frame, enum fate fate, uint32_t receiver)
{
    uint32_t amount = next_byte();
    uint32_t length = fate == FATE_RESIZE   ? (amount << 8 | next_byte()) % (FRAME_BYTES_MAX + 1)
                      : fate == FATE_INVENT ? amount
                                            : frame->length;
    struct frame *copy =
        copy_frame(frame, length, fate == FATE_MISDELIVER ? amount % RANKS : receiver);
    uint8_t *bytes = (uint8_t *)copy->header;

    if (fate == FATE_CHANGE_BYTE && length)
        bytes[amount % length] = (uint8_t)next_byte();
    for (uint32_t i = 0; fate == FATE_INVENT && i < length; i++)
        bytes[i] ^= (uint8_t)next_byte();
    run.is_damaged = true;
    return copy;
}

/* A frame stays on the wire until it passes or is dropped, so several fates may add up. */
static void move_one_frame(void)
{
    enum fate fate = (enum fate)(next_byte() % FATES);
    struct frame *frame = fate == FATE_WAIT ? NULL : frame_queue_pop(&run.wire);

    if (!frame) {
        run.now += (1 + next_byte()) * NS_PER_MS / 4;
    } else if (fate == FATE_PASS) {
        deliver(frame);
    } else if (fate == FATE_DROP) {
        release(NULL, frame);
    } else if (fate <= FATE_DELAY) {
        if (fate == FATE_DOUBLE)
            deliver(copy_frame(frame, frame->length, held(frame)->receiver));
        frame_queue_push(&run.wire, frame);
    } else {
        struct frame *damaged = damage(frame, fate, held(frame)->receiver);

        release(NULL, frame);
        damaged->next = run.wire.first;
        run.wire = (struct frame_queue){damaged, run.wire.first ? run.wire.last : damaged};
    }
}

static void on_done(struct call *call, int status)
{
    CONTAINER_OF(call, struct rank, call)->status = status;
}

static struct routes *routes_of(const char *spec)
{
    struct fabric *fabric;
    struct error err;

    FUZZ_REQUIRE(fabric_load(spec, &FABRIC_OPTIONS_DEFAULT, &fabric, &err) == 0);
    return routes_create(fabric);
}

static void prepare_fixed(void)
{
    const struct schedule_request request = {COLLECTIVE_ALLREDUCE, ALGO_RING, 0, COUNT,
                                             sizeof(int32_t)};
    struct error err;

    fixed.routes = routes_of("ring:3@one-way,mtu=576,rate=1G");
    fixed.switched[0] = routes_of("fattree:16");
    fixed.switched[1] = routes_of("fattree:16@ecmp=frame");
    fixed.catalog = catalog_create(fixed.routes, NULL, RANKS, &(struct host_costs){0});
    FUZZ_REQUIRE(catalog_get(fixed.catalog, &request, &fixed.schedule, &err) == 0);
}

static void start_rank(struct rank *rank, uint32_t number)
{
    static const struct transport_ops ops = {
        .allocate = allocate,
        .release = release,
        .hold = hold,
        .send = send_frames,
        .receive = receive_frames,
    };
    const struct endpoint_config config = {
        .routes = fixed.routes,
        .summary = fabric_summarise(routes_fabric(fixed.routes)),
        .rank = number,
        .transport = &rank->transport,
        .pace = {1, 0},
        .timeout_ns = TIMEOUT_NS,
    };

    rank->transport = (struct transport){&ops, .carries_payload = true, .send_budget = 8,
                                         .retry_ns = NS_PER_US, .response_slack_ns = NS_PER_US};
    rank->number = number;
    rank->status = 1;
    for (int32_t i = 0; i < COUNT; i++)
        rank->data[i] = i << number;
    rank->call = (struct call){.collective = COLLECTIVE_ALLREDUCE,
                               .type = WEFT_INT32,
                               .count = COUNT,
                               .send = rank->data,
                               .recv = rank->data,
                               .schedule = fixed.schedule,
                               .done = on_done};
    rank->executor = executor_create(&config, 0);
    FUZZ_REQUIRE(rank->executor);
    executor_start(rank->executor, &rank->call, 0);
}

static void release_all(struct frame_queue *queue)
{
    while (queue->first)
        release(NULL, frame_queue_pop(queue));
}

bool fuzz_frames(const char *bytes, size_t length)
{
    bool all_done = false;

    if (!fixed.routes)
        prepare_fixed();
    run = (struct run){bytes, bytes + length};
    for (uint32_t number = 0; number < RANKS; number++)
        start_rank(&run.ranks[number], number);
    for (int calm = 0; calm < CALM_STEPS; calm += run.script == run.script_end) {
        all_done = true;
        for (struct rank *rank = run.ranks; rank < run.ranks + RANKS; rank++) {
            executor_poll(rank->executor, run.now);
            all_done &= rank->status == 0;
        }
        move_one_frame();
        run.now += NS_PER_US;
    }
    for (struct rank *rank = run.ranks; rank < run.ranks + RANKS; rank++) {
        for (int32_t i = 0; i < COUNT && rank->status == 0 && !run.is_damaged; i++)
            FUZZ_REQUIRE(rank->data[i] == i * ((1 << RANKS) - 1));
        executor_free(rank->executor);
        release_all(&rank->inbox);
    }
    release_all(&run.wire);
    return all_done;
}

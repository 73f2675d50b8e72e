/* Rank 0 sends to rank 1 by way of a daemon that the test plays. */
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "collectives/executor/mailbox.h"
#include "nic/endpoint/endpoint.h"
#include "nic/transports/peer_memory.h"
#include "tests/support/support.h"
#include "topologies/load.h"

#define SLICES 40U
#define SLICE_BYTES 2000U
#define BUFFERS 128U
#define SENDER_INODE 7

struct buffer {
    struct frame frame;
    uint32_t holds;
    struct frame_header header;
    uint8_t payload[SLICE_BYTES];
};

struct rank {
    struct transport transport;
    struct endpoint *endpoint;
    struct executor *executor; /* in place of that, for messages */
    struct frame_queue inbox;
    struct buffer buffers[BUFFERS];
};

static struct {
    struct fabric *fabric;
    struct routes *routes;
    struct rank ranks[2];
    int64_t now;
    uint8_t data[SLICES][SLICE_BYTES];
    uint8_t result[SLICES][SLICE_BYTES];
    uint32_t sent;
    uint32_t received;
    uint32_t lent;

    bool refuses_to_map;
    bool is_deaf;
    bool sender_gives_up;
    uint64_t offset_error;
} world;

static struct rank *rank_of(struct transport *transport)
{
    return CONTAINER_OF(transport, struct rank, transport);
}

static struct frame *allocate(struct transport *transport, uint32_t payload_room)
{
    struct buffer *buffer = rank_of(transport)->buffers;

    cr_assert_leq(payload_room, SLICE_BYTES);
    while (buffer->holds)
        buffer++;
    *buffer = (struct buffer){{.header = &buffer->header}, 1};
    return &buffer->frame;
}

static void hold(struct frame *frame)
{
    CONTAINER_OF(frame, struct buffer, frame)->holds++;
}

static void release(struct transport *transport, struct frame *frame)
{
    struct buffer *buffer = CONTAINER_OF(frame, struct buffer, frame);

    (void)transport;
    if (--buffer->holds == 0)
        memset(buffer->payload, 0xff, SLICE_BYTES);
}

static uint32_t send_frames(struct transport *transport, uint32_t port, struct frame **frames,
                            uint32_t count)
{
    struct rank *to = &world.ranks[rank_of(transport) == world.ranks];

    (void)port;
    for (uint32_t i = 0; i < count; i++) {
        struct frame *copy = allocate(&to->transport, 0);
        bool lends = frame_may_be_lent(frames[i]->header);
        uint64_t offset = (uintptr_t)frames[i]->header - (uintptr_t)rank_of(transport)->buffers +
                          world.offset_error;

        copy->length = lends ? FRAME_LENT_BYTES : frames[i]->length;
        memcpy(copy->header, frames[i]->header, copy->length);
        if (lends)
            memcpy(frame_payload(copy), &offset, sizeof(offset));
        world.lent += lends;
        frame_queue_push(&to->inbox, copy);
        release(transport, frames[i]);
    }
    return count;
}

static uint32_t receive_frames(struct transport *transport, struct frame **frames)
{
    uint32_t count = 0;

    while (count < TRANSPORT_BURST && rank_of(transport)->inbox.first)
        frames[count++] = frame_queue_pop(&rank_of(transport)->inbox);
    return count;
}

static const struct mapped_memory *map_memory(struct transport *transport, struct memory_name name)
{
    static const struct mapped_memory senders = {SENDER_INODE, (const void *)world.ranks[0].buffers,
                                                 sizeof(world.ranks[0].buffers)};

    (void)transport;
    return name.inode == SENDER_INODE && !world.refuses_to_map ? &senders : NULL;
}

static bool offer(void *sender, struct slice_run *run)
{
    (void)sender;
    *run = (struct slice_run){world.data + world.sent, .count = SLICES - world.sent,
                              .bytes = SLICE_BYTES, .is_last = true};
    return run->count > 0;
}

static void taken(void *sender, uint32_t count)
{
    (void)sender;
    world.sent += count;
}

static uint32_t consume(void *receiver, struct frame *const *frames, uint32_t count)
{
    (void)receiver;
    (void)count;
    if (world.is_deaf && world.lent)
        return 0;
    if (world.sender_gives_up && frames[0]->is_lent) {
        endpoint_free(world.ranks[0].endpoint);
        world.ranks[0].endpoint = NULL;
    }
    memcpy(world.result[world.received++], frame_data(frames[0]), SLICE_BYTES);
    return 1;
}

static void drained(void *sender)
{
    (void)sender;
}

static void announced(void *context, uint32_t rank, struct frame_tag tag)
{
    (void)context;
    (void)rank;
    (void)tag;
}

static struct channel *channel_at(uint32_t rank)
{
    return endpoint_channel(world.ranks[rank].endpoint, 1 - rank, 0, 0);
}

static void start_fabric(void)
{
    struct error err;

    cr_assert_eq(fabric_load("complete:2", &FABRIC_OPTIONS_DEFAULT, &world.fabric, &err), 0);
    world.routes = routes_create(world.fabric);
    for (uint32_t i = 0; i < sizeof(world.data); i++)
        world.data[i / SLICE_BYTES][i % SLICE_BYTES] = (uint8_t)(i % 251);
}

static struct endpoint_config open_transport(uint32_t rank)
{
    static const struct transport_ops ops = {allocate,    release,        hold,
                                             send_frames, receive_frames, .map_memory = map_memory};

    world.ranks[rank].transport = (struct transport){&ops,
                                                     .carries_payload = true,
                                                     .send_budget = 8,
                                                     .retry_ns = NS_PER_US,
                                                     .response_slack_ns = NS_PER_MS,
                                                     .memory = {SENDER_INODE + rank}};
    return (struct endpoint_config){.routes = world.routes,
                                    .summary = fabric_summarise(world.fabric),
                                    .rank = rank,
                                    .transport = &world.ranks[rank].transport,
                                    .pace = {1, 0},
                                    .timeout_ns = NS_PER_S};
}

static void start(void)
{
    const struct endpoint_user user = {offer, taken, consume, drained, announced};

    start_fabric();
    for (uint32_t i = 0; i < 2; i++) {
        const struct endpoint_config config = open_transport(i);

        world.ranks[i].endpoint = endpoint_create(&config, &user, 0);
    }
    *channel_sender(channel_at(0)) = *channel_receiver(channel_at(1)) = &world;
    channel_wake_sender(channel_at(0));
}

static void stop(void)
{
    for (uint32_t i = 0; i < 2; i++) {
        endpoint_free(world.ranks[i].endpoint);
        executor_free(world.ranks[i].executor);
    }
    routes_free(world.routes);
    fabric_free(world.fabric);
}

TestSuite(lending, .init = start, .fini = stop);

static void run_ranks(void)
{
    for (int turn = 0; turn < 1000; turn++, world.now += 50 * NS_PER_US)
        if (world.ranks[turn % 2].endpoint)
            endpoint_poll(world.ranks[turn % 2].endpoint, world.now);
        else if (world.ranks[turn % 2].executor)
            executor_poll(world.ranks[turn % 2].executor, world.now);
}

static uint64_t resends_to_finish(void)
{
    run_ranks();
    cr_assert_eq(endpoint_failure(world.ranks[1].endpoint, NULL), 0);
    cr_assert_arr_eq(world.result, world.data, sizeof(world.data));
    return endpoint_take_counters(world.ranks[0].endpoint).retransmits;
}

Test(lending, begins_with_the_first_ack)
{
    cr_assert_eq(resends_to_finish(), 0);
    cr_assert_eq(world.lent, SLICES - world.ranks[0].transport.send_budget);
}

Test(lending, frames_come_whole_from_memory_that_cannot_be_mapped)
{
    world.refuses_to_map = true;
    cr_assert_eq(resends_to_finish(), 0);
    cr_assert_eq(world.lent, 0);
}

Test(lending, an_early_slice_outlives_its_senders_buffer)
{
    world.is_deaf = true;
    run_ranks();
    cr_assert_gt(world.lent, 0);
    cr_assert_lt(world.received, SLICES);
    world.is_deaf = false;
    channel_wake_receiver(channel_at(1));
    cr_assert_eq(resends_to_finish(), 0);
}

Test(lending, an_offset_of_another_frame_is_a_loss)
{
    world.offset_error = sizeof(struct buffer);
    cr_assert_gt(resends_to_finish(), 0);
}

Test(lending, an_offset_outside_the_memory_is_a_loss)
{
    world.offset_error = UINT64_MAX / 2;
    cr_assert_gt(resends_to_finish(), 0);
}

Test(lending, a_sender_that_gives_up_during_a_read_fails_the_receiver)
{
    struct error err;

    world.sender_gives_up = true;
    run_ranks();
    cr_assert_eq(endpoint_failure(world.ranks[1].endpoint, &err), -EIO);
    assert_contains(err.text, "rank 0 gave up");
}

struct message_call {
    struct call call;
    struct mail mail;
    int status;
};

static void on_done(struct call *call, int status)
{
    CONTAINER_OF(call, struct message_call, call)->status = status;
    /* A probe is answered just before the payload is read. */
    if (call->mail->action == MAIL_PROBE) {
        executor_free(world.ranks[0].executor);
        world.ranks[0].executor = NULL;
    }
}

static void post(struct message_call *message, uint32_t rank, struct mail mail)
{
    *message = (struct message_call){{.kind = CALL_MAIL,
                                      .type = WEFT_UINT8,
                                      .peer = 1 - rank,
                                      .count = SLICE_BYTES,
                                      .send = world.data,
                                      .recv = world.result,
                                      .mail = &message->mail,
                                      .done = on_done},
                                     mail,
                                     .status = 1};
    executor_start(world.ranks[rank].executor, &message->call, world.now);
}

Test(lent_messages, are_not_received_from_a_sender_that_gives_up_during_the_read,
     .init = start_fabric, .fini = stop)
{
    struct message_call send;
    struct message_call probe;
    struct message_call receive;

    for (uint32_t i = 0; i < 2; i++) {
        const struct endpoint_config config = open_transport(i);

        world.ranks[i].executor = executor_create(&config, 0);
        cr_assert(mailbox_open(world.ranks[i].executor));
    }
    for (uint32_t i = 0; i < 2; i++) {
        post(&receive, 1, (struct mail){MAIL_RECEIVE});
        post(&send, 0, (struct mail){MAIL_SEND});
        run_ranks();
        cr_assert_eq(receive.status, 0);
        cr_assert_eq(world.lent, i);
    }
    post(&probe, 1, (struct mail){MAIL_PROBE});
    post(&receive, 1, (struct mail){MAIL_RECEIVE});
    post(&send, 0, (struct mail){MAIL_SEND});
    run_ranks();
    cr_assert_eq(receive.status, -EIO);
}

Test(peer_memory, only_the_memory_file_that_is_named_is_mapped)
{
    struct peer_memories peers = {0};
    int file = memfd_create("frames", MFD_CLOEXEC);
    int ends[2];

    cr_assert_eq(write(file, "slice", 5), 5);
    cr_assert_eq(pipe2(ends, O_CLOEXEC), 0);

    const struct memory_name name = memory_name_of(file);

    cr_assert_eq(memory_name_of(ends[0]).inode, 0);
    cr_assert_null(peer_memory_map(
        &peers, (struct memory_name){name.inode + 1, name.process, name.descriptor}));
    cr_assert_null(
        peer_memory_map(&peers, (struct memory_name){name.inode, name.process, (uint32_t)ends[0]}));

    const struct mapped_memory *mapped = peer_memory_map(&peers, name);

    cr_assert(mapped && mapped->size == 5);
    cr_assert_arr_eq(mapped->bytes, "slice", 5);
    cr_assert_eq(peer_memory_map(&peers, name), mapped);
    peer_memories_close(&peers);
}

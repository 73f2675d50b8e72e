/* The daemon's side of a client's rings, against a client that the test plays. */
#include <linux/virtio_net.h>
#include <stdlib.h>

#include "base/random.h"
#include "nic/frame.h"
#include "switchd/ports/rx_ring.h"
#include "switchd/ports/tx_ring.h"
#include "tests/support/support.h"

#define RING 16U
#define HEADER ((uint32_t)sizeof(struct virtio_net_hdr_mrg_rxbuf))
#define BASE 0x40000U
#define REGION 16384U

static struct {
    struct rings {
        _Alignas(VRING_DESC_ALIGN_SIZE) struct vring_desc descriptors[RING];
        uint16_t offered[2 + RING];
        uint32_t used[1 + 2 * RING];
    } * rings;
    uint8_t *regions[2]; /* neighbours to the client, and apart here */
    struct packet_pool pool;
    struct tx_ring tx_ring;
    struct rx_ring rx_ring;
} client;

static struct virtqueue describe_queue(void)
{
    return (struct virtqueue){
        .descriptors = client.rings->descriptors,
        .offered = (void *)client.rings->offered,
        .used = (void *)client.rings->used,
        .size = RING,
        .header_bytes = HEADER,
        .call = -1,
        .memory = {{{BASE, REGION, client.regions[0]},
                    {BASE + REGION, REGION, client.regions[1]},
                    {0, sizeof(struct rings), (void *)client.rings}},
                   3},
    };
}

static uint8_t *byte_at(uint32_t offset)
{
    return &client.regions[offset / REGION][offset % REGION];
}

static void start(void)
{
    client.rings = calloc(1, sizeof(*client.rings));
    client.regions[0] = malloc(REGION);
    client.regions[1] = malloc(REGION);
    for (uint32_t i = 0; i < 2 * REGION; i++)
        *byte_at(i) = (uint8_t)(i % 251);
    client.rx_ring = (struct rx_ring){describe_queue()};
    cr_assert(virtqueue_start(&client.rx_ring.queue));
    cr_assert(tx_ring_open(&client.tx_ring, &client.rx_ring.queue));
}

static void stop(void)
{
    tx_ring_close(&client.tx_ring);
    while (client.pool.buffers) {
        struct packet *packet = packet_new_buffered(&client.pool);

        free(packet->bytes);
        free(packet);
    }
    while (client.pool.packets)
        free(packet_new(&client.pool));
    free(client.rings);
    free(client.regions[0]);
    free(client.regions[1]);
}

TestSuite(virtqueue, .init = start, .fini = stop);

static void describe(uint16_t index, uint32_t offset, uint32_t length, uint16_t flags)
{
    client.rings->descriptors[index] =
        (struct vring_desc){BASE + offset, length, flags, (uint16_t)(index + 1)};
}

static void offer(uint16_t head)
{
    client.rings->offered[2 + client.rings->offered[1]++ % RING] = head;
}

static const struct vring_used *used(void)
{
    return (const void *)client.rings->used;
}

static struct packet *take_one(void)
{
    struct packet *packet;

    cr_assert_eq(tx_ring_take(&client.tx_ring, &client.pool, &packet, 1), 1);
    return packet;
}

static void assert_holds(const struct packet *packet, uint32_t offset, uint32_t length)
{
    cr_assert_eq(packet->length, length);
    for (uint32_t i = 0; i < length; i++)
        cr_assert_eq(packet->bytes[i], (offset + i) % 251, "byte %u", i);
}

Test(virtqueue, frames_are_borrowed_and_go_back_in_order)
{
    describe(0, 0, HEADER + 100, 0);
    describe(1, 500, HEADER, VRING_DESC_F_NEXT);
    describe(2, 1000, 200, 0);
    offer(0);
    offer(1);

    struct packet *first = take_one();
    struct packet *second = take_one();

    cr_assert_eq(first->bytes, byte_at(HEADER));
    cr_assert_eq(second->bytes, byte_at(1000));
    cr_assert_eq(second->length, 200);
    packets_free(&client.pool, &second, 1);
    cr_assert_eq(used()->idx, 0);
    packets_free(&client.pool, &first, 1);
    cr_assert_eq(used()->idx, 2);
    cr_assert_eq(used()->ring[1].id, 1);
}

Test(virtqueue, a_frame_in_pieces_is_gathered_through_a_table_and_across_regions)
{
    const struct vring_desc table[] = {{BASE + REGION - 100, 5, VRING_DESC_F_NEXT, 1},
                                       {BASE + REGION - 95, 307}};

    memcpy(byte_at(0), table, sizeof(table));
    describe(3, 0, sizeof(table), VRING_DESC_F_INDIRECT);
    offer(3);

    struct packet *packet = take_one();

    assert_holds(packet, REGION - 100 + HEADER, 300);
    cr_assert_eq(used()->idx, 1);
    packets_free(&client.pool, &packet, 1);
}

Test(virtqueue, only_a_marked_frame_that_is_still_borrowed_arrives_as_its_offset)
{
    static uint8_t memory[4096];
    const struct frame_header marked = {.ethertype = {WIRE_ETHERTYPE >> 8, WIRE_ETHERTYPE & 0xff},
                                        .kind_and_flags = FRAME_DATA | FRAME_MAY_BE_LENT};
    struct packet_owner whole = {.memory = memory};
    struct packet_owner in_pieces = {0};
    struct packet sent[] = {{memory + 100, 2000, .owner = &whole},
                            {memory + 100, 2000, .owner = &in_pieces},
                            {memory + 100, 2000},
                            {memory + 200, 2000, .owner = &whole}};
    uint64_t offset;

    memcpy(memory + 100, &marked, sizeof(marked));
    for (uint16_t i = 0; i < (uint16_t)ARRAY_SIZE(sent); i++) {
        describe(i, i * 4000U, 4000, VRING_DESC_F_WRITE);
        offer(i);
        cr_assert_eq(rx_ring_put(&client.rx_ring, &(struct packet *){&sent[i]}, 1), 1);
        cr_assert_eq(used()->ring[i].len, HEADER + (i ? 2000 : FRAME_LENT_BYTES), "frame %u", i);
    }
    cr_assert_arr_eq(byte_at(HEADER), &marked, sizeof(marked));
    memcpy(&offset, byte_at(HEADER + WIRE_HEADER_BYTES), sizeof(offset));
    cr_assert_eq(offset, 100);
}

Test(virtqueue, a_full_ring_is_relieved_unless_its_frames_keep_the_link_busy)
{
    struct packet *packets[RING];

    for (uint16_t i = 0; i < RING; i++) {
        describe(i, i * 100U, HEADER + 64, 0);
        offer(i);
    }
    cr_assert_eq(tx_ring_take(&client.tx_ring, &client.pool, packets, RING), RING);
    tx_ring_make_room(&client.tx_ring, &client.pool, RING / 2);
    cr_assert_eq(used()->idx, 0);
    tx_ring_make_room(&client.tx_ring, &client.pool, 0);
    cr_assert_eq(used()->idx, RING / 2);
    cr_assert(tx_ring_settle(&client.tx_ring, &client.pool));
    cr_assert_eq(used()->idx, RING);
    memset(client.regions[0], 0, REGION);
    for (uint32_t i = 0; i < RING; i++)
        assert_holds(packets[i], i * 100 + HEADER, 64);
    packets_free(&client.pool, packets, RING);
}

Test(virtqueue, malformed_chains_are_empty_frames_and_are_returned)
{
    describe(0, 2 * REGION - 50, 51, 0);
    describe(1, 0, 100, VRING_DESC_F_WRITE);
    describe(2, 0, 100, VRING_DESC_F_NEXT);
    client.rings->descriptors[2].next = 2;
    describe(3, 2 * REGION, 32, VRING_DESC_F_INDIRECT);
    describe(4, 0, UINT32_MAX, 0);
    client.rings->descriptors[5] = (struct vring_desc){UINT64_MAX - 10, 100};
    for (uint16_t head = 0; head <= 6; head++) {
        offer(head < 6 ? head : RING);

        struct packet *packet = take_one();

        cr_assert_eq(packet->length, 0, "chain %u", head);
        cr_assert_eq(used()->idx, head + 1);
        packets_free(&client.pool, &packet, 1);
    }
}

Test(virtqueue, a_ring_that_is_not_in_shared_memory_or_claims_too_much_is_not_used)
{
    struct virtqueue queue = describe_queue();
    struct packet *packet;

    queue.size = 2 * RING;
    cr_assert_not(virtqueue_start(&queue));
    cr_assert_eq(virtqueue_waiting(&queue), 0);
    client.rings->offered[1] = RING + 1;
    cr_assert_eq(tx_ring_take(&client.tx_ring, &client.pool, &packet, 1), 0);
}

Test(virtqueue, a_frame_spreads_over_buffers_only_if_they_merge_and_it_fits_whole)
{
    uint8_t bytes[250];
    struct packet *packet = &(struct packet){memset(bytes, 0xee, sizeof(bytes)), sizeof(bytes)};
    struct virtio_net_hdr_mrg_rxbuf header;

    for (uint16_t i = 0; i < 3; i++)
        describe(i, i * 1000U, 100, VRING_DESC_F_WRITE);
    offer(0);
    offer(1);
    client.rx_ring.merges = true;
    cr_assert_eq(rx_ring_put(&client.rx_ring, &packet, 1), 0);
    offer(2);
    client.rx_ring.merges = false;
    cr_assert_eq(rx_ring_put(&client.rx_ring, &packet, 1), 0);
    cr_assert_eq(used()->idx, 0);
    client.rx_ring.merges = true;
    cr_assert_eq(rx_ring_put(&client.rx_ring, &packet, 1), 1);
    memcpy(&header, byte_at(0), sizeof(header));
    cr_assert_eq(header.num_buffers, 3);
    cr_assert_eq(used()->idx, 3);
    cr_assert_eq(used()->ring[2].len, HEADER + 50);
    cr_assert_arr_eq(byte_at(HEADER), bytes, 100 - HEADER);
    cr_assert_arr_eq(byte_at(2000), bytes, HEADER + 50);
    cr_assert_neq(*byte_at(2000 + HEADER + 50), 0xee);
}

static bool is_in_region(const struct packet *packet, const uint8_t *region)
{
    uintptr_t offset = (uintptr_t)packet->bytes - (uintptr_t)region;

    return offset <= REGION && packet->length <= REGION - offset;
}

/* Under AddressSanitizer, this also shows that nothing outside the regions is touched. */
Test(virtqueue, random_rings_never_lead_outside_the_clients_memory)
{
    static uint8_t bytes[PACKET_ROOM];
    struct random random = {1};
    uint32_t borrowed = 0;
    uint32_t put = 0;

    for (int round = 0; round < 20000; round++) {
        struct packet *packet = &(struct packet){bytes, random_below(&random, 9000)};

        for (uint16_t i = 0; i < RING; i++) {
            describe(i, random_below(&random, 5 * REGION / 2) & ~7U, random_below(&random, REGION),
                     (uint16_t)random_below(&random, 8));
            client.rings->descriptors[i].next = (uint16_t)random_below(&random, RING + 2);
        }
        client.rx_ring = (struct rx_ring){client.tx_ring.queue, round % 2};
        offer((uint16_t)random_below(&random, RING + 2));
        put += rx_ring_put(&client.rx_ring, &packet, 1);
        packet = take_one();
        borrowed += packet->owner != NULL;
        cr_assert(!packet->owner || is_in_region(packet, client.regions[0]) ||
                  is_in_region(packet, client.regions[1]));
        packets_free(&client.pool, &packet, 1);
    }
    cr_assert_gt(borrowed, 1000);
    cr_assert_gt(put, 300);
}

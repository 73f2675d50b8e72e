#include "switchd/ports/tx_ring.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/macros.h"

static struct tx_entry *entry_at(const struct tx_ring *tx_ring, uint32_t position)
{
    return &tx_ring->entries[position & (tx_ring->queue.size - 1)];
}

/* In the order taken, which some clients rely on, although a switch may finish them in any. */
static void return_finished(struct tx_ring *tx_ring)
{
    struct virtqueue *queue = &tx_ring->queue;
    uint16_t position = queue->next_used;
    uint32_t descriptors = 0;

    for (; position != queue->next_offered && !entry_at(tx_ring, position)->packet; position++) {
        virtqueue_use(queue, position, entry_at(tx_ring, position)->head, 0);
        descriptors += entry_at(tx_ring, position)->descriptors;
    }
    if (position == queue->next_used)
        return;
    tx_ring->descriptors_held -= descriptors;
    queue->next_used = position;
    virtqueue_publish(queue);
}

static void give_back(struct packet_owner *owner, struct packet *const *packets, uint32_t count)
{
    struct tx_ring *tx_ring = CONTAINER_OF(owner, struct tx_ring, owner);

    for (uint32_t i = 0; i < count; i++)
        entry_at(tx_ring, packets[i]->entry)->packet = NULL;
    return_finished(tx_ring);
}

bool tx_ring_open(struct tx_ring *tx_ring, const struct virtqueue *queue)
{
    struct tx_entry *entries = ARRAY_NEW(struct tx_entry, queue->size);
    const struct client_memory *memory = &queue->memory;

    if (entries)
        *tx_ring = (struct tx_ring){
            {give_back, memory->region_count == 1 ? memory->regions[0].mapped : NULL},
            *queue,
            entries};
    return entries != NULL;
}

void tx_ring_close(struct tx_ring *tx_ring)
{
    free(tx_ring->entries);
    *tx_ring = (struct tx_ring){0};
}

static struct packet *borrow(struct tx_ring *tx_ring, struct packet_pool *pool, uint8_t *bytes,
                             uint32_t length, uint32_t position)
{
    struct packet *packet = packet_new(pool);

    if (packet)
        *packet = (struct packet){bytes, length, position, &tx_ring->owner};
    __builtin_prefetch(bytes);
    return packet;
}

static struct packet *gather(struct packet_pool *pool, const struct chain *chain, size_t skipped)
{
    struct packet *packet = packet_new_buffered(pool);
    size_t stored = 0;

    if (!packet || chain->bytes <= skipped)
        return packet;
    packet->length = (uint32_t)MIN(chain->bytes - skipped, UINT32_MAX);
    for (uint32_t i = 0; i < chain->span_count; i++) {
        size_t start = MIN(skipped, chain->spans[i].iov_len);
        size_t bytes = MIN(chain->spans[i].iov_len - start, PACKET_ROOM - stored);

        memcpy(packet->bytes + stored, (uint8_t *)chain->spans[i].iov_base + start, bytes);
        stored += bytes;
        skipped -= start;
    }
    return packet;
}

/* Only a frame that is in one piece can be borrowed. The header may be apart from it. */
static struct packet *take_chain(struct tx_ring *tx_ring, struct packet_pool *pool,
                                 struct tx_entry *entry, uint32_t position)
{
    uint32_t header_bytes = tx_ring->queue.header_bytes;
    struct chain chain;

    chain.bytes = chain.descriptors = chain.span_count = 0;
    if (!virtqueue_follow(&tx_ring->queue, entry->head, false, &chain))
        chain.bytes = 0;
    entry->descriptors = (uint16_t)chain.descriptors;
    if (chain.bytes <= header_bytes)
        return gather(pool, &chain, header_bytes);

    const struct iovec *last = &chain.spans[chain.span_count - 1];
    uint64_t length = chain.bytes - header_bytes;

    if (length > last->iov_len)
        return gather(pool, &chain, header_bytes);
    return borrow(tx_ring, pool, (uint8_t *)last->iov_base + (last->iov_len - length),
                  (uint32_t)length, position);
}

uint32_t tx_ring_take(struct tx_ring *tx_ring, struct packet_pool *pool, struct packet **packets,
                      uint32_t count)
{
    struct virtqueue *queue = &tx_ring->queue;
    uint32_t waiting = virtqueue_waiting(queue);
    uint32_t descriptors = 0;
    uint32_t taken = 0;

    for (; taken < MIN(count, waiting); taken++) {
        uint32_t position = queue->next_offered + taken;
        struct tx_entry entry = {.head = virtqueue_head(queue, position), .descriptors = 1};
        uint32_t length;
        uint8_t *bytes = virtqueue_plain_bytes(queue, entry.head, 0, &length);
        struct packet *packet = bytes && length > queue->header_bytes
                                    ? borrow(tx_ring, pool, bytes + queue->header_bytes,
                                             length - queue->header_bytes, position)
                                    : take_chain(tx_ring, pool, &entry, position);

        if (!packet)
            break;
        entry.packet = packet->owner ? packet : NULL;
        *entry_at(tx_ring, position) = entry;
        descriptors += entry.descriptors;
        packets[taken] = packet;
    }
    if (!taken)
        return 0;
    queue->next_offered = (uint16_t)(queue->next_offered + taken);
    tx_ring->descriptors_held += descriptors;
    return_finished(tx_ring);
    return taken;
}

/* Returns whether it then holds none. */
static bool hold_at_most(struct tx_ring *tx_ring, struct packet_pool *pool, uint32_t descriptors)
{
    uint32_t held = tx_ring->descriptors_held;
    uint16_t position = tx_ring->queue.next_used;

    for (; position != tx_ring->queue.next_offered && (held > descriptors || !descriptors);
         position++) {
        struct tx_entry *entry = entry_at(tx_ring, position);

        if (entry->packet && !packet_copy_out(pool, entry->packet))
            break;
        entry->packet = NULL;
        held -= entry->descriptors;
    }
    return_finished(tx_ring);
    return tx_ring->queue.next_used == tx_ring->queue.next_offered;
}

void tx_ring_make_room(struct tx_ring *tx_ring, struct packet_pool *pool, uint64_t unsent)
{
    uint32_t size = tx_ring->queue.size;
    uint16_t held = (uint16_t)(tx_ring->queue.next_offered - tx_ring->queue.next_used);

    /* Linux stops sending while fewer than 19 descriptors are free. */
    if (tx_ring->descriptors_held > size / 4 * 3 && unsent < DIV_ROUND_UP(held, 2U))
        hold_at_most(tx_ring, pool, size / 2);
}

bool tx_ring_settle(struct tx_ring *tx_ring, struct packet_pool *pool)
{
    return hold_at_most(tx_ring, pool, 0);
}

#include "switchd/ports/rx_ring.h"

#include <linux/virtio_net.h>
#include <string.h>

#include "base/macros.h"
#include "nic/frame.h"

/* Buffers are looked up this many at a time, so that their cache misses overlap. */
#define BATCH 32U
/* A client that is awake can start on long frames while the rest of their burst is copied. */
#define LONG_FRAME_BYTES 4096U

/* Writes at @p offset of the chain, which has room. */
static void scatter(const struct chain *chain, size_t offset, const void *from, size_t bytes)
{
    for (uint32_t i = 0; i < chain->span_count && bytes; i++) {
        size_t start = MIN(offset, chain->spans[i].iov_len);
        size_t part = MIN(chain->spans[i].iov_len - start, bytes);

        memcpy((uint8_t *)chain->spans[i].iov_base + start, from, part);
        from = (const uint8_t *)from + part;
        offset -= start;
        bytes -= part;
    }
}

/* Any shape of buffers. Returns how many entries the frame took, or 0 if it does not fit. */
static uint32_t put_scattered(const struct rx_ring *rx_ring, const struct packet *packet,
                              uint32_t position, uint32_t waiting)
{
    const struct virtqueue *queue = &rx_ring->queue;
    uint64_t needed = queue->header_bytes + packet->length;
    struct virtio_net_hdr_mrg_rxbuf header = {0};
    struct chain chain;

    chain.bytes = chain.descriptors = chain.span_count = 0;
    for (; chain.bytes < needed; header.num_buffers++, position++) {
        uint16_t head = virtqueue_head(queue, position);
        uint64_t before = chain.bytes;

        if (header.num_buffers == MIN(waiting, rx_ring->merges ? CHAIN_SPANS_MAX : 1) ||
            !virtqueue_follow(queue, head, true, &chain))
            return 0;
        virtqueue_use(queue, position, head, (uint32_t)(MIN(chain.bytes, needed) - before));
    }
    scatter(&chain, 0, &header, queue->header_bytes);
    scatter(&chain, queue->header_bytes, packet->bytes, packet->length);
    return header.num_buffers;
}

static inline void put_header(uint8_t *buffer)
{
    static const struct virtio_net_hdr_mrg_rxbuf header = {.num_buffers = 1};

    /* It often has a cache line to itself, which then stays shared. */
    if (memcmp(buffer, &header, sizeof(header)) != 0)
        memcpy(buffer, &header, sizeof(header));
}

/* Whether the receiver can read the payload in the sender's memory, if it is told where. */
static inline bool is_to_lend(const struct packet *packet)
{
    struct frame_header header;

    if (packet->length < WIRE_HEADER_BYTES + LENT_PAYLOAD_MIN || !packet->owner ||
        !packet->owner->memory)
        return false;
    memcpy(&header, packet->bytes, offsetof(struct frame_header, source));
    return frame_may_be_lent(&header);
}

static void put_lent(uint8_t *buffer, const struct packet *packet)
{
    uint64_t offset = (uint64_t)(packet->bytes - packet->owner->memory);

    memcpy(buffer, packet->bytes, WIRE_HEADER_BYTES);
    memcpy(buffer + WIRE_HEADER_BYTES, &offset, sizeof(offset));
}

/* The usual shape: one descriptor for each frame. Returns how many frames found that. */
static uint32_t put_plain(const struct virtqueue *queue, struct packet *const *packets,
                          uint32_t count, uint32_t position)
{
    const uint32_t header_bytes = sizeof(struct virtio_net_hdr_mrg_rxbuf);
    uint8_t *buffers[BATCH];
    uint32_t found = 0;
    uint32_t lent = 0; /* a bit for each */

    if (queue->header_bytes != header_bytes)
        return 0;
    for (; found < MIN(count, BATCH); found++) {
        uint16_t head = virtqueue_head(queue, position + found);
        uint32_t needed = header_bytes + packets[found]->length;
        uint32_t room;

        buffers[found] = virtqueue_plain_bytes(queue, head, VRING_DESC_F_WRITE, &room);
        if (!buffers[found] || room < needed)
            break;
        if (is_to_lend(packets[found])) {
            lent |= 1U << found;
            needed = header_bytes + FRAME_LENT_BYTES;
        }
        __builtin_prefetch(buffers[found]);
        __builtin_prefetch(buffers[found] + header_bytes, 1);
        virtqueue_use(queue, position + found, head, needed);
    }
    for (uint32_t i = 0; i < found; i++) {
        put_header(buffers[i]);
        if (lent >> i & 1) {
            put_lent(buffers[i] + header_bytes, packets[i]);
            continue;
        }
        memcpy(buffers[i] + header_bytes, packets[i]->bytes, packets[i]->length);
        if (packets[i]->length >= LONG_FRAME_BYTES && i % 8 == 7)
            __atomic_store_n(&queue->used->idx, (uint16_t)(position + i + 1), __ATOMIC_RELEASE);
    }
    return found;
}

uint32_t rx_ring_put(struct rx_ring *rx_ring, struct packet *const *packets, uint32_t count)
{
    struct virtqueue *queue = &rx_ring->queue;
    uint32_t waiting = virtqueue_waiting(queue);
    uint32_t entries = 0;
    uint32_t sent = 0;

    while (sent < count && entries < waiting) {
        uint32_t position = queue->next_offered + entries;
        uint32_t plain =
            put_plain(queue, packets + sent, MIN(count - sent, waiting - entries), position);
        uint32_t taken =
            plain ?: put_scattered(rx_ring, packets[sent], position, waiting - entries);

        if (!taken)
            break;
        entries += taken;
        sent += plain ?: 1;
    }
    if (sent) {
        queue->next_used = queue->next_offered = (uint16_t)(queue->next_offered + entries);
        virtqueue_publish(queue);
    }
    return sent;
}

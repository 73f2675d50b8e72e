#include "switchd/forwarding/packet.h"

#include <stdlib.h>
#include <string.h>

#include "base/macros.h"

struct spare_buffer {
    struct spare_buffer *next;
};

bool packet_pool_grow(struct packet_pool *pool)
{
    struct packet *packet = malloc(sizeof(*packet));

    if (!packet)
        return false;
    packet->next_free = pool->packets;
    pool->packets = packet;
    return true;
}

static uint8_t *take_buffer(struct packet_pool *pool)
{
    struct spare_buffer *buffer = pool->buffers;

    if (!buffer)
        return aligned_alloc(CACHE_LINE_BYTES, PACKET_ROOM);
    pool->buffers = buffer->next;
    return (uint8_t *)buffer;
}

struct packet *packet_new_buffered(struct packet_pool *pool)
{
    uint8_t *buffer = take_buffer(pool);
    struct packet *packet = buffer ? packet_new(pool) : NULL;

    if (packet)
        *packet = (struct packet){.bytes = buffer};
    else
        free(buffer);
    return packet;
}

bool packet_copy_out(struct packet_pool *pool, struct packet *packet)
{
    uint8_t *buffer = take_buffer(pool);

    if (!buffer)
        return false;
    packet->bytes = memcpy(buffer, packet->bytes, MIN(packet->length, PACKET_ROOM));
    packet->owner = NULL;
    return true;
}

void packets_free(struct packet_pool *pool, struct packet *const *packets, uint32_t count)
{
    for (uint32_t first = 0, end; first < count; first = end) {
        struct packet_owner *owner = packets[first]->owner;

        for (end = first; end < count && packets[end]->owner == owner; end++) {
            struct packet *packet = packets[end];

            if (!owner) {
                struct spare_buffer *buffer = (struct spare_buffer *)(void *)packet->bytes;

                buffer->next = pool->buffers;
                pool->buffers = buffer;
            }
            packet->next_free = pool->packets;
            pool->packets = packet;
        }
        if (owner)
            owner->give_back(owner, packets + first, end - first);
    }
}

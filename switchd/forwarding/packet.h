/* A frame while it crosses the fabric. */
#ifndef SWITCHD_FORWARDING_PACKET_H
#define SWITCHD_FORWARDING_PACKET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Room for the longest frame that any MTU allows. */
#define PACKET_ROOM 9216U

struct packet;

/* A sender whose frames are left in its own memory, so that each is copied only once. */
struct packet_owner {
    /* The bytes of these packets are needed no more. */
    void (*give_back)(struct packet_owner *owner, struct packet *const *packets, uint32_t count);
    const uint8_t *memory; /* where all of the sender's starts; NULL if it is in several pieces */
};

struct packet {
    uint8_t *bytes;             /* the first PACKET_ROOM at most */
    uint32_t length;            /* as sent */
    uint32_t entry;             /* the owner's number for it */
    struct packet_owner *owner; /* NULL if the bytes are in a buffer of the pool's */
    struct packet *next_free;
};

/*
 * One thread's spare packets and buffers. It starts zeroed and grows on demand, so a full circuit
 * never starves another. What was freed last is used first, while it is still in the cache.
 */
struct packet_pool {
    struct packet *packets;
    struct spare_buffer *buffers;
};

bool packet_pool_grow(struct packet_pool *pool);

/* A packet with no bytes yet. NULL when there is no memory. */
static inline struct packet *packet_new(struct packet_pool *pool)
{
    if (!pool->packets && !packet_pool_grow(pool))
        return NULL;

    struct packet *packet = pool->packets;

    pool->packets = packet->next_free;
    return packet;
}

/* A packet with an empty buffer. NULL when there is no memory. */
struct packet *packet_new_buffered(struct packet_pool *pool);

/* Moves a borrowed packet's bytes into a buffer. The owner is not told. False without memory. */
bool packet_copy_out(struct packet_pool *pool, struct packet *packet);

void packets_free(struct packet_pool *pool, struct packet *const *packets, uint32_t count);

#endif

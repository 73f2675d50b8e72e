/*
 * The ring that a client sends on. Its frames are borrowed: they stay in the client's memory until
 * they are due, and are then copied straight into the receiver's.
 */
#ifndef SWITCHD_PORTS_TX_RING_H
#define SWITCHD_PORTS_TX_RING_H

#include "switchd/ports/virtqueue.h"

struct tx_entry {
    struct packet *packet; /* NULL once its bytes are needed no more */
    uint16_t head;
    uint16_t descriptors;
};

/* Zeroed, it has no frames. */
struct tx_ring {
    struct packet_owner owner;
    struct virtqueue queue;
    struct tx_entry *entries; /* by position in the ring */
    uint32_t descriptors_held;
};

/* Takes a queue that has started. False when there is no memory. */
bool tx_ring_open(struct tx_ring *tx_ring, const struct virtqueue *queue);
/* It must hold no borrowed frame. */
void tx_ring_close(struct tx_ring *tx_ring);

/* Takes up to @p count frames. A malformed one has length 0. */
uint32_t tx_ring_take(struct tx_ring *tx_ring, struct packet_pool *pool, struct packet **packets,
                      uint32_t count);

/*
 * Copies the oldest borrowed frames out if the ring is nearly full, so that the client can send
 * more. It does not while at least half of them are among the @p unsent that keep the link busy.
 */
void tx_ring_make_room(struct tx_ring *tx_ring, struct packet_pool *pool, uint64_t unsent);

/* Copies them all out. False if memory ran out first. */
bool tx_ring_settle(struct tx_ring *tx_ring, struct packet_pool *pool);

#endif

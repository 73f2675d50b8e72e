/* Frame buffers in one stretch of memory, which an RDMA device can register whole. */
#ifndef NIC_TRANSPORTS_FRAME_POOL_H
#define NIC_TRANSPORTS_FRAME_POOL_H

#include "base/error.h"
#include "nic/frame.h"

struct pooled_frame {
    struct frame frame;
    uint32_t holds;
};

/* Zeroed, it can be freed. */
struct frame_pool {
    char *memory;
    size_t bytes;
    uint32_t room;               /* of each buffer, with the header */
    struct pooled_frame *frames; /* apart from the buffers, out of a remote writer's reach */
    struct frame *free;          /* a stack, which hands out what is still in cache */
    uint32_t free_count;
};

int frame_pool_init(struct frame_pool *pool, uint32_t count, uint32_t mtu, struct error *err);
void frame_pool_free(struct frame_pool *pool);

/* With one hold. NULL when none is left. */
struct frame *frame_pool_take(struct frame_pool *pool);
void frame_pool_hold(struct frame *frame);
void frame_pool_release(struct frame_pool *pool, struct frame *frame);
void frame_pool_release_all(struct frame_pool *pool, struct frame_queue *queue);

/* Moves up to @p most frames from a queue to an array, and returns how many. */
uint32_t frame_queue_pop_burst(struct frame_queue *queue, struct frame **frames, uint32_t most);

#endif

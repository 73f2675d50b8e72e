/* The frames of a simulation: in this process's heap, counted by holds, and used again. */
#ifndef CONTROLLER_ENGINES_SIM_SIM_FRAMES_H
#define CONTROLLER_ENGINES_SIM_SIM_FRAMES_H

#include "base/arena.h"
#include "base/prefetch.h"
#include "nic/frame.h"

/* Enough for a heartbeat, and for most acks that have a bitmap. */
#define SIM_SMALL_PAYLOAD 16U
#define SIM_SPARE_LEAD 4

struct sim_frame {
    int64_t ready_at; /* while it is held back */
    struct frame frame;
    struct frame_header header; /* and then the payload */
};

/* Spare frames of one size. The last to be released, still in the cache, is the next to be used. */
struct sim_shelf {
    struct frame **spare;
    size_t count;
    size_t made;
    size_t capacity; /* for all that were made */
};

/* Zeroed, with an MTU, it is ready. */
struct sim_frames {
    uint32_t mtu;
    struct sim_shelf shelves[2]; /* by `pool`: small frames, and full ones */
    struct arena memory;
};

static inline struct sim_frame *sim_frame_of(const struct frame *frame)
{
    return CONTAINER_OF(frame, struct sim_frame, frame);
}

/* Makes spare frames, until there are @p count. False when there is no memory. */
bool sim_frames_stock(struct sim_frames *pool, bool is_full_size, uint32_t count);

/* Stores @p count frames that each have @p holds. False, and none, when there is no memory. */
static ALWAYS_INLINE bool sim_frames_take(struct sim_frames *pool, uint32_t payload_room,
                                          uint8_t holds, struct frame **frames, uint32_t count)
{
    bool is_full_size = payload_room > SIM_SMALL_PAYLOAD;
    struct sim_shelf *shelf = &pool->shelves[is_full_size];

    if (shelf->count < count && !sim_frames_stock(pool, is_full_size, count))
        return false;
    shelf->count -= count;

    struct frame *const *taken = shelf->spare + shelf->count;

    /* When many ranks release frames at one instant, most have left the cache before their turn. */
    if (count == 1 && shelf->count >= SIM_SPARE_LEAD)
        prefetch_bytes(taken[-SIM_SPARE_LEAD], (size_t)2 * CACHE_LINE_BYTES);
    for (uint32_t i = 0; i < count; i++) {
        frames[i] = taken[i];
        frames[i]->holds = holds;
    }
    return true;
}

/* Drops one hold. */
static inline void sim_frames_release(struct sim_frames *pool, struct frame *frame)
{
    struct sim_shelf *shelf = &pool->shelves[frame->pool];

    if (--frame->holds == 0)
        shelf->spare[shelf->count++] = frame;
}

/* NULL when there is no memory. */
struct frame *sim_frames_clone(struct sim_frames *pool, const struct frame *frame);

/* Once every frame has been released. */
void sim_frames_clear(struct sim_frames *pool);

#endif

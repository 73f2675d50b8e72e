#include "controller/engines/sim/sim_frames.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"

/* Frames are made about this much at a time. */
#define BATCH_BYTES (15U << 10)

static uint32_t room_of(const struct sim_frames *pool, bool is_full_size)
{
    return is_full_size ? pool->mtu : SIM_SMALL_PAYLOAD;
}

bool sim_frames_stock(struct sim_frames *pool, bool is_full_size, uint32_t count)
{
    struct sim_shelf *shelf = &pool->shelves[is_full_size];
    size_t stride =
        roundup(sizeof(struct sim_frame) + room_of(pool, is_full_size), CACHE_LINE_BYTES / 2);
    size_t batch = MAX(count - shelf->count, BATCH_BYTES / stride);
    char *memory = ARRAY_RESERVE(shelf->spare, shelf->capacity, shelf->made + batch)
                       ? arena_take(&pool->memory, batch * stride)
                       : NULL;

    if (!memory)
        return false;
    shelf->made += batch;
    while (batch--) {
        struct sim_frame *frame = (void *)(memory + batch * stride);

        frame->frame = (struct frame){.header = &frame->header, .pool = is_full_size};
        shelf->spare[shelf->count++] = &frame->frame;
    }
    return true;
}

struct frame *sim_frames_clone(struct sim_frames *pool, const struct frame *frame)
{
    uint32_t room = room_of(pool, frame->pool);
    struct frame *clone;

    if (!sim_frames_take(pool, room, 1, &clone, 1))
        return NULL;
    memcpy(clone->header, frame->header, MIN(frame->length, WIRE_HEADER_BYTES + room));
    clone->length = frame->length;
    return clone;
}

void sim_frames_clear(struct sim_frames *pool)
{
    bool is_held = false;

    for (size_t i = 0; i < ARRAY_SIZE(pool->shelves); i++) {
        is_held |= pool->shelves[i].count < pool->shelves[i].made;
        free(pool->shelves[i].spare);
    }
    /* So a frame that was never released shows as a leak. */
    if (!is_held)
        arena_free(&pool->memory);
}

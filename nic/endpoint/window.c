/* Growing a channel's sliding window. */
#include "nic/endpoint/endpoint_state.h"

#define WINDOW_SLOTS_MIN 16U

bool window_reserve(struct arena *arena, struct window *window, uint32_t first, uint32_t end)
{
    struct window grown = {.capacity = MAX(window->capacity, WINDOW_SLOTS_MIN)};

    if (end - first <= window->capacity)
        return true;
    while (grown.capacity < end - first)
        grown.capacity *= 2;
    grown.slots = ARENA_NEW(arena, struct window_slot, grown.capacity);
    if (!grown.slots)
        return false;
    for (uint32_t i = 0; i < window->capacity; i++)
        *window_at(&grown, first + i) = *window_at(window, first + i);
    *window = grown;
    return true;
}

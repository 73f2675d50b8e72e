#include "base/arena.h"

#include <stdlib.h>
#include <string.h>

#include "base/macros.h"
#include "base/prefetch.h"

#define FIRST_BLOCK_BYTES (8U << 10)
/* Blocks double up to this, so that little of the last is wasted. */
#define LARGE_BLOCK_BYTES (64U << 10)

void *arena_take(struct arena *arena, size_t bytes)
{
    bytes = roundup(bytes, CACHE_LINE_BYTES);
    if (!arena->block || bytes > arena->capacity - arena->used) {
        size_t usual = CLAMP(2 * arena->capacity, FIRST_BLOCK_BYTES, LARGE_BLOCK_BYTES);
        size_t capacity = MAX(usual, CACHE_LINE_BYTES + bytes);
        char **block = aligned_alloc(CACHE_LINE_BYTES, capacity);

        if (!block)
            return NULL;
        *block = arena->block;
        *arena = (struct arena){(char *)block, CACHE_LINE_BYTES, capacity};
    }
    arena->used += bytes;
    return memset(arena->block + arena->used - bytes, 0, bytes);
}

void arena_free(struct arena *arena)
{
    for (char **block = (void *)arena->block; block;) {
        char **before = (void *)*block;

        free(block);
        block = before;
    }
    *arena = (struct arena){0};
}

void arena_prefetch(const struct arena *arena)
{
    if (arena->capacity == FIRST_BLOCK_BYTES)
        prefetch_bytes(arena->block + CACHE_LINE_BYTES, arena->used - CACHE_LINE_BYTES);
}

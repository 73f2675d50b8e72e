/* Objects that are all freed together. They lie side by side, each on cache lines of its own. */
#ifndef BASE_ARENA_H
#define BASE_ARENA_H

#include <stddef.h>

/* Zeroed, it is empty. */
struct arena {
    char *block; /* the newest, whose first line points to the one before */
    size_t used;
    size_t capacity;
};

/* Zeroed memory. NULL when there is none. */
void *arena_take(struct arena *arena, size_t bytes);
#define ARENA_NEW(arena, type, count) ((type *)arena_take(arena, (count) * sizeof(type)))

void arena_free(struct arena *arena);

/* Starts to load it into the cache, unless it has outgrown its first block. */
void arena_prefetch(const struct arena *arena);

#endif

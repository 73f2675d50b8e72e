/* A table from 64-bit keys to pointers, with a lookup cheap enough for every frame. */
#ifndef BASE_MAP_H
#define BASE_MAP_H

#include <stdbool.h>
#include <stddef.h>

#include "base/prefetch.h"
#include "base/random.h"

struct map_slot {
    uint64_t key;
    void *value; /* NULL in a free slot */
};

/* Zeroed, it is empty. Walk it by reading slots[0..capacity). */
struct map {
    struct map_slot *slots;
    size_t capacity; /* a power of two */
    size_t count;
};

static inline size_t map_home(const struct map *map, uint64_t key)
{
    return (size_t)((key ^ key >> 29) * RANDOM_INCREMENT >> 32) & (map->capacity - 1);
}

static inline struct map_slot *map_slot_for(const struct map *map, uint64_t key)
{
    size_t mask = map->capacity - 1;
    size_t at = map_home(map, key);

    while (map->slots[at].value && map->slots[at].key != key)
        at = (at + 1) & mask;
    return &map->slots[at];
}

static inline void *map_get(const struct map *map, uint64_t key)
{
    return map->capacity ? map_slot_for(map, key)->value : NULL;
}

static inline void map_prefetch(const struct map *map, uint64_t key)
{
    if (map->capacity)
        prefetch_line(&map->slots[map_home(map, key)]);
}

/* Adds or replaces an entry. @p value is not NULL. False when there is no memory. */
bool map_put(struct map *map, uint64_t key, void *value);

/* Empties the map, passing each value to @p release unless that is NULL. */
void map_clear(struct map *map, void (*release)(void *value));

#endif

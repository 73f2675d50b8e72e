#include "base/map.h"

#include <stdlib.h>

#include "base/array.h"

static bool grow(struct map *map)
{
    struct map grown = {.capacity = map->capacity ? 2 * map->capacity : 8, .count = map->count};

    grown.slots = ARRAY_NEW(struct map_slot, grown.capacity);
    if (!grown.slots)
        return false;
    for (size_t i = 0; i < map->capacity; i++)
        if (map->slots[i].value)
            *map_slot_for(&grown, map->slots[i].key) = map->slots[i];
    free(map->slots);
    *map = grown;
    return true;
}

bool map_put(struct map *map, uint64_t key, void *value)
{
    if (2 * (map->count + 1) > map->capacity && !grow(map))
        return false;

    struct map_slot *slot = map_slot_for(map, key);

    map->count += !slot->value;
    *slot = (struct map_slot){key, value};
    return true;
}

void map_clear(struct map *map, void (*release)(void *value))
{
    for (size_t i = 0; release && i < map->capacity; i++)
        if (map->slots[i].value)
            release(map->slots[i].value);
    free(map->slots);
    *map = (struct map){0};
}

#include <string.h>

#include "base/arena.h"
#include "base/random.h"
#include "tests/support/support.h"

#define OBJECTS 300U

Test(arena, objects_are_zeroed_aligned_and_apart)
{
    struct random random = {1};
    struct arena arena = {0};
    unsigned char *objects[OBJECTS];
    size_t sizes[OBJECTS];

    for (uint32_t i = 0; i < OBJECTS; i++) {
        /* Some are larger than any block. */
        sizes[i] = 1 + random_below(&random, i % 50 ? 500 : 200000);
        objects[i] = arena_take(&arena, sizes[i]);
        cr_assert(objects[i] && (uintptr_t)objects[i] % CACHE_LINE_BYTES == 0);
        cr_assert(objects[i][0] == 0 && memcmp(objects[i], objects[i] + 1, sizes[i] - 1) == 0);
        memset(objects[i], (int)(1 + i % 255), sizes[i]);
    }
    for (uint32_t i = 0; i < OBJECTS; i++)
        cr_assert(objects[i][0] == 1 + i % 255 && objects[i][sizes[i] - 1] == 1 + i % 255);
    arena_free(&arena);
}

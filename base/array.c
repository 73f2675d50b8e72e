#include "base/array.h"

#include <stdlib.h>
#include <string.h>

#include "base/macros.h"

void *array_grow(void *items, size_t *capacity, size_t needed, size_t item_size)
{
    if (items && needed <= *capacity)
        return items;

    size_t wanted = MAX(needed, 2 * *capacity + 8);
    void *grown = reallocarray(items, wanted, item_size);

    if (!grown)
        return items;
    *capacity = wanted;
    return grown;
}

void *array_zeroed(size_t count, size_t item_size)
{
    return calloc(MAX(count, 1), item_size);
}

void *array_aligned(size_t count, size_t item_size, size_t alignment)
{
    size_t bytes = MAX(count, 1) * item_size;
    void *items = aligned_alloc(alignment, bytes);

    return items ? memset(items, 0, bytes) : NULL;
}

int compare_doubles(const void *a, const void *b)
{
    return COMPARE(*(const double *)a, *(const double *)b);
}

int compare_uint32(const void *a, const void *b)
{
    return COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

uint32_t sort_distinct(uint32_t *numbers, uint32_t count)
{
    uint32_t distinct = count > 0;

    if (count > 1)
        qsort(numbers, count, sizeof(*numbers), compare_uint32);
    for (uint32_t i = 1; i < count; i++)
        if (numbers[i] != numbers[distinct - 1])
            numbers[distinct++] = numbers[i];
    return distinct;
}

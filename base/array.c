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

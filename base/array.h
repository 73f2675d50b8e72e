/* Arrays on the heap, zeroed or growing. */
#ifndef BASE_ARRAY_H
#define BASE_ARRAY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Returns @p items grown to hold @p needed. Without memory, it and @p capacity are unchanged. */
void *array_grow(void *items, size_t *capacity, size_t needed, size_t item_size);

/* Makes room for @p needed items in a heap array. False when there is no memory. */
#define ARRAY_RESERVE(items, capacity, needed)                                       \
    ((items) = array_grow(items, &(capacity), needed, sizeof(__typeof__(*(items)))), \
     (items) != NULL && (capacity) >= (needed))

/* A zeroed array that is NULL only when there is no memory, even for no items. */
void *array_zeroed(size_t count, size_t item_size);
#define ARRAY_NEW(type, count) ((type *)array_zeroed(count, sizeof(type)))

/* The same for a type that asks for more alignment than malloc gives. */
void *array_aligned(size_t count, size_t item_size, size_t alignment);
#define ARRAY_NEW_ALIGNED(type, count) ((type *)array_aligned(count, sizeof(type), _Alignof(type)))

/* For qsort(), in rising order. */
int compare_doubles(const void *a, const void *b);
int compare_uint32(const void *a, const void *b);

/* Sorts numbers and drops repeats. Returns how many are left. */
uint32_t sort_distinct(uint32_t *numbers, uint32_t count);

#endif

/* Small macros that every folder uses. */
#ifndef BASE_MACROS_H
#define BASE_MACROS_H

#include <stddef.h>
#include <stdint.h>
#include <sys/param.h> /* MIN and MAX */

#define CACHE_LINE_BYTES 64U
/* In a graph of any kind, such as a fabric or some work. */
#define NO_NODE UINT32_MAX

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define DIV_ROUND_UP(value, divisor) (((value) + (divisor)-1) / (divisor))
#define CLAMP(value, low, high) MIN(MAX(value, low), high)
/* -1, 0 or 1, as qsort() wants. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
#define SWAP(a, b)                   \
    do {                             \
        __typeof__(a) swapped = (a); \
        (a) = (b);                   \
        (b) = swapped;               \
    } while (0)
#define CONTAINER_OF(pointer, type, member) \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))
/* Keeps a slow path out of its caller, whose usual path then saves fewer registers. */
#define RARELY_CALLED __attribute__((noinline))
/* For a function that is worth compiling again for a constant argument, such as a count of one. */
#define ALWAYS_INLINE inline __attribute__((always_inline))
#define PRINTF_LIKE(format_at, arguments_at) \
    __attribute__((format(printf, format_at, arguments_at)))

#endif

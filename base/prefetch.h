/* Hints that memory is about to be read. */
#ifndef BASE_PREFETCH_H
#define BASE_PREFETCH_H

#include "base/macros.h"

/* Starts to load a cache line. NULL is harmless, but slow. */
static ALWAYS_INLINE void prefetch_line(const void *address)
{
    __builtin_prefetch(address);
    /* Or GCC takes a function that only prefetches to do nothing, and drops calls of it. */
    __asm__ volatile("");
}

/* The same for an object that begins on a line. */
static ALWAYS_INLINE void prefetch_bytes(const void *start, size_t bytes)
{
#pragma GCC unroll 8
    for (size_t at = 0; at < bytes; at += CACHE_LINE_BYTES)
        prefetch_line((const char *)start + at);
}

#endif

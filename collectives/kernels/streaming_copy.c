#include "collectives/kernels/streaming_copy.h"

#include <stdint.h>
#include <string.h>

#include "base/macros.h"

static void plain_copy(char *to, char *also, const char *from, size_t start, size_t end)
{
    memcpy(to + start, from + start, end - start);
    if (also)
        memcpy(also + start, from + start, end - start);
}

#ifdef __SSE2__
#include <emmintrin.h>

void streaming_copy(void *to, void *also, const void *from, size_t bytes)
{
    size_t start = MIN(-(uintptr_t)to % CACHE_LINE_BYTES, bytes);
    size_t end = bytes - (bytes - start) % CACHE_LINE_BYTES;
    const char *in = from;
    char *out = to;

    plain_copy(to, also, from, 0, start);
    for (size_t line = start; line < end; line += CACHE_LINE_BYTES) {
#pragma GCC unroll 4
        for (size_t at = 0; at < CACHE_LINE_BYTES; at += sizeof(__m128i))
            _mm_stream_si128((void *)(out + line + at),
                             _mm_loadu_si128((const void *)(in + line + at)));
        if (also)
            memcpy((char *)also + line, in + line, CACHE_LINE_BYTES);
    }
    plain_copy(to, also, from, end, bytes);
    /* Such stores are not ordered with later ones. */
    _mm_sfence();
}
#else
void streaming_copy(void *to, void *also, const void *from, size_t bytes)
{
    plain_copy(to, also, from, 0, bytes);
}
#endif

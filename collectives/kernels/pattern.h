/*
 * Inputs for checking a collective. Every reduction of them is exact in any order, yet a lost,
 * doubled or misplaced contribution changes it. Min and max cannot see a doubled one, and for one
 * salt they see the loss of at most 8,192 of the ranks.
 *
 * A call costs about 0.1 ms, or less for a few elements, and then runs at the speed of memcpy or
 * memcmp, whatever the number of ranks. Buffers need no alignment.
 */
#ifndef COLLECTIVES_KERNELS_PATTERN_H
#define COLLECTIVES_KERNELS_PATTERN_H

#include "collectives/kernels/reduction.h"

/* In place of a rank: the result of reducing all ranks' inputs. */
#define PATTERN_REDUCED UINT32_MAX

struct pattern {
    enum weft_dtype type;
    enum weft_op op; /* WEFT_SUM for a collective that reduces nothing */
    uint32_t ranks;
    uint64_t salt; /* change it for each iteration, so that an old result cannot pass */
};

/* Writes elements @p first to @p first + @p count - 1 of @p rank's input. */
void pattern_fill(const struct pattern *pattern, uint32_t rank, void *buffer, uint64_t first,
                  size_t count);

/* Counts the elements whose bits differ from what pattern_fill() would write. */
uint64_t pattern_count_wrong(const struct pattern *pattern, uint32_t rank, const void *buffer,
                             uint64_t first, size_t count);

#endif

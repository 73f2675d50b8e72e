/* Element types, operations, and the vector kernels that combine them. */
#ifndef COLLECTIVES_KERNELS_REDUCTION_H
#define COLLECTIVES_KERNELS_REDUCTION_H

#include <stdint.h>

#include "base/units.h"
#include "collectives/weft.h"

#define DTYPE_COUNT (WEFT_DOUBLE + 1)
#define OP_COUNT (WEFT_AVG + 1)

size_t dtype_size(enum weft_dtype type);

/* Named as in nccl-tests. */
const char *dtype_name(enum weft_dtype type);
const char *op_name(enum weft_op op);
parse_fn parse_dtype; /* enum weft_dtype */
parse_fn parse_op;    /* enum weft_op */

/* out[i] = mine[i] op theirs[i]. Nothing need be aligned. @p out may be @p mine. */
typedef void combine_fn(void *out, const void *mine, const void *theirs, size_t count);

/*
 * Converts between a caller's elements and those that cross the fabric. Nothing need be aligned.
 * @p out may be @p in where both have one size; otherwise they must not overlap.
 */
typedef void convert_fn(void *out, const void *in, size_t count, uint32_t ranks);

struct reduction {
    combine_fn *combine;
    size_t wire_size; /* of an element on the fabric: 1, 2, 4, 8 or 16 bytes */
    /*
     * Set only for avg, whose partial sums must not overflow: a rank's input goes through
     * prepare(), and the combined result through finish().
     */
    convert_fn *prepare;
    convert_fn *finish;
};

/* The kernels for the widest vector instructions that this processor has. Any thread may ask. */
struct reduction reduction_for(enum weft_dtype type, enum weft_op op);

#endif

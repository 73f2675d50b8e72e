/*
 * Every kernel, written once in compiler vector code. Each instruction set's file includes this
 * after vector.h and its own half_widen() and half_narrow(), and gets the table `reductions`.
 *
 * Processors disagree on which NaN survives an operation, so every NaN result is the positive
 * quiet one. Min and max pass NaN on, and put -0 below +0. All operations are thus commutative.
 */
#ifndef COLLECTIVES_KERNELS_KERNELS_H
#define COLLECTIVES_KERNELS_KERNELS_H

#include <string.h>

#include "collectives/kernels/reduction.h"
#include "collectives/kernels/vector.h"

typedef vec lanes_fn(vec mine, vec theirs);
typedef vec scale_fn(vec lanes, float factor);

VECTOR_INLINE vec load(const void *from, size_t at, size_t bytes)
{
    vec lanes = {0};

    memcpy(&lanes, (const char *)from + at, bytes);
    return lanes;
}

VECTOR_INLINE void store(void *to, size_t at, size_t bytes, vec lanes)
{
    memcpy((char *)to + at, &lanes, bytes);
}

VECTOR_INLINE void combine_all(void *out, const void *mine, const void *theirs, size_t bytes,
                               lanes_fn *combine)
{
    size_t tail = bytes % VECTOR_BYTES;
    size_t end = bytes - tail;

#pragma GCC unroll 2
    for (size_t at = 0; at < end; at += VECTOR_BYTES)
        store(out, at, VECTOR_BYTES,
              combine(load(mine, at, VECTOR_BYTES), load(theirs, at, VECTOR_BYTES)));
    if (tail)
        store(out, end, tail, combine(load(mine, end, tail), load(theirs, end, tail)));
}

VECTOR_INLINE void scale_all(void *out, const void *in, size_t bytes, float factor, scale_fn *scale)
{
    size_t tail = bytes % VECTOR_BYTES;
    size_t end = bytes - tail;

    for (size_t at = 0; at < end; at += VECTOR_BYTES)
        store(out, at, VECTOR_BYTES, scale(load(in, at, VECTOR_BYTES), factor));
    if (tail)
        store(out, end, tail, scale(load(in, end, tail), factor));
}

/* Defines a combine_fn from an expression in the vectors a and b. */
#define COMBINE(name, lanes, element_bytes, expression)                                           \
    VECTOR_INLINE vec name##_lanes(vec mine, vec theirs)                                          \
    {                                                                                             \
        lanes a = (lanes)mine;                                                                    \
        lanes b = (lanes)theirs;                                                                  \
                                                                                                  \
        return (vec)(expression);                                                                 \
    }                                                                                             \
    static VECTOR_TARGET void name(void *out, const void *mine, const void *theirs, size_t count) \
    {                                                                                             \
        combine_all(out, mine, theirs, (element_bytes)*count, name##_lanes);                      \
    }

/* Integers. Sums and products wrap, so they are the same with and without a sign. */

#define INTEGER_KERNELS(bits, signed_lanes, unsigned_lanes)                  \
    COMBINE(sum_##bits, unsigned_lanes, (bits) / 8, (a + b))                 \
    COMBINE(prod_##bits, unsigned_lanes, (bits) / 8, (a * b))                \
    COMBINE(min_int##bits, signed_lanes, (bits) / 8, SELECT(a < b, a, b))    \
    COMBINE(max_int##bits, signed_lanes, (bits) / 8, SELECT(a > b, a, b))    \
    COMBINE(min_uint##bits, unsigned_lanes, (bits) / 8, SELECT(a < b, a, b)) \
    COMBINE(max_uint##bits, unsigned_lanes, (bits) / 8, SELECT(a > b, a, b))

INTEGER_KERNELS(8, vec_i8, vec)
INTEGER_KERNELS(32, vec_i32, vec_u32)
INTEGER_KERNELS(64, vec_i64, vec_u64)

/*
 * Defines a convert_fn from an expression in one element, `value`. Whole blocks have a fixed
 * length and no aliases, which is what the compiler needs to turn them into vector code.
 */
#define CONVERT_BLOCK 64
#define CONVERT(name, from, to, expression)                                                    \
    VECTOR_INLINE void name##_block(char *restrict out, const char *restrict in, size_t count, \
                                    uint32_t ranks)                                            \
    {                                                                                          \
        (void)ranks;                                                                           \
        for (size_t i = 0; i < count; i++) {                                                   \
            from value;                                                                        \
                                                                                               \
            memcpy(&value, in + i * sizeof(from), sizeof(from));                               \
            to result = (expression);                                                          \
                                                                                               \
            memcpy(out + i * sizeof(to), &result, sizeof(to));                                 \
        }                                                                                      \
    }                                                                                          \
    static VECTOR_TARGET void name(void *out, const void *in, size_t count, uint32_t ranks)    \
    {                                                                                          \
        char *write = out;                                                                     \
        const char *read = in;                                                                 \
                                                                                               \
        for (; count >= CONVERT_BLOCK; count -= CONVERT_BLOCK) {                               \
            name##_block(write, read, CONVERT_BLOCK, ranks);                                   \
            write += CONVERT_BLOCK * sizeof(to);                                               \
            read += CONVERT_BLOCK * sizeof(from);                                              \
        }                                                                                      \
        name##_block(write, read, count, ranks);                                               \
    }

/* A 64-bit integer crosses as its two halves, each with room for carries: two 64-bit sums. */
struct halves {
    int64_t low;
    int64_t high;
};

#define HALVES_OF(value) ((struct halves){(uint32_t)(value), (int64_t)((value) >> 32)})
#define HALVES_JOINED(value) ((__int128)(value).high * (INT64_C(1) << 32) + (value).low)

COMBINE(sum_halves, vec_u64, sizeof(struct halves), (a + b))
CONVERT(prepare_int8, int8_t, int32_t, (int32_t)value)
CONVERT(prepare_uint8, uint8_t, int32_t, value)
CONVERT(prepare_int32, int32_t, int64_t, value)
CONVERT(prepare_uint32, uint32_t, int64_t, value)
CONVERT(prepare_int64, int64_t, struct halves, HALVES_OF(value))
CONVERT(prepare_uint64, uint64_t, struct halves, HALVES_OF(value))
/* No vector unit divides integers. A double holds this quotient well enough to truncate it. */
CONVERT(finish_8, int32_t, uint8_t, (uint8_t)(int32_t)(value / (double)ranks))
CONVERT(finish_32, int64_t, uint32_t, (uint32_t)(value / ranks))
CONVERT(finish_64, struct halves, uint64_t, (uint64_t)(HALVES_JOINED(value) / ranks))

/* Floats. The narrow ones compute in float, which has enough bits to round twice without harm. */

VECTOR_INLINE struct widened bfloat16_widen(vec lanes)
{
    vec_u32 pairs = (vec_u32)lanes;

    return (struct widened){(vec_f32)(pairs << 16), (vec_f32)(pairs & 0xffff0000)};
}

/* To nearest even, in the upper half. A NaN here has an empty lower half, so it stays one. */
VECTOR_INLINE vec_u32 bfloat16_round(vec_f32 values)
{
    vec_u32 bits = (vec_u32)values;

    return bits + 0x7fff + ((bits >> 16) & 1);
}

VECTOR_INLINE vec bfloat16_narrow(struct widened values)
{
    return (vec)(bfloat16_round(values.first) >> 16 | (bfloat16_round(values.second) & 0xffff0000));
}

#define NARROW_OPERATOR(type, a, operator, b)                                            \
    type##_narrow((struct widened){type##_widen(a).first operator type##_widen(b).first, \
                                   type##_widen(a).second operator type##_widen(b).second})
#define NARROW_SCALE(type, a, operator, factor)                            \
    type##_narrow((struct widened){type##_widen(a).first operator(factor), \
                                   type##_widen(a).second operator(factor)})
#define NATIVE_OPERATOR(lanes, a, operator, b) (vec)((lanes)(a) operator(lanes)(b))
#define NATIVE_SCALE(lanes, a, operator, factor) (vec)((lanes)(a) operator(factor))

/* The power of two that keeps a sum over the ranks from overflowing. */
static inline float headroom(uint32_t ranks)
{
    float power = 1;

    while (power < (float)ranks)
        power *= 2;
    return power;
}

/*
 * @p lanes are signed integers as wide as the float. Without its sign a float orders as such an
 * integer does, with NaN above @p infinity. Flipping a negative one's other bits orders them all.
 */
#define FLOAT_KERNELS(type, bits, lanes, infinity, quiet_nan, arithmetic, format)                 \
    VECTOR_INLINE lanes type##_magnitude(vec value)                                               \
    {                                                                                             \
        return (lanes)value & INT##bits##_MAX;                                                    \
    }                                                                                             \
    VECTOR_INLINE lanes type##_order(vec value)                                                   \
    {                                                                                             \
        return (lanes)value ^ (((lanes)value < 0) & INT##bits##_MAX);                             \
    }                                                                                             \
    VECTOR_INLINE vec type##_one_nan(vec value)                                                   \
    {                                                                                             \
        return SELECT(type##_magnitude(value) > (infinity), (lanes){0} + (quiet_nan), value);     \
    }                                                                                             \
    VECTOR_INLINE vec type##_lower_or(vec a, vec b, vec if_lower, vec otherwise)                  \
    {                                                                                             \
        return SELECT((type##_magnitude(a) > (infinity)) | (type##_magnitude(b) > (infinity)),    \
                      (lanes){0} + (quiet_nan),                                                   \
                      SELECT(type##_order(a) < type##_order(b), if_lower, otherwise));            \
    }                                                                                             \
    COMBINE(sum_##type, vec, (bits) / 8, type##_one_nan(arithmetic##_OPERATOR(format, a, +, b)))  \
    COMBINE(prod_##type, vec, (bits) / 8, type##_one_nan(arithmetic##_OPERATOR(format, a, *, b))) \
    COMBINE(min_##type, vec, (bits) / 8, type##_lower_or(a, b, a, b))                             \
    COMBINE(max_##type, vec, (bits) / 8, type##_lower_or(a, b, b, a))                             \
    VECTOR_INLINE vec type##_shrink(vec value, float factor)                                      \
    {                                                                                             \
        return type##_one_nan(arithmetic##_SCALE(format, value, *, factor));                      \
    }                                                                                             \
    /* A mean of finite values is finite: only rounding can push it over, so step back. */        \
    VECTOR_INLINE vec type##_mean(vec sum, float divisor)                                         \
    {                                                                                             \
        vec mean = type##_one_nan(arithmetic##_SCALE(format, sum, /, divisor));                   \
        lanes over =                                                                              \
            (type##_magnitude(mean) == (infinity)) & (type##_magnitude(sum) < (infinity));        \
                                                                                                  \
        return (vec)((lanes)mean - (over & 1));                                                   \
    }                                                                                             \
    static VECTOR_TARGET void prepare_##type(void *out, const void *in, size_t count,             \
                                             uint32_t ranks)                                      \
    {                                                                                             \
        scale_all(out, in, (bits) / 8 * count, 1 / headroom(ranks), type##_shrink);               \
    }                                                                                             \
    static VECTOR_TARGET void finish_##type(void *out, const void *in, size_t count,              \
                                            uint32_t ranks)                                       \
    {                                                                                             \
        scale_all(out, in, (bits) / 8 * count, (float)ranks / headroom(ranks), type##_mean);      \
    }

FLOAT_KERNELS(half, 16, vec_i16, 0x7c00, 0x7e00, NARROW, half)
FLOAT_KERNELS(bfloat16, 16, vec_i16, 0x7f80, 0x7fc0, NARROW, bfloat16)
FLOAT_KERNELS(float, 32, vec_i32, 0x7f800000, 0x7fc00000, NATIVE, vec_f32)
FLOAT_KERNELS(double, 64, vec_i64, 0x7ff0000000000000, 0x7ff8000000000000, NATIVE, vec_f64)

#define ROW(type, family, size, wide_sum, wide_size)                            \
    {                                                                           \
        [WEFT_SUM] = {sum_##family, size}, [WEFT_PROD] = {prod_##family, size}, \
        [WEFT_MIN] = {min_##type, size}, [WEFT_MAX] = {max_##type, size},       \
        [WEFT_AVG] = {wide_sum, wide_size, prepare_##type, finish_##family},    \
    }

static const struct reduction reductions[DTYPE_COUNT][OP_COUNT] = {
    [WEFT_INT8] = ROW(int8, 8, 1, sum_32, 4),
    [WEFT_UINT8] = ROW(uint8, 8, 1, sum_32, 4),
    [WEFT_INT32] = ROW(int32, 32, 4, sum_64, 8),
    [WEFT_UINT32] = ROW(uint32, 32, 4, sum_64, 8),
    [WEFT_INT64] = ROW(int64, 64, 8, sum_halves, 16),
    [WEFT_UINT64] = ROW(uint64, 64, 8, sum_halves, 16),
    [WEFT_HALF] = ROW(half, half, 2, sum_half, 2),
    [WEFT_BFLOAT16] = ROW(bfloat16, bfloat16, 2, sum_bfloat16, 2),
    [WEFT_FLOAT] = ROW(float, float, 4, sum_float, 4),
    [WEFT_DOUBLE] = ROW(double, double, 8, sum_double, 8),
};

#endif

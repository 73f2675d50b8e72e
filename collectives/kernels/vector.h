/*
 * Vector types of one width. The including file first defines VECTOR_BYTES, and VECTOR_TARGET as
 * the attribute that allows its instructions. A cast between two of these types keeps the bits.
 */
#ifndef COLLECTIVES_KERNELS_VECTOR_H
#define COLLECTIVES_KERNELS_VECTOR_H

#include <stdint.h>

#define VECTOR_INLINE static inline __attribute__((always_inline)) VECTOR_TARGET
#define VECTOR_OF(element) element __attribute__((vector_size(VECTOR_BYTES)))

typedef VECTOR_OF(uint8_t) vec; /* raw bytes, and unsigned 8-bit lanes */
typedef VECTOR_OF(int8_t) vec_i8;
typedef VECTOR_OF(int16_t) vec_i16;
typedef VECTOR_OF(int32_t) vec_i32;
typedef VECTOR_OF(uint32_t) vec_u32;
typedef VECTOR_OF(int64_t) vec_i64;
typedef VECTOR_OF(uint64_t) vec_u64;
typedef VECTOR_OF(float) vec_f32;
typedef VECTOR_OF(double) vec_f64;

/* A vector of 16-bit floats, widened. Narrowing puts the lanes back in their order. */
struct widened {
    vec_f32 first;
    vec_f32 second;
};

/* Takes @p chosen in the lanes where the comparison @p mask holds, and @p otherwise elsewhere. */
#define SELECT(mask, chosen, otherwise) vector_select((vec)(mask), (vec)(chosen), (vec)(otherwise))

VECTOR_INLINE vec vector_select(vec mask, vec chosen, vec otherwise)
{
    return (chosen & mask) | (otherwise & ~mask);
}

#endif

/* The vector kernels against scalar code that shares nothing with them. */
#include <math.h>

#include "base/random.h"
#include "collectives/kernels/instruction_set.h"
#include "collectives/kernels/streaming_copy.h"
#include "tests/support/support.h"

#define MOST_ELEMENTS 20011
#define WIDEST_ELEMENT 16
#define GUARD 0xa5

static const struct layout {
    int fraction_bits; /* 0 for an integer */
    int exponent_bits;
    bool is_signed;
} layouts[DTYPE_COUNT] = {
    [WEFT_INT8] = {.is_signed = true},  [WEFT_INT32] = {.is_signed = true},
    [WEFT_INT64] = {.is_signed = true}, [WEFT_HALF] = {10, 5},
    [WEFT_BFLOAT16] = {7, 8},           [WEFT_FLOAT] = {23, 8},
    [WEFT_DOUBLE] = {52, 11},
};

static uint64_t sign_bit(enum weft_dtype type)
{
    return UINT64_C(1) << (8 * dtype_size(type) - 1);
}

static uint64_t infinity_bits(enum weft_dtype type)
{
    return sign_bit(type) - (UINT64_C(1) << layouts[type].fraction_bits);
}

static int lowest_power(enum weft_dtype type)
{
    return 2 - (1 << (layouts[type].exponent_bits - 1)) - layouts[type].fraction_bits;
}

static double decode(enum weft_dtype type, uint64_t bits)
{
    uint64_t one = UINT64_C(1) << layouts[type].fraction_bits;
    uint64_t magnitude = bits & (sign_bit(type) - 1);
    int exponent = (int)(magnitude / one);
    double value = exponent
                       ? ldexp((double)(one + magnitude % one), lowest_power(type) + exponent - 1)
                       : ldexp((double)magnitude, lowest_power(type));

    if (magnitude >= infinity_bits(type))
        value = magnitude == infinity_bits(type) ? INFINITY : NAN;
    return bits & sign_bit(type) ? -value : value;
}

static uint64_t encode(enum weft_dtype type, double value)
{
    int fraction_bits = layouts[type].fraction_bits;
    uint64_t sign = signbit(value) ? sign_bit(type) : 0;

    if (isnan(value))
        return infinity_bits(type) | UINT64_C(1) << (fraction_bits - 1);
    if (isinf(value) || value == 0)
        return sign | (value == 0 ? 0 : infinity_bits(type));

    int power = MAX(ilogb(value) - fraction_bits, lowest_power(type));
    uint64_t bits = ((uint64_t)(power - lowest_power(type)) << fraction_bits) +
                    (uint64_t)nearbyint(ldexp(fabs(value), -power));

    return sign | MIN(bits, infinity_bits(type));
}

static __int128 integer(enum weft_dtype type, uint64_t bits)
{
    bool negative = layouts[type].is_signed && (bits & sign_bit(type));

    return (__int128)bits - (negative ? 2 * (__int128)sign_bit(type) : 0);
}

static uint64_t wrap(enum weft_dtype type, uint64_t bits)
{
    return bits & (2 * sign_bit(type) - 1);
}

static uint64_t scalar_combine(enum weft_dtype type, enum weft_op op, uint64_t a, uint64_t b)
{
    if (!layouts[type].fraction_bits) {
        if (op == WEFT_MIN || op == WEFT_MAX)
            return (integer(type, a) < integer(type, b)) == (op == WEFT_MIN) ? a : b;
        return wrap(type, op == WEFT_SUM ? a + b : a * b);
    }

    double x = decode(type, a);
    double y = decode(type, b);

    if (op == WEFT_SUM || op == WEFT_PROD || isnan(x) || isnan(y))
        return encode(type, op == WEFT_PROD ? x * y : x + y);
    return (x == y ? signbit(x) != 0 : x < y) == (op == WEFT_MIN) ? a : b;
}

/* The mean over @p ranks, of which all but two hold zero. */
static uint64_t scalar_mean(enum weft_dtype type, uint64_t a, uint64_t b, uint32_t ranks)
{
    if (!layouts[type].fraction_bits)
        return wrap(type, (uint64_t)((integer(type, a) + integer(type, b)) / ranks));

    double scale = exp2(ceil(log2(ranks)));
    uint64_t sum = scalar_combine(type, WEFT_SUM, encode(type, decode(type, a) / scale),
                                  encode(type, decode(type, b) / scale));

    return encode(type, decode(type, sum) / (ranks / scale));
}

/* Any bits; or values at the edges; or one close to @p other, so that sums round and cancel. */
static uint64_t pick(struct random *random, enum weft_dtype type, uint64_t other)
{
    uint64_t sign = random_below(random, 2) ? sign_bit(type) : 0;
    uint64_t step = (uint64_t)random_below(random, 5) - 2;

    switch (random_below(random, 6)) {
    case 0:
        return wrap(type, sign + step);
    case 1:
        return wrap(type, sign + infinity_bits(type) + step);
    case 2:
    case 3:
        return wrap(type, sign ^ other ^ random_next(random) >> (61 - layouts[type].fraction_bits));
    default:
        return wrap(type, random_next(random));
    }
}

static uint64_t element(const uint8_t *buffer, size_t size, size_t index)
{
    uint64_t bits = 0;

    memcpy(&bits, buffer + index * size, size);
    return bits;
}

static void check_kernel(const struct reduction *kernel, enum weft_dtype type, enum weft_op op,
                         size_t count, struct random *random)
{
    static uint8_t space[5][(MOST_ELEMENTS + 1) * WIDEST_ELEMENT];
    uint8_t *a = space[0] + random_below(random, 8);
    uint8_t *b = space[1] + random_below(random, 8);
    uint8_t *out = space[2] + random_below(random, 8);
    uint32_t ranks = 2 + random_below(random, 30);
    size_t size = dtype_size(type);

    for (size_t i = 0; i < count; i++) {
        uint64_t first = pick(random, type, 0);
        uint64_t second = pick(random, type, first);

        memcpy(a + i * size, &first, size);
        memcpy(b + i * size, &second, size);
    }
    memset(out, GUARD, count * size + 1);
    if (op == WEFT_AVG) {
        kernel->prepare(space[3] + 1, a, count, ranks);
        kernel->prepare(space[4] + 3, b, count, ranks);
        kernel->combine(space[3] + 1, space[3] + 1, space[4] + 3, count);
        kernel->finish(out, space[3] + 1, count, ranks);
    } else {
        kernel->combine(out, a, b, count);
    }
    for (size_t i = 0; i < count; i++) {
        uint64_t x = element(a, size, i);
        uint64_t y = element(b, size, i);
        uint64_t expected =
            op == WEFT_AVG ? scalar_mean(type, x, y, ranks) : scalar_combine(type, op, x, y);

        if (element(out, size, i) != expected)
            cr_assert_fail("%s %s of %#lx and %#lx gave %#lx, not %#lx", dtype_name(type),
                           op_name(op), x, y, element(out, size, i), expected);
    }
    if (out[count * size] != GUARD)
        cr_assert_fail("%s %s wrote past %zu elements", dtype_name(type), op_name(op), count);
}

static void check_instruction_set(const char *name)
{
    static const size_t counts[] = {0, 1, 3, 7, 16, 31, 63, 64, 65, 129, MOST_ELEMENTS};
    const struct instruction_set *const *set = instruction_sets;
    struct random random = {RANDOM_DEFAULT_SEED};

    while (*set && strcmp((*set)->name, name) != 0)
        set++;
    if (!*set)
        cr_skip_test("the %s kernels are for another architecture", name);
    if (!(*set)->usable())
        cr_skip_test("this processor has no %s", name);
    for (enum weft_dtype type = 0; type < DTYPE_COUNT; type++)
        for (enum weft_op op = 0; op < OP_COUNT; op++)
            for (size_t i = 0; i < ARRAY_SIZE(counts); i++)
                check_kernel(&(*set)->reductions[type][op], type, op, counts[i], &random);
}

Test(kernels, generic_matches_scalar_code)
{
    check_instruction_set("generic");
}

Test(kernels, avx2_matches_scalar_code)
{
    check_instruction_set("avx2");
}

Test(kernels, avx512_matches_scalar_code)
{
    check_instruction_set("avx512");
}

Test(kernels, neon_matches_scalar_code)
{
    check_instruction_set("neon");
}

static uint64_t mean_of_equals(enum weft_dtype type, uint64_t value, uint32_t ranks)
{
    struct reduction mean = reduction_for(type, WEFT_AVG);
    uint8_t each[WIDEST_ELEMENT];
    uint8_t sum[WIDEST_ELEMENT];
    uint64_t result = 0;

    mean.prepare(each, &value, 1, ranks);
    mean.prepare(sum, &value, 1, ranks);
    for (uint32_t rank = 1; rank < ranks; rank++)
        mean.combine(sum, sum, each, 1);
    mean.finish(&result, sum, 1, ranks);
    return result;
}

Test(kernels, the_mean_of_extreme_integers_is_exact)
{
    static const uint32_t rank_counts[] = {1, 2, 3, 17, 8192};

    for (enum weft_dtype type = WEFT_INT8; type <= WEFT_UINT64; type++) {
        const uint64_t extremes[] = {sign_bit(type), sign_bit(type) - 1, wrap(type, UINT64_MAX)};

        for (size_t i = 0; i < ARRAY_SIZE(rank_counts); i++)
            for (size_t j = 0; j < ARRAY_SIZE(extremes); j++)
                cr_assert_eq(mean_of_equals(type, extremes[j], rank_counts[i]), extremes[j]);
    }
}

Test(kernels, the_mean_of_the_largest_floats_is_finite)
{
    for (enum weft_dtype type = WEFT_HALF; type <= WEFT_DOUBLE; type++) {
        uint64_t largest = infinity_bits(type) - 1;

        for (uint32_t ranks = 1; ranks <= 128; ranks++) {
            uint64_t mean = mean_of_equals(type, largest, ranks);

            cr_assert(mean <= largest && mean >= largest - 2, "%s on %u ranks: %#lx",
                      dtype_name(type), ranks, mean);
        }
    }
}

Test(kernels, streaming_copy_writes_just_its_bytes_at_any_alignment)
{
    _Alignas(CACHE_LINE_BYTES) uint8_t copied[400];
    uint8_t expected[sizeof(copied)];
    uint8_t also[sizeof(copied)];
    uint8_t source[sizeof(copied)];

    for (size_t i = 0; i < sizeof(source); i++)
        source[i] = (uint8_t)i;
    for (size_t start = 0; start <= CACHE_LINE_BYTES; start++) {
        for (size_t bytes = 0; bytes < 300; bytes++) {
            memset(copied, GUARD, sizeof(copied));
            memset(expected, GUARD, sizeof(expected));
            memset(also, GUARD, sizeof(also));
            streaming_copy(copied + start, bytes % 2 ? also + start : NULL, source + 1, bytes);
            memcpy(expected + start, source + 1, bytes);
            cr_assert_arr_eq(copied, expected, sizeof(copied));
            if (bytes % 2)
                cr_assert_arr_eq(also, expected, sizeof(also));
        }
    }
}

/*
 * Inputs telescope: rank r holds mark(r + 1) - mark(r) for random marks, so the inputs look random
 * and their sum is known at once. A table of such values is made for each call, and each block of
 * a buffer is a copy from a random place in it.
 */
#include "collectives/kernels/pattern.h"

#include <math.h>
#include <string.h>

#include "base/random.h"

/* Each entry's extreme is one rank's. Of more ranks than this, the salt picks those that have one.
 */
#define TABLE_ENTRIES 8192U
#define BLOCK_ELEMENTS 2048U

/* A float type's exact range: all integers up to `integer`, and powers of two to +-`exponent`. */
static const struct {
    uint32_t integer;
    uint32_t exponent;
} float_limits[DTYPE_COUNT] = {
    [WEFT_HALF] = {1U << 11, 14},
    [WEFT_BFLOAT16] = {1U << 8, 126},
    [WEFT_FLOAT] = {1U << 24, 126},
    [WEFT_DOUBLE] = {1U << 30, 1022},
};

/* One table entry of one rank, or of the result. */
struct entry {
    uint64_t seed;
    uint32_t ranks;
    uint32_t turn; /* the rank's place in an order that rotates from entry to entry */
    bool reduced;
};

static bool is_float(enum weft_dtype type)
{
    return float_limits[type].integer != 0;
}

static bool is_unsigned(enum weft_dtype type)
{
    return type == WEFT_UINT8 || type == WEFT_UINT32 || type == WEFT_UINT64;
}

static uint64_t mark(const struct entry *entry, uint32_t at)
{
    return hash_add(entry->seed, at);
}

static uint64_t mark_before(const struct entry *entry)
{
    return mark(entry, entry->reduced ? 0 : entry->turn);
}

static uint64_t mark_after(const struct entry *entry)
{
    return mark(entry, entry->reduced ? entry->ranks : entry->turn + 1);
}

static int64_t mark_up_to(const struct entry *entry, uint32_t at, uint32_t most)
{
    return (int64_t)(((mark(entry, at) >> 32) * (most + 1)) >> 32);
}

/*
 * Integers of which any subset sums to within +-limit. A subset has at most one run for every two
 * ranks, and a run sums to a difference of two marks. Ranks that the limit has no room for hold 0.
 */
static int64_t bounded_term(const struct entry *entry, uint32_t limit)
{
    uint32_t active = MIN(entry->ranks, 2 * limit);
    uint32_t most = limit / MAX(DIV_ROUND_UP(active, 2), 2);

    if (entry->reduced)
        return mark_up_to(entry, active, most) - mark_up_to(entry, 0, most);
    if (entry->turn >= active)
        return 0;
    return mark_up_to(entry, entry->turn + 1, most) - mark_up_to(entry, entry->turn, most);
}

/* From 1 to 254. The rank whose turn is 0 alone holds the extreme. */
static int64_t extreme_level(const struct entry *entry, enum weft_op op)
{
    int64_t extreme = 64 + (int64_t)(entry->seed % 128);
    int64_t gap = entry->reduced || entry->turn == 0 ? 0 : 1 + mark_up_to(entry, entry->turn, 62);

    return op == WEFT_MIN ? extreme + gap : extreme - gap;
}

/* Modulo 2^64, by Newton's method: each step doubles the three bits that start right. */
static uint64_t odd_inverse(uint64_t odd)
{
    uint64_t inverse = odd;

    for (int right_bits = 3; right_bits < 64; right_bits *= 2)
        inverse *= 2 - odd * inverse;
    return inverse;
}

/*
 * Large values whose sum is at one end or the other of those that truncate to their mean, so that
 * one term more or less shows however many ranks there are.
 */
static uint64_t integer_mean_term(const struct entry *entry, enum weft_dtype type)
{
    uint64_t eighth = UINT64_C(1) << (8 * dtype_size(type) - 3);
    uint64_t value = eighth + (entry->seed >> 2 & (2 * eighth - 1));

    if (!entry->reduced) {
        value += mark(entry, (entry->turn + 1) % entry->ranks) & (eighth - 1);
        value -= mark(entry, entry->turn) & (eighth - 1);
        value += (entry->seed & 1) && entry->turn != 0;
    }
    return !is_unsigned(type) && (entry->seed & 2) ? -value : value;
}

static uint64_t integer_value(const struct pattern *pattern, const struct entry *entry)
{
    switch (pattern->op) {
    case WEFT_SUM:
        return mark_after(entry) - mark_before(entry);
    case WEFT_PROD:
        return (mark_after(entry) | 1) * odd_inverse(mark_before(entry) | 1);
    case WEFT_AVG:
        return integer_mean_term(entry, pattern->type);
    case WEFT_MIN:
    case WEFT_MAX:
        break;
    }
    return (uint64_t)(extreme_level(entry, pattern->op) - (is_unsigned(pattern->type) ? 0 : 128))
           << (8 * dtype_size(pattern->type) - 8);
}

/* For avg, the reduced value is still the sum. */
static double float_value(const struct pattern *pattern, const struct entry *entry)
{
    switch (pattern->op) {
    case WEFT_SUM:
    case WEFT_AVG:
        return (double)bounded_term(entry, float_limits[pattern->type].integer);
    case WEFT_PROD:
        return ldexp((mark_after(entry) ^ mark_before(entry)) & 1 ? -1 : 1,
                     (int)bounded_term(entry, float_limits[pattern->type].exponent));
    case WEFT_MIN:
    case WEFT_MAX:
        break;
    }
    return (double)(extreme_level(entry, pattern->op) - 128);
}

/* @p value is zero or a normal number of @p type, so nothing is rounded. */
static uint64_t float_bits(enum weft_dtype type, double value)
{
    union {
        double value;
        uint64_t bits;
    } wide = {value};

    if (type == WEFT_DOUBLE || value == 0)
        return wide.bits;

    union {
        float value;
        uint32_t bits;
    } single = {(float)value};

    if (type == WEFT_HALF)
        return (single.bits >> 16 & 0x8000) |
               (((single.bits & INT32_MAX) >> 13) - ((127 - 15) << 10));
    return type == WEFT_BFLOAT16 ? single.bits >> 16 : single.bits;
}

static void make_entries(const struct pattern *pattern, uint32_t rank, char *table, uint32_t first,
                         uint32_t count)
{
    _Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "an element is a value's low bytes");
    size_t size = dtype_size(pattern->type);
    uint64_t seed = hash_mix(pattern->salt);
    char *start = table + first * size;

    for (uint32_t at = first; at < first + count; at++) {
        struct entry entry = {hash_add(seed, at), pattern->ranks,
                              (uint32_t)(((seed >> 1) + at + rank) % pattern->ranks),
                              rank == PATTERN_REDUCED};
        uint64_t bits = is_float(pattern->type)
                            ? float_bits(pattern->type, float_value(pattern, &entry))
                            : integer_value(pattern, &entry);

        memcpy(table + at * size, &bits, size);
    }
    /* The one division is the only step that rounds, and the kernels define how. */
    if (rank == PATTERN_REDUCED && pattern->op == WEFT_AVG && is_float(pattern->type)) {
        struct reduction mean = reduction_for(pattern->type, WEFT_AVG);

        mean.prepare(start, start, count, pattern->ranks);
        mean.finish(start, start, count, pattern->ranks);
    }
}

/* Walks a range of elements in runs that are each one piece of the table. */
struct cursor {
    const struct pattern *pattern;
    uint32_t rank;
    uint64_t next;
    uint64_t end;
    bool table_whole; /* else each run makes the entries it needs */
    char table[TABLE_ENTRIES * sizeof(uint64_t)];
};

static void cursor_start(struct cursor *cursor, const struct pattern *pattern, uint32_t rank,
                         uint64_t first, size_t count)
{
    cursor->pattern = pattern;
    cursor->rank = rank;
    cursor->next = first;
    cursor->end = first + count;
    cursor->table_whole = count > TABLE_ENTRIES;
    if (cursor->table_whole)
        make_entries(pattern, rank, cursor->table, 0, TABLE_ENTRIES);
}

/* Returns the next run's length in bytes, or 0 at the end. */
static size_t cursor_next(struct cursor *cursor, const char **run)
{
    size_t size = dtype_size(cursor->pattern->type);
    uint64_t place = hash_add(~cursor->pattern->salt, cursor->next / BLOCK_ELEMENTS);
    uint32_t within = (uint32_t)(cursor->next % BLOCK_ELEMENTS);
    uint32_t entry = (uint32_t)((place + within) % TABLE_ENTRIES);
    uint32_t room = MIN(BLOCK_ELEMENTS - within, TABLE_ENTRIES - entry);
    uint32_t count = (uint32_t)MIN(room, cursor->end - cursor->next);

    if (!cursor->table_whole)
        make_entries(cursor->pattern, cursor->rank, cursor->table, entry, count);
    cursor->next += count;
    *run = cursor->table + entry * size;
    return count * size;
}

void pattern_fill(const struct pattern *pattern, uint32_t rank, void *buffer, uint64_t first,
                  size_t count)
{
    struct cursor cursor;
    const char *run;
    size_t bytes;

    cursor_start(&cursor, pattern, rank, first, count);
    for (char *out = buffer; (bytes = cursor_next(&cursor, &run)) > 0; out += bytes)
        memcpy(out, run, bytes);
}

uint64_t pattern_count_wrong(const struct pattern *pattern, uint32_t rank, const void *buffer,
                             uint64_t first, size_t count)
{
    size_t size = dtype_size(pattern->type);
    uint64_t wrong = 0;
    struct cursor cursor;
    const char *run;
    size_t bytes;

    cursor_start(&cursor, pattern, rank, first, count);
    for (const char *in = buffer; (bytes = cursor_next(&cursor, &run)) > 0; in += bytes) {
        if (memcmp(in, run, bytes) == 0)
            continue;
        for (size_t at = 0; at < bytes; at += size)
            wrong += memcmp(in + at, run + at, size) != 0;
    }
    return wrong;
}

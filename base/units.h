/* Quantities as users type them. docs/reference/fabrics.md lists the spellings. */
#ifndef BASE_UNITS_H
#define BASE_UNITS_H

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

#define HOSTS_MAX 16384

#define RATE_UNLIMITED UINT64_MAX
#define SIZE_LIMIT (UINT64_C(1) << 50)

static inline double bytes_per_ns(double rate_bps)
{
    return rate_bps / 8e9;
}

static inline double ns_per_byte(uint64_t rate_bps)
{
    return 8e9 / (double)rate_bps;
}

/* Reads @p text into @p field. One shape for all, so that flags and file keys share them. */
typedef int parse_fn(const char *text, void *field, struct error *err);

parse_fn parse_size;     /* uint64_t bytes: 16M, 16MB and 16MiB are the same */
parse_fn parse_rate;     /* uint64_t bit/s, or RATE_UNLIMITED; needs a unit */
parse_fn parse_time;     /* int64_t ns, not negative; needs a unit */
parse_fn parse_count;    /* uint32_t, from 0 */
parse_fn parse_positive; /* uint32_t, from 1 */
parse_fn parse_uint32;   /* uint32_t, of any value: an id or a tag */
parse_fn parse_seed;     /* uint64_t, up to 2^63 - 1 so that JSON holds it */
parse_fn parse_number;   /* double, finite and not negative */
parse_fn parse_factor;   /* double, from 1 to a billion: a dilation, a shrink */
parse_fn parse_share;    /* double in [0, 1]: 1% or 0.01 */
parse_fn parse_bool;     /* bool */
parse_fn parse_text;     /* const char *, borrowed from the caller */

int parse_integer(const char *text, uint64_t low, uint64_t high, uint64_t *value,
                  struct error *err);
int parse_within(const char *text, uint32_t low, uint32_t high, uint32_t *field, struct error *err);

/* Returns the index of @p text among @p names, which may have gaps. The error lists them. */
int parse_choice(const char *text, const char *const *names, size_t count, struct error *err);
/* The same into @p field, an enum that indexes @p names. */
int parse_enum(const char *text, const char *const *names, size_t count, void *field,
               struct error *err);

/* Calls @p parse with the same @p field for each item of a list such as "a,b" or "a, b". */
int parse_each(const char *text, parse_fn *parse, void *field, struct error *err);

/* Returned by value, for use in a printf argument: format_rate(rate).text. */
struct quantity {
    char text[32];
};

/* These three are exact: parsing the text gives the value back. */
struct quantity format_size(uint64_t bytes);
struct quantity format_rate(uint64_t rate_bps);
struct quantity format_time(int64_t ns);

#endif

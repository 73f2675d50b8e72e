#include "base/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"

#define RATE_LOWEST_BPS 1e3L
#define RATE_HIGHEST_BPS 1e15L
#define TIME_LIMIT_NS 1e18L

struct unit {
    const char *name;
    uint64_t scale;
};

static const struct unit time_units[] = {
    {.name = "ns", .scale = 1},
    {.name = "us", .scale = NS_PER_US},
    {.name = "ms", .scale = NS_PER_MS},
    {.name = "s", .scale = NS_PER_S},
    {.name = "min", .scale = 60 * NS_PER_S},
    {.name = "h", .scale = 3600 * NS_PER_S},
};

static const char prefixes[] = "KMGT";

static const char *skip_blanks(const char *text)
{
    return text + strspn(text, " \t");
}

/* True if @p text is @p word, in any case and give or take trailing blanks. */
static bool is_word(const char *text, const char *word)
{
    size_t length = strlen(word);

    return strncasecmp(text, word, length) == 0 && *skip_blanks(text + length) == '\0';
}

static bool is_any_word(const char *text, const char *const *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (is_word(text, words[i]))
            return true;
    return false;
}

/*
 * Reads a decimal number and points @p rest at its unit. Digits are gathered here, since strtod()
 * follows the locale of the program that libweft is loaded into, and takes "nan" and "0x10".
 */
static int read_decimal(const char *text, long double *value, const char **rest, struct error *err)
{
    const char *at = skip_blanks(text);
    long double digits = 0;
    long exponent = 0;
    bool seen_digit = false;
    bool seen_point = false;

    if (*at == '-')
        return error_input(err, "'%s' is negative", text);
    for (at += *at == '+'; isdigit((unsigned char)*at) || (*at == '.' && !seen_point); at++) {
        if (*at == '.') {
            seen_point = true;
            continue;
        }
        seen_digit = true;
        digits = digits * 10 + (*at - '0');
        exponent -= seen_point;
    }
    if (!seen_digit)
        return error_input(err, "'%s' is not a number", text);
    if (*at == ',')
        return error_input(err, "'%s' has a comma: write decimals with a point, and no separator",
                           text);
    if (tolower((unsigned char)*at) == 'e') {
        char *end;
        long power = strtol(at + 1, &end, 10);

        if (end != at + 1) {
            exponent += CLAMP(power, -9999, 9999);
            at = end;
        }
    }
    long double scale = powl(10, (long double)labs(exponent));

    *value = exponent < 0 ? digits / scale : digits * scale;
    *rest = skip_blanks(at);
    if (!isfinite((double)*value))
        return error_input(err, "'%s' is too large", text);
    return 0;
}

/* Takes K, M, G or T off the front of @p unit, and returns how many thousands it stands for. */
static int take_prefix(const char **unit)
{
    const char *found = **unit ? strchr(prefixes, toupper((unsigned char)**unit)) : NULL;

    if (!found)
        return 0;
    ++*unit;
    return (int)(found - prefixes) + 1;
}

int parse_size(const char *text, void *field, struct error *err)
{
    static const char *const suffixes[] = {"", "B", "iB", "i", "bytes"};
    long double value;
    const char *unit;
    int rc = read_decimal(text, &value, &unit, err);

    if (rc < 0)
        return rc;
    bool minds_case = isupper((unsigned char)*unit);
    int power = take_prefix(&unit);
    const char *last = unit + (*unit == 'i');

    if ((minds_case && *last == 'b' && is_word(last, "b")) || is_word(last, "bit") ||
        is_word(last, "bits"))
        return error_input(err, "size '%s': bits or bytes? Sizes are in bytes, such as 16M or 16MB",
                           text);
    if (!is_any_word(unit, suffixes, ARRAY_SIZE(suffixes)))
        return error_input(err, "size '%s' has an unknown unit: use B, K, M, G or T", text);
    value = ldexpl(value, 10 * power);
    if (value > (long double)SIZE_LIMIT)
        return error_input(err, "size '%s' is over the limit of %s", text,
                           format_size(SIZE_LIMIT).text);
    if (power == 0 && value != floorl(value))
        return error_input(err, "size '%s' is not a whole number of bytes", text);
    *(uint64_t *)field = (uint64_t)value;
    return 0;
}

int parse_rate(const char *text, void *field, struct error *err)
{
    static const char *const bits[] = {"",      "b",      "bps",     "b/s",      "bit",
                                       "bit/s", "bits/s", "bit/sec", "bits/sec", "be"};
    long double value;
    const char *unit;

    if (is_word(skip_blanks(text), "unlimited")) {
        *(uint64_t *)field = RATE_UNLIMITED;
        return 0;
    }
    int rc = read_decimal(text, &value, &unit, err);

    if (rc < 0)
        return rc;
    if (*unit == '\0')
        return error_input(err, "rate '%s' has no unit: write it like 25G or 100 Mb/s", text);
    value *= powl(1000, take_prefix(&unit));
    if (unit[0] == 'B' && (is_word(unit, "B/s") || strcmp(unit, "Bps") == 0))
        value *= 8;
    else if (unit[0] == 'B' && !is_word(unit, "bit") && !is_word(unit, "bit/s"))
        return error_input(err, "rate '%s' could be bits or bytes: write Gb/s or GB/s", text);
    else if (!is_any_word(unit, bits, ARRAY_SIZE(bits)))
        return error_input(err, "rate '%s' has an unknown unit: use G, Gb/s, GB/s or the like",
                           text);
    if (value < RATE_LOWEST_BPS || value > RATE_HIGHEST_BPS)
        return error_input(err, "rate '%s' is outside 1K to 1000T; 'unlimited' turns shaping off",
                           text);
    *(uint64_t *)field = (uint64_t)roundl(value);
    return 0;
}

static const struct unit *find_time_unit(const char *name)
{
    /* The micro sign and the Greek letter are pasted from papers. */
    static const char *const others[][2] = {
        {"\u00b5s", "us"},      {"\u03bcs", "us"}, {"nsec", "ns"},        {"usec", "us"},
        {"msec", "ms"},         {"sec", "s"},      {"nanoseconds", "ns"}, {"microseconds", "us"},
        {"milliseconds", "ms"}, {"seconds", "s"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(others); i++)
        if (is_word(name, others[i][0]))
            name = others[i][1];
    for (size_t i = 0; i < ARRAY_SIZE(time_units); i++)
        if (is_word(name, time_units[i].name))
            return &time_units[i];
    return NULL;
}

int parse_time(const char *text, void *field, struct error *err)
{
    long double value;
    const char *name;
    int rc = read_decimal(text, &value, &name, err);

    if (rc < 0)
        return rc;
    const struct unit *unit = find_time_unit(name);

    if (!unit)
        return error_input(err, "time '%s' has %s unit: use ns, us, ms, s, min or h", text,
                           *name ? "an unknown" : "no");
    value *= (long double)unit->scale;
    if (value > TIME_LIMIT_NS)
        return error_input(err, "time '%s' is too long", text);
    *(int64_t *)field = llroundl(value);
    return 0;
}

int parse_integer(const char *text, uint64_t low, uint64_t high, uint64_t *value, struct error *err)
{
    const char *digits = skip_blanks(text);
    char *end;

    errno = 0;
    *value = strtoull(digits, &end, 10);
    if (!isdigit((unsigned char)*digits) || *skip_blanks(end) || errno || *value < low ||
        *value > high)
        return error_input(err, "'%s' is not a whole number from %" PRIu64 " to %" PRIu64, text,
                           low, high);
    return 0;
}

int parse_within(const char *text, uint32_t low, uint32_t high, uint32_t *field, struct error *err)
{
    uint64_t value;
    int rc = parse_integer(text, low, high, &value, err);

    if (rc == 0)
        *field = (uint32_t)value;
    return rc;
}

int parse_count(const char *text, void *field, struct error *err)
{
    return parse_within(text, 0, INT32_MAX, field, err);
}

int parse_positive(const char *text, void *field, struct error *err)
{
    return parse_within(text, 1, INT32_MAX, field, err);
}

int parse_uint32(const char *text, void *field, struct error *err)
{
    return parse_within(text, 0, UINT32_MAX, field, err);
}

int parse_seed(const char *text, void *field, struct error *err)
{
    return parse_integer(text, 0, INT64_MAX, field, err);
}

int parse_number(const char *text, void *field, struct error *err)
{
    long double value;
    const char *rest;
    int rc = read_decimal(text, &value, &rest, err);

    if (rc < 0)
        return rc;
    if (*rest)
        return error_input(err, "'%s' is not a number", text);
    *(double *)field = (double)value;
    return 0;
}

int parse_factor(const char *text, void *field, struct error *err)
{
    double value;

    if (parse_number(text, &value, err) < 0 || value < 1 || value > 1e9)
        return error_input(err, "'%s' is not a number from 1 to 1e9", text);
    *(double *)field = value;
    return 0;
}

int parse_share(const char *text, void *field, struct error *err)
{
    long double value;
    const char *unit;
    int rc = read_decimal(text, &value, &unit, err);

    if (rc < 0)
        return rc;
    if (is_word(unit, "%"))
        value /= 100;
    else if (*unit)
        return error_input(err, "'%s' is not a share such as 1%% or 0.01", text);
    if (value > 1)
        return error_input(err, "'%s' is over 100%%", text);
    *(double *)field = (double)value;
    return 0;
}

int parse_bool(const char *text, void *field, struct error *err)
{
    static const char *const yes[] = {"true", "yes", "on", "1"};
    static const char *const no[] = {"false", "no", "off", "0"};
    bool value = is_any_word(text, yes, ARRAY_SIZE(yes));

    if (!value && !is_any_word(text, no, ARRAY_SIZE(no)))
        return error_input(err, "'%s' is neither true nor false", text);
    *(bool *)field = value;
    return 0;
}

int parse_text(const char *text, void *field, struct error *err)
{
    if (*text == '\0')
        return error_input(err, "the value is empty");
    *(const char **)field = text;
    return 0;
}

int parse_choice(const char *text, const char *const *names, size_t count, struct error *err)
{
    for (size_t i = 0; i < count; i++)
        if (names[i] && is_word(skip_blanks(text), names[i]))
            return (int)i;

    error_format(err, "'%s' is not one of", text);
    for (size_t i = 0, listed = 0; i < count; i++)
        if (names[i])
            error_append(err, "%s %s", listed++ ? "," : "", names[i]);
    return -EINVAL;
}

int parse_enum(const char *text, const char *const *names, size_t count, void *field,
               struct error *err)
{
    int index = parse_choice(text, names, count, err);

    if (index >= 0)
        *(unsigned *)field = (unsigned)index;
    return MIN(index, 0);
}

int parse_each(const char *text, parse_fn *parse, void *field, struct error *err)
{
    int rc;

    do {
        size_t length = strcspn(text, ", ");
        char *item = strndup(text, length);

        rc = item ? parse(item, field, err) : error_no_memory(err);
        free(item);
        text += length + strspn(text + length, ", ");
    } while (rc >= 0 && *text);
    return MIN(rc, 0);
}

/* Uses the largest of @p units, which are in rising order, that divides the value. */
static struct quantity format_exact(uint64_t value, const struct unit *units, size_t count)
{
    const struct unit *unit = &units[0];
    struct quantity quantity;

    for (size_t i = 1; i < count && value > 0; i++)
        if (value % units[i].scale == 0)
            unit = &units[i];
    snprintf(quantity.text, sizeof(quantity.text), "%" PRIu64 "%s", value / unit->scale,
             unit->name);
    return quantity;
}

struct quantity format_size(uint64_t bytes)
{
    static const struct unit units[] = {{.name = "", .scale = 1},
                                        {.name = "K", .scale = 1 << 10},
                                        {.name = "M", .scale = 1 << 20},
                                        {.name = "G", .scale = 1 << 30},
                                        {.name = "T", .scale = UINT64_C(1) << 40}};

    return format_exact(bytes, units, ARRAY_SIZE(units));
}

struct quantity format_rate(uint64_t rate_bps)
{
    static const struct unit units[] = {{.name = "bps", .scale = 1},
                                        {.name = "K", .scale = 1000},
                                        {.name = "M", .scale = 1000000},
                                        {.name = "G", .scale = 1000000000}};

    if (rate_bps == RATE_UNLIMITED)
        return (struct quantity){"unlimited"};
    return format_exact(rate_bps, units, ARRAY_SIZE(units));
}

struct quantity format_time(int64_t ns)
{
    return format_exact((uint64_t)ns, time_units, ARRAY_SIZE(time_units));
}

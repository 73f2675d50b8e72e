#include "base/ranges.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static bool take_number(const char **text, const char *prefix, unsigned long *number)
{
    const char *at = *text + strspn(*text, " ");
    char *end;

    if (strncasecmp(at, prefix, strlen(prefix)) == 0)
        at += strlen(prefix);
    if (!isdigit((unsigned char)*at))
        return false;
    *number = strtoul(at, &end, 10);
    *text = end + strspn(end, " ");
    return true;
}

static bool take_range(const char **text, const char *prefix, unsigned long *first,
                       unsigned long *last)
{
    if (!take_number(text, prefix, first))
        return false;
    *last = *first;
    if (**text != '-')
        return true;
    (*text)++;
    return take_number(text, prefix, last) && *first <= *last;
}

static bool is_listed(const uint32_t *numbers, int count, unsigned long number)
{
    for (int i = 0; i < count; i++)
        if (numbers[i] == number)
            return true;
    return false;
}

int ranges_parse(const char *text, const char *prefix, uint32_t limit, uint32_t *numbers,
                 struct error *err)
{
    const char *at = text;
    int count = 0;

    do {
        unsigned long first;
        unsigned long last;

        if (!take_range(&at, prefix, &first, &last) || (*at && *at != ','))
            return error_input(err, "'%.100s' is not a list such as %s0-%s3,%s8", text, prefix,
                               prefix, prefix);
        if (last >= limit)
            return error_input(err, "'%.100s' goes past the limit of %s%u", text, prefix,
                               limit - 1);
        int earlier = count;

        for (unsigned long number = first; number <= last; number++) {
            if (is_listed(numbers, earlier, number))
                return error_input(err, "'%.100s' names %s%lu twice", text, prefix, number);
            numbers[count++] = (uint32_t)number;
        }
    } while (*at++);
    return count;
}

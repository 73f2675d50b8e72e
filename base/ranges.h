/* Lists of numbers as users type them: "0-3,8". */
#ifndef BASE_RANGES_H
#define BASE_RANGES_H

#include <stdint.h>

#include "base/error.h"

/*
 * Reads distinct numbers below @p limit into @p numbers, which has room for that many, and returns
 * their count. Each may start with @p prefix, as in "h0-h3".
 */
int ranges_parse(const char *text, const char *prefix, uint32_t limit, uint32_t *numbers,
                 struct error *err);

#endif

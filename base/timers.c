#include "base/timers.h"

#include <stdlib.h>

#include "base/array.h"

bool timers_init(struct timers *timers, uint32_t count)
{
    uint32_t leaves = 1;

    while (leaves < count)
        leaves *= 2;
    *timers = (struct timers){ARRAY_NEW(int64_t, 2 * (size_t)leaves), leaves};
    if (!timers->tree)
        return false;
    for (size_t at = 1; at < 2 * (size_t)leaves; at++)
        timers->tree[at] = TIME_NEVER;
    return true;
}

void timers_free(struct timers *timers)
{
    free(timers->tree);
    timers->tree = NULL;
}

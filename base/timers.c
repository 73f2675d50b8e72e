#include "base/timers.h"

#include <stdlib.h>

#include "base/array.h"

bool timers_init(struct timers *timers, uint32_t count)
{
    uint32_t leaves = 1;

    while (leaves < count)
        leaves *= 2;
    *timers = (struct timers){ARRAY_NEW(struct timer, 2 * (size_t)leaves), leaves};
    if (!timers->tree)
        return false;
    for (uint32_t id = 0; id < leaves; id++)
        timers->tree[leaves + id] = (struct timer){TIME_NEVER, id};
    for (size_t at = leaves - 1; at >= 1; at--)
        timers->tree[at] = timers->tree[2 * at];
    return true;
}

void timers_free(struct timers *timers)
{
    free(timers->tree);
    timers->tree = NULL;
}

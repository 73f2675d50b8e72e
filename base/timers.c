#include "base/timers.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"

bool timers_init(struct timers *timers, uint32_t count)
{
    uint32_t leaves = 1;

    while (leaves < count)
        leaves *= 2;
    *timers = (struct timers){ARRAY_NEW(int64_t, 2 * (size_t)leaves), leaves};
    if (!timers->tree)
        return false;
    timers->tree[0] = INT64_MIN;
    for (size_t at = 1; at < 2 * (size_t)leaves; at++)
        timers->tree[at] = TIME_NEVER;
    return true;
}

void timers_free(struct timers *timers)
{
    free(timers->tree);
    timers->tree = NULL;
}

uint32_t timers_list(const struct timers *timers, int64_t until, uint32_t *ids)
{
    uint32_t count = timers->tree[1] <= until;

    /* Level by level, with no branch on a deadline. */
    ids[0] = 1;
    for (uint32_t width = 1; width < timers->leaves; width *= 2) {
        uint32_t children[TIMERS_LISTED_MAX + 2];
        uint32_t found = 0;

        for (uint32_t i = 0; i < count && found < TIMERS_LISTED_MAX; i++) {
            children[found] = 2 * ids[i];
            found += timers->tree[(size_t)2 * ids[i]] <= until;
            children[found] = 2 * ids[i] + 1;
            found += timers->tree[(size_t)2 * ids[i] + 1] <= until;
        }
        count = MIN(found, TIMERS_LISTED_MAX);
        memcpy(ids, children, count * sizeof(*ids));
    }
    for (uint32_t i = 0; i < count; i++)
        ids[i] -= timers->leaves;
    return count;
}

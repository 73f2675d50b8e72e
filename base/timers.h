/* One deadline for each of a fixed set of ids, and the earliest of them. */
#ifndef BASE_TIMERS_H
#define BASE_TIMERS_H

#include <stdbool.h>

#include "base/clock.h"

/*
 * A tournament tree: a change replays one path with no branch to mispredict, and of equal
 * deadlines the lowest id wins, so that simulations repeat exactly.
 */
struct timer {
    int64_t when;
    uint32_t id;
};

struct timers {
    struct timer *tree; /* the root is tree[1]; id's leaf is tree[leaves + id] */
    uint32_t leaves;
};

/* Every deadline starts as TIME_NEVER. False when there is no memory. */
bool timers_init(struct timers *timers, uint32_t count);
void timers_free(struct timers *timers);

static inline struct timer timers_first(const struct timers *timers)
{
    return timers->tree[1];
}

static inline int64_t timers_get(const struct timers *timers, uint32_t id)
{
    return timers->tree[timers->leaves + id].when;
}

static inline void timers_set(struct timers *timers, uint32_t id, int64_t when)
{
    struct timer *tree = timers->tree;
    uint32_t at = timers->leaves + id;

    if (tree[at].when == when)
        return;
    tree[at].when = when;
    for (; at > 1; at /= 2) {
        struct timer rival = tree[at ^ 1];
        uint32_t loses = -(uint32_t)(rival.when - (at & 1) < when);

        id ^= (id ^ rival.id) & loses;
        when = rival.when < when ? rival.when : when;
        tree[at / 2] = (struct timer){when, id};
    }
}

#endif

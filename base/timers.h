/* One deadline for each of a fixed set of ids, and the earliest of them. */
#ifndef BASE_TIMERS_H
#define BASE_TIMERS_H

#include <stdbool.h>

#include "base/clock.h"
#include "base/macros.h"

struct timer {
    int64_t when;
    uint32_t id;
};

/* A tree in which each node is the earlier of its children. */
struct timers {
    int64_t *tree; /* the root is tree[1]; id's leaf is tree[leaves + id] */
    uint32_t leaves;
    uint32_t first; /* the lowest id that has the root's deadline */
};

/* Every deadline starts as TIME_NEVER. False when there is no memory. */
bool timers_init(struct timers *timers, uint32_t count);
void timers_free(struct timers *timers);

/* Of equal deadlines the lowest id wins, so that simulations repeat exactly. */
static inline struct timer timers_first(const struct timers *timers)
{
    return (struct timer){timers->tree[1], timers->first};
}

static inline int64_t timers_get(const struct timers *timers, uint32_t id)
{
    return timers->tree[timers->leaves + id];
}

#define TIMERS_LISTED_MAX 128U
/* Stores, in rising order, up to that many ids that are due by @p until. Returns how many. */
uint32_t timers_list(const struct timers *timers, int64_t until, uint32_t *ids);

/* Both walks end at the first node that stays as it is, so many equal deadlines cost little. */
static inline void timers_set(struct timers *timers, uint32_t id, int64_t when)
{
    int64_t *tree = timers->tree;
    size_t leaves = timers->leaves;
    size_t at = leaves + id;
    int64_t old = tree[at];

    if (when <= old) {
        if (when < tree[1] || (when == tree[1] && id < timers->first))
            timers->first = id;
        for (; tree[at] > when; at /= 2)
            tree[at] = when;
        return;
    }
    /* The root's sibling, tree[0], ends both walks. */
    for (;; at /= 2) {
        int64_t rival = tree[at ^ 1];

        tree[at] = when;
        if (rival <= old)
            break;
        when = rival < when ? rival : when;
    }
    if (id != timers->first)
        return;
    for (at = MAX(at ^ 1, 1), when = tree[1]; at < leaves;)
        at = 2 * at + (tree[2 * at] != when);
    timers->first = (uint32_t)(at - leaves);
}

#endif

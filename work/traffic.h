/* The totals that some work sends (totals.h), for which a fabric is laid. */
#ifndef WORK_TRAFFIC_H
#define WORK_TRAFFIC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define NO_GROUP UINT32_MAX

/* An all-reduce. Any order of its hosts gives the same sum, so a fabric is free to choose one. */
struct traffic_group {
    uint32_t *hosts; /* two or more, in rising order */
    uint32_t host_count;
    uint64_t bytes; /* the buffer on each host */
};

/* Bytes between fixed ends. A pair of hosts may be listed more than once. */
struct traffic_pair {
    uint32_t from;
    uint32_t to;
    uint64_t bytes;
};

struct traffic {
    uint32_t hosts;
    struct traffic_group *groups;
    size_t group_count;
    struct traffic_pair *pairs;
    size_t pair_count;
    size_t group_capacity;
    size_t pair_capacity;
    const struct work_graph *work; /* that these are all the totals of, if any */
};

/* These three fail only for lack of memory. What sends nothing between hosts is left out. */
struct traffic *traffic_create(uint32_t hosts);
bool traffic_add_pair(struct traffic *traffic, struct traffic_pair pair);
/* Copies @p hosts, which may come in any order and may repeat. */
bool traffic_add_group(struct traffic *traffic, const uint32_t *hosts, uint32_t count,
                       uint64_t bytes);

/* Sorts groups and pairs, and adds up those with the same hosts. */
void traffic_pool(struct traffic *traffic);

/* The index in pooled traffic of the group with these hosts, or NO_GROUP. It reorders @p hosts. */
uint32_t traffic_find_group(const struct traffic *traffic, uint32_t *hosts, uint32_t count);

/* What a ring all-reduce sends over all of its hosts. */
static inline double traffic_group_bytes(const struct traffic_group *group)
{
    return 2.0 * (group->host_count - 1) * (double)group->bytes;
}

double traffic_allreduce_bytes(const struct traffic *traffic);
double traffic_pair_bytes(const struct traffic *traffic);

void traffic_free(struct traffic *traffic);

/* Pooled, each pair's bytes in both directions, from its lower host. NULL without memory. */
struct traffic *traffic_both_ways(const struct traffic *traffic, uint32_t hosts);

#endif

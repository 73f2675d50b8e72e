/* What a job sends in one iteration. */
#ifndef FABRIC_TRAFFIC_H
#define FABRIC_TRAFFIC_H

#include <stddef.h>
#include <stdint.h>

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
};

void traffic_free(struct traffic *traffic);

#endif

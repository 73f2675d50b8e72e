#include "work/traffic.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/macros.h"

struct traffic *traffic_create(uint32_t hosts)
{
    struct traffic *traffic = ARRAY_NEW(struct traffic, 1);

    if (traffic)
        traffic->hosts = hosts;
    return traffic;
}

bool traffic_add_pair(struct traffic *traffic, struct traffic_pair pair)
{
    if (pair.from == pair.to || !pair.bytes)
        return true;
    if (!ARRAY_RESERVE(traffic->pairs, traffic->pair_capacity, traffic->pair_count + 1))
        return false;
    traffic->pairs[traffic->pair_count++] = pair;
    return true;
}

bool traffic_add_group(struct traffic *traffic, const uint32_t *hosts, uint32_t count,
                       uint64_t bytes)
{
    if (count < 2 || !bytes)
        return true;
    if (!ARRAY_RESERVE(traffic->groups, traffic->group_capacity, traffic->group_count + 1))
        return false;

    struct traffic_group group = {ARRAY_NEW(uint32_t, count), 1, bytes};

    if (!group.hosts)
        return false;
    memcpy(group.hosts, hosts, count * sizeof(*hosts));
    group.host_count = sort_distinct(group.hosts, count);
    if (group.host_count > 1)
        traffic->groups[traffic->group_count++] = group;
    else
        free(group.hosts);
    return true;
}

/* The larger group goes first. */
static int compare_groups(const void *a, const void *b)
{
    const struct traffic_group *first = a;
    const struct traffic_group *second = b;
    int order = compare_uint32(&second->host_count, &first->host_count);

    for (uint32_t i = 0; order == 0 && i < first->host_count; i++)
        order = compare_uint32(&first->hosts[i], &second->hosts[i]);
    return order;
}

static int compare_pairs(const void *a, const void *b)
{
    const struct traffic_pair *first = a;
    const struct traffic_pair *second = b;
    int order = compare_uint32(&first->from, &second->from);

    return order ? order : compare_uint32(&first->to, &second->to);
}

static void pool_groups(struct traffic *traffic)
{
    struct traffic_group *groups = traffic->groups;
    size_t last = 0;

    qsort(groups, traffic->group_count, sizeof(*groups), compare_groups);
    for (size_t i = 1; i < traffic->group_count; i++) {
        if (compare_groups(&groups[last], &groups[i]) == 0) {
            groups[last].bytes += groups[i].bytes;
            free(groups[i].hosts);
        } else {
            groups[++last] = groups[i];
        }
    }
    traffic->group_count = last + 1;
}

static void pool_pairs(struct traffic *traffic)
{
    struct traffic_pair *pairs = traffic->pairs;
    size_t last = 0;

    qsort(pairs, traffic->pair_count, sizeof(*pairs), compare_pairs);
    for (size_t i = 1; i < traffic->pair_count; i++) {
        if (compare_pairs(&pairs[last], &pairs[i]) == 0)
            pairs[last].bytes += pairs[i].bytes;
        else
            pairs[++last] = pairs[i];
    }
    traffic->pair_count = last + 1;
}

void traffic_pool(struct traffic *traffic)
{
    if (traffic->group_count)
        pool_groups(traffic);
    if (traffic->pair_count)
        pool_pairs(traffic);
}

uint32_t traffic_find_group(const struct traffic *traffic, uint32_t *hosts, uint32_t count)
{
    const struct traffic_group key = {hosts, sort_distinct(hosts, count)};
    const struct traffic_group *found =
        traffic->group_count
            ? bsearch(&key, traffic->groups, traffic->group_count, sizeof(key), compare_groups)
            : NULL;

    return found ? (uint32_t)(found - traffic->groups) : NO_GROUP;
}

double traffic_allreduce_bytes(const struct traffic *traffic)
{
    double bytes = 0;

    for (size_t i = 0; i < traffic->group_count; i++)
        bytes += traffic_group_bytes(&traffic->groups[i]);
    return bytes;
}

double traffic_pair_bytes(const struct traffic *traffic)
{
    double bytes = 0;

    for (size_t i = 0; i < traffic->pair_count; i++)
        bytes += (double)traffic->pairs[i].bytes;
    return bytes;
}

void traffic_free(struct traffic *traffic)
{
    if (!traffic)
        return;
    for (size_t i = 0; i < traffic->group_count; i++)
        free(traffic->groups[i].hosts);
    free(traffic->groups);
    free(traffic->pairs);
    free(traffic);
}

struct traffic *traffic_both_ways(const struct traffic *traffic, uint32_t hosts)
{
    struct traffic *sums = traffic_create(hosts);

    if (!sums)
        return NULL;
    for (size_t i = 0; i < traffic->pair_count; i++) {
        struct traffic_pair pair = traffic->pairs[i];

        if (!traffic_add_pair(sums, (struct traffic_pair){MIN(pair.from, pair.to),
                                                          MAX(pair.from, pair.to), pair.bytes})) {
            traffic_free(sums);
            return NULL;
        }
    }
    traffic_pool(sums);
    return sums;
}

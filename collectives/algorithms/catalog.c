#include "collectives/algorithms/catalog.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/map.h"
#include "collectives/algorithms/direct.h"
#include "collectives/algorithms/ring.h"
#include "collectives/algorithms/tree.h"

struct catalog {
    struct group group;
    struct host_costs costs;
    struct map schedules;
    /* Each of these is made when a schedule first needs it. */
    struct ring_set rings;
    struct tree_pair trees;
};

struct catalog *catalog_create(struct routes *routes, const uint32_t *hosts, uint32_t host_count,
                               const struct host_costs *costs)
{
    struct catalog *catalog = ARRAY_NEW(struct catalog, 1);

    if (!catalog || !group_init(&catalog->group, routes, hosts, host_count)) {
        free(catalog);
        return NULL;
    }
    if (costs)
        catalog->costs = *costs;
    return catalog;
}

void catalog_free(struct catalog *catalog)
{
    if (!catalog)
        return;
    map_clear(&catalog->schedules, free);
    rings_free(&catalog->rings);
    tree_pair_free(&catalog->trees);
    group_free(&catalog->group);
    free(catalog);
}

static int add_steps(struct catalog *catalog, struct schedule *schedule, struct error *err)
{
    int rc = 0;

    switch (schedule->algo) {
    case ALGO_RING:
    case ALGO_MULTIRING:
        if (!catalog->rings.count)
            rc = rings_find(&catalog->group, &catalog->rings, err);
        ring_schedule(schedule, &catalog->rings);
        break;
    case ALGO_TREE:
        if (!catalog->trees.nodes[0])
            rc = tree_pair_lay(&catalog->group, &catalog->trees, err);
        tree_schedule(schedule, &catalog->trees);
        break;
    case ALGO_DIRECT:
        direct_schedule(schedule);
        break;
    default:
        rc = error_input(err, "there is no algorithm '%s'", algo_name(schedule->algo));
    }
    return rc;
}

int catalog_get(struct catalog *catalog, const struct schedule_request *request,
                const struct schedule **schedule, struct error *err)
{
    const struct group *group = &catalog->group;
    struct schedule wanted = {request->collective, request->algo, group->ranks, group->hosts,
                              request->root};

    if (request->collective == COLLECTIVE_ALLTOALL || request->collective == COLLECTIVE_SENDRECV) {
        wanted.algo = ALGO_DIRECT;
        wanted.pieces = direct_pieces(group->fabric, group->ranks,
                                      request->shard_elements * request->element_bytes);
    }
    if (wanted.algo == ALGO_AUTO)
        wanted.algo = ALGO_MULTIRING;

    uint64_t key =
        (uint64_t)wanted.pieces << 32 | wanted.root << 16 | wanted.algo << 8 | wanted.collective;

    *schedule = map_get(&catalog->schedules, key);
    if (*schedule)
        return 0;

    int rc = add_steps(catalog, &wanted, err);

    if (rc < 0)
        return rc;

    struct schedule *kept = ARRAY_NEW(struct schedule, 1);

    if (!kept || !map_put(&catalog->schedules, key, kept)) {
        free(kept);
        return error_no_memory(err);
    }
    *kept = wanted;
    *schedule = kept;
    return 0;
}

#include "collectives/algorithms/catalog.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "collectives/algorithms/bfb.h"
#include "collectives/algorithms/catalog_state.h"
#include "collectives/algorithms/direct.h"
#include "collectives/algorithms/direct_lanes.h"
#include "collectives/algorithms/nccl/nccl.h"
#include "collectives/algorithms/ring.h"
#include "collectives/algorithms/trees/forest.h"
#include "collectives/algorithms/trees/tree.h"
#include "fabric/graph/rules/rule.h"

/* A contest takes a size by this many of its leading bits, so that near sizes share one winner. */
#define CONTEST_SIZE_BITS 3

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
    catalog->floor_count = group_floors(&catalog->group, catalog->floors_bps);
    catalog->is_unshaped = true;
    for (uint32_t i = 0; catalog->is_unshaped && i < catalog->group.fabric->circuit_count; i++)
        catalog->is_unshaped &= catalog->group.fabric->circuits[i].rate_bps == RATE_UNLIMITED;
    return catalog;
}

struct catalog *catalog_create_like(struct catalog *model, const uint32_t *hosts)
{
    struct catalog *catalog = ARRAY_NEW(struct catalog, 1);

    if (!catalog || !(catalog->group.hosts = ARRAY_NEW(uint32_t, model->group.ranks))) {
        free(catalog);
        return NULL;
    }
    catalog->model = model;
    memcpy(catalog->group.hosts, hosts, model->group.ranks * sizeof(*hosts));
    return catalog;
}

static void release_schedule(void *schedule)
{
    schedule_free_plan(schedule);
    free(schedule);
}

static void release_winner(void *value)
{
    struct winner *winner = value;

    schedule_free_plan(&winner->laid);
    free(winner);
}

void catalog_free(struct catalog *catalog)
{
    if (!catalog)
        return;
    map_clear(&catalog->schedules, release_schedule);
    map_clear(&catalog->winners, release_winner);
    map_clear(&catalog->hierarchies, release_schedule);
    catalog_free(catalog->of_hosts);
    host_group_free(&catalog->by_host);
    rings_free(&catalog->rings);
    nccl_free(catalog->nccl);
    group_free(&catalog->group);
    free(catalog);
}

static int add_steps(struct catalog *catalog, struct schedule *schedule, uint32_t floor,
                     struct error *err)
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
        rc = tree_schedule(schedule, &catalog->group, err);
        break;
    case ALGO_BFB:
        rc = bfb_schedule(schedule, &catalog->group, catalog->floors_bps[floor], err);
        break;
    case ALGO_DIRECT:
        direct_schedule(schedule);
        break;
    case ALGO_AUTO:
    case ALGO_FOREST:
    case ALGO_HIERARCHICAL:
    case ALGO_NCCL:
    case ALGO_FILE:
        rc = error_input(err, "there is no algorithm '%s'", algo_name(schedule->algo));
    }
    return rc;
}

struct schedule catalog_describe(const struct catalog *catalog,
                                 const struct schedule_request *request)
{
    const struct group *group = &catalog->group;
    uint64_t block_bytes = request->block_elements * request->element_bytes;
    struct schedule schedule = {.collective = request->collective,
                                .algo = request->algo,
                                .ranks = group->ranks,
                                .hosts = group->hosts,
                                .root =
                                    collective_has_root(request->collective) ? request->root : 0};

    if (collective_is_direct(request->collective)) {
        schedule.algo = ALGO_DIRECT;
        schedule.pieces = direct_pieces(group->fabric, group->ranks, block_bytes);
    } else if (request->algo == ALGO_BFB) {
        schedule.pieces = bfb_pieces(group, request->collective, block_bytes);
    } else if (request->algo == ALGO_FOREST) {
        schedule.pieces = forest_pieces(request->collective, group->ranks);
    } else if (catalog->is_unshaped && request->collective == COLLECTIVE_ALLREDUCE &&
               (request->algo == ALGO_RING || request->algo == ALGO_MULTIRING)) {
        schedule.pieces = ring_passes(group->ranks, block_bytes);
    }
    return schedule;
}

/* Keeps a schedule whose making gave @p rc. On a failure, then or now, it frees the plan. */
static int keep(struct map *map, uint64_t key, struct schedule made, int rc,
                const struct schedule **schedule, struct error *err)
{
    struct schedule *kept = rc < 0 ? NULL : ARRAY_NEW(struct schedule, 1);

    if (kept && map_put(map, key, kept)) {
        *kept = made;
        *schedule = kept;
        return 0;
    }
    schedule_free_plan(&made);
    free(kept);
    return rc < 0 ? rc : error_no_memory(err);
}

int catalog_make(struct catalog *catalog, struct schedule wanted, uint32_t floor,
                 const struct schedule **schedule, struct error *err)
{
    uint64_t key = (uint64_t)wanted.pieces << 32 | wanted.root << 16 | floor << 12 |
                   wanted.algo << 8 | wanted.collective;

    *schedule = map_get(&catalog->schedules, key);
    if (*schedule)
        return 0;

    int rc = add_steps(catalog, &wanted, floor, err);

    return keep(&catalog->schedules, key, wanted, rc, schedule, err);
}

int catalog_open_hosts(struct catalog *catalog, struct error *err)
{
    const struct group *hosts = &catalog->by_host.hosts;

    if (catalog->of_hosts)
        return 0;
    host_group_free(&catalog->by_host);
    if (!host_group_init(&catalog->by_host, &catalog->group))
        return error_no_memory(err);
    catalog->rails = hierarchy_rails(&catalog->by_host);
    catalog->of_hosts = catalog_create(hosts->routes, hosts->hosts, hosts->ranks, NULL);
    return catalog->of_hosts ? 0 : error_no_memory(err);
}

int catalog_make_over(struct catalog *catalog, struct schedule wanted,
                      const struct schedule *across, bool on_rails,
                      const struct schedule **schedule, struct error *err)
{
    uint64_t key = (uint64_t)(uintptr_t)across << 15 | wanted.root << 1 | on_rails;

    *schedule = map_get(&catalog->hierarchies, key);
    if (*schedule)
        return 0;

    int rc = hierarchy_schedule(&wanted, &catalog->by_host, across,
                                on_rails ? &catalog->rails : &(struct rails){0}, err);

    return keep(&catalog->hierarchies, key, wanted, rc, schedule, err);
}

static int find_winner(struct catalog *catalog, struct schedule_request request,
                       const struct winner **winner, struct error *err)
{
    struct schedule wanted = catalog_describe(catalog, &request);
    uint64_t block_bytes = request.block_elements * request.element_bytes;
    uint32_t shift = 0;

    while (request.block_elements >> shift >> CONTEST_SIZE_BITS)
        shift++;

    uint64_t leading = request.block_elements >> shift;

    /* Where bfb's pieces step within a range of sizes, those past the step go with the next range.
     */
    leading +=
        bfb_pieces(&catalog->group, request.collective, block_bytes) !=
        bfb_pieces(&catalog->group, request.collective, (leading << shift) * request.element_bytes);

    uint64_t key = (uint64_t)wanted.root << 48 | (uint64_t)wanted.algo << 40 |
                   (uint64_t)request.element_bytes << 24 | shift << 16 | leading << 8 |
                   request.collective;

    *winner = map_get(&catalog->winners, key);
    if (*winner)
        return 0;

    struct winner *found = ARRAY_NEW(struct winner, 1);

    if (!found)
        return error_no_memory(err);
    request.block_elements = leading << shift;

    int rc = contest_run(catalog, &request, found, err);

    if (rc == 0 && !map_put(&catalog->winners, key, found))
        rc = error_no_memory(err);
    if (rc < 0) {
        release_winner(found);
        return rc;
    }
    *winner = found;
    return 0;
}

/* Whether more than one schedule would do. Blocks that differ in size are given as empty. */
static bool has_contest(const struct catalog *catalog, const struct schedule_request *request)
{
    if (collective_is_direct(request->collective))
        return request->block_elements && !request->is_plain && !catalog->is_unshaped &&
               direct_lanes_pieces(&catalog->group, request->collective);
    return request->algo == ALGO_AUTO || request->algo == ALGO_FOREST ||
           request->algo == ALGO_HIERARCHICAL ||
           (request->algo == ALGO_BFB && catalog->floor_count > 1);
}

static int get_own(struct catalog *catalog, const struct schedule_request *request,
                   const struct schedule **schedule, struct error *err)
{
    const struct calendar *calendar = fabric_calendar(catalog->group.fabric);
    struct schedule_request chosen = *request;
    const struct winner *winner = &(struct winner){request->algo};

    if (collective_has_root(request->collective) && request->root >= catalog->group.ranks)
        return error_input(err, "there is no rank %u to be the root: the ranks are 0 to %u",
                           request->root, catalog->group.ranks - 1);
    if (request->algo == ALGO_NCCL)
        return nccl_get(&catalog->nccl, &catalog->group, request, schedule, err);
    /* A contest would time it on the first phase's circuits, and phases are laid for these rings.
     */
    if (request->algo == ALGO_AUTO && calendar && calendar->rule->is_over) {
        chosen.algo = ALGO_MULTIRING;
        return catalog_make(catalog, catalog_describe(catalog, &chosen), 0, schedule, err);
    }

    int rc = has_contest(catalog, request) ? find_winner(catalog, *request, &winner, err) : 0;

    if (rc < 0)
        return rc;
    if (winner->laid.step) {
        *schedule = &winner->laid;
        return 0;
    }
    chosen.algo = winner->algo;
    return catalog_make(catalog, catalog_describe(catalog, &chosen), winner->floor, schedule, err);
}

int catalog_get(struct catalog *catalog, const struct schedule_request *request,
                const struct schedule **schedule, struct error *err)
{
    int rc = get_own(catalog->model ? catalog->model : catalog, request, schedule, err);

    if (rc < 0 || !catalog->model)
        return rc;

    uint64_t key = (uintptr_t)*schedule;
    struct schedule moved = **schedule;

    moved.hosts = catalog->group.hosts;
    moved.free_plan = NULL;
    *schedule = map_get(&catalog->schedules, key);
    return *schedule ? 0 : keep(&catalog->schedules, key, moved, 0, schedule, err);
}

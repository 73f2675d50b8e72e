#include "collectives/algorithms/nccl/nccl.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/map.h"
#include "collectives/algorithms/bandwidth.h"
#include "collectives/algorithms/direct.h"
#include "collectives/algorithms/nccl/channels.h"
#include "collectives/algorithms/ring.h"

struct nccl {
    struct nccl_channels channels;
    /* These are laid when a call first needs them. */
    struct ring_set rings;
    struct schedule trees[2]; /* with chains, and with stars */
    struct map calls;
};

/* Overheads follow the size, so each size has a schedule of its own. They share their plans. */
struct chosen {
    struct schedule schedule;
    struct overheads overheads;
};

void nccl_free(struct nccl *nccl)
{
    if (!nccl)
        return;
    map_clear(&nccl->calls, free);
    for (size_t i = 0; i < ARRAY_SIZE(nccl->trees); i++)
        schedule_free_plan(&nccl->trees[i]);
    rings_free(&nccl->rings);
    nccl_channels_free(&nccl->channels);
    free(nccl);
}

static struct nccl *nccl_create(const struct group *group)
{
    struct nccl *nccl = ARRAY_NEW(struct nccl, 1);

    if (nccl && nccl_channels_init(&nccl->channels, group))
        return nccl;
    nccl_free(nccl);
    return NULL;
}

static bool take_trees(struct nccl *nccl, bool is_star, struct schedule *schedule)
{
    struct schedule *laid = &nccl->trees[is_star];

    if (!laid->step) {
        *laid = *schedule;
        laid->algo = ALGO_TREE;
        if (!nccl_lay_trees(&nccl->channels, is_star, laid)) {
            schedule_free_plan(laid);
            *laid = (struct schedule){0};
            return false;
        }
    }
    *schedule = *laid;
    schedule->free_plan = NULL;
    return true;
}

static bool add_steps(struct nccl *nccl, struct nccl_call call, struct schedule *schedule)
{
    if (call.algorithm == NCCL_TREE || call.algorithm == NCCL_NVLS)
        return take_trees(nccl, call.algorithm == NCCL_NVLS, schedule);
    if (call.algorithm == NCCL_P2P) {
        schedule->algo = ALGO_DIRECT;
        schedule->pieces =
            direct_pieces(nccl->channels.group->fabric, schedule->ranks,
                          call.bytes / size_blocks(call.collective, schedule->ranks));
        direct_schedule(schedule);
        return true;
    }
    if (!nccl->rings.count && !nccl_lay_rings(&nccl->channels, &nccl->rings))
        return false;
    schedule->algo = ALGO_MULTIRING;
    ring_schedule(schedule, &nccl->rings);
    return true;
}

/* NULL when there is no memory. */
static const struct chosen *choose(struct nccl *nccl, const struct schedule_request *request)
{
    const struct group *group = nccl->channels.group;
    uint32_t root = collective_has_root(request->collective) ? request->root : 0;
    uint64_t bytes = request->block_elements * request->element_bytes *
                     size_blocks(request->collective, group->ranks);
    uint64_t key = hash_add(hash_add(request->collective, root), bytes);
    struct chosen *chosen = map_get(&nccl->calls, key);

    if (chosen || !(chosen = ARRAY_NEW(struct chosen, 1)))
        return chosen;

    struct nccl_call call = nccl_choose(&nccl->channels.cluster, request->collective, bytes);

    *chosen = (struct chosen){
        {request->collective, .ranks = group->ranks, .hosts = group->hosts, .root = root},
        nccl_overheads(&nccl->channels.cluster, call)};
    if (!add_steps(nccl, call, &chosen->schedule) || !map_put(&nccl->calls, key, chosen)) {
        free(chosen);
        return NULL;
    }
    chosen->schedule.overheads = &chosen->overheads;
    return chosen;
}

int nccl_get(struct nccl **nccl, const struct group *group, const struct schedule_request *request,
             const struct schedule **schedule, struct error *err)
{
    if (!*nccl)
        *nccl = nccl_create(group);

    const struct chosen *chosen = *nccl ? choose(*nccl, request) : NULL;

    if (!chosen)
        return error_no_memory(err);
    *schedule = &chosen->schedule;
    return 0;
}

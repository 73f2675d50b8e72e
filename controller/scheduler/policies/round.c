#include "controller/scheduler/policies/round.h"

#include <stdlib.h>

#include "base/array.h"

static uint32_t most_parts(const struct round *round, const struct demand *demand)
{
    return MIN(demand->offers[demand->offer_count - 1].shape.workers, round->capacity->hosts);
}

int allocation_init(struct allocation *allocation, const struct round *round, struct error *err)
{
    const struct capacity *capacity = round->capacity;
    size_t parts = capacity->hosts;

    for (uint32_t i = 0; i < round->demand_count; i++)
        parts += most_parts(round, &round->demands[i]);
    /* The grants' parts follow the trial's, in one block. */
    *allocation = (struct allocation){round, .grants = ARRAY_NEW(struct grant, round->demand_count),
                                      .trial = {ARRAY_NEW(struct part, parts)}};
    if (!capacity_init(&allocation->capacity, capacity->hosts, capacity->free, capacity->links) ||
        !allocation->grants || !allocation->trial.parts)
        return error_no_memory(err);
    parts = capacity->hosts;
    for (uint32_t i = 0; i < round->demand_count; i++) {
        allocation->grants[i].where.parts = allocation->trial.parts + parts;
        parts += most_parts(round, &round->demands[i]);
    }
    allocation_clear(allocation);
    return 0;
}

void allocation_free(struct allocation *allocation)
{
    capacity_free(&allocation->capacity);
    free(allocation->grants);
    free(allocation->trial.parts);
    *allocation = (struct allocation){0};
}

void allocation_clear(struct allocation *allocation)
{
    capacity_copy(&allocation->capacity, allocation->round->capacity);
    for (uint32_t i = 0; i < allocation->round->demand_count; i++)
        allocation->grants[i].offer = NULL;
}

double allocation_gain(const struct allocation *allocation)
{
    double gain = 0;

    for (uint32_t i = 0; i < allocation->round->demand_count; i++)
        if (allocation->grants[i].offer)
            gain += allocation->grants[i].offer->gain;
    return gain;
}

static const struct placement *find_place(struct allocation *allocation,
                                          const struct demand *demand, const struct offer *offer)
{
    if (shape_equal(&offer->shape, &demand->present_shape) &&
        capacity_fits(&allocation->capacity, &offer->shape, &demand->present))
        return &demand->present;
    if (!offer->stays &&
        capacity_find(&allocation->capacity, &offer->shape, NULL, &allocation->trial))
        return &allocation->trial;
    return NULL;
}

bool allocation_grant(struct allocation *allocation, uint32_t demand, const struct offer *offer,
                      const struct placement *where)
{
    struct grant *grant = &allocation->grants[demand];

    if (grant->offer)
        capacity_give(&allocation->capacity, &grant->offer->shape, &grant->where);
    if (!where)
        where = find_place(allocation, &allocation->round->demands[demand], offer);
    else if (!capacity_fits(&allocation->capacity, &offer->shape, where))
        where = NULL;
    if (where) {
        grant->offer = offer;
        placement_copy(&grant->where, where);
    }
    if (grant->offer)
        capacity_take(&allocation->capacity, &grant->offer->shape, &grant->where);
    return where != NULL;
}

static bool keeps_shape(const struct allocation *allocation, uint32_t demand)
{
    const struct offer *offer = allocation->grants[demand].offer;

    return offer && shape_equal(&offer->shape, &allocation->round->demands[demand].present_shape);
}

/* The others go largest first, since small jobs fit into what is left. */
static bool grant_again(const struct allocation *solved, struct allocation *settled)
{
    const struct round *round = solved->round;

    for (uint32_t i = 0; i < round->demand_count; i++)
        if (keeps_shape(solved, i) &&
            !allocation_grant(settled, i, solved->grants[i].offer, &round->demands[i].present))
            return false;
    for (uint32_t size = UINT32_MAX, next_size = 0; size > 0; size = next_size, next_size = 0) {
        for (uint32_t i = 0; i < round->demand_count; i++) {
            const struct offer *offer = solved->grants[i].offer;

            if (!offer || settled->grants[i].offer)
                continue;
            if (offer->shape.workers < size)
                next_size = MAX(next_size, offer->shape.workers);
            else if (!allocation_grant(settled, i, offer, NULL))
                return false;
        }
    }
    return true;
}

int allocation_settle(struct allocation *allocation, struct error *err)
{
    struct allocation settled;
    int rc = allocation_init(&settled, allocation->round, err);

    settled.relaxed_gain = allocation->relaxed_gain;
    if (rc == 0 && grant_again(allocation, &settled))
        SWAP(*allocation, settled);
    allocation_free(&settled);
    return rc;
}

#include "controller/engines/work.h"

#include <stdlib.h>

#include "base/array.h"
#include "collectives/algorithms/bound.h"
#include "collectives/bandwidth.h"

int workshop_open(struct workshop *workshop, struct error *err)
{
    const struct traffic *traffic = workshop->traffic;
    size_t count = traffic ? traffic->group_count : 1;

    if (count > CALL_GROUPS_MAX)
        return error_input(err, "the traffic has more all-reduce groups than the limit of %u",
                           CALL_GROUPS_MAX);
    workshop->routes = routes_create(workshop->fabric);
    workshop->catalogs = ARRAY_NEW(struct catalog *, count);
    if (!workshop->routes || !workshop->catalogs)
        return error_no_memory(err);
    workshop->catalog_count = count;
    for (size_t i = 0; i < count; i++) {
        workshop->catalogs[i] = catalog_create(
            workshop->routes, traffic ? traffic->groups[i].hosts : NULL,
            traffic ? traffic->groups[i].host_count : workshop->fabric->hosts, &workshop->costs);
        if (!workshop->catalogs[i])
            return error_no_memory(err);
    }
    return 0;
}

void workshop_close(struct workshop *workshop)
{
    for (size_t i = 0; i < workshop->catalog_count; i++)
        catalog_free(workshop->catalogs[i]);
    free(workshop->catalogs);
    routes_free(workshop->routes);
}

int work_prepare(struct workshop *workshop, const struct work_spec *spec, struct work *work,
                 struct error *err)
{
    const struct traffic *traffic = workshop->traffic;
    uint64_t element = dtype_size(spec->type);
    uint64_t row = element * size_shards(spec->collective, workshop->fabric->hosts);

    *work = (struct work){
        .workshop = workshop,
        .spec = *spec,
        .collectives = ARRAY_NEW(struct call, workshop->catalog_count),
        .collective_count = workshop->catalog_count,
        .pairs = traffic ? traffic->pairs : NULL,
        .pair_count = traffic ? traffic->pair_count : 0,
        .bytes = traffic
                     ? (uint64_t)(traffic_allreduce_bytes(traffic) + traffic_pair_bytes(traffic))
                     : spec->bytes / row * row,
    };
    if (!work->collectives)
        return error_no_memory(err);
    for (uint32_t i = 0; i < work->collective_count; i++) {
        struct call *call = &work->collectives[i];

        *call = (struct call){
            .collective = spec->collective,
            .type = spec->type,
            .op = collective_reduces(spec->collective) ? spec->op : WEFT_SUM,
            .root = workshop->schedule ? workshop->schedule->root : 0,
            .count = traffic ? DIV_ROUND_UP(traffic->groups[i].bytes, element) : spec->bytes / row,
            .schedule = workshop->schedule,
            .group = i,
        };

        const struct schedule_request request = call_schedule_request(call, spec->algo);
        int rc =
            call->schedule ? 0 : catalog_get(workshop->catalogs[i], &request, &call->schedule, err);

        if (rc < 0) {
            work_free(work);
            return rc;
        }
    }
    return 0;
}

void work_free(struct work *work)
{
    free(work->collectives);
    work->collectives = NULL;
}

const char *work_algo_used(const struct work *work)
{
    if (!work->collectives)
        return NULL;

    enum algo algo = work->collective_count ? work->collectives[0].schedule->algo : ALGO_DIRECT;

    for (size_t i = 1; i < work->collective_count; i++)
        if (work->collectives[i].schedule->algo != algo)
            return "mixed";
    return algo_name(algo);
}

int work_bound(const struct work *work, double *bound_ns, struct error *err)
{
    const struct workshop *workshop = work->workshop;

    if (workshop->traffic)
        return bound_traffic(workshop->routes, workshop->traffic, bound_ns, err);

    struct schedule_request request = call_schedule_request(&work->collectives[0], ALGO_AUTO);

    /* The bound holds for any method, and not only for one that widens an average's integers. */
    request.element_bytes = (uint32_t)dtype_size(work->spec.type);
    return bound_collective(workshop->routes, NULL, workshop->fabric->hosts, &request, bound_ns,
                            err);
}

int work_price(const struct work *work, struct price *price, struct error *err)
{
    struct sized_schedule *schedules = ARRAY_NEW(struct sized_schedule, work->collective_count);

    if (!schedules)
        return error_no_memory(err);
    for (size_t i = 0; i < work->collective_count; i++) {
        const struct call *call = &work->collectives[i];

        schedules[i] = (struct sized_schedule){
            call->schedule, call->count, call_schedule_request(call, ALGO_AUTO).element_bytes};
    }
    const struct price_request request = {schedules, work->collective_count, work->pairs,
                                          work->pair_count, work->workshop->costs};
    int rc = price_run(work->workshop->routes, &request, price, err);

    free(schedules);
    return rc;
}

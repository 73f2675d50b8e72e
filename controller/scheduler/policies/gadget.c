/* GADGET's round solver: relax, choose ring sizes, round at random, and fill what is left. */
#include "controller/scheduler/policies/relaxation.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/random.h"

#define TRIES 100
/* Of the LP's value, which no try can pass. */
#define GOOD_ENOUGH 0.999

/* A column with a weight: one of the whole mappings into which a job's solution decomposes. */
struct mapping {
    int column;
    const struct offer *offer;
    uint32_t demand;
    double from; /* it is drawn if its job's number falls in [from, to) */
    double to;
};

struct rounding {
    const struct program *program;
    struct mapping *mappings;
    size_t mapping_count;
    double *numbers;  /* by demand, in [0, 1) */
    bool *is_refused; /* for each offer of each demand, in one fill */
    size_t offer_count;
};

/* Starts or grows the job that gains most for each added worker, until none can. */
static void fill(struct rounding *rounding, struct allocation *allocation)
{
    const struct round *round = allocation->round;

    memset(rounding->is_refused, 0, rounding->offer_count);
    for (;;) {
        const struct offer *best = NULL;
        bool *best_refused = NULL;
        uint32_t best_demand = 0;
        double best_slope = 0;
        bool *refused = rounding->is_refused;

        for (uint32_t i = 0; i < round->demand_count; i++) {
            const struct demand *demand = &round->demands[i];
            const struct offer *held = allocation->grants[i].offer;

            for (uint32_t k = 0; k < demand->offer_count; k++, refused++) {
                const struct offer *offer = &demand->offers[k];
                double added = (double)offer->shape.workers - (held ? held->shape.workers : 0);
                double slope = (offer->gain - (held ? held->gain : 0)) / MAX(added, 1);

                if (!*refused && added <= allocation->capacity.free_gpus && slope > best_slope) {
                    best = offer;
                    best_refused = refused;
                    best_demand = i;
                    best_slope = slope;
                }
            }
        }
        if (!best)
            return;
        *best_refused = !allocation_grant(allocation, best_demand, best, NULL);
    }
}

/* Jobs that stay go first, since only their own hosts will do. Then by falling gain. */
static int compare_mappings(const void *a, const void *b)
{
    const struct mapping *first = a;
    const struct mapping *second = b;

    if (first->offer->stays != second->offer->stays)
        return first->offer->stays ? -1 : 1;
    if (first->offer->gain != second->offer->gain)
        return first->offer->gain > second->offer->gain ? -1 : 1;
    return first->column - second->column;
}

static int decompose(struct rounding *rounding, const struct relaxation *relaxation,
                     struct error *err)
{
    const struct program *program = &relaxation->program;
    const struct round *round = program->round;

    rounding->program = program;
    for (uint32_t i = 0; i < round->demand_count; i++)
        rounding->offer_count += round->demands[i].offer_count;
    rounding->mappings = ARRAY_NEW(struct mapping, (size_t)program->column_count);
    rounding->numbers = ARRAY_NEW(double, round->demand_count);
    rounding->is_refused = ARRAY_NEW(bool, rounding->offer_count);
    if (!rounding->mappings || !rounding->numbers || !rounding->is_refused)
        return error_no_memory(err);
    for (int i = 0; i < program->column_count; i++) {
        const struct column *column = &program->columns[i];
        double *sum = &rounding->numbers[column->demand];

        if (relaxation->weights[i] < WEIGHT_MIN)
            continue;
        rounding->mappings[rounding->mapping_count++] =
            (struct mapping){i, column->offer, column->demand, *sum, *sum + relaxation->weights[i]};
        *sum += relaxation->weights[i];
    }
    qsort(rounding->mappings, rounding->mapping_count, sizeof(struct mapping), compare_mappings);
    return 0;
}

static bool is_drawn(const struct rounding *rounding, const struct mapping *mapping)
{
    double number = rounding->numbers[mapping->demand];

    return mapping->from <= number && number < mapping->to;
}

/* Returns a digest of the draw. */
static uint64_t draw(struct rounding *rounding, struct random *random)
{
    uint64_t digest = 0;

    for (uint32_t i = 0; i < rounding->program->round->demand_count; i++)
        rounding->numbers[i] = random_unit(random);
    for (size_t i = 0; i < rounding->mapping_count; i++)
        if (is_drawn(rounding, &rounding->mappings[i]))
            digest = hash_add(digest, i);
    return digest;
}

static void keep_best_try(struct rounding *rounding, double relaxed_gain, struct allocation *best,
                          struct allocation *trial)
{
    struct random random = {best->round->seed};
    uint64_t digests[TRIES];

    for (int try = 0; try < TRIES; try++) {
        int earlier = 0;

        digests[try] = draw(rounding, &random);
        while (digests[earlier] != digests[try])
            earlier++;
        if (earlier < try)
            continue;
        allocation_clear(trial);
        /* A mapping that does not fit is dropped, where the paper would overbook. */
        for (size_t i = 0; i < rounding->mapping_count; i++)
            if (is_drawn(rounding, &rounding->mappings[i]))
                program_grant(rounding->program, rounding->mappings[i].column, trial);
        fill(rounding, trial);
        if (allocation_gain(trial) > allocation_gain(best))
            SWAP(*best, *trial);
        if (allocation_gain(best) >= GOOD_ENOUGH * relaxed_gain)
            return;
    }
}

/* With room for every job's best offer there is nothing to weigh. */
static bool grant_all(struct allocation *allocation)
{
    const struct round *round = allocation->round;

    for (int stays = 1; stays >= 0; stays--) {
        for (uint32_t i = 0; i < round->demand_count; i++) {
            const struct offer *best = round->demands[i].offers;

            for (uint32_t k = 1; k < round->demands[i].offer_count; k++)
                if (round->demands[i].offers[k].gain > best->gain)
                    best = &round->demands[i].offers[k];
            if (best->stays == stays && !allocation_grant(allocation, i, best, NULL))
                return false;
        }
    }
    return true;
}

int solve_gadget(struct allocation *allocation, struct error *err)
{
    if (grant_all(allocation)) {
        allocation->relaxed_gain = allocation_gain(allocation);
        return 0;
    }
    allocation_clear(allocation);

    struct relaxation relaxation;
    struct rounding rounding = {0};
    struct allocation trial = {0};
    int rc = relaxation_solve(&relaxation, allocation->round, err);
    double relaxed_gain = relaxation.gain;

    if (rc == 0)
        rc = relaxation_fix_sizes(&relaxation, err);
    if (rc == 0)
        rc = decompose(&rounding, &relaxation, err);
    if (rc == 0)
        rc = allocation_init(&trial, allocation->round, err);
    if (rc == 0)
        keep_best_try(&rounding, relaxed_gain, allocation, &trial);
    allocation->relaxed_gain = relaxed_gain;
    allocation_free(&trial);
    free(rounding.mappings);
    free(rounding.numbers);
    free(rounding.is_refused);
    relaxation_free(&relaxation);
    return rc;
}

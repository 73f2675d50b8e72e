#include "controller/planner/mapping.h"

#include <math.h>
#include <string.h>

/* Every order is tried up to the first, and exchanges up to the second. */
#define ALL_ORDERS_MAX 8
#define MAPPED_STAGES_MAX 32
/* A search among more strategies than this has time only for exchanges. */
#define ALL_ORDERS_STRATEGIES_MAX 16
#define WORTHWHILE (1 - PLAN_TIE)
/* Neighbouring stages go without a link only where no order gives them one. */
#define NO_LINK_NS 1e12

struct mapping {
    uint32_t count;
    double rates[MAPPED_STAGES_MAX][MAPPED_STAGES_MAX]; /* between places */
    double pcie_rate;
    double top_rate;
    double sent_bytes[MAPPED_STAGES_MAX];
    double excess_bytes[MAPPED_STAGES_MAX]; /* of each micro-batch; negative with room */
    uint32_t places[MAPPED_STAGES_MAX];
    uint32_t best[MAPPED_STAGES_MAX];
    double best_ns;
};

struct place_link mapping_link(const struct costed_strategy *costed, uint32_t from, uint32_t to)
{
    const struct planner *planner = costed->planner;
    uint32_t gpus = planner->gpus_per_host;
    uint32_t first = strategy_rank(&costed->strategy, from, 0);
    uint32_t second = strategy_rank(&costed->strategy, to, 0);

    if (first / gpus == second / gpus)
        return (struct place_link){
            bytes_per_ns(device_link_bps(planner->device, first % gpus, second % gpus)), true};
    return (struct place_link){planner_pair_rate(planner, first / gpus, second / gpus) /
                               costed->stage_gpus};
}

static double swap_ns(const struct mapping *mapping, uint32_t stage)
{
    double rate = 0;

    for (uint32_t other = 0; other < mapping->count; other++)
        if (mapping->excess_bytes[other] < 0)
            rate += mapping->rates[mapping->places[stage]][mapping->places[other]];
    return mapping->excess_bytes[stage] / (rate > 0 ? rate : mapping->pcie_rate);
}

/* A micro-batch's way down the pipeline, or the least that it can be once @p settled have places.
 */
static double way_ns(const struct mapping *mapping, uint32_t settled)
{
    double ns = 0;

    for (uint32_t i = 0; i + 1 < mapping->count; i++) {
        double rate = i + 1 < settled ? mapping->rates[mapping->places[i]][mapping->places[i + 1]]
                                      : mapping->top_rate;

        ns += rate > 0 ? mapping->sent_bytes[i] / rate : NO_LINK_NS;
    }
    return ns;
}

/* Scores a micro-batch's way down the pipeline and the slowest swap. True if it is the best yet. */
static bool try_order(struct mapping *mapping)
{
    double hops_ns = way_ns(mapping, mapping->count);
    double slowest_ns = 0;

    for (uint32_t i = 0; i < mapping->count && hops_ns + slowest_ns < mapping->best_ns; i++)
        if (mapping->excess_bytes[i] > 0)
            slowest_ns = fmax(slowest_ns, swap_ns(mapping, i));
    if (hops_ns + slowest_ns >= mapping->best_ns * WORTHWHILE)
        return false;
    mapping->best_ns = hops_ns + slowest_ns;
    memcpy(mapping->best, mapping->places, sizeof(mapping->best));
    return true;
}

static void exchange(struct mapping *mapping, uint32_t first, uint32_t second)
{
    SWAP(mapping->places[first], mapping->places[second]);
}

static void try_all_orders(struct mapping *mapping, uint32_t settled)
{
    if (way_ns(mapping, settled) >= mapping->best_ns * WORTHWHILE)
        return;
    if (settled + 1 == mapping->count)
        try_order(mapping);
    for (uint32_t i = settled; settled + 1 < mapping->count && i < mapping->count; i++) {
        exchange(mapping, settled, i);
        try_all_orders(mapping, settled + 1);
        exchange(mapping, settled, i);
    }
}

static bool try_exchanges(struct mapping *mapping)
{
    bool improved = false;

    for (uint32_t first = 0; first < mapping->count; first++) {
        for (uint32_t second = first + 1; second < mapping->count; second++) {
            exchange(mapping, first, second);
            if (try_order(mapping))
                improved = true;
            else
                exchange(mapping, first, second);
        }
    }
    return improved;
}

/* False if all places are linked alike, as behind a switch or where circuits follow the plan. */
static bool find_rates(const struct costed_strategy *costed, struct mapping *mapping)
{
    bool differ = false;

    for (uint32_t from = 0; from < mapping->count; from++) {
        for (uint32_t to = 0; to < mapping->count; to++) {
            if (from == to)
                continue;
            mapping->rates[from][to] = mapping_link(costed, from, to).rate;
            mapping->top_rate = fmax(mapping->top_rate, mapping->rates[from][to]);
            differ |= mapping->rates[from][to] != mapping->rates[0][1];
        }
    }
    return differ;
}

void mapping_choose(struct costed_strategy *costed, bool for_swaps)
{
    struct mapping mapping = {costed->strategy.pp, .pcie_rate = costed->planner->pcie_rate,
                              .best_ns = INFINITY};

    if (mapping.count > MAPPED_STAGES_MAX || !find_rates(costed, &mapping))
        return;
    for (uint32_t i = 0; i < mapping.count; i++) {
        const struct stage *stage = &costed->stages[i];
        double excess = (double)stage->peak_bytes_before - costed->planner->capacity;

        mapping.sent_bytes[i] = costed->layers[stage->first_layer + stage->layers - 1].sent_bytes;
        mapping.excess_bytes[i] = for_swaps ? excess / stage->in_flight : 0;
        mapping.places[i] = i;
    }
    try_order(&mapping);
    if (mapping.count <= ALL_ORDERS_MAX &&
        costed->planner->strategy_count <= ALL_ORDERS_STRATEGIES_MAX)
        try_all_orders(&mapping, 0);
    else
        while (try_exchanges(&mapping))
            continue;
    for (uint32_t i = 0; i < mapping.count; i++)
        costed->stages[i].place = mapping.best[i];
}

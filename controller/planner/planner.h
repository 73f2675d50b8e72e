/* A request with its defaults filled in: where its devices are, and the strategies it allows. */
#ifndef CONTROLLER_PLANNER_PLANNER_H
#define CONTROLLER_PLANNER_PLANNER_H

#include "controller/planner/plan.h"
#include "fabric/graph/gpus.h"
#include "fabric/routing/routes.h"

/* Rates here are in bytes per nanosecond. */
struct planner {
    const struct plan_request *request;
    const struct model *model;
    const struct device *device;
    const struct plan_options *options;
    uint32_t devices;
    uint32_t gpus_per_host;
    uint32_t seq;
    bool is_flash;
    unsigned savings; /* that it may use */
    double capacity;  /* bytes of a device */
    double port_rate;
    double host_rate; /* the most that any host can send */
    double pcie_rate;
    uint32_t spare_ports;  /* that the ring through all hosts leaves; at least one */
    uint32_t node_budget;  /* of all ranks: past it, a graph folds micro-batches together */
    struct routes *routes; /* between the hosts of the request's fabric, if it has one */
    struct strategy *strategies;
    uint32_t strategy_count;
    size_t strategy_capacity;
};

/* Returns how many there are, if that is within the limits. */
int planner_count_devices(const struct plan_request *request, struct error *err);

/* It finds one strategy or more. planner_close() is safe after any result. */
int planner_open(struct planner *planner, const struct plan_request *request, struct error *err);
void planner_close(struct planner *planner);

/* The rank of the @p nth device of the stage that has this place along the pipeline. */
static inline uint32_t strategy_rank(const struct strategy *strategy, uint32_t place, uint32_t nth)
{
    uint32_t width = strategy->tp * strategy->cp;
    uint32_t replica = nth / width;

    return (strategy->stages_adjacent ? replica * strategy->pp + place
                                      : place * strategy->dp + replica) *
               width +
           nth % width;
}

static inline uint64_t strategy_batch(const struct strategy *strategy)
{
    return (uint64_t)strategy->dp * strategy->micro_batch_size * strategy->micro_batches;
}

/* What a fabric is expected to carry from one host to another. */
double planner_pair_rate(const struct planner *planner, uint32_t from, uint32_t to);

#endif

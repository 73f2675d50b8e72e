/* topoopt:N@phases: re-patching between the phases of an iteration, where the model says it pays.
 */
#ifndef CONTROLLER_ENGINES_PHASE_PLAN_H
#define CONTROLLER_ENGINES_PHASE_PLAN_H

#include "controller/ranks/work.h"

struct phase_request {
    const struct work_graph *graph; /* NULL if there is no work to go by */
    struct collective_spec spec;
    struct host_costs costs;
    uint64_t seed;
};

/*
 * Does nothing unless the fabric's settings ask for phases. It then replaces the fabric if the work
 * is faster with them, and otherwise says on standard error why it stays.
 */
int phase_plan(const struct phase_request *request, struct fabric **fabric, struct error *err);

#endif

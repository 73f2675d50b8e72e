/* Running work through the sim engine, in the test's own process. */
#ifndef TESTS_SUPPORT_SIMULATE_H
#define TESTS_SUPPORT_SIMULATE_H

#include "controller/engines/sim/sim.h"

struct sim_case {
    const struct fabric *fabric;
    struct collective_spec spec;
    const struct traffic *traffic;
    struct host_costs costs;
    struct sim_faults faults;
    bool check;
    bool price; /* with the model too */
    uint32_t warmup;
    double dilation;                /* whose queues it has; 0 for the shortest */
    const struct work_graph *graph; /* in place of traffic */
};

struct sim_outcome {
    int status;
    struct error error;
    double time_ns;
    double bound_ns;
    double model_ns;
    uint64_t wrong;
    uint64_t frames;
    uint64_t retransmits;
    uint64_t duplicates;
    uint64_t peak_queue_bytes; /* on any circuit */
    uint64_t drops[DROP_REASONS];
    uint32_t circuits_used; /* by more than acknowledgements would need */
};

/* Finishes and totals a graph, and asserts that it is sound. */
struct work_graph *finished(struct work_graph *graph);

/* One timed iteration. */
struct sim_outcome simulate(const struct sim_case *wanted);

/* A float sum on a spec, with no payload. Asserts that it ran. */
struct sim_outcome simulate_allreduce(const char *fabric, enum algo algo, uint64_t bytes);

#endif

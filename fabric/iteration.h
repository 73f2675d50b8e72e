/* One training iteration as a graph of compute and transfers, which may overlap. */
#ifndef FABRIC_ITERATION_H
#define FABRIC_ITERATION_H

#include <stddef.h>
#include <stdint.h>

enum activity_kind {
    ACTIVITY_COMPUTE,   /* a timed wait on one host: compute is always modelled */
    ACTIVITY_TRANSFER,  /* bytes from one host to another */
    ACTIVITY_ALLREDUCE, /* over one of the traffic's groups */
};

/*
 * Ranks replay the graph with no other messages, so each host waits only for what it can see. A
 * host starts its part in an activity once its own part is over in each of those that the activity
 * waits for; the others do not hold it back. The receiver of a transfer waits for nothing. Computes
 * on one host run side by side unless one waits for the other.
 */
struct activity {
    enum activity_kind kind;
    uint32_t host;  /* that computes or sends */
    uint32_t to;    /* of a transfer; not the sender */
    uint32_t group; /* of an all-reduce: an index into the traffic's groups */
    uint64_t bytes; /* of a transfer; of an all-reduce, the buffer on each host */
    int64_t compute_ns;
    uint32_t first_wait; /* it waits for waits[first_wait] and the wait_count - 1 after it */
    uint32_t wait_count;
};

/* An activity waits only for earlier ones. Zeroed, there is no graph. */
struct iteration {
    struct activity *activities;
    size_t activity_count;
    size_t activity_capacity;
    uint32_t *waits;
    size_t wait_count;
    size_t wait_capacity;
};

#endif

/* What a job's ring reserves on the circuits of a fixed fabric. */
#ifndef CONTROLLER_SCHEDULER_CLUSTER_LINKS_H
#define CONTROLLER_SCHEDULER_CLUSTER_LINKS_H

#include "controller/scheduler/cluster/placement.h"
#include "fabric/routing/routes.h"

struct links {
    const struct fabric *fabric; /* borrowed, and connected */
    struct routes *routes;

    /* The result of links_load(). */
    uint32_t *loaded; /* circuit numbers */
    uint32_t loaded_count;
    double *load_bps;       /* by circuit */
    uint64_t loaded_digest; /* of what it was asked */

    double *arriving_bps; /* by node */
    uint32_t *reached;
    uint32_t *choices;
};

/* links_close() is safe after any result. */
int links_open(struct links *links, const struct fabric *fabric, struct error *err);
void links_close(struct links *links);

/* Each host sends half of @p rate_bps to either neighbour, spread evenly over shortest paths. */
void links_load(struct links *links, const struct placement *ring, uint64_t rate_bps);

#endif

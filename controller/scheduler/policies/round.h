/* One round's problem: which jobs run, at what size, and where. */
#ifndef CONTROLLER_SCHEDULER_POLICIES_ROUND_H
#define CONTROLLER_SCHEDULER_POLICIES_ROUND_H

#include "controller/scheduler/cluster/capacity.h"

/* One way to run a job in this round. */
struct offer {
    struct shape shape;
    double gain; /* in utility */
    bool stays;  /* it holds only on the job's present hosts */
};

/* What one job asks of the round: any one of its offers. */
struct demand {
    const struct offer *offers; /* in rising order of workers */
    uint32_t offer_count;
    struct shape present_shape; /* no workers if the job is not running */
    struct placement present;
};

struct round {
    const struct capacity *capacity; /* with every job's present place free */
    const struct demand *demands;    /* in the order of the policy's queue */
    uint32_t demand_count;
    uint64_t seed;
};

struct grant {
    const struct offer *offer; /* NULL for a job that waits */
    struct placement where;
};

/* It cannot be overbooked: whatever it grants has been taken from its capacity. */
struct allocation {
    const struct round *round;
    struct capacity capacity;
    struct grant *grants; /* by demand */
    double relaxed_gain;  /* the value of the LP, where a solver used one */
    struct placement trial;
};

/* Starts with nothing granted. allocation_free() is safe after any result. */
int allocation_init(struct allocation *allocation, const struct round *round, struct error *err);
void allocation_free(struct allocation *allocation);
void allocation_clear(struct allocation *allocation);
double allocation_gain(const struct allocation *allocation);

/*
 * Replaces a demand's grant, if the offer fits at @p where; if that is NULL, on its present hosts
 * or else on the fewest and fullest.
 */
bool allocation_grant(struct allocation *allocation, uint32_t demand, const struct offer *offer,
                      const struct placement *where);

/* Puts jobs whose shape has not changed back on their hosts, if the others still fit then. */
int allocation_settle(struct allocation *allocation, struct error *err);

/* Each fills an empty allocation. */
typedef int round_solver_fn(struct allocation *allocation, struct error *err);

round_solver_fn solve_gadget;
round_solver_fn solve_exact; /* -EINVAL if the round is too large for it */
round_solver_fn solve_fifo;
round_solver_fn solve_las;
round_solver_fn solve_drf;

#endif

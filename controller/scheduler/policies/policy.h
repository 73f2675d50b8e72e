/* The ways to share a cluster. docs/reference/scheduler.md describes each. */
#ifndef CONTROLLER_SCHEDULER_POLICIES_POLICY_H
#define CONTROLLER_SCHEDULER_POLICIES_POLICY_H

#include "controller/scheduler/policies/round.h"

enum queue_order {
    BY_ARRIVAL,
    BY_SERVICE, /* the least GPU time first */
    BY_GAIN,    /* the most for each worker first */
};

struct policy {
    const char *name;
    round_solver_fn *solve;
    enum queue_order order;
    bool is_rigid;      /* a job gets its cap or nothing */
    bool keeps_order;   /* no job is stopped, and none passes the head of the queue */
    bool charges_moves; /* whatever the jobs' utilities */
};

parse_fn parse_policy; /* const struct policy * */

#endif

/* Work that is ready to be timed on one fabric: its graph, and how its collectives run. */
#ifndef CONTROLLER_RANKS_WORK_H
#define CONTROLLER_RANKS_WORK_H

#include "collectives/executor/call.h"
#include "collectives/work/price.h"
#include "work/totals.h"

/*
 * How collectives run and, where the context has no graph, the one collective of all hosts that a
 * graph is made of. Plain data, so that it can be handed to a rank's process.
 */
struct collective_spec {
    enum collective collective;
    enum algo algo;
    enum weft_dtype type;
    enum weft_op op;
    uint64_t bytes; /* as nccl-tests counts them: the larger of a rank's two buffers */
};

/* All the work on one fabric shares this. What it points to is borrowed, except where noted. */
struct work_context {
    const struct fabric *fabric;
    struct host_costs costs;
    const struct work_graph *graph;  /* if set, it is the work, with a rank for each host */
    const struct schedule *schedule; /* if set, it replaces a spec's algorithm */
    struct routes *routes;           /* owned */
    struct group_catalogs catalogs;
};

/* Call with the borrowed members set. work_context_close() is safe after any result. */
int work_context_open(struct work_context *context, struct error *err);
void work_context_close(struct work_context *context);

struct work {
    struct work_context *context;
    struct collective_spec spec;
    struct work_method method;
    const struct work_graph *graph; /* the context's, or else `made` */
    struct work_graph *made;
    struct traffic *messages;         /* the totals of its sends, */
    const struct traffic_pair *pairs; /* which are these */
    size_t pair_count;
    uint64_t bytes; /* the spec's, rounded down to whole elements; of a graph, all that it sends */
};

/* work_free() is safe after any result. */
int work_prepare(struct work_context *context, const struct collective_spec *spec,
                 struct work *work, struct error *err);
void work_free(struct work *work);

/* Once it has been timed, the algorithm that ran: "mixed" if its calls differ. NULL if none was
 * found. */
const char *work_algo_used(const struct work *work);

/* A time that no schedule can beat. */
int work_bound(const struct work *work, double *bound_ns, struct error *err);

/* What the flow model says. After success, call price_free(). */
int work_price(const struct work *work, struct price *price, struct error *err);

#endif

/*
 * Whether hosts kept up, when their kernels, NICs and machines are out of sight. Time that the
 * circuits cannot account for is laid on the hosts, unless a run at another dilation clears them.
 */
#ifndef CONTROLLER_ENGINES_REMOTE_EVIDENCE_H
#define CONTROLLER_ENGINES_REMOTE_EVIDENCE_H

#include "controller/engines/engine.h"

/* What one launch of the ranks showed, for an iteration, in fabric time. Zeroed, there was none. */
struct remote_try {
    double dilation;
    double mean_ns;
    double spread_ns;    /* between the slowest iteration and the fastest; infinite for just one */
    double accounted_ns; /* the busiest circuit's sending, or else the latencies in a row */
};

struct remote_try remote_try_of(const struct measurement *measurement, uint32_t iterations,
                                const struct fabric *fabric, uint64_t chain_crossings);

/* The share of @p last's time that may be the hosts'. @p earlier was at half its dilation or less.
 */
double remote_delay_share(const struct remote_try *last, const struct remote_try *earlier);

/* The dilation to try after one that was too low: at least twice as high. */
double remote_next_dilation(const struct remote_try *last);

#endif

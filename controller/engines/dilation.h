/* Whether this machine kept up with a live run, and the dilation at which it should. */
#ifndef CONTROLLER_ENGINES_DILATION_H
#define CONTROLLER_ENGINES_DILATION_H

#include "collectives/algorithms/price.h"

/* A run is host_limited once the evidence lays more than this share of its time on the machine. */
#define HOST_DELAY_SHARE_MAX 0.03

/* What one iteration showed, in wall time. None of it comes from another engine's time. */
struct evidence {
    double wall_ns;
    double busiest_circuit_ns; /* the time that it spent sending */
    double cpu_ns;             /* of the daemon and all ranks */
    double daemon_cpu_ns;
    double busiest_rank_cpu_ns;
    double hop_delay_ns; /* on average, from when a frame was due until its answer was stamped */
    double stall_ns;     /* link time lost to wake-ups later than the read-ahead covers */
    uint64_t chain_crossings; /* of circuits, on the schedule's longest chain of dependent steps */
    uint64_t frames;
    uint64_t bytes;
    uint32_t cores;
};

/* An estimate of how much sooner the iteration would end on an infinite machine. */
double evidence_host_delay_ns(const struct evidence *evidence);

/* What moving data costs this machine. Start from MACHINE_COSTS_GUESS. */
struct machine_costs {
    double cpu_ns_per_byte; /* for each crossing of a circuit */
    double daemon_share;    /* of that */
};

#define MACHINE_COSTS_GUESS ((struct machine_costs){0.6, 0.4})

/* Learns from an iteration, if it moved enough to tell. */
void machine_costs_learn(struct machine_costs *costs, const struct evidence *evidence);

/* Up to a whole number with two significant digits, which is easy to type again. */
double dilation_round_up(double dilation);

/* Whether any circuit that the work uses has a rate to slow down. */
bool dilation_helps(const struct fabric *fabric, const struct price *price);

/* A small dilation at which the machine should keep up. The model only sizes the run. */
double dilation_choose(const struct machine_costs *costs, uint32_t cores,
                       const struct fabric *fabric, const struct price *price);

/* The next one to try after a run that lost @p delay_share of its time. */
double dilation_raise(double dilation, double delay_share);

#endif

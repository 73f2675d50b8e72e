/* The three ways to time some work: live, sim and model. */
#ifndef CONTROLLER_ENGINES_ENGINE_H
#define CONTROLLER_ENGINES_ENGINE_H

#include "controller/panels/driver.h"
#include "controller/ranks/call_log.h"
#include "controller/ranks/work.h"
#include "fabric/packet/network.h"
#include "nic/endpoint/endpoint.h"

#define DILATION_AUTO 0.0

struct engine_options {
    uint32_t warmup;
    uint32_t iterations;
    double dilation;
    bool check; /* live always does, and model cannot */
    uint64_t seed;
    struct rank_placement placement;
    const struct fault_list *faults; /* in each iteration, and checked; NULL for none */
    bool is_quick;                   /* for `model`: see collectives/work/fold.h */
    /* Says what a long measurement is doing. */
    void (*progress)(const char *format, ...) PRINTF_LIKE(1, 2);
};

/* Over the timed iterations. */
struct circuit_use {
    uint64_t bytes;
    uint64_t wire_bytes;
    uint64_t peak_queue_bytes;
};

struct measurement {
    double *times_ns;             /* of each timed iteration: the slowest rank's, in fabric time */
    struct circuit_use *circuits; /* for each circuit */
    uint64_t *delivered;    /* for each of the work's pairs: the last iteration's right bytes */
    struct call_log *calls; /* NULL, unless they are wanted */
    struct light_log light; /* of the last iteration on a changing fabric */
    double dilation;
    bool is_checked;
    bool is_folded; /* by the model: see collectives/work/fold.h */
    bool has_rank_drops;
    bool has_queues;      /* so that peak_queue_bytes and drops are known */
    bool sees_only_hosts; /* so that the bytes that leave a packet switch are not */
    /* These count the warm-up too. */
    uint64_t wrong;
    uint64_t frames;
    uint64_t retransmits;
    uint64_t drops[DROP_REASONS];
    uint64_t nic_drops;
    struct endpoint_counters rank_drops; /* only its drops are summed */

    bool host_limited;
    double host_delay_share;      /* how much of the time the evidence lays on the hosts */
    double transport_delay_share; /* the part of that share which is their transports' */
    double cpu_share;             /* of the cores that it may use */
};

/* For engines. The first forgets all but the wrong elements, so as to try again. */
void measurement_restart(struct measurement *measurement, uint32_t circuit_count);
void measurement_add_counters(struct measurement *measurement, struct endpoint_counters counters);
/* Records what one host was delivered by each of the others. */
void measurement_note_delivered(const struct measurement *measurement, const struct work *work,
                                uint32_t host, const uint64_t *by_sender);

/* Gives it its arrays. */
int measurement_reserve(struct measurement *measurement, const struct engine_options *options,
                        const struct fabric *fabric, size_t pair_count, struct error *err);
void measurement_free(struct measurement *measurement);

struct engine;

struct engine_ops {
    const char *name;
    bool is_measured; /* on the wall clock; the others are modelled */
    uint32_t default_warmup;
    uint32_t default_iterations;

    /* Fills in a measurement that has its arrays. A failure harms no later one. */
    int (*measure)(struct engine *engine, const struct work *work, struct measurement *measurement,
                   struct error *err);

    /* If it is measured: ends the ranks that it kept for more work on the same fabric. */
    void (*stop_ranks)(struct engine *engine);
};

/* Start with only the first two set. */
struct engine {
    const struct engine_ops *ops;
    struct engine_options options;
    struct panel_driver panel;
    void *state;
};

extern const struct engine_ops live_engine;
extern const struct engine_ops sim_engine;
extern const struct engine_ops model_engine;

/* Changes to the fabric of the work that follows. The first change is free. */
int engine_patch(struct engine *engine, const struct fabric *fabric, struct repatch *repatch,
                 struct error *err);

/* Start with a measurement that is zeroed but for its `calls`, and free it after any result. */
int engine_measure(struct engine *engine, const struct work *work, struct measurement *measurement,
                   struct error *err);

/* The same for work that is needed no further. */
int engine_time(struct engine *engine, struct work_context *context,
                const struct collective_spec *spec, struct measurement *measurement,
                struct error *err);

void engine_close(struct engine *engine);

#endif

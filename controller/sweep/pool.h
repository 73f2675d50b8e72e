/* Works out many results side by side, and hands them over in order, whoever found them. */
#ifndef CONTROLLER_SWEEP_POOL_H
#define CONTROLLER_SWEEP_POOL_H

#include "controller/engines/forecast.h"
#include "controller/sweep/worker.h"

#define POOL_WORKERS_MAX 512U
#define POOL_ADVICE "no engine is quicker, but --launcher spreads results over machines"

struct pool_options {
    uint32_t parallel; /* 0 for one on each core */
    enum launcher launcher;
};

/* Its target is a struct pool_options. */
extern const struct setting pool_option_table[];

struct pool_tasks {
    size_t count;
    const struct forecast *forecasts; /* for each */
    bool runs_here;                   /* one after another, in this process */
    void *context;
    worker_fn *compute;
    /* In order. It borrows the result; with none, @p failure says why. An error ends the work. */
    int (*take)(void *context, size_t index, json_t *result, const char *failure,
                struct error *err);

    /* For launched workers. One that has read other input than this process has is sent away. */
    uint64_t (*digest)(void *context);
    struct input input;
};

/* How long the tasks should take, side by side. */
double pool_forecast_s(const struct pool_options *options, const struct pool_tasks *tasks);

/*
 * After Ctrl-C it hands over all that had finished, and returns -EINTR: call interrupt_raise() once
 * that is written. In a launched worker it does not return.
 */
int pool_run(const struct pool_options *options, const struct pool_tasks *tasks, struct error *err);

#endif

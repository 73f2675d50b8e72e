/*
 * What it will cost this machine to time some work, from the work's totals alone. It is right to
 * within a factor of ten or so, and is never part of a result.
 */
#ifndef CONTROLLER_ENGINES_FORECAST_H
#define CONTROLLER_ENGINES_FORECAST_H

#include "controller/engines/engine.h"

struct forecast {
    double seconds;
    double bytes; /* of memory */
};

/* What a forecast needs to know of a fabric's paths: circuits from the first host to others. */
struct path_lengths {
    double least;
    double mean;
};

struct path_lengths forecast_paths(const struct fabric *fabric);

/* With no @p graph, the work is the spec's collective. */
struct forecast forecast_work(const struct engine *engine, const struct fabric *fabric,
                              struct path_lengths paths, const struct work_graph *graph,
                              const struct collective_spec *spec);

/* Refuses what is sure not to fit in this machine's memory, and names the way out. */
int forecast_require_memory(struct forecast forecast, struct error *err);

/* Such as "--engine model is quicker". */
const char *forecast_advice(const struct engine *engine);

#endif

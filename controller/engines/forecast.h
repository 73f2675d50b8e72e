/* What it will cost this machine to time some work. It is never part of a result. */
#ifndef CONTROLLER_ENGINES_FORECAST_H
#define CONTROLLER_ENGINES_FORECAST_H

#include "controller/engines/engine.h"

/* A simulation that is guessed to take less is not worth a closer look. */
#define FORECAST_REFINE_ABOVE_S 120.0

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

/*
 * From the work's totals alone, and so right only to within a factor of ten or so. With no @p
 * graph, the work is the spec's collective.
 */
struct forecast forecast_work(const struct engine *engine, const struct fabric *fabric,
                              struct path_lengths paths, const struct work_graph *graph,
                              const struct collective_spec *spec);

/*
 * Replaces the seconds by closer ones, where @p count such timings are long enough to be worth it.
 * The model gives the work's frames and its time, and a sample what a frame costs here.
 */
void forecast_refine(struct forecast *forecast, double count, const struct engine *engine,
                     const struct fabric *fabric, const struct work_graph *graph,
                     const struct collective_spec *spec);

/* Both of those, for @p count timings of one graph. It gives the forecast of one. */
struct forecast forecast_graph(const struct engine *engine, const struct fabric *fabric,
                               const struct work_graph *graph, const struct collective_spec *spec,
                               double count);

/* Refuses what is sure not to fit in this machine's memory, and names the way out. */
int forecast_require_memory(struct forecast forecast, struct error *err);

/* Names the quicker engine. NULL if there is none. */
const char *forecast_advice(const struct engine *engine);

#endif

/*
 * One run of `weft bench`. bench.c reads its input, bench_cell.c works out one result, and
 * bench_run.c has them all worked out and reports them.
 */
#ifndef CONTROLLER_CLI_BENCH_BENCH_H
#define CONTROLLER_CLI_BENCH_BENCH_H

#include "controller/cli/bench/bench_program.h"
#include "topologies/cost.h"

/* One FABRIC at one point of the lists. It has a cell for each size and algorithm. */
struct bench_case {
    const char *name; /* as typed */
    size_t point;
    char *label;   /* the name, with what is swept */
    size_t fabric; /* its index, unless there is an error */
    char *error;   /* why there is no such fabric at this point */
};

/* What the cells of one case share. */
struct open_case {
    const struct bench_case *of; /* NULL for none */
    struct work_context context;
    struct work_graph *own; /* the work, if this fabric has it otherwise than it was read */
    double ideal_ns;        /* of the work */
};

struct bench {
    struct bench_options options;
    struct bench_case *cases;
    size_t case_count;
    struct fabric **fabrics;        /* as many as the options have names */
    struct program_run *recordings; /* of a COMMAND: see bench_program.h */
    struct work_graph *graph;       /* of --traffic */
    double ideal_ns;                /* of the graph */
    struct prices prices;
    struct schedule *schedule;
    struct forecast *forecasts; /* for each cell */
    struct open_case open;
};

static inline size_t bench_cells_per_case(const struct bench *bench)
{
    return bench->options.sizes.count * bench->options.algos.count;
}

static inline size_t bench_cell_count(const struct bench *bench)
{
    return bench->case_count * bench_cells_per_case(bench);
}

static inline const struct bench_case *bench_case_of(const struct bench *bench, size_t cell)
{
    return &bench->cases[cell / bench_cells_per_case(bench)];
}

struct collective_spec bench_spec_of(const struct bench *bench, size_t cell);

/*
 * Gives a new object with the cell's `row`, whether it `blames_input`, and its part of the `page`
 * and the `timeline` where they are wanted. A cell that fails has them too: with a @p failure it
 * does so at once.
 */
json_t *bench_cell_run(struct bench *bench, size_t cell, const char *failure);

/* After a failure the context still has the fabric, and the next cell tries again. */
int bench_open_case(struct bench *bench, const struct bench_case *wanted, struct error *err);
void bench_close_case(struct bench *bench);

/* Makes the forecasts, and names the cells that cannot fit in memory. */
int bench_forecast(struct bench *bench, struct error *err);

/* Gives a fabric that asks for them the phases of the very work that it will run. */
int bench_plan_phases(struct bench *bench, size_t index, struct error *err);

/* Returns an exit status, or a negative errno. */
int bench_run(struct bench *bench, struct error *err);

#endif

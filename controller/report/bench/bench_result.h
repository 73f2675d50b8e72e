/* One cell of `weft bench`, and its forms: a JSON object, rows, a part of a page, and events. */
#ifndef CONTROLLER_REPORT_BENCH_BENCH_RESULT_H
#define CONTROLLER_REPORT_BENCH_BENCH_RESULT_H

#include <jansson.h>

#include "controller/engines/program.h"
#include "controller/report/timeline.h"

struct bench_result {
    const char *fabric_name; /* as typed */
    const struct engine *engine;
    const struct work *work;
    const struct measurement *measurement;
    double bound_ns;
    double cost_usd;
    double ideal_ns; /* on an infinitely fast network */
    struct costliest_groups groups;
    const struct program_run *program; /* NULL unless it is a command's */
    double compute_scale;
    double wall_s;
    const char *error; /* NULL if it ran */
};

/* Rows and pages are made from this, so that all agree. Arrays are left out on request. */
json_t *bench_result_json(const struct bench_result *result, bool with_arrays);

/* The measurement of a replay must have a log of calls. */
json_t *bench_result_for_page(const struct bench_result *result, size_t fabric_index,
                              size_t result_count, bool with_loads);

/* The timeline's last group is the fabric's, and starts with the re-patch that led to it. */
void bench_timeline_add_repatch(struct timeline *timeline, const struct fabric *fabric,
                                const struct repatch *repatch);
/* The measurement must have a log of calls. */
int bench_timeline_add(struct timeline *timeline, const struct bench_result *result,
                       struct error *err);

/* Gives each of a command's results its `place`, from 1 for the fastest, and may print the order.
 */
void bench_rank_results(json_t *results, bool prints);

/* The keys of @p swept are more columns. */
void bench_print_csv_header(json_t *swept);
void bench_print_csv_row(const json_t *result, json_t *swept);

/* @p name_width is that of the longest fabric's name. */
void bench_print_table_header(const struct engine *engine, const char *subject, int name_width);
void bench_print_table_row(const json_t *result, int name_width);

#endif

/* One cell of `weft bench`, and its three forms: a table row, a CSV row and a JSON object. */
#ifndef CONTROLLER_REPORT_BENCH_RESULT_H
#define CONTROLLER_REPORT_BENCH_RESULT_H

#include <jansson.h>

#include "controller/engines/engine.h"

struct bench_result {
    const char *fabric_name; /* as typed */
    const struct engine *engine;
    const struct work *work;
    const struct measurement *measurement;
    double bound_ns;
    double wall_s;
    const char *error; /* NULL if it ran */
};

/* The other two forms are printed from this, so all three agree. Arrays are left out on request. */
json_t *bench_result_json(const struct bench_result *result, bool with_arrays);

void bench_print_csv_header(void);
void bench_print_csv_row(const json_t *result);

/* @p name_width is that of the longest fabric's name. */
void bench_print_table_header(const struct engine *engine, const char *subject, int name_width);
void bench_print_table_row(const json_t *result, int name_width);

#endif

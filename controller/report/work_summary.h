/* What a file of work holds, for `weft work`. */
#ifndef CONTROLLER_REPORT_WORK_SUMMARY_H
#define CONTROLLER_REPORT_WORK_SUMMARY_H

#include <jansson.h>

#include "work/graph.h"

/* NULL when there is no memory. */
json_t *work_summary(const struct work_graph *graph);

/* Makes it, and prints it on standard output. */
int work_summary_report(const struct work_graph *graph, const char *path, bool as_json,
                        uint64_t seed, struct error *err);

#endif

/* What a file of work holds, for `weft work` and `weft record`. */
#ifndef CONTROLLER_REPORT_WORK_SUMMARY_H
#define CONTROLLER_REPORT_WORK_SUMMARY_H

#include "work/graph.h"

/* Prints it on standard output. */
int work_summary_report(const struct work_graph *graph, const char *path, bool as_json,
                        uint64_t seed, struct error *err);

#endif

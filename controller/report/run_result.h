/* What `weft run` says of a run. docs/reference/scheduler.md lists the fields. */
#ifndef CONTROLLER_REPORT_RUN_RESULT_H
#define CONTROLLER_REPORT_RUN_RESULT_H

#include <jansson.h>

#include "controller/report/timeline.h"
#include "controller/scheduler/runner.h"

/* Times are in seconds. Those of completion are over the jobs that finished; NAN if none did. */
struct run_summary {
    size_t by_status[JOB_REJECTED + 1];
    double utility;
    double mean_jct_s;
    double p99_jct_s;
    double makespan_s;
    uint64_t circuits_moved;
    uint64_t skipped;
    uint64_t probes;
    uint64_t reused; /* spans whose settings came from the store */
};

int run_summarise(const struct run *run, struct run_summary *summary, struct error *err);
const char *job_status_name(enum job_status status);

/* These give new objects, or NULL when there is no memory. */
json_t *run_summary_json(const struct run *run, const struct run_summary *summary);
json_t *run_result_json(const struct run *run, const struct run_summary *summary); /* and lists */
json_t *run_result_for_page(const struct run *run, const struct run_summary *summary);
json_t *run_cluster_json(const struct cluster *cluster);

void run_timeline_add(struct timeline *timeline, const struct run *run);

void run_print_heading(FILE *out, const struct run *run);
void run_print_jobs(FILE *out, const struct run *run);
void run_print_columns(FILE *out);
void run_print_row(FILE *out, const struct run *run, const struct run_summary *summary);

static inline double seconds_of(int64_t ns)
{
    return (double)ns / (double)NS_PER_S;
}

#endif

/* The calls of a replay as they are shown: on which of a rank's streams, and by what name. */
#ifndef CONTROLLER_REPORT_STREAMS_H
#define CONTROLLER_REPORT_STREAMS_H

#include <jansson.h>

#include "controller/ranks/call_log.h"

/* Numbers are in order of rank. A node with no stream is shown on one for its kind. */
uint64_t stream_number(const struct work_graph *graph, const struct call_record *record);

/* A mere join is not. */
bool call_is_shown(const struct work_graph *graph, const struct call_record *record);

/* A receive on no stream may be posted at the start, so only its end says anything. */
bool call_is_instant(const struct work_graph *graph, const struct call_record *record);

/* These give new values. */
json_t *stream_name(const struct work_graph *graph, const struct call_record *record);
json_t *call_name(const struct work_graph *graph, const struct call_record *record);

/*
 * The first iteration of a few ranks, for page/streams.js: `rows` of a `name` and `bars`, which are
 * [start_us, end_us, kind, index in `names`, calls]. The more results the page has, the fewer
 * ranks. NULL without memory.
 */
json_t *page_streams(const struct work_graph *graph, const struct call_log *log, double time_ns,
                     size_t result_count);

#endif

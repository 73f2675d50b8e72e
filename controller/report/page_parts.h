/* What the pages of bench and plan share, in forms that stay small for a large fabric. */
#ifndef CONTROLLER_REPORT_PAGE_PARTS_H
#define CONTROLLER_REPORT_PAGE_PARTS_H

#include <jansson.h>

#include "fabric/graph/fabric.h"
#include "work/graph.h"

/* A page lists the circuits of a fabric that has up to this many. */
#define PAGE_CIRCUITS_MAX 65536

/* These give new objects. */

/*
 * Its sizes, cost and `file`; its `circuits` as [from, to], and its `svg` or `why_undrawn`. Where
 * one of the @p earlier ones has the same circuits, as in a sweep of rates, `wired_as` is its
 * index.
 */
json_t *page_fabric(const char *name, const struct fabric *fabric, double cost_usd,
                    const json_t *earlier);

/* One circuit's [bytes, utilisation]. Either is NAN where it is not known. */
json_t *page_load(double bytes, double utilisation);

/* For each of `kinds`, `cells` of [row, column, bytes]. A row or a column is a `block` of hosts. */
json_t *page_traffic(const struct work_graph *graph);

#endif

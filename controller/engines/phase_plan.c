#include "controller/engines/phase_plan.h"

#include <math.h>

#include "base/note.h"
#include "topologies/finder/phases.h"
#include "work/hosts.h"

/* Each plan is laid for the order in which bytes arrived under the one before. */
#define PLANS 3
/* Phases must take under this share of the time: a smaller gain may be the model's error. */
#define WORTHWHILE 0.97

/* The time is infinite for work that the model had to fold, in which no bytes arrive in order. */
static int time_work(const struct phase_request *request, struct fabric *fabric,
                     struct arrival_record *record, double *ns, struct error *err)
{
    struct work_context context = {fabric, request->costs, request->graph};
    struct calendar *calendar = fabric_of_hosts(fabric)->calendar;
    struct work work = {0};
    struct price price;
    int rc = work_context_open(&context, err);

    if (calendar)
        calendar->watcher = (struct arrival_watcher){arrival_record_add, record};
    if (rc == 0)
        rc = work_prepare(&context, &request->spec, &work, err);
    if (rc == 0)
        rc = work_price(&work, &price, err);
    if (rc == 0) {
        *ns = price.is_folded && calendar ? INFINITY : price.time_ns;
        price_free(&price);
    }
    if (calendar)
        calendar->watcher = (struct arrival_watcher){0};
    work_free(&work);
    work_context_close(&context);
    return rc;
}

/* Only a run says how much of what GPUs send leaves their hosts, by which bursts are sized. */
static int record_between_hosts(const struct phase_request *request, struct fabric *fabric,
                                struct arrival_record *record, struct error *err)
{
    double ns;

    record->expected_bytes = 1;
    for (size_t i = 0; i < record->count; i++)
        record->expected_bytes += record->bursts[i].bytes;
    arrival_record_clear(record);
    return time_work(request, fabric, record, &ns, err);
}

/* The fastest that it finds; NULL if the work has no phases. */
struct best_plan {
    struct fabric *fabric;
    double ns;
    bool is_too_large;
};

static int find_best(const struct phase_request *request, const struct fabric *fixed,
                     struct best_plan *best, struct error *err)
{
    struct arrival_record record = {fixed, fmax((double)request->graph->sent_bytes, 1)};
    int rc = 0;

    for (int round = 0; rc == 0 && round <= PLANS; round++) {
        struct fabric *tried;
        double ns = INFINITY;

        rc = phases_lay(fixed, round ? &record : NULL, request->seed, &tried, err);
        arrival_record_clear(&record);
        if (rc < 0 || !tried)
            break;
        rc = fabric_expand(&tried, err) ?: time_work(request, tried, &record, &ns, err);
        if (rc == 0 && round == 0 && fixed->settings.gpus_per_host > 1)
            rc = record_between_hosts(request, tried, &record, err);
        best->is_too_large = round == 0 && ns == INFINITY;
        if (rc < 0 || ns >= best->ns) {
            fabric_free(tried);
            break;
        }
        if (round == 0) {
            fabric_free(tried);
            continue;
        }
        fabric_free(best->fabric);
        *best = (struct best_plan){tried, ns};
    }
    arrival_record_clear(&record);
    return rc;
}

static int replace_if_faster(const struct phase_request *request, struct fabric **fabric,
                             struct error *err)
{
    const struct fabric *fixed = fabric_of_hosts(*fabric);
    struct best_plan best = {.ns = INFINITY};
    double fixed_ns = 0;
    int rc = find_best(request, fixed, &best, err);

    if (rc == 0 && best.fabric)
        rc = time_work(request, *fabric, NULL, &fixed_ns, err);
    if (rc == 0 && best.fabric && best.ns < WORTHWHILE * fixed_ns) {
        if (fabric_calendar(best.fabric)->slot_count == 1)
            note_print(
                "%s: no re-patch gains more than its dark time, so one wiring serves all phases",
                fixed->origin);
        fabric_free(*fabric);
        *fabric = best.fabric;
        return 0;
    }
    if (rc == 0)
        note_print("%s: the circuits stay fixed: %s", fixed->origin,
                   best.is_too_large ? "the work has too many transfers to find its phases"
                                     : "in the model, no re-patch gains more than its dark time");
    fabric_free(best.fabric);
    return rc;
}

int phase_plan(const struct phase_request *request, struct fabric **fabric, struct error *err)
{
    const struct fabric *fixed = fabric_of_hosts(*fabric);
    struct phase_request of_ranks = *request;
    struct work_graph *spread = NULL;

    if (!fixed->settings.wants_phases)
        return 0;
    if (!request->graph || fixed->hosts < 2 || fixed->settings.rate_bps == RATE_UNLIMITED) {
        note_print("%s: 'phases' has no effect: %s", fixed->origin,
                   request->graph ? "no circuit limits the work"
                                  : "there is no --traffic to go by");
        return 0;
    }

    int rc = work_require_fit(request->graph, "the traffic", (*fabric)->hosts,
                              fabric_gpus_per_host(*fabric), err);

    if (rc == 0 && request->graph->ranks != (*fabric)->hosts)
        rc = work_spread(request->graph, fabric_gpus_per_host(*fabric), &spread, err);
    of_ranks.graph = spread ?: request->graph;
    if (rc == 0)
        rc = replace_if_faster(&of_ranks, fabric, err);
    work_graph_free(spread);
    return rc;
}

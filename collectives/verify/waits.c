/*
 * With a window of one slice, a send and the step that meets it start and end together, so the two
 * are one node of a graph of waits. Rounds add nothing to it: they match at both ends and never
 * fall, so a cycle could only lie within one round.
 */
#include "collectives/verify/waits.h"

#include <stdlib.h>

#include "base/array.h"

#define NO_WAIT UINT32_MAX
/* A transfer has two inputs, and holds up the next of its stream and its sender's next write. */
#define WAITS_PER_TRANSFER 4

struct wait {
    uint32_t waiter;
    uint32_t next; /* of those on the same transfer */
};

struct wait_node {
    uint32_t first_wait;
    uint32_t waiting_for; /* how many transfers that are not yet in the order */
    uint32_t stuck_on;    /* one of those */
};

struct wait_graph {
    const struct transfer_list *list;
    struct transfer_inputs *inputs;
    struct wait_node *nodes;
    struct wait *waits;
    uint32_t wait_count;
    uint32_t *writes; /* for each chunk, while one rank is scanned; else NO_TRANSFER */
};

static void add_wait(struct wait_graph *graph, uint32_t waiter, uint32_t earlier)
{
    if (waiter == NO_TRANSFER || earlier == NO_TRANSFER)
        return;
    graph->waits[graph->wait_count] = (struct wait){waiter, graph->nodes[earlier].first_wait};
    graph->nodes[earlier].first_wait = graph->wait_count++;
    graph->nodes[waiter].waiting_for++;
}

static void forget_writes(struct wait_graph *graph, uint32_t rank)
{
    const struct transfer_list *list = graph->list;

    for (size_t at = list->first_step[rank]; at < list->first_step[rank + 1]; at++)
        graph->writes[list->transfers[list->of_step[at]].chunk] = NO_TRANSFER;
}

/* Any step waits for the last write of its chunk. */
static void wait_for_writes(struct wait_graph *graph, uint32_t rank)
{
    const struct transfer_list *list = graph->list;

    for (size_t at = list->first_step[rank]; at < list->first_step[rank + 1]; at++) {
        uint32_t number = list->of_step[at];
        uint32_t *last_write = &graph->writes[list->transfers[number].chunk];

        add_wait(graph, number, *last_write);
        if (list->transfers[number].send.rank == rank) {
            graph->inputs[number].at_sender = *last_write;
        } else {
            graph->inputs[number].at_receiver = *last_write;
            *last_write = number;
        }
    }
    forget_writes(graph, rank);
}

/* A write waits for the sends before it, and a send for the one before it in its stream. */
static void wait_for_sends(struct wait_graph *graph, uint32_t rank)
{
    const struct transfer_list *list = graph->list;

    for (size_t at = list->first_step[rank + 1]; at-- > list->first_step[rank];) {
        uint32_t number = list->of_step[at];
        uint32_t *next_write = &graph->writes[list->transfers[number].chunk];

        if (list->transfers[number].send.rank == rank) {
            add_wait(graph, *next_write, number);
            add_wait(graph, list->transfers[number].next, number);
        } else {
            *next_write = number;
        }
    }
    forget_writes(graph, rank);
}

/* Returns how many transfers can run. */
static uint32_t sort_transfers(struct wait_graph *graph, uint32_t *order)
{
    uint32_t count = 0;

    for (uint32_t number = 0; number < graph->list->count; number++)
        if (graph->nodes[number].waiting_for == 0)
            order[count++] = number;
    for (uint32_t done = 0; done < count; done++)
        for (uint32_t at = graph->nodes[order[done]].first_wait; at != NO_WAIT;
             at = graph->waits[at].next)
            if (--graph->nodes[graph->waits[at].waiter].waiting_for == 0)
                order[count++] = graph->waits[at].waiter;
    return count;
}

/* Each transfer that is left waits for another, so following those long enough ends in a cycle. */
static int report_cycle(struct wait_graph *graph, struct step_ref *fault, struct error *err)
{
    struct wait_node *nodes = graph->nodes;
    uint32_t start = 0;
    uint32_t length = 1;

    for (uint32_t number = 0; number < graph->list->count; number++) {
        if (nodes[number].waiting_for == 0)
            continue;
        start = number;
        for (uint32_t at = nodes[number].first_wait; at != NO_WAIT; at = graph->waits[at].next)
            nodes[graph->waits[at].waiter].stuck_on = number;
    }
    for (uint32_t i = 0; i < graph->list->count; i++)
        start = nodes[start].stuck_on;
    for (uint32_t at = nodes[start].stuck_on; at != start; at = nodes[at].stuck_on)
        length++;

    const struct transfer *first = &graph->list->transfers[start];
    const struct transfer *second = &graph->list->transfers[nodes[start].stuck_on];

    *fault = first->send;
    return error_input(err,
                       "%u transfers wait for each other in a cycle: chunk %u from rank %u to rank "
                       "%u waits for chunk %u from rank %u to rank %u",
                       length, first->chunk, first->send.rank, first->arrival.rank, second->chunk,
                       second->send.rank, second->arrival.rank);
}

int waits_order(const struct schedule *schedule, const struct transfer_list *list,
                struct transfer_inputs *inputs, uint32_t *order, struct step_ref *fault,
                struct error *err)
{
    size_t chunks = schedule_chunks(schedule);
    struct wait_graph graph = {
        .list = list,
        .inputs = inputs,
        .nodes = ARRAY_NEW(struct wait_node, list->count),
        .waits = ARRAY_NEW(struct wait, (size_t)WAITS_PER_TRANSFER * list->count),
        .writes = ARRAY_NEW(uint32_t, chunks),
    };
    int rc = graph.nodes && graph.waits && graph.writes ? 0 : error_no_memory(err);

    for (size_t chunk = 0; rc == 0 && chunk < chunks; chunk++)
        graph.writes[chunk] = NO_TRANSFER;
    for (uint32_t number = 0; rc == 0 && number < list->count; number++)
        graph.nodes[number].first_wait = NO_WAIT;
    for (uint32_t rank = 0; rc == 0 && rank < schedule->ranks; rank++) {
        wait_for_writes(&graph, rank);
        wait_for_sends(&graph, rank);
    }
    if (rc == 0 && sort_transfers(&graph, order) < list->count)
        rc = report_cycle(&graph, fault, err);
    free(graph.nodes);
    free(graph.waits);
    free(graph.writes);
    return rc;
}

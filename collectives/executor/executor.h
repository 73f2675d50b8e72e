/*
 * Runs any schedule for one rank, slice by slice, over that rank's endpoint. It is a state machine
 * with no clock or thread of its own: the live runtime and the sim engine both poll it.
 */
#ifndef COLLECTIVES_EXECUTOR_EXECUTOR_H
#define COLLECTIVES_EXECUTOR_EXECUTOR_H

#include "collectives/executor/call.h"
#include "nic/endpoint/endpoint.h"

struct executor;

/* Makes the endpoint too. NULL when there is no memory. */
struct executor *executor_create(const struct endpoint_config *config, int64_t now);
/* Calls that are not done are forgotten. */
void executor_free(struct executor *executor);
struct endpoint *executor_endpoint(struct executor *executor);

/*
 * Queues a call. It is done, from a later poll, when this rank has its results and its peers have
 * taken all that it sent; or when the endpoint fails.
 */
void executor_start(struct executor *executor, struct call *call, int64_t now);

/* Returns when it next needs to run, unless a frame arrives or a call is started. */
int64_t executor_poll(struct executor *executor, int64_t now);

/* Of payload, by all its calls so far. */
uint64_t executor_received_bytes(const struct executor *executor);

/* As endpoint_prefetch(), for the executor's own state. */
void executor_prefetch(const struct executor *executor, enum prefetch_stage stage);

/* Whether frames for this rank can wait for that time too, with no circuit left idle by it. */
bool executor_is_backlogged(const struct executor *executor);

#endif

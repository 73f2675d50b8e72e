/* Private to executor.c, which sees calls through, and steps.c, which runs their steps. */
#ifndef COLLECTIVES_EXECUTOR_EXECUTOR_STATE_H
#define COLLECTIVES_EXECUTOR_EXECUTOR_STATE_H

#include "base/arena.h"
#include "base/map.h"
#include "collectives/executor/executor.h"
#include "collectives/executor/layout.h"
#include "collectives/executor/mailbox.h"

/* A neighbour may be a few calls behind, and is then compared with what this rank did there. */
#define SIGNATURES_KEPT 8

struct open_step;
struct stream;

/* What a rank knows of one chunk. */
struct chunk_state {
    struct open_step *last; /* the newest of its steps that are open */
    bool is_written; /* by a step that has been opened: until then it is read from the input */
};

/* The calls of one group, or the sends or receives for one peer. The first of them is running. */
struct call_queue {
    struct executor *executor;
    const struct schedule *schedule;
    struct frame_tag signature;
    struct chunk_state *chunks;
    uint32_t context;
    uint32_t step_count;
    uint32_t steps_read;
    uint32_t open_steps;
    uint32_t widest_round;
    uint32_t unsettled_streams; /* whose peer has yet to take all that was sent */
    struct layout layout;

    STAILQ_HEAD(, call) calls;
    size_t chunk_capacity;
    uint16_t number;
    bool is_running;
    bool is_ready;
    enum {
        START_AHEAD,
        START_PAUSED,
        START_OVER
    } start; /* of a call that has overheads */
    struct call start_pause;
    STAILQ_ENTRY(call_queue) ready;

    struct schedule pair_schedule; /* for a send or a receive */
    uint32_t pair_hosts[2];
    uint8_t pair_lanes[ROUTE_LANES];
};

/* What every poll needs comes first. */
struct executor {
    _Alignas(CACHE_LINE_BYTES) struct endpoint *endpoint;
    int64_t now;
    STAILQ_HEAD(, call_queue) ready;
    STAILQ_HEAD(, call) pauses; /* in order of their ends */
    /* Only sim gives reductions a cost. They then take turns on one unit. */
    STAILQ_HEAD(, stream) reducing;
    double reduce_ns_per_byte;
    uint32_t calls;
    uint32_t rank;
    uint32_t slice_bytes;
    uint32_t stream_count;
    bool has_payload;
    uint64_t received_bytes;
    struct open_step *spare_steps;
    struct stream *streams;

    double reducer_free_at;
    struct routes *routes;
    uint64_t fabric_digest;
    void *converted; /* one slice of an average's input */
    struct arena steps;
    struct map queues;
    STAILQ_HEAD(, call) refused;                  /* for lack of memory */
    struct frame_tag signatures[SIGNATURES_KEPT]; /* of group 0, by number */
    struct mailbox *mailbox;                      /* NULL until it is opened */
};

static inline void queue_mark_ready(struct call_queue *queue)
{
    if (queue->is_ready)
        return;
    queue->is_ready = true;
    STAILQ_INSERT_TAIL(&queue->executor->ready, queue, ready);
}

void executor_complete(struct executor *executor, struct call *call, int status);

/* Fails the endpoint with the difference between two signatures. */
void executor_disagree(struct executor *executor, struct frame_tag ours, uint32_t peer,
                       struct frame_tag theirs);

/* Opens further steps of the running call, as far as it looks ahead. */
void steps_open(struct call_queue *queue);
/* Lets the first booked reduction go ahead if its time is up. Returns when to poll again. */
int64_t steps_time_reductions(struct executor *executor);
void steps_prefetch_all(const struct executor *executor, enum prefetch_stage stage);
void steps_free(struct executor *executor);

/* The endpoint's callbacks. */
bool steps_offer(void *sender, struct slice_run *run);
void steps_taken(void *sender, uint32_t count);
uint32_t steps_consume(void *receiver, struct frame *const *frames, uint32_t count);
void steps_drained(void *sender);
void steps_prefetch(const void *sender_or_receiver);

#endif

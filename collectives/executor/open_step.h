/* Private to steps.c, which says when a slice moves, and payload.c, which moves its bytes. */
#ifndef COLLECTIVES_EXECUTOR_OPEN_STEP_H
#define COLLECTIVES_EXECUTOR_OPEN_STEP_H

#include "collectives/executor/executor_state.h"

/* Its first cache line has all that a slice with no payload needs. */
struct open_step {
    struct stream *stream;
    struct open_step *next_in_stream;
    struct open_step *earlier; /* on the same chunk */
    struct open_step *later;
    uint64_t bytes; /* on the fabric */
    uint64_t slices;
    uint64_t slices_done;
    uint32_t adopted_count;
    uint8_t kind;   /* an enum step_kind */
    bool converts;  /* the source is an average's input */
    bool is_uneven; /* of an alltoallv, whose signature has each pair's own count */

    struct chunk_state *chunk;
    const char *source;
    char *target;
    uint64_t uneven_count;
    /* A send's next slices, still in the frames that they arrived in. */
    struct frame_queue adopted;
};

/* One direction of a channel. */
struct stream {
    struct open_step *first;
    struct open_step *last;
    struct call_queue *queue; /* NULL for the mailbox's */
    struct channel *channel;
    uint32_t peer;
    bool is_unsettled;
    bool has_booked; /* the reduction unit, for its next slice */
    bool is_paid_for;
    int64_t reduced_at;
    STAILQ_ENTRY(stream) reducing;
    struct stream *next; /* of the executor's */
};

/* A channel's state. */
struct stream_pair {
    struct stream send;
    struct stream receive;
};

/* This rank's side of the slice at @p offset, in the type that crosses the fabric. */
const void *step_own_slice(const struct open_step *step, uint64_t offset, uint32_t bytes);

/* Receives or reduces the step's slice of that number from its frame. */
void step_store_slice(const struct open_step *step, uint64_t slice, struct frame *frame,
                      uint32_t bytes);

#endif

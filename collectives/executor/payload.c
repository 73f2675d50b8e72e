/* Where a slice's bytes come from and go to, in as few passes over them as can be. */
#include "collectives/executor/open_step.h"

#include <string.h>

#include "collectives/kernels/streaming_copy.h"

/* A result this large will have left the cache before the program reads it. */
#define STREAMED_RESULT_BYTES (4U << 20)

const void *step_own_slice(const struct open_step *step, uint64_t offset, uint32_t bytes)
{
    const struct call_queue *queue = step->stream->queue;
    const struct layout *layout = &queue->layout;
    size_t wire_size = layout->reduction.wire_size;

    if (!step->converts)
        return step->source + offset;
    layout->reduction.prepare(queue->executor->converted,
                              step->source + offset / wire_size * layout->element_bytes,
                              bytes / wire_size, layout->ranks);
    return queue->executor->converted;
}

/* If the chunk's next step sends this slice on, gives it a frame, and returns the payload. */
static void *pass_on(const struct open_step *step, uint64_t slice, struct frame *frame)
{
    struct open_step *send = step->later;

    if (!send || send->kind != STEP_SEND || send->slices_done + send->adopted_count != slice)
        return NULL;
    frame = endpoint_adopt(step->stream->queue->executor->endpoint, frame);
    if (!frame)
        return NULL;
    frame_queue_push(&send->adopted, frame);
    send->adopted_count++;
    return frame_payload(frame);
}

/* A reduction in place has just read its target, which is then in the cache already. */
static bool is_streamed(const struct layout *layout)
{
    uint64_t blocks = layout->collective == COLLECTIVE_ALLGATHER ? layout->ranks : 1;

    return (layout->send != layout->recv || !collective_reduces(layout->collective)) &&
           blocks * layout->call->count * layout->element_bytes >= STREAMED_RESULT_BYTES;
}

void step_store_slice(const struct open_step *step, uint64_t slice, struct frame *frame,
                      uint32_t bytes)
{
    const struct call_queue *queue = step->stream->queue;
    const struct reduction *reduction = &queue->layout.reduction;
    uint64_t offset = slice * queue->executor->slice_bytes;
    void *passed = pass_on(step, slice, frame);
    const void *result = frame_data(frame);
    const struct open_step *next_user = passed ? step->later->later : step->later;

    if (step->kind == STEP_REDUCE) {
        reduction->combine(passed ? passed : step->target + offset,
                           step_own_slice(step, offset, bytes), result,
                           bytes / reduction->wire_size);
        /* A partial result that is sent on and then replaced need never be in the buffer. */
        if (!passed || (next_user && next_user->kind == STEP_RECEIVE))
            return;
        result = passed;
    }
    void *unfilled = passed && passed != result ? passed : NULL;

    if (!next_user && is_streamed(&queue->layout)) {
        streaming_copy(step->target + offset, unfilled, result, bytes);
        return;
    }
    if (unfilled)
        memcpy(unfilled, result, bytes);
    memcpy(step->target + offset, result, bytes);
}

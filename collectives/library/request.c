/* Operations in progress. A blocking call is a request that is waited for at once. */
#include <stdlib.h>
#include <string.h>

#include "collectives/library/comm.h"

#define REQUEST_CALLS_MAX 2
#define UNEVEN_ARRAYS 4

struct weft_request {
    struct weft_comm *comm;
    size_t count;
    struct posted_call calls[REQUEST_CALLS_MAX];
    size_t uneven[]; /* alltoallv's arrays */
};

/* Returns @p uneven with its arrays copied into @p space. */
static struct uneven_counts copy_uneven(struct uneven_counts uneven, size_t *space, size_t ranks)
{
    const size_t **arrays[UNEVEN_ARRAYS] = {&uneven.send_counts, &uneven.send_offsets,
                                            &uneven.recv_counts, &uneven.recv_offsets};

    for (size_t i = 0; i < UNEVEN_ARRAYS; i++)
        *arrays[i] = memcpy(space + i * ranks, *arrays[i], ranks * sizeof(size_t));
    return uneven;
}

static int choose_schedule(struct weft_comm *comm, struct call *call)
{
    if (call->kind == CALL_SEND || call->kind == CALL_RECEIVE) {
        comm->algo_used = ALGO_DIRECT;
        return 0;
    }

    int rc = runtime_schedule(comm->runtime, call, comm->environment.algo, thread_error());

    if (rc == 0)
        comm->algo_used = call->schedule->algo;
    return rc;
}

int comm_submit(struct weft_comm *comm, const struct call *calls, size_t count,
                struct weft_request **request)
{
    size_t uneven_ranks = calls->kind == CALL_ALLTOALLV ? (size_t)weft_size(comm) : 0;
    struct weft_request *made =
        malloc(sizeof(*made) + UNEVEN_ARRAYS * uneven_ranks * sizeof(size_t));

    if (!made)
        return error_no_memory(thread_error());
    *made = (struct weft_request){.comm = comm, .count = count};
    for (size_t i = 0; i < count; i++)
        made->calls[i].call = calls[i];
    if (uneven_ranks)
        made->calls[0].call.uneven = copy_uneven(calls->uneven, made->uneven, uneven_ranks);

    int rc = choose_schedule(comm, &made->calls[0].call);

    if (rc < 0) {
        free(made);
        return rc;
    }
    comm->open_requests++;
    for (size_t i = 0; i < count; i++)
        runtime_post(comm->runtime, &made->calls[i]);
    if (!request)
        return weft_wait(made);
    *request = made;
    return 0;
}

int weft_wait(struct weft_request *request)
{
    int result = 0;

    if (!request)
        return error_input(thread_error(), "weft_wait: request is NULL");
    for (size_t i = 0; i < request->count; i++) {
        int rc = runtime_wait(&request->calls[i], thread_error());

        result = rc < 0 ? rc : result;
    }
    request->comm->open_requests--;
    free(request);
    return result;
}

int weft_test(struct weft_request *request)
{
    if (!request)
        return error_input(thread_error(), "weft_test: request is NULL");
    for (size_t i = 0; i < request->count; i++)
        if (runtime_test(&request->calls[i], thread_error()) == POSTED_CALL_RUNNING)
            return 0;

    int rc = weft_wait(request);

    return rc < 0 ? rc : 1;
}

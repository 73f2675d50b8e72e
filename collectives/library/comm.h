/* What the library's files share. */
#ifndef COLLECTIVES_LIBRARY_COMM_H
#define COLLECTIVES_LIBRARY_COMM_H

#include "collectives/library/environment.h"

struct weft_comm {
    struct environment environment;
    struct runtime *runtime;
    _Atomic enum algo algo_used;
    _Atomic size_t open_requests;
};

/* The calling thread's, which weft_error() shows. */
struct error *thread_error(void);

/*
 * Starts one checked call, or two that complete together, and waits unless there is a @p request.
 * It copies the calls and their uneven counts.
 */
int comm_submit(struct weft_comm *comm, const struct call *calls, size_t count,
                struct weft_request **request);

#endif

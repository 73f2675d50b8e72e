/*
 * One rank's trace from Kineto, the PyTorch profiler, in three passes. kineto_events.c keeps the
 * events that matter, kineto_calls.c gives each kernel its launch and its calls, and kineto_waits.c
 * works out what waits for what. Times are in ns, on the trace's own clock.
 */
#ifndef WORK_IMPORT_TRACES_KINETO_H
#define WORK_IMPORT_TRACES_KINETO_H

#include "base/clock.h"
#include "work/import/traces/trace_set.h"
#include "work/import/unpacker.h"

#define KINETO_STREAMS_MAX 1024

/* The first member of each event, so that one function sorts all kinds. */
struct span {
    int64_t start;
    int64_t end;
    uint64_t thread; /* a hash; of a device's event, its stream's */
};

enum runtime_kind {
    RUNTIME_OTHER,
    RUNTIME_GRAPH_LAUNCH,
    RUNTIME_STREAM_WAIT, /* one stream is told to wait for another; the trace says for neither which
                          */
    RUNTIME_SYNC,        /* the host waits for a stream or an event */
    RUNTIME_DEVICE_SYNC,
};

/* A call into CUDA or HIP. */
struct runtime_call {
    struct span span;
    uint64_t correlation;
    enum runtime_kind kind;
};

/* A call into torch.distributed. Several events may tell of one, each knowing a part. */
struct comm_call {
    struct span span;
    struct span outer;     /* with the record that it is in */
    struct work_node node; /* NODE_DELAY if it is no call that moves data */
    bool has_size;
    bool is_gloo;
    bool is_annotated;
    bool has_op;
    int64_t peer; /* a place in its group. These numbers are -1 if they are unknown. */
    int64_t group_size;
    int64_t group_start;
    int64_t group_stride;
    uint32_t group_name; /* texts of the set */
    uint32_t group_list;
    uint32_t dtype;
};

enum stream_op_kind {
    OP_KERNEL,
    OP_COPY,
    OP_BLOCKING_COPY, /* to pageable memory, which its launch waits for */
    OP_NETWORK,       /* an NCCL kernel */
    OP_HOST_NETWORK,  /* a call that no kernel carries, such as Gloo's */
};

/* What runs on a stream. */
struct stream_op {
    struct span span;
    uint64_t correlation;
    enum stream_op_kind kind;
    uint32_t stream_name;
    uint32_t label;
    uint32_t own_call;                 /* among `kernel_calls`; NO_NUMBER if it tells of none */
    const struct runtime_call *launch; /* NULL if the trace has none */
    struct comm_call *calls;
    uint32_t call_count;
};

static inline bool op_uses_network(const struct stream_op *op)
{
    return op->kind == OP_NETWORK || op->kind == OP_HOST_NETWORK;
}

#define EVENT_LIST(type) \
    struct {             \
        type *items;     \
        uint32_t count;  \
        size_t capacity; \
    }

struct listed_group {
    uint32_t name;
    uint32_t first; /* in `listed_ranks` */
    uint32_t size;
};

struct kineto {
    struct trace_set *set;
    const char *path;
    bool has_events;
    bool has_syncs; /* a trace that has been thinned has lost them */
    int64_t rank;   /* these two are -1 if the file does not say */
    int64_t world;
    EVENT_LIST(struct listed_group) groups;
    EVENT_LIST(uint32_t) listed_ranks;
    struct span host;                  /* from its first event to its last; backwards if none */
    EVENT_LIST(struct span) operators; /* in which the host is busy */
    EVENT_LIST(struct runtime_call) runtime;
    EVENT_LIST(struct comm_call) calls;
    EVENT_LIST(struct comm_call) kernel_calls;
    EVENT_LIST(struct stream_op) ops;
};

/* What had to be assumed in any file of a set. */
struct kineto_doubts {
    uint32_t early_kernels; /* NCCL's, launched before the trace began */
    bool has_unnamed_group;
    bool has_guessed_group;
    bool has_no_nccl_kernels;
    bool infers_stream_waits;
    bool infers_host_waits;
};

/* kineto_free() is safe after any result. */
int kineto_read(struct kineto *kineto, struct trace_set *set, struct unpacker *stream,
                struct error *err);
void kineto_free(struct kineto *kineto);

/* Leaves `ops` in the order of their starts, each call as a node, and `calls` by thread. */
int kineto_link_calls(struct kineto *kineto, struct kineto_doubts *doubts, struct error *err);

/* The last of `calls` to start on that thread by then; NULL if there is none. */
struct comm_call *kineto_call_before(const struct kineto *kineto, const struct span *when);

/* Adds to the newest trace of the set. */
int kineto_add_nodes(const struct kineto *kineto, struct kineto_doubts *doubts, struct error *err);

/* For qsort(), of any kind of event. Of two that start together, the longer comes first. */
int compare_span_starts(const void *a, const void *b);

#endif

/* Sorts a profiler's events into kinds, and reads what each says of a call. */
#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/hash_text.h"
#include "base/text/scan.h"
#include "work/import/traces/kineto_json.h"

#define LABEL_BYTES 96
/* The year 2096, in us. The difference of two such times fits 64 bits as ns. */
#define TIME_MAX_US 4e15L

/* Yields 0 or a negative errno. */
#define APPEND(list, item, err)                                                           \
    ((list).count == WORK_NODES_MAX                                                       \
         ? error_input(err, "there are more events than the limit of %u", WORK_NODES_MAX) \
     : ARRAY_RESERVE((list).items, (list).capacity, (list).count + 1UL)                   \
         ? ((list).items[(list).count++] = (item), 0)                                     \
         : error_no_memory(err))

enum category {
    CAT_KERNEL,
    CAT_COPY,
    CAT_RUNTIME,
    CAT_HOST,
    CAT_OTHER
};

/* Before PyTorch 1.12 they had the capitalised names. */
static const struct {
    const char *name;
    enum category category;
} categories[] = {
    {"cpu_op", CAT_HOST},          {"user_annotation", CAT_HOST}, {"Operator", CAT_HOST},
    {"cuda_runtime", CAT_RUNTIME}, {"cuda_driver", CAT_RUNTIME},  {"Runtime", CAT_RUNTIME},
    {"kernel", CAT_KERNEL},        {"gpu_memcpy", CAT_COPY},      {"gpu_memset", CAT_COPY},
    {"Memcpy", CAT_COPY},          {"Memset", CAT_COPY},          {"", CAT_HOST},
};

/* The first that is part of a call's name, less its underscores, wins. */
static const struct {
    const char *part;
    enum node_kind kind;
    enum collective collective;
} call_names[] = {
    {"barrier", NODE_BARRIER},
    {"reducescatter", NODE_COLLECTIVE, COLLECTIVE_REDUCESCATTER},
    {"allreduce", NODE_COLLECTIVE, COLLECTIVE_ALLREDUCE},
    {"allgather", NODE_COLLECTIVE, COLLECTIVE_ALLGATHER},
    {"alltoall", NODE_COLLECTIVE, COLLECTIVE_ALLTOALL},
    {"broadcast", NODE_COLLECTIVE, COLLECTIVE_BROADCAST},
    {"gather", NODE_COLLECTIVE, COLLECTIVE_GATHER},
    {"scatter", NODE_COLLECTIVE, COLLECTIVE_SCATTER},
    {"reduce", NODE_COLLECTIVE, COLLECTIVE_REDUCE},
    {"send", NODE_SEND},
    {"recv", NODE_RECEIVE},
};

/* The same for PyTorch's names of types, and for C++'s. */
static const struct {
    const char *part;
    unsigned bytes;
} dtypes[] = {
    {"complexdouble", 16}, {"complexfloat", 8}, {"complex", 4}, {"float8", 1},
    {"float4", 1},         {"16", 2},           {"32", 4},      {"64", 8},
    {"int8", 1},           {"double", 8},       {"float", 4},   {"half", 2},
    {"long", 8},           {"short", 2},        {"int", 4},     {"char", 1},
    {"byte", 1},           {"bool", 1},
};

struct bare_name {
    char text[64];
};

/* Its letters and digits, in lower case. */
static struct bare_name bare(const char *name)
{
    struct bare_name kept = {""};

    for (size_t length = 0; *name && length < sizeof(kept.text) - 1; name++)
        if (isalnum((unsigned char)*name))
            kept.text[length++] = (char)tolower((unsigned char)*name);
    return kept;
}

static void read_size(const struct kineto *kineto, const char *dtype, double elements,
                      struct comm_call *call)
{
    struct bare_name name = bare(dtype);
    size_t i = 0;

    call->dtype = work_text(kineto->set->texts, dtype);
    while (i < ARRAY_SIZE(dtypes) && !strstr(name.text, dtypes[i].part))
        i++;
    if (!call->has_size && i < ARRAY_SIZE(dtypes) && elements >= 0 &&
        elements * dtypes[i].bytes <= (double)SIZE_LIMIT) {
        call->node.bytes = (uint64_t)elements * dtypes[i].bytes;
        call->has_size = true;
    }
}

/* Its name may end with the two places in the group, as in "nccl:send 0->1" or "nccl:recv 1<-0". */
static struct comm_call call_named(const struct kineto *kineto, const char *name, struct span span)
{
    const char *arrow = strstr(name, "->") ?: strstr(name, "<-");
    struct bare_name kind = bare(name);
    struct comm_call call = {
        .span = span,
        .outer = span,
        .node = {.kind = NODE_DELAY, .label = work_text(kineto->set->texts, name)},
        .peer = arrow ? event_count(arrow + 2) : -1,
        .group_size = -1,
        .group_start = -1,
        .group_stride = -1,
    };

    for (size_t i = 0; call.node.kind == NODE_DELAY && i < ARRAY_SIZE(call_names); i++)
        if (strstr(kind.text, call_names[i].part)) {
            call.node.kind = call_names[i].kind;
            call.node.collective = call_names[i].collective;
        }
    call.has_size = call.node.kind == NODE_BARRIER;
    return call;
}

/* From a record_param_comms or, in new traces, an NCCL kernel. */
static struct comm_call recorded_call(const struct kineto *kineto, const struct event *event,
                                      struct span span)
{
    struct comm_call call = call_named(kineto, event->values[EVENT_COLLECTIVE], span);
    bool receives = call.node.kind == NODE_RECEIVE;
    int64_t elements = event_count(event->values[EVENT_IN_ELEMENTS]);
    int64_t output = event_count(event->values[EVENT_OUT_ELEMENTS]);

    read_size(kineto, event->values[EVENT_DTYPE],
              (double)(receives ? MAX(elements, output) : elements), &call);
    call.peer = event_count(event->values[receives ? EVENT_SOURCE : EVENT_DESTINATION]);
    call.group_size = event_count(event->values[EVENT_GROUP_SIZE]);
    call.group_start = event_count(event->values[EVENT_GROUP_START]);
    call.group_stride = event_count(event->values[EVENT_GROUP_STRIDE]);
    call.group_name = work_text(kineto->set->texts, event->values[EVENT_GROUP_NAME]);
    call.group_list = work_text(kineto->set->texts, event->values[EVENT_GROUP_RANKS]);
    return call;
}

static struct comm_call annotated_call(const struct kineto *kineto, const struct event *event,
                                       struct span span)
{
    struct comm_call call = call_named(kineto, event->values[EVENT_NAME], span);

    call.is_annotated = true;
    call.is_gloo = starts_with(event->values[EVENT_NAME], "gloo:");
    if (event->input_count)
        read_size(kineto, event->values[EVENT_INPUT_TYPE],
                  event->has_mixed_inputs ? event->first_input_elements : event->input_elements,
                  &call);
    return call;
}

static int add_host_event(struct kineto *kineto, const struct event *event, struct span span,
                          struct error *err)
{
    const char *name = event->values[EVENT_NAME];

    kineto->host.start = MIN(kineto->host.start, span.start);
    kineto->host.end = MAX(kineto->host.end, span.end);
    if (starts_with(name, "aten::"))
        return APPEND(kineto->operators, span, err);
    if (strcmp(name, "record_param_comms") == 0)
        return APPEND(kineto->calls, recorded_call(kineto, event, span), err);
    if (starts_with(name, "nccl:") || starts_with(name, "gloo:"))
        return APPEND(kineto->calls, annotated_call(kineto, event, span), err);
    return 0;
}

static enum runtime_kind runtime_kind_of(const char *name)
{
    if (strstr(name, "StreamWaitEvent"))
        return RUNTIME_STREAM_WAIT;
    if (strstr(name, "DeviceSynchronize") || strstr(name, "CtxSynchronize"))
        return RUNTIME_DEVICE_SYNC;
    if (strstr(name, "Synchronize") || (strstr(name, "Memcpy") && !strstr(name, "Async")))
        return RUNTIME_SYNC;
    return strstr(name, "GraphLaunch") ? RUNTIME_GRAPH_LAUNCH : RUNTIME_OTHER;
}

static int add_op(struct kineto *kineto, struct event *event, struct span span,
                  enum category category, struct error *err)
{
    char *name = event->values[EVENT_NAME];
    const char *stream = event->values[*event->values[EVENT_STREAM] ? EVENT_STREAM : EVENT_TID];
    struct stream_op op = {.span = span,
                           .correlation = (uint64_t)event_count(event->values[EVENT_CORRELATION]),
                           .own_call = NO_NUMBER};
    const char *bare_name = starts_with(name, "void ") ? name + strlen("void ") : name;
    char stream_name[64];

    if (category == CAT_COPY)
        op.kind = strstr(name, "DtoH") && strstr(name, "Pageable") ? OP_BLOCKING_COPY : OP_COPY;
    else if (starts_with(bare_name, "nccl") || starts_with(bare_name, "rccl") ||
             *event->values[EVENT_COLLECTIVE])
        op.kind = OP_NETWORK;
    op.span.thread = hash_text(hash_text(0, event->values[EVENT_PID]), stream);
    snprintf(stream_name, sizeof(stream_name), "stream %.40s", stream);
    op.stream_name = work_text(kineto->set->texts, stream_name);
    name[LABEL_BYTES] = '\0';
    op.label = work_text(kineto->set->texts, name);
    if (!*event->values[EVENT_COLLECTIVE])
        return APPEND(kineto->ops, op, err);
    op.own_call = kineto->kernel_calls.count;
    return APPEND(kineto->kernel_calls, recorded_call(kineto, event, span), err)
               ?: APPEND(kineto->ops, op, err);
}

/* A double would lose the fraction of a time since 1970. */
static int read_span(const struct event *event, struct span *span, struct error *err)
{
    char *end;
    long double start = strtold(event->values[EVENT_START], &end);
    long double duration = strtold(event->values[EVENT_DURATION], NULL);

    if (end == event->values[EVENT_START] || !(fabsl(start) <= TIME_MAX_US) ||
        !(fabsl(duration) <= (long double)WORK_NS_MAX / NS_PER_US))
        return error_input(err, "event '%.64s' has no ts and dur that are times in us",
                           event->values[EVENT_NAME]);
    span->start = llroundl(start * NS_PER_US);
    span->end = span->start + llroundl(fmaxl(duration, 0) * NS_PER_US);
    span->thread = hash_text(0, event->values[EVENT_TID]);
    return 0;
}

int kineto_add_event(struct kineto *kineto, struct event *event, struct error *err)
{
    enum category category = CAT_OTHER;
    struct span span;

    if (strcmp(event->values[EVENT_PHASE], "X") != 0)
        return 0;
    kineto->has_events = true;
    for (size_t i = 0; category == CAT_OTHER && i < ARRAY_SIZE(categories); i++)
        if (strcasecmp(event->values[EVENT_CATEGORY], categories[i].name) == 0)
            category = categories[i].category;
    if (category == CAT_OTHER)
        return 0;
    if (read_span(event, &span, err) < 0)
        return -EINVAL;
    if (category == CAT_HOST)
        return add_host_event(kineto, event, span, err);
    if (category != CAT_RUNTIME)
        return add_op(kineto, event, span, category, err);

    const struct runtime_call call = {span, (uint64_t)event_count(event->values[EVENT_CORRELATION]),
                                      runtime_kind_of(event->values[EVENT_NAME])};

    kineto->has_syncs |= strstr(event->values[EVENT_NAME], "Synchronize") != NULL;
    return APPEND(kineto->runtime, call, err);
}

int kineto_read(struct kineto *kineto, struct trace_set *set, struct unpacker *stream,
                struct error *err)
{
    *kineto = (struct kineto){.set = set,
                              .path = stream->path,
                              .rank = -1,
                              .world = -1,
                              .host = {TIME_NEVER, -TIME_NEVER}};
    return kineto_parse(kineto, stream->in, err);
}

void kineto_free(struct kineto *kineto)
{
    free(kineto->groups.items);
    free(kineto->listed_ranks.items);
    free(kineto->operators.items);
    free(kineto->runtime.items);
    free(kineto->calls.items);
    free(kineto->kernel_calls.items);
    free(kineto->ops.items);
}

int compare_span_starts(const void *a, const void *b)
{
    const struct span *first = a;
    const struct span *second = b;

    return COMPARE(first->start, second->start) ?: COMPARE(second->end, first->end);
}

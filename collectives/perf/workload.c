#include "collectives/perf/workload.h"

#include <string.h>

#include "collectives/algorithms/bandwidth.h"
#include "collectives/kernels/pattern.h"

#define BLOCK_ALIGN_BYTES 16

static uint32_t my_rank(const struct workload *workload)
{
    return (uint32_t)weft_rank(workload->comm);
}

static uint32_t ranks(const struct workload *workload)
{
    return (uint32_t)weft_size(workload->comm);
}

static uint32_t previous_rank(const struct workload *workload)
{
    return (my_rank(workload) + ranks(workload) - 1) % ranks(workload);
}

static size_t block_bytes(const struct workload *workload)
{
    return workload->count * dtype_size(workload->type);
}

void workload_resize(struct workload *workload, uint64_t bytes)
{
    if (collective_splits_input(workload->collective) ||
        collective_splits_output(workload->collective))
        bytes = bytes / ranks(workload) / BLOCK_ALIGN_BYTES * BLOCK_ALIGN_BYTES;
    workload->count = bytes / dtype_size(workload->type);
}

size_t workload_bytes(const struct workload *workload)
{
    return block_bytes(workload) * size_blocks(workload->collective, ranks(workload));
}

bool workload_is_checked(const struct workload *workload)
{
    return !workload->in_place || (workload->collective != COLLECTIVE_ALLTOALL &&
                                   workload->collective != COLLECTIVE_SENDRECV);
}

/* sendrecv has no form in place, so that half of its row repeats the first. */
static char *send_buffer(const struct workload *workload)
{
    if (!workload->in_place || workload->collective == COLLECTIVE_SENDRECV)
        return workload->input;
    if (workload->collective == COLLECTIVE_ALLGATHER || workload->collective == COLLECTIVE_GATHER)
        return workload->output + my_rank(workload) * block_bytes(workload);
    return workload->output;
}

static char *recv_buffer(const struct workload *workload)
{
    if (workload->in_place && (workload->collective == COLLECTIVE_REDUCESCATTER ||
                               workload->collective == COLLECTIVE_SCATTER))
        return workload->output + my_rank(workload) * block_bytes(workload);
    return workload->output;
}

int workload_start(const struct workload *workload, struct weft_request **request)
{
    struct weft_comm *comm = workload->comm;
    const char *send = send_buffer(workload);
    char *recv = recv_buffer(workload);
    size_t count = workload->count;
    int root = (int)workload->root;

    switch (workload->collective) {
    case COLLECTIVE_ALLREDUCE:
        return weft_allreduce(comm, send, recv, count, workload->type, workload->op, request);
    case COLLECTIVE_REDUCESCATTER:
        return weft_reducescatter(comm, send, recv, count, workload->type, workload->op, request);
    case COLLECTIVE_ALLGATHER:
        return weft_allgather(comm, send, recv, count, workload->type, request);
    case COLLECTIVE_BROADCAST:
        return weft_broadcast(comm, send, recv, count, workload->type, root, request);
    case COLLECTIVE_REDUCE:
        return weft_reduce(comm, send, recv, count, workload->type, workload->op, root, request);
    case COLLECTIVE_ALLTOALL:
        return weft_alltoall(comm, send, recv, count, workload->type, request);
    case COLLECTIVE_SENDRECV:
        return weft_sendrecv(comm, send, (weft_rank(comm) + 1) % weft_size(comm), recv,
                             (int)previous_rank(workload), count, workload->type, request);
    case COLLECTIVE_GATHER:
        return weft_gather(comm, send, recv, count, workload->type, root, request);
    case COLLECTIVE_SCATTER:
        return weft_scatter(comm, send, recv, count, workload->type, root, request);
    case COLLECTIVE_COUNT:
        break;
    }
    return -EINVAL;
}

void workload_fill(const struct workload *workload, uint64_t salt)
{
    const struct pattern pattern = {workload->type, workload->op, ranks(workload), salt};

    memset(workload->output, 0, workload_bytes(workload));
    pattern_fill(&pattern, my_rank(workload), send_buffer(workload), 0,
                 workload->count *
                     (collective_splits_input(workload->collective) ? ranks(workload) : 1));
}

/* Whose input one block of the output should hold. */
static uint32_t block_source(const struct workload *workload, uint32_t block)
{
    if (collective_reduces(workload->collective))
        return PATTERN_REDUCED;
    if (workload->collective == COLLECTIVE_BROADCAST || workload->collective == COLLECTIVE_SCATTER)
        return workload->root;
    return workload->collective == COLLECTIVE_SENDRECV ? previous_rank(workload) : block;
}

uint64_t workload_count_wrong(const struct workload *workload, uint64_t salt)
{
    const struct pattern pattern = {workload->type, workload->op, ranks(workload), salt};
    uint64_t first =
        collective_splits_input(workload->collective) ? my_rank(workload) * workload->count : 0;
    uint32_t blocks = collective_splits_output(workload->collective) ? ranks(workload) : 1;
    uint64_t wrong = 0;

    if ((workload->collective == COLLECTIVE_REDUCE || workload->collective == COLLECTIVE_GATHER) &&
        my_rank(workload) != workload->root)
        return 0;
    for (uint32_t block = 0; block < blocks; block++)
        wrong += pattern_count_wrong(&pattern, block_source(workload, block),
                                     recv_buffer(workload) + block * block_bytes(workload), first,
                                     workload->count);
    return wrong;
}

/* One collective at one size on this rank's buffers, with the sizes and factors of nccl-tests. */
#ifndef COLLECTIVES_PERF_TRIAL_H
#define COLLECTIVES_PERF_TRIAL_H

#include "collectives/algorithms/schedule.h"
#include "collectives/kernels/reduction.h"

struct trial {
    struct weft_comm *comm;
    enum collective collective;
    enum weft_dtype type;
    enum weft_op op;
    uint32_t root;
    size_t count; /* as passed to the library */
    bool in_place;
    char *input; /* each of these has room for trial_bytes() */
    char *output;
};

/* Sets the count to the largest whose trial_bytes() is at most @p bytes. */
void trial_resize(struct trial *trial, uint64_t bytes);

/* The larger of what a rank sends and receives. */
size_t trial_bytes(const struct trial *trial);

/* False where nccl-tests checks nothing. */
bool trial_is_checked(const struct trial *trial);

/* Returns what the library's call does. */
int trial_start(const struct trial *trial, struct weft_request **request);

void trial_fill(const struct trial *trial, uint64_t salt);
uint64_t trial_count_wrong(const struct trial *trial, uint64_t salt);

#endif

/* One rank's part of some work: its calls, their buffers, and the check of their results. */
#ifndef CONTROLLER_RANKS_RANK_WORK_H
#define CONTROLLER_RANKS_RANK_WORK_H

#include "controller/ranks/work.h"

struct rank_call {
    struct call call;
    uint32_t number; /* among the calls of its group, or of its peer and tag */
    uint32_t rank;   /* in the call's group; of a pair, the sender's */
    uint32_t ranks;
    size_t send_elements;
    size_t recv_elements;
    void *input; /* the call's send buffer */
};

struct rank_work {
    struct rank_call *parts;
    size_t part_count;
    size_t part_capacity;
    uint32_t *last_parts; /* for each node of the rank's role, the part that ends it */
    size_t buffer_bytes;
    size_t scratch_bytes; /* that the executor may take besides */
    char *buffers;
    struct call **followers; /* of all the calls */
    size_t follower_count;
};

/* Lists the calls. rank_work_free() is safe after any result. */
int rank_work_plan(const struct work *work, uint32_t host, struct rank_work *rank_work,
                   struct error *err);
void rank_work_free(struct rank_work *rank_work);

/* Gives the calls their buffers. */
int rank_work_allocate(struct rank_work *rank_work, struct error *err);

/* Writes inputs that differ with @p salt, so that an earlier result cannot pass. */
void rank_work_fill(const struct rank_work *rank_work, uint64_t salt);

/*
 * Checks every element that the calls gave this rank. Unless @p delivered is NULL, the bytes that
 * came right from each host by a send are added to it.
 */
uint64_t rank_work_count_wrong(const struct rank_work *rank_work, uint64_t salt,
                               uint64_t *delivered);

/* The memory that ranks need for their buffers and scratch space. */
struct buffer_sizes {
    double total_bytes;
    uint64_t largest_bytes; /* of any one rank */
};

/* What work may take of this machine, or of its cgroup. */
double usable_memory_bytes(void);

/* Fails, and says what would help, unless this machine has the memory for all ranks' buffers. */
int work_require_memory(const struct work *work, struct buffer_sizes *sizes, struct error *err);

/* What the flow model says of a graph; @p sizes may be NULL. After success, call price_free(). */
int graph_price(const struct fabric *fabric, const struct work_graph *graph,
                const struct collective_spec *spec, struct price *price, struct buffer_sizes *sizes,
                struct error *err);

#endif

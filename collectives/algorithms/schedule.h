/*
 * A collective as data: for each rank, a list of steps that send, receive or reduce one chunk.
 *
 * The data is a row of blocks, each cut into `pieces` chunks; chunk c is in block c / pieces.
 *
 *   collective                    blocks         block s starts on   and must end on
 *   allreduce                     1              all ranks           all, reduced
 *   reduce                        1              all ranks           the root, reduced
 *   broadcast                     1              the root            all
 *   reducescatter                 ranks          all ranks           rank s, reduced
 *   allgather                     ranks          rank s              all
 *   alltoall                      ranks * ranks  rank s / ranks      rank s % ranks
 *   sendrecv                      ranks          rank s              rank (s + 1) % ranks
 *   gather                        ranks          rank s              the root
 *   scatter                       ranks          the root            rank s
 *
 * In the last four, a block goes straight from its first rank to its last: hosts between them only
 * relay. Only an alltoall that `forwards` has ranks receive others' blocks and send them on. A
 * block that starts where it must end needs no step.
 *
 * The executor runs a rank's steps all at once and slice by slice, held back only by these rules:
 *  - The steps with one peer, lane and direction are a stream, and run in order. The kth send of a
 *    stream meets the peer's kth receive or reduce, which has the same chunk and round.
 *  - A step on a chunk waits for that rank's earlier steps on the same chunk, slice by slice,
 *    except that sends do not wait for each other.
 *  - A sender may be only a window of slices ahead of its receiver, which may be as little as one.
 *  - A rank may hold back a round until it has finished all earlier ones.
 * A step on an empty chunk is skipped, unless that is the first piece of its block.
 */
#ifndef COLLECTIVES_ALGORITHMS_SCHEDULE_H
#define COLLECTIVES_ALGORITHMS_SCHEDULE_H

#include <stdint.h>

#include "base/units.h"
#include "fabric/flow/host_costs.h"
#include "fabric/routing/routes.h"
#include "work/collective.h"

enum algo {
    ALGO_AUTO,
    ALGO_RING,
    ALGO_MULTIRING,
    ALGO_TREE,
    ALGO_BFB,
    ALGO_FOREST,
    ALGO_HIERARCHICAL,
    ALGO_NCCL, /* only ever asked for, and only where time is modelled: see nccl/nccl.h */
    /* These two are only ever results. */
    ALGO_DIRECT, /* for collective_is_direct(), whatever was asked */
    ALGO_FILE,
};

const char *algo_name(enum algo algo);
parse_fn parse_algo;          /* enum algo, from ALGO_AUTO to ALGO_HIERARCHICAL */
parse_fn parse_modelled_algo; /* those, and ALGO_NCCL */

enum step_kind {
    STEP_SEND,
    STEP_RECEIVE, /* replaces the chunk */
    STEP_REDUCE,  /* combines with the chunk */
};

struct step {
    enum step_kind kind;
    uint32_t peer; /* a rank of the schedule */
    uint32_t lane; /* below ROUTE_LANES: see struct route_key */
    uint32_t chunk;
    uint32_t round; /* never falls along a rank's steps */
};

struct overheads;

/* Read-only once made, and shared by all the ranks of a simulation. */
struct schedule {
    enum collective collective;
    enum algo algo; /* never ALGO_AUTO */
    uint32_t ranks;
    const uint32_t *hosts; /* each rank's */
    uint32_t root;
    uint32_t pieces;
    bool forwards;
    const struct overheads *overheads; /* NULL for Weft's own */

    /* A generator: a long schedule is never held whole. Both take constant time. */
    uint32_t (*step_count)(const struct schedule *schedule, uint32_t rank);
    struct step (*step)(const struct schedule *schedule, uint32_t rank, uint32_t index);
    const void *plan;              /* what the generator reads */
    void (*free_plan)(void *plan); /* NULL if the plan is borrowed */
};

static inline void schedule_free_plan(const struct schedule *schedule)
{
    if (schedule->free_plan)
        schedule->free_plan((void *)schedule->plan);
}

uint32_t collective_blocks(enum collective collective, uint32_t ranks);

static inline uint64_t schedule_chunks(const struct schedule *schedule)
{
    return (uint64_t)collective_blocks(schedule->collective, schedule->ranks) * schedule->pieces;
}

/* A rank opens its next round, whole, while it has fewer steps than this open. */
static inline uint32_t look_ahead_steps(uint32_t widest_round)
{
    return 64 + 2 * widest_round;
}

/* A block this small is all in its first piece: a frame costs more than these few elements. */
#define UNCUT_ELEMENTS_MAX 4U

/* How many of a block's pieces have steps: the first, and any others that are not empty. */
static inline uint32_t pieces_used(uint64_t block_elements, uint32_t pieces)
{
    return block_elements <= UNCUT_ELEMENTS_MAX ? 1 : (uint32_t)MIN(block_elements, pieces);
}

/* The elements of a block that one piece covers. The first pieces take what does not divide. */
struct piece_range {
    uint64_t first;
    uint64_t count;
};

static inline struct piece_range piece_range(uint64_t block_elements, uint32_t pieces,
                                             uint32_t piece)
{
    if (block_elements <= UNCUT_ELEMENTS_MAX)
        return piece ? (struct piece_range){block_elements, 0}
                     : (struct piece_range){0, block_elements};

    uint64_t each = block_elements / pieces;
    uint64_t spare = block_elements % pieces;

    return (struct piece_range){piece * each + MIN(piece, spare), each + (piece < spare)};
}

#endif

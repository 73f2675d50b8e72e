#include "collectives/algorithms/ring.h"

/* What a rank has on its way in one pass. */
#define PASS_RANK_BYTES (256U << 10)
/* Each rank keeps a little state for every chunk. */
#define PASS_CHUNKS_MAX (1U << 13)

uint32_t ring_schedule_rings(const struct schedule *schedule)
{
    const struct ring_set *rings = schedule->plan;

    return schedule->algo == ALGO_RING ? 1 : rings->count;
}

uint32_t ring_passes(uint32_t ranks, uint64_t bytes)
{
    uint32_t passes = 1;

    while (bytes / passes / ranks > PASS_RANK_BYTES && passes * ranks < PASS_CHUNKS_MAX)
        passes *= 2;
    return passes;
}

uint32_t ring_schedule_passes(const struct schedule *schedule)
{
    if (schedule->collective != COLLECTIVE_ALLREDUCE)
        return 1;
    return schedule->pieces / (ring_schedule_rings(schedule) * schedule->ranks);
}

/* A step of the rank at @p place: a send to the next rank, or the other kinds from the last. */
static struct step ring_step(const struct ring_set *rings, uint32_t ring, uint32_t place,
                             enum step_kind kind, uint32_t chunk, uint32_t round)
{
    if (kind == STEP_SEND)
        return (struct step){kind, rings_stop(rings, ring, place + 1).rank,
                             rings_stop(rings, ring, place).lane, chunk, round};

    struct ring_stop before = rings_stop(rings, ring, place + rings->length - 1);

    return (struct step){kind, before.rank, before.lane, chunk, round};
}

static uint32_t circling_step_count(const struct schedule *schedule, uint32_t rank)
{
    uint32_t laps = schedule->collective == COLLECTIVE_ALLREDUCE ? 2 : 1;

    (void)rank;
    return ring_schedule_passes(schedule) * laps * (schedule->ranks - 1) *
           ring_schedule_rings(schedule) * 2;
}

/*
 * In each round every rank passes one chunk along each ring. A chunk is reduced on a lap that ends
 * at its owner, and copied on a lap that starts there.
 */
static struct step circling_step(const struct schedule *schedule, uint32_t rank, uint32_t index)
{
    const struct ring_set *rings = schedule->plan;
    uint32_t ranks = schedule->ranks;
    uint32_t count = ring_schedule_rings(schedule);
    bool arrives = index % 2;
    uint32_t ring = index / 2 % count;
    uint32_t round = index / 2 / count;
    uint32_t pass = round / (2 * (ranks - 1));
    uint32_t turn =
        round % (2 * (ranks - 1)) + (schedule->collective == COLLECTIVE_ALLGATHER ? ranks - 1 : 0);
    uint32_t place = rings->places[ring * ranks + rank];
    uint32_t owner = rings_stop(rings, ring, place + 2 * ranks - 1 - turn - arrives).rank;
    enum step_kind arrival = turn < ranks - 1 ? STEP_REDUCE : STEP_RECEIVE;

    return ring_step(rings, ring, place, arrives ? arrival : STEP_SEND,
                     (pass * ranks + owner) * count + ring, round);
}

/* A broadcast is a chain that starts at the root, and a reduce is one that ends there. */
static uint32_t chain_link(const struct schedule *schedule, uint32_t ring, uint32_t rank)
{
    const struct ring_set *rings = schedule->plan;
    const uint32_t *places = rings->places + (size_t)ring * schedule->ranks;
    uint32_t head = places[schedule->root] + (schedule->collective == COLLECTIVE_REDUCE);

    return (places[rank] + schedule->ranks - head) % schedule->ranks;
}

static uint32_t link_steps(const struct schedule *schedule, uint32_t link)
{
    return (link > 0 ? 1U : 0U) + (link < schedule->ranks - 1 ? 1U : 0U);
}

static uint32_t chain_step_count(const struct schedule *schedule, uint32_t rank)
{
    uint32_t count = 0;

    for (uint32_t ring = 0; ring < schedule->pieces; ring++)
        count += link_steps(schedule, chain_link(schedule, ring, rank));
    return count;
}

static struct step chain_step(const struct schedule *schedule, uint32_t rank, uint32_t index)
{
    const struct ring_set *rings = schedule->plan;
    enum step_kind arrival = schedule->collective == COLLECTIVE_REDUCE ? STEP_REDUCE : STEP_RECEIVE;
    uint32_t ring = 0;
    uint32_t link = chain_link(schedule, ring, rank);

    while (index >= link_steps(schedule, link)) {
        index -= link_steps(schedule, link);
        link = chain_link(schedule, ++ring, rank);
    }
    return ring_step(rings, ring, rings->places[ring * schedule->ranks + rank],
                     index == 0 && link > 0 ? arrival : STEP_SEND, ring, 0);
}

void ring_schedule(struct schedule *schedule, const struct ring_set *rings)
{
    bool is_chain = collective_has_root(schedule->collective);

    uint32_t passes = MAX(schedule->pieces, 1);

    schedule->plan = rings;
    schedule->pieces = ring_schedule_rings(schedule);
    if (schedule->collective == COLLECTIVE_ALLREDUCE)
        schedule->pieces *= schedule->ranks * passes;
    schedule->step_count = is_chain ? chain_step_count : circling_step_count;
    schedule->step = is_chain ? chain_step : circling_step;
}

/*
 * Grows a path, always to the rank with the fewest ways on. At a dead end it turns the path's tail
 * round to get a new end (Posa's rotation) or, where one-way circuits forbid that, backs off.
 */
#include "fabric/ring_search.h"

#define UNVISITED UINT32_MAX
#define STEPS_PER_MOVE 16  /* against one step for each rank that a rotation shifts */
#define BACK_OFF_ONE_IN 64 /* rotations alone can circle among a few ends for ever */

static uint32_t first_circuit(const struct ring_search *search, uint32_t rank)
{
    return search->group->fabric->first_out[search->group->hosts[rank]];
}

static uint32_t end_circuit(const struct ring_search *search, uint32_t rank)
{
    return search->group->fabric->first_out[search->group->hosts[rank] + 1];
}

/* The rank at the end of a free circuit, or NO_RANK. */
static uint32_t target(const struct ring_search *search, uint32_t circuit)
{
    const struct group *group = search->group;

    return search->taken[circuit] ? NO_RANK
                                  : group->rank_of[group->fabric->circuits[circuit].to.node];
}

static bool joined(const struct ring_search *search, uint32_t from, uint32_t to)
{
    for (uint32_t i = first_circuit(search, from); i < end_circuit(search, from); i++)
        if (target(search, i) == to)
            return true;
    return false;
}

static bool is_open(const struct ring_search *search, uint32_t rank)
{
    return rank != NO_RANK && search->places[rank] == UNVISITED;
}

static void visit(struct ring_search *search, uint32_t rank, uint32_t place)
{
    search->order[place] = rank;
    search->places[rank] = place;
}

static void start_at(struct ring_search *search, uint32_t first)
{
    for (uint32_t rank = 0; rank < search->group->ranks; rank++)
        search->places[rank] = UNVISITED;
    visit(search, first, 0);
}

/* Rules out most hopeless searches at once, and learns whether paths can be turned round. */
static bool is_connected(struct ring_search *search, bool *two_way)
{
    uint32_t reached = 1;

    *two_way = true;
    start_at(search, 0);
    for (uint32_t at = 0; at < reached; at++) {
        uint32_t rank = search->order[at];
        uint32_t ways = 0;

        for (uint32_t i = first_circuit(search, rank); i < end_circuit(search, rank); i++) {
            uint32_t next = target(search, i);

            if (next == NO_RANK)
                continue;
            ways++;
            *two_way = *two_way && joined(search, next, rank);
            if (is_open(search, next))
                visit(search, next, reached++);
        }
        if (!ways)
            return false;
    }
    return reached == search->group->ranks;
}

static uint32_t best_next(struct ring_search *search, uint32_t rank)
{
    uint32_t best = NO_RANK;
    uint64_t least = UINT64_MAX;

    for (uint32_t i = first_circuit(search, rank); i < end_circuit(search, rank); i++) {
        uint32_t next = target(search, i);
        uint64_t ways = 0;

        if (!is_open(search, next))
            continue;
        for (uint32_t j = first_circuit(search, next); j < end_circuit(search, next); j++)
            ways += is_open(search, target(search, j));
        search->steps_left -= end_circuit(search, next) - first_circuit(search, next);

        uint64_t cost = ways << 32 | random_below(&search->random, UINT32_MAX);

        if (cost < least) {
            least = cost;
            best = next;
        }
    }
    return best;
}

static void reverse(struct ring_search *search, uint32_t low, uint32_t high)
{
    search->steps_left -= high - low;
    for (; low < high; low++, high--) {
        uint32_t rank = search->order[low];

        visit(search, search->order[high], low);
        visit(search, rank, high);
    }
}

static void rotate(struct ring_search *search, uint32_t length)
{
    uint32_t last = search->order[length - 1];
    uint32_t first = first_circuit(search, last);
    uint32_t pivot =
        target(search, first + random_below(&search->random, end_circuit(search, last) - first));

    if (pivot != NO_RANK && pivot != last)
        reverse(search, search->places[pivot] + 1, length - 1);
}

/* Mostly by a little and sometimes by a lot. Returns the new length. */
static uint32_t back_off(struct ring_search *search, uint32_t length, bool two_way)
{
    uint32_t drop = 1;

    if (two_way)
        reverse(search, 0, length - 1);
    while (drop < length && random_below(&search->random, 2))
        drop += 1 + random_below(&search->random, 2 * drop);
    for (; drop > 0 && length > 1; drop--)
        search->places[search->order[--length]] = UNVISITED;
    return length;
}

bool ring_search_run(struct ring_search *search)
{
    uint32_t ranks = search->group->ranks;
    uint32_t length = 1;
    bool two_way;

    if (!is_connected(search, &two_way))
        return false;
    start_at(search, random_below(&search->random, ranks));
    for (; search->steps_left > 0; search->steps_left -= STEPS_PER_MOVE) {
        uint32_t last = search->order[length - 1];
        uint32_t next = best_next(search, last);

        if (next != NO_RANK)
            visit(search, next, length++);
        else if (length == ranks && joined(search, last, search->order[0]))
            return true;
        else if (two_way && random_below(&search->random, MAX(BACK_OFF_ONE_IN, ranks)))
            rotate(search, length);
        else
            length = back_off(search, length, two_way);
    }
    return false;
}

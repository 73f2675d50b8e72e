/*
 * Tori and hypercubes. Each dimension starts as many short loops, one through every host. Where two
 * such sets cross in a square, they can trade its sides, which joins loops and changes no link.
 * Trading goes on until each set is one ring through all hosts.
 */
#include <stdlib.h>

#include "base/array.h"
#include "topologies/generators/specs.h"

#define DIMENSIONS_MAX 14
_Static_assert(HOSTS_MAX < 2 << DIMENSIONS_MAX, "every side may be 2");
/* Bounds the search, in hosts visited. */
#define TRADE_BUDGET UINT64_C(200000000)
#define TRADE_TRIES_PER_HOST 200

/* Loops that take in every host once. */
struct cover {
    uint32_t neighbours[HOSTS_MAX][2]; /* the next host, and the one before */
    uint32_t loop_of[HOSTS_MAX];
    uint32_t loop_count;
};

struct torus {
    uint32_t hosts;
    struct cover covers[DIMENSIONS_MAX];
    uint32_t cover_count;
};

static uint32_t step_along(uint32_t host, uint32_t spacing, uint32_t side, uint32_t steps)
{
    uint32_t place = host / spacing % side;

    return host - place * spacing + (place + steps) % side * spacing;
}

/* Lists the loop through @p start, and returns its length. It leaves the loop pointing one way. */
static uint32_t walk(struct cover *cover, uint32_t start, uint32_t *order)
{
    uint32_t length = 0;
    uint32_t host = start;

    do {
        uint32_t *next = cover->neighbours[cover->neighbours[host][0]];

        if (next[1] != host) {
            next[0] = next[1];
            next[1] = host;
        }
        order[length++] = host;
        host = cover->neighbours[host][0];
    } while (host != start);
    return length;
}

/* Names each loop after its lowest host. */
static void label_loops(struct cover *cover, uint32_t hosts)
{
    uint32_t order[HOSTS_MAX];

    cover->loop_count = 0;
    for (uint32_t host = 0; host < hosts; host++)
        cover->loop_of[host] = hosts;
    for (uint32_t host = 0; host < hosts; host++) {
        if (cover->loop_of[host] != hosts)
            continue;
        for (uint32_t left = walk(cover, host, order); left > 0; left--)
            cover->loop_of[order[left - 1]] = host;
        cover->loop_count++;
    }
}

static bool are_neighbours(const struct cover *cover, uint32_t a, uint32_t b)
{
    return cover->neighbours[a][0] == b || cover->neighbours[a][1] == b;
}

static void replace_neighbour(struct cover *cover, uint32_t host, uint32_t old, uint32_t new)
{
    for (size_t side = 0; side < 2; side++)
        if (cover->neighbours[host][side] == old)
            cover->neighbours[host][side] = new;
}

/* A dimension of side 2 with no partner is lone links, which can trade but never join. */
static bool is_lone_links(const struct cover *cover)
{
    return cover->neighbours[0][0] == cover->neighbours[0][1];
}

static bool is_finished(const struct cover *cover)
{
    return cover->loop_count == 1 || is_lone_links(cover);
}

/* Gives up the links a-b and c-d, and takes a-c and b-d. */
static void take_other_sides(struct cover *cover, uint32_t hosts, const uint32_t corners[4])
{
    for (uint32_t i = 0; i < 4; i++)
        replace_neighbour(cover, corners[i], corners[i ^ 1], corners[i ^ 2]);
    label_loops(cover, hosts);
}

/* How such a trade changes the number of loops. */
static int loops_gained(const struct cover *cover, uint32_t a, uint32_t b, uint32_t c, uint32_t d)
{
    if (is_lone_links(cover))
        return 0;
    if (cover->loop_of[a] != cover->loop_of[c])
        return -1;
    return (cover->neighbours[a][0] == b) != (cover->neighbours[c][0] == d);
}

/* Trades a random square's sides, unless that makes more loops. */
static bool try_trade(struct torus *torus, struct random *random)
{
    struct cover *first = &torus->covers[random_below(random, torus->cover_count)];
    struct cover *second = &torus->covers[random_below(random, torus->cover_count)];
    uint32_t a = random_below(random, torus->hosts);
    uint32_t b = first->neighbours[a][random_below(random, 2)];
    uint32_t c = second->neighbours[a][random_below(random, 2)];
    uint32_t d = second->neighbours[b][random_below(random, 2)];

    if (first == second || (is_finished(first) && is_finished(second)) ||
        !are_neighbours(first, c, d) ||
        loops_gained(first, a, b, c, d) + loops_gained(second, a, c, b, d) > 0)
        return false;
    take_other_sides(first, torus->hosts, (const uint32_t[]){a, b, c, d});
    take_other_sides(second, torus->hosts, (const uint32_t[]){a, c, b, d});
    return true;
}

static void join_loops(struct torus *torus)
{
    struct random random = {RANDOM_DEFAULT_SEED};
    uint64_t tries = (uint64_t)TRADE_TRIES_PER_HOST * torus->hosts * torus->cover_count;
    uint64_t trades = TRADE_BUDGET / torus->hosts;

    for (; tries > 0 && trades > 0; tries--)
        trades -= try_trade(torus, &random);
}

/* Adds a dimension's loops. Two dimensions of side 2 make loops of 4: @p paired is the first. */
static void add_cover(struct torus *torus, uint32_t spacing, uint32_t side, uint32_t paired)
{
    struct cover *cover = &torus->covers[torus->cover_count++];

    for (uint32_t host = 0; host < torus->hosts; host++) {
        cover->neighbours[host][0] = step_along(host, spacing, side, 1);
        cover->neighbours[host][1] =
            paired ? step_along(host, paired, 2, 1) : step_along(host, spacing, side, side - 1);
    }
    label_loops(cover, torus->hosts);
}

static uint32_t shortest_side(const struct spec *spec)
{
    uint32_t shortest = HOSTS_MAX;

    for (uint32_t i = 0; i < spec->number_count; i++)
        shortest = MIN(shortest, spec->numbers[i]);
    return shortest;
}

static bool can_twist(const struct spec *spec)
{
    uint32_t shortest = shortest_side(spec);
    uint32_t shorts = 0;
    uint32_t longs = 0;

    for (uint32_t i = 0; i < spec->number_count; i++) {
        shorts += spec->numbers[i] == shortest;
        longs += spec->numbers[i] == 2 * shortest;
    }
    return shortest > 1 && longs && shorts + longs == spec->number_count;
}

/* Half-way round every side that is longer than @p shortest. */
static uint32_t twisted(const struct spec *spec, uint32_t host, uint32_t shortest)
{
    uint32_t spacing = 1;

    for (uint32_t i = spec->number_count; i > 0; spacing *= spec->numbers[--i])
        if (spec->numbers[i - 1] > shortest)
            host = step_along(host, spacing, spec->numbers[i - 1], shortest);
    return host;
}

/* Adds the loops of a short side, whose links are twisted where they wrap round. */
static void add_twisted_cover(struct torus *torus, const struct spec *spec, uint32_t spacing,
                              uint32_t side)
{
    struct cover *cover = &torus->covers[torus->cover_count++];

    for (uint32_t host = 0; host < torus->hosts; host++) {
        uint32_t next = step_along(host, spacing, side, 1);

        if (next < host)
            next = twisted(spec, next, side);
        cover->neighbours[host][0] = next;
        cover->neighbours[next][1] = host;
    }
    label_loops(cover, torus->hosts);
}

static void wire_cover(struct wiring *wiring, struct cover *cover)
{
    uint32_t order[HOSTS_MAX];

    for (uint32_t host = 0; host < wiring->hosts; host++)
        if (cover->loop_of[host] == host)
            wiring_add_loop(wiring, order, walk(cover, host, order), cover->loop_count == 1);
}

int wire_torus(struct spec *spec, struct wiring *wiring, struct error *err)
{
    if (spec->options.twist && !can_twist(spec))
        return error_input(err, "a twist needs sides of k and 2k, with k above 1, as in 4x4x8");

    struct torus *torus = ARRAY_NEW(struct torus, 1);
    uint32_t spacing = 1;
    uint32_t unpaired = 0;

    if (!torus)
        return error_no_memory(err);
    torus->hosts = spec->hosts;
    for (uint32_t i = spec->number_count; i > 0; i--) {
        uint32_t side = spec->numbers[i - 1];

        if (spec->options.twist && side == shortest_side(spec)) {
            add_twisted_cover(torus, spec, spacing, side);
        } else if (side == 2 && !wiring->one_way) {
            if (unpaired)
                add_cover(torus, spacing, side, unpaired);
            unpaired = unpaired ? 0 : spacing;
        } else if (side > 1) {
            add_cover(torus, spacing, side, 0);
        }
        spacing *= side;
    }
    if (unpaired)
        add_cover(torus, unpaired, 2, 0);
    /* A trade may turn part of a loop round, which one-way circuits cannot follow. */
    if (!wiring->one_way)
        join_loops(torus);
    for (uint32_t i = 0; i < torus->cover_count; i++)
        wire_cover(wiring, &torus->covers[i]);
    free(torus);
    return wiring_repeat(wiring, spec->options.settings.degree, err);
}

int wire_hypercube(struct spec *spec, struct wiring *wiring, struct error *err)
{
    if (spec->hosts & (spec->hosts - 1))
        return error_input(err, "a hypercube's hosts are a power of two, not %u", spec->hosts);
    for (uint32_t size = 1; size < spec->hosts; size *= 2)
        spec->numbers[spec->number_count++] = 2;
    wiring->one_way = spec->options.twist = false;
    return wire_torus(spec, wiring, err);
}

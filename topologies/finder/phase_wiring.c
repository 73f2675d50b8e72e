#include "topologies/finder/phase_wiring.h"

#include <math.h>

#include "base/random.h"
#include "topologies/finder/congestion.h"
#include "topologies/finder/finder.h"

/* Counted in steps, not time, so that every run finds the same. A try takes hosts x circuits. */
#define SEARCH_STEPS (UINT64_C(1) << 25)
#define TRIES_PER_LINK 64
/* A byte with no way counts as this many on the busiest circuit. */
#define UNJOINED_WEIGHT 8

static void link_leftovers(struct wiring *wiring, uint32_t degree)
{
    for (uint32_t stride = 1; stride < wiring->hosts; stride++)
        for (uint32_t host = 0, other = stride; other < wiring->hosts; host++, other++)
            while (MAX(wiring->ports_used[host], wiring->ports_used[other]) < degree &&
                   !wiring->out_of_memory)
                wiring_add_link(wiring, host, other);
}

static double score(struct congestion *congestion)
{
    double norm = congestion_measure(congestion);

    return norm + UNJOINED_WEIGHT * congestion->unjoined_bytes;
}

/* A random link's end at @p host, or NULL. */
static uint32_t *end_at(const struct wiring *wiring, uint32_t host, struct random *random,
                        bool is_far)
{
    size_t start = random_below(random, (uint32_t)wiring->loop_count);

    for (size_t i = 0; i < wiring->loop_count; i++) {
        uint32_t *ends = wiring->loops[(start + i) % wiring->loop_count].hosts;

        if (ends[0] == host || ends[1] == host)
            return &ends[(ends[1] == host) != is_far];
    }
    return NULL;
}

static bool has_self_link(const struct wiring *wiring)
{
    for (size_t i = 0; i < wiring->loop_count; i++)
        if (wiring->loops[i].hosts[0] == wiring->loops[i].hosts[1])
            return true;
    return false;
}

/* Each try gives one more link to a pair that sends, at the cost of one link of each of the two. */
static void improve(struct congestion *congestion, const struct traffic *pairs,
                    struct random random)
{
    const struct wiring *wiring = congestion->wiring;
    uint64_t tries = MIN(SEARCH_STEPS / wiring->hosts / (2 * wiring->loop_count),
                         TRIES_PER_LINK * wiring->loop_count);
    double best = score(congestion);

    for (; tries > 0; tries--) {
        struct traffic_pair pair = pairs->pairs[random_below(&random, (uint32_t)pairs->pair_count)];
        uint32_t *far = end_at(wiring, pair.from, &random, true);
        uint32_t *near = end_at(wiring, pair.to, &random, false);

        if (!far || !near || *far == *near)
            continue;
        SWAP(*far, *near);

        double tried = has_self_link(wiring) ? INFINITY : score(congestion);

        if (tried <= best)
            best = tried;
        else
            SWAP(*far, *near);
    }
}

bool phase_wire(const struct traffic *pairs, uint32_t degree, uint64_t seed, struct wiring *wiring)
{
    struct congestion congestion = {0};

    finder_link_pairs(&(struct finder_request){pairs, degree, RULE_PAPER}, wiring);
    link_leftovers(wiring, degree);

    bool has_memory = !wiring->out_of_memory && congestion_init(&congestion, wiring, degree, pairs);

    if (has_memory && pairs->pair_count && wiring->loop_count)
        improve(&congestion, pairs, (struct random){seed});
    congestion_free(&congestion);
    return has_memory;
}

bool phase_load(const struct traffic *pairs, uint32_t degree, const struct wiring *wiring,
                struct phase_load *load)
{
    struct congestion congestion;
    bool has_memory = congestion_init(&congestion, wiring, degree, pairs);

    *load = (struct phase_load){0};
    if (has_memory) {
        congestion_measure(&congestion);
        load->unjoined_bytes = congestion.unjoined_bytes;
        for (uint32_t slot = 0; slot < wiring->hosts * degree; slot++)
            load->busiest_bytes = fmax(load->busiest_bytes, congestion.bytes[slot]);
    }
    congestion_free(&congestion);
    return has_memory;
}

/*
 * The trees take turns to adopt one rank, breadth first. A tree takes a circuit that is still free
 * if it can, else one that the other tree has, and relays only when no circuit leads anywhere new.
 */
#include "collectives/algorithms/tree_growth.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/random.h"

struct sapling {
    uint32_t *parents;
    uint32_t *members; /* in the order that they joined */
    uint32_t size;
    uint8_t *vacancies;
    bool *joined;
    /* Members before these have nothing left to adopt over a free circuit, or over any. */
    uint32_t next_free;
    uint32_t next_shared;
};

struct growth {
    const struct group *group;
    struct random random;
    bool *taken; /* for each circuit */
    struct sapling trees[TREE_COUNT];
};

static void adopt(struct sapling *tree, uint32_t parent, uint32_t child)
{
    if (parent != NO_RANK)
        tree->vacancies[parent]--;
    tree->parents[child] = parent;
    tree->vacancies[child] = TREE_CHILDREN;
    tree->joined[child] = true;
    tree->members[tree->size++] = child;
}

static bool adopt_neighbour(struct growth *growth, struct sapling *tree, uint32_t parent,
                            bool may_share)
{
    const struct group *group = growth->group;
    const uint32_t *first = &group->fabric->first_out[group->hosts[parent]];
    uint32_t choices = 0;
    uint32_t chosen = NO_CIRCUIT;

    for (uint32_t i = first[0]; i < first[1] && tree->vacancies[parent]; i++) {
        uint32_t child = group->rank_of[group->fabric->circuits[i].to.node];

        if (child != NO_RANK && !tree->joined[child] && (may_share || !growth->taken[i]) &&
            random_below(&growth->random, ++choices) == 0)
            chosen = i;
    }
    if (chosen == NO_CIRCUIT)
        return false;

    uint32_t back = fabric_reverse(group->fabric, chosen);

    growth->taken[chosen] = true;
    if (back != NO_CIRCUIT)
        growth->taken[back] = true;
    adopt(tree, parent, group->rank_of[group->fabric->circuits[chosen].to.node]);
    return true;
}

/* Hangs the first rank that is left on the nearest member with room. There is always a leaf. */
static void adopt_distant(const struct group *group, struct sapling *tree)
{
    uint32_t child = 0;
    uint32_t nearest = NO_RANK;
    uint32_t least = HOPS_UNREACHABLE;

    while (tree->joined[child])
        child++;
    for (uint32_t at = 0; at < tree->size; at++) {
        uint32_t member = tree->members[at];
        uint32_t hops = routes_hops(group->routes, group->hosts[member], group->hosts[child]);

        if (tree->vacancies[member] && hops < least) {
            least = hops;
            nearest = member;
        }
    }
    adopt(tree, nearest, child);
}

static void grow_one(struct growth *growth, struct sapling *tree)
{
    for (; tree->next_free < tree->size; tree->next_free++)
        if (adopt_neighbour(growth, tree, tree->members[tree->next_free], false))
            return;
    for (; tree->next_shared < tree->size; tree->next_shared++)
        if (adopt_neighbour(growth, tree, tree->members[tree->next_shared], true))
            return;
    adopt_distant(growth->group, tree);
}

int trees_grow(const struct group *group, uint64_t seed, uint32_t *parents)
{
    uint32_t ranks = group->ranks;
    struct growth growth = {group, {seed}, ARRAY_NEW(bool, group->fabric->circuit_count)};
    bool ready = growth.taken != NULL;

    for (uint32_t i = 0; i < TREE_COUNT; i++) {
        struct sapling *tree = &growth.trees[i];

        tree->parents = parents + (size_t)i * ranks;
        tree->members = ARRAY_NEW(uint32_t, ranks);
        tree->vacancies = ARRAY_NEW(uint8_t, ranks);
        tree->joined = ARRAY_NEW(bool, ranks);
        ready = ready && tree->members && tree->vacancies && tree->joined;
        if (ready)
            adopt(tree, NO_RANK, random_below(&growth.random, ranks));
    }
    for (uint32_t size = 1; ready && size < ranks; size++)
        for (uint32_t i = 0; i < TREE_COUNT; i++)
            grow_one(&growth, &growth.trees[i]);
    for (uint32_t i = 0; i < TREE_COUNT; i++) {
        free(growth.trees[i].members);
        free(growth.trees[i].vacancies);
        free(growth.trees[i].joined);
    }
    free(growth.taken);
    return ready ? 0 : -ENOMEM;
}

/* Growing two binary trees along a fabric's circuits. */
#ifndef COLLECTIVES_ALGORITHMS_TREE_GROWTH_H
#define COLLECTIVES_ALGORITHMS_TREE_GROWTH_H

#include "collectives/algorithms/tree_layout.h"

/* Fills parents[tree * ranks + rank]. Each seed gives another pair. Returns 0 or -ENOMEM. */
int trees_grow(const struct group *group, uint64_t seed, uint32_t *parents);

#endif

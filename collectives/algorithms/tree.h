/* `tree`: two binary trees that carry half of the data each. */
#ifndef COLLECTIVES_ALGORITHMS_TREE_H
#define COLLECTIVES_ALGORITHMS_TREE_H

#include "collectives/algorithms/schedule.h"
#include "collectives/algorithms/tree_layout.h"

/* Gives a schedule its pieces and steps. Borrows @p pair. */
void tree_schedule(struct schedule *schedule, const struct tree_pair *pair);

#endif

/* `ring` and `multiring`: each ring carries an equal share of the data. */
#ifndef COLLECTIVES_ALGORITHMS_RING_H
#define COLLECTIVES_ALGORITHMS_RING_H

#include "collectives/algorithms/schedule.h"
#include "fabric/rings.h"

/* Gives a schedule its pieces and steps. `ring` takes the first ring only. Borrows @p rings. */
void ring_schedule(struct schedule *schedule, const struct ring_set *rings);

/* How many of its plan's rings such a schedule uses. */
uint32_t ring_schedule_rings(const struct schedule *schedule);

#endif

/* A rank's calls for an iteration's graph (fabric/iteration.h). */
#ifndef CONTROLLER_ENGINES_SHARE_GRAPH_H
#define CONTROLLER_ENGINES_SHARE_GRAPH_H

#include "controller/engines/share.h"

/*
 * Makes the calls wait for each other as their activities do. The parts are in the order of their
 * activities, and must not move afterwards. False when there is no memory.
 */
bool share_link_calls(struct share *share, const struct iteration *iteration);

#endif

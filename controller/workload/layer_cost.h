/* What a model's layers cost under one strategy. docs/planning.md gives the formulas. */
#ifndef CONTROLLER_WORKLOAD_LAYER_COST_H
#define CONTROLLER_WORKLOAD_LAYER_COST_H

#include "controller/workload/draft.h"

/* Fills in the draft's byte times, layers, embedding and head. */
void draft_cost_layers(struct draft *draft);

#endif

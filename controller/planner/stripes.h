/* Cutting a stage's swapped tensors over the stages that have room for them. */
#ifndef CONTROLLER_PLANNER_STRIPES_H
#define CONTROLLER_PLANNER_STRIPES_H

#include "controller/planner/mapping.h"

struct lender {
    uint32_t stage;
    struct place_link link;
    double spare_bytes; /* for each of the borrower's micro-batches */
};

/* The fastest links first, and of equal ones the lender with most to spare. */
struct lenders {
    struct lender list[STAGE_LENDERS_MAX];
    uint32_t count;
};

struct stripes {
    struct loan loans[STAGE_LENDERS_MAX];
    uint32_t count;
    double ns; /* one way; INFINITY if there is too little room */
};

/* Reads the other stages' settled peaks. */
struct lenders stripes_find_lenders(const struct costed_strategy *costed, uint32_t borrower);

/* Pieces follow the links' rates, as far as the lenders have room. */
struct stripes stripes_cut(const struct costed_strategy *costed, const struct lenders *lenders,
                           double bytes);

#endif

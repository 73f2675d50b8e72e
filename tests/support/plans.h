/* Helpers for the planner's tests. */
#ifndef TESTS_SUPPORT_PLANS_H
#define TESTS_SUPPORT_PLANS_H

#include "controller/planner/pricing.h"

/* A job of eight pipeline stages. */
#define GPT2_XL_OPTIONS     \
    ((struct plan_options){ \
        .dp = 1, .pp = 8, .tp = 1, .micro_batch_size = 2, .micro_batches = 32, .seq = 1024})

/* Its model and device live until the test ends. */
struct plan_request make_request(const char *model, uint32_t hosts, struct plan_options options);

/* These assert success. The caller frees the plan. */
struct plan searched_plan(const struct plan_request *request);
double priced_ns(const struct work_graph *work, const struct fabric *fabric);

/* Of every purpose if that is PURPOSE_COUNT. */
uint64_t bytes_sent(const struct work_graph *work, uint32_t from, uint32_t to,
                    enum purpose purpose);

/* Of rank 0. */
uint64_t input_bytes(const struct work_graph *work, enum collective collective,
                     enum purpose purpose);

#endif

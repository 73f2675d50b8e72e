#include "controller/planner/stripes.h"

#include <math.h>

static bool is_better(const struct lender *first, const struct lender *second)
{
    return first->link.rate != second->link.rate ? first->link.rate > second->link.rate
                                                 : first->spare_bytes > second->spare_bytes;
}

struct lenders stripes_find_lenders(const struct costed_strategy *costed, uint32_t borrower)
{
    const struct stage *stages = costed->stages;
    struct lenders lenders = {0};

    for (uint32_t i = 0; i < costed->strategy.pp; i++) {
        double spare = floor((costed->planner->capacity - (double)stages[i].peak_bytes) /
                             stages[borrower].in_flight);

        /* A stage that had to save memory has only scraps left. */
        if (i == borrower || spare < 1 ||
            (double)stages[i].peak_bytes_before > costed->planner->capacity)
            continue;

        struct lender lender = {i, mapping_link(costed, stages[borrower].place, stages[i].place),
                                spare};
        uint32_t at = lenders.count;

        if (lender.link.rate == 0)
            continue;
        for (; at > 0 && is_better(&lender, &lenders.list[at - 1]); at--)
            if (at < STAGE_LENDERS_MAX)
                lenders.list[at] = lenders.list[at - 1];
        if (at < STAGE_LENDERS_MAX)
            lenders.list[at] = lender;
        lenders.count = MIN(lenders.count + 1, STAGE_LENDERS_MAX);
    }
    return lenders;
}

/* Those that add rate, and any more that the bytes need. 0 if all of them are too few. */
static uint32_t count_needed(const struct costed_strategy *costed, const struct lenders *lenders,
                             double bytes)
{
    uint32_t count = 0;

    for (; count < lenders->count; count++) {
        bool adds_rate = lenders->list[0].link.is_local ? lenders->list[count].link.is_local
                                                        : count < costed->planner->spare_ports;

        if (bytes <= 0 && !adds_rate)
            break;
        bytes -= lenders->list[count].spare_bytes;
    }
    return bytes <= 0 ? count : 0;
}

/* The time in which the links carry the bytes, if each stops when its lender is full. */
static double filling_ns(const struct lender *list, uint32_t count, double bytes)
{
    double ns = 0;

    for (uint32_t turn = 0; turn < count; turn++) {
        double left = bytes;
        double rate = 0;

        for (uint32_t i = 0; i < count; i++) {
            if (list[i].link.rate * ns >= list[i].spare_bytes)
                left -= list[i].spare_bytes;
            else
                rate += list[i].link.rate;
        }
        if (rate > 0)
            ns = left / rate;
    }
    return ns;
}

struct stripes stripes_cut(const struct costed_strategy *costed, const struct lenders *lenders,
                           double bytes)
{
    const struct planner *planner = costed->planner;
    const struct lender *list = lenders->list;
    uint32_t count = bytes > 0 ? count_needed(costed, lenders, bytes) : 0;
    struct stripes stripes = {.ns =
                                  count || bytes <= 0 ? filling_ns(list, count, bytes) : INFINITY};
    double pieces[STAGE_LENDERS_MAX];
    double left = bytes;
    double local = 0;

    for (uint32_t i = 0; i < count; i++) {
        pieces[i] = fmin(fmin(floor(list[i].link.rate * stripes.ns), list[i].spare_bytes), left);
        left -= pieces[i];
    }
    for (uint32_t i = 0; i < count; i++) {
        double rounding = fmin(left, list[i].spare_bytes - pieces[i]);

        left -= rounding;
        pieces[i] += rounding;
        local += list[i].link.is_local ? pieces[i] : 0;
        if (pieces[i] > 0)
            stripes.loans[stripes.count++] = (struct loan){list[i].stage, (uint64_t)pieces[i]};
    }
    stripes.ns = fmax(stripes.ns, local / bytes_per_ns((double)planner->device->link_bps));
    stripes.ns = fmax(stripes.ns, (bytes - local) * costed->stage_gpus / planner->host_rate);
    return stripes;
}

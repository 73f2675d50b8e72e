#include "controller/engines/replay_time.h"

#include "controller/ranks/rank_work.h"

int replay_time(const struct fabric *fabric, const struct traffic *traffic, double *ns,
                struct error *err)
{
    const struct collective_spec spec = {COLLECTIVE_ALLREDUCE, ALGO_AUTO, WEFT_FLOAT, WEFT_SUM};
    struct price price;
    struct work_graph *made = traffic->work ? NULL : work_from_traffic(traffic);
    int rc = made ? work_graph_finish(made, err) : traffic->work ? 0 : error_no_memory(err);

    if (rc == 0)
        rc = graph_price(fabric, made ?: traffic->work, &spec, &price, NULL, err);
    work_graph_free(made);
    if (rc == 0) {
        *ns = price.time_ns;
        price_free(&price);
    }
    return rc;
}

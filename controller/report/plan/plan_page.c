/* A plan as controller/report/page/plan.js reads it. */
#include "base/system/interrupt.h"
#include "controller/report/json.h"
#include "controller/report/page_parts.h"
#include "controller/report/plan/plan_result.h"
#include "fabric/graph/wire.h"

static json_t *loads_json(const struct fabric *fabric, const struct price *price)
{
    json_t *loads = json_array();

    for (uint32_t i = 0; i < fabric->circuit_count; i++) {
        double bytes = (double)price->circuit_bytes[i];

        json_array_append_new(
            loads, page_load(bytes - (double)price->circuit_frames[i] * ETHERNET_OVERHEAD_BYTES,
                             circuit_utilisation(&fabric->circuits[i], bytes, price->time_ns)));
    }
    return loads;
}

/* From the same pricing that gave the plan its time. */
static int add_loads(json_t *object, const struct plan *plan, struct error *err)
{
    struct plan_detail detail;
    int rc = plan_detail_find(&detail, plan, plan->fabric, err);

    if (rc == 0)
        json_object_set_new(object, "loads", loads_json(plan->fabric, &detail.loads));
    plan_detail_free(&detail);
    return rc;
}

static int add_fabric(struct report_files *files, const struct plan_result *result,
                      const struct compared_fabric *compared, struct error *err)
{
    const struct plan *plan = &compared->plan;
    json_t *object =
        page_fabric(*compared->spec      ? compared->spec
                    : compared->is_given ? compared->name
                                         : "the found fabric",
                    plan->fabric, compared->cost_usd, json_object_get(files->page, "fabrics"));
    int rc = report_files_append(files, "fabrics", object, err);

    if (rc < 0)
        return rc;
    json_object_update_new(object, plan_outcome_json(result, compared));
    json_object_del(object, "fabric");
    return plan->fits && plan->fabric->circuit_count <= PAGE_CIRCUITS_MAX
               ? add_loads(object, plan, err)
               : 0;
}

int plan_write_page(const struct plan_result *result, struct report_files *files, struct error *err)
{
    json_t *page = files->page;
    json_t *stages;
    int rc = 0;

    if (json_object_update_new(page, plan_job_json(result)) < 0 ||
        json_object_set_new(page, "traffic",
                            page_traffic(result->detail.of_hosts ?: result->fabrics[0].plan.work)) <
            0)
        return error_no_memory(err);
    stages = json_object_get(page, "stages");
    for (size_t i = 0; i < json_array_size(stages); i++)
        json_object_del(json_array_get(stages, i), "memory");
    for (size_t i = 0; i < result->fabric_count && rc == 0; i++)
        rc = add_fabric(files, result, &result->fabrics[i], err);
    return rc < 0 ? rc : report_files_write(files, interrupt_check(err), err);
}

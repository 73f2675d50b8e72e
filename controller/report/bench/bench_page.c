/* A bench result as page/bench.js reads it. */
#include "controller/report/bench/bench_result.h"

#include <math.h>

#include "controller/report/calendar.h"
#include "controller/report/json.h"
#include "controller/report/page_parts.h"
#include "controller/report/streams.h"

static double number_or_nan(const json_t *object, const char *key)
{
    return json_is_number(json_object_get(object, key)) ? report_number_at(object, key) : NAN;
}

static json_t *list_loads(const json_t *circuits, uint32_t iterations)
{
    json_t *loads = json_array();
    json_t *circuit;
    size_t i;

    json_array_foreach (circuits, i, circuit)
        json_array_append_new(loads, page_load(number_or_nan(circuit, "bytes") / iterations,
                                               number_or_nan(circuit, "utilisation")));
    return loads;
}

json_t *bench_result_for_page(const struct bench_result *result, size_t fabric_index,
                              size_t result_count, bool with_loads)
{
    uint32_t iterations = result->engine->options.iterations;
    bool has_loads = with_loads && !result->error &&
                     result->work->context->fabric->circuit_count <= PAGE_CIRCUITS_MAX;
    json_t *object = bench_result_json(result, has_loads);
    double fastest_ns = NAN;
    double slowest_ns = NAN;

    for (uint32_t i = 0; !result->error && i < iterations; i++) {
        fastest_ns = fmin(fastest_ns, result->measurement->times_ns[i]);
        slowest_ns = fmax(slowest_ns, result->measurement->times_ns[i]);
    }
    json_object_update_new(object, json_pack("{s:I, s:I, s:o, s:o}", "fabric_index",
                                             (json_int_t)fabric_index, "asked_bytes",
                                             (json_int_t)result->work->spec.bytes, "fastest_us",
                                             report_number(fastest_ns / NS_PER_US), "slowest_us",
                                             report_number(slowest_ns / NS_PER_US)));
    if (has_loads)
        json_object_set_new(object, "loads",
                            list_loads(json_object_get(object, "circuits"), iterations));
    if (result->work->context->graph && !result->error)
        json_object_set_new(object, "streams",
                            page_streams(result->work->graph, result->measurement->calls,
                                         slowest_ns, result_count));
    if (has_loads && result->measurement->light.listed)
        json_object_set_new(object, "light",
                            page_light(result->work->context->fabric, &result->measurement->light,
                                       result->measurement->times_ns[iterations - 1]));
    json_object_del(object, "circuits");
    json_object_del(object, "pairs");
    json_object_del(object, "times_us");
    return object;
}

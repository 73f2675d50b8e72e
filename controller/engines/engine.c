#include "controller/engines/engine.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"

void measurement_restart(struct measurement *measurement, uint32_t circuit_count)
{
    measurement->frames = measurement->retransmits = measurement->nic_drops = 0;
    measurement->rank_drops = (struct endpoint_counters){0};
    memset(measurement->drops, 0, sizeof(measurement->drops));
    memset(measurement->circuits, 0, circuit_count * sizeof(*measurement->circuits));
    call_log_restart(measurement->calls);
}

void measurement_add_counters(struct measurement *measurement, struct endpoint_counters counters)
{
    measurement->has_rank_drops = true;
    measurement->retransmits += counters.retransmits;
    measurement->rank_drops.dropped_duplicate += counters.dropped_duplicate;
    measurement->rank_drops.dropped_foreign += counters.dropped_foreign;
    measurement->rank_drops.dropped_relay_full += counters.dropped_relay_full;
}

void measurement_note_delivered(const struct measurement *measurement, const struct work *work,
                                uint32_t host, const uint64_t *by_sender)
{
    for (size_t i = 0; measurement->delivered && i < work->pair_count; i++)
        if (work->pairs[i].to == host)
            measurement->delivered[i] = by_sender[work->pairs[i].from];
}

void measurement_free(struct measurement *measurement)
{
    free(measurement->times_ns);
    free(measurement->circuits);
    free(measurement->delivered);
    light_log_free(&measurement->light);
}

int engine_patch(struct engine *engine, const struct fabric *fabric, struct repatch *repatch,
                 struct error *err)
{
    if (engine->ops->is_measured) {
        engine->ops->stop_ranks(engine);
        engine->options.progress("patching");
        engine->panel.placement = &engine->options.placement;
    }
    /* Undilated, so that a slow panel takes no longer than it would in a lab. */
    engine->panel.dilation = 1;
    return panel_driver_apply(&engine->panel, fabric, repatch, err);
}

int measurement_reserve(struct measurement *measurement, const struct engine_options *options,
                        const struct fabric *fabric, size_t pair_count, struct error *err)
{
    measurement->times_ns = ARRAY_NEW(double, options->iterations);
    measurement->circuits = ARRAY_NEW(struct circuit_use, fabric->circuit_count);
    measurement->delivered = ARRAY_NEW(uint64_t, pair_count);
    return measurement->times_ns && measurement->circuits && measurement->delivered
               ? 0
               : error_no_memory(err);
}

int engine_measure(struct engine *engine, const struct work *work, struct measurement *measurement,
                   struct error *err)
{
    int rc = measurement_reserve(measurement, &engine->options, work->context->fabric,
                                 work->pair_count, err);

    return rc < 0 ? rc : engine->ops->measure(engine, work, measurement, err);
}

int engine_time(struct engine *engine, struct work_context *context,
                const struct collective_spec *spec, struct measurement *measurement,
                struct error *err)
{
    struct work work;
    int rc = work_prepare(context, spec, &work, err);

    if (rc == 0)
        rc = engine_measure(engine, &work, measurement, err);
    work_free(&work);
    return rc;
}

void engine_close(struct engine *engine)
{
    if (engine->ops->is_measured)
        engine->ops->stop_ranks(engine);
    panel_driver_close(&engine->panel);
    free(engine->state);
    engine->state = NULL;
}

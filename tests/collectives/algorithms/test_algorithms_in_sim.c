/* What the algorithms and the model achieve, judged by the sim engine. */
#include <stdlib.h>

#include "base/array.h"
#include "controller/engines/sim/sim.h"
#include "tests/support/support.h"

#define KIB UINT64_C(1024)
#define MIB (KIB * KIB)

struct times {
    double sim_ns;
    double model_ns;
    double bound_ns;
    double busiest_circuit_ns; /* for its payload and headers */
};

static struct times time_work(const struct work *work)
{
    const struct fabric *fabric = work->context->fabric;
    struct times times = {0};
    struct measurement measurement = {&times.sim_ns,
                                      ARRAY_NEW(struct circuit_use, fabric->circuit_count)};
    struct price price;
    struct error err;

    assert_ok(sim_measure(&(struct engine_options){.iterations = 1}, work, &(struct sim_faults){0},
                          &measurement, &err),
              err);
    assert_ok(work_bound(work, &times.bound_ns, &err), err);
    assert_ok(work_price(work, &price, &err), err);
    times.model_ns = price.time_ns;
    for (uint32_t i = 0; i < fabric->circuit_count; i++)
        times.busiest_circuit_ns =
            MAX(times.busiest_circuit_ns,
                8e9 * (double)measurement.circuits[i].bytes / (double)fabric->circuits[i].rate_bps);
    price_free(&price);
    free(measurement.circuits);
    return times;
}

static struct times allreduce(const char *spec, enum algo algo, uint64_t bytes)
{
    struct fabric *fabric = load_fabric(spec);
    struct work_context context = {fabric};
    struct collective_spec collective_spec = {COLLECTIVE_ALLREDUCE, algo, WEFT_FLOAT, WEFT_SUM,
                                              bytes};
    struct work work;
    struct error err;

    assert_ok(work_context_open(&context, &err), err);
    assert_ok(work_prepare(&context, &collective_spec, &work, &err), err);

    struct times times = time_work(&work);

    work_free(&work);
    work_context_close(&context);
    fabric_free(fabric);
    return times;
}

Test(algorithms_in_sim, the_model_is_within_5_percent)
{
    const char *const specs[] = {"ring:8", "topoopt:12", "fattree:16"};

    for (size_t i = 0; i < ARRAY_SIZE(specs); i++) {
        for (enum algo algo = ALGO_RING; algo <= ALGO_BFB; algo++) {
            struct times times = allreduce(specs[i], algo, 16 * MIB);

            cr_assert_float_eq(times.model_ns / times.sim_ns, 1, 0.05, "%s on %s: %f, not %f",
                               algo_name(algo), specs[i], times.model_ns, times.sim_ns);
        }
    }
}

Test(algorithms_in_sim, bfb_is_twice_as_fast_as_multiring_at_1k)
{
    cr_assert_geq(allreduce("topoopt:12", ALGO_MULTIRING, KIB).sim_ns,
                  2 * allreduce("topoopt:12", ALGO_BFB, KIB).sim_ns);
}

Test(algorithms_in_sim, bfb_keeps_its_circuits_busy_at_64m)
{
    struct times topoopt = allreduce("topoopt:12", ALGO_BFB, 64 * MIB);
    struct times torus = allreduce("torus:4x4", ALGO_BFB, 64 * MIB);
    struct times expander = allreduce("expander:32", ALGO_BFB, 64 * MIB);

    cr_assert_geq(topoopt.bound_ns / topoopt.sim_ns, 0.9);
    cr_assert_geq(torus.bound_ns / torus.sim_ns, 0.85);
    cr_assert_geq(expander.busiest_circuit_ns / expander.sim_ns, 0.9, "%f",
                  expander.busiest_circuit_ns / expander.sim_ns);
}

Test(algorithms_in_sim, auto_is_within_5_percent_of_the_best)
{
    for (uint64_t bytes = 8; bytes <= 16 * MIB; bytes *= 8) {
        double chosen = allreduce("topoopt:12", ALGO_AUTO, bytes).sim_ns;

        for (enum algo algo = ALGO_RING; algo <= ALGO_BFB; algo++)
            cr_assert_leq(chosen, 1.05 * allreduce("topoopt:12", algo, bytes).sim_ns);
    }
}

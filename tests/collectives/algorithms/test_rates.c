/* Routes and algorithms weigh rates: a slow link costs no more than no link would. */
#include "fabric/graph/builder.h"
#include "tests/support/simulate.h"
#include "tests/support/support.h"

#define MIB (UINT64_C(1) << 20)
#define SLOW_BPS UINT64_C(10000000000)

static struct collective_spec spec_of(enum collective collective, enum algo algo, uint64_t bytes)
{
    return (struct collective_spec){collective, algo, WEFT_FLOAT, WEFT_SUM, bytes};
}

/* Frees the fabric. */
static double model_ns(struct fabric *fabric, struct collective_spec spec)
{
    struct work_context context = {fabric};
    struct work work;
    struct price price;
    struct error err;

    assert_ok(work_context_open(&context, &err), err);
    assert_ok(work_prepare(&context, &spec, &work, &err), err);
    assert_ok(work_price(&work, &price, &err), err);

    double time_ns = price.time_ns;

    price_free(&price);
    work_free(&work);
    work_context_close(&context);
    fabric_free(fabric);
    return time_ns;
}

/* Frees the fabric. */
static double sim_ns(struct fabric *fabric, struct collective_spec spec)
{
    struct sim_outcome outcome = simulate(&(struct sim_case){fabric, spec});

    assert_ok(outcome.status, outcome.error);
    fabric_free(fabric);
    return outcome.time_ns;
}

/* A spec's circuits, with its first link at another rate or, with 0, left out. */
static struct fabric *with_first_link(const char *spec, uint64_t rate_bps)
{
    struct fabric *whole = load_fabric(spec);
    struct fabric_builder builder;
    struct fabric *fabric;
    struct error err;

    builder_start(&builder, spec, whole->hosts, 0, &whole->settings);
    for (uint32_t i = 0; i < whole->circuit_count; i++) {
        const struct circuit *circuit = &whole->circuits[i];
        bool is_first = i == 0 || i == fabric_reverse(whole, 0);

        if (!is_first || rate_bps)
            builder_add(&builder, (struct link_request){circuit->from, circuit->to, false,
                                                        is_first ? rate_bps : 0, LATENCY_UNSET});
    }
    for (uint32_t i = 0; i < whole->ring_count; i++)
        builder_ring(&builder, whole->rings[i].hosts, whole->rings[i].length);
    assert_ok(builder_finish(&builder, &fabric, &err), err);
    fabric_free(whole);
    return fabric;
}

Test(rates, a_slow_switch_beside_a_ring_slows_no_alltoall)
{
    const char *links = "";
    struct collective_spec spec = spec_of(COLLECTIVE_ALLTOALL, ALGO_AUTO, 14 * MIB);

    for (uint32_t host = 0; host < 7; host++)
        links = format_text("%s  - h%u -- h%u\n  - {link: h%u -- s0, rate: 10G}\n", links, host,
                            (host + 1) % 7, host);

    const char *path =
        scratch_file("both.yaml", format_text("weft: 1\nhosts: 7\nswitches: 1\nlinks:\n%s", links));

    cr_assert_leq(model_ns(load_fabric(path), spec), model_ns(load_fabric("ring:7"), spec));
    cr_assert_leq(sim_ns(load_fabric(path), spec), sim_ns(load_fabric("ring:7"), spec));
}

Test(rates, a_slow_link_is_no_worse_than_none)
{
    const char *const fabric = "circulant:10:1,3";
    const struct collective_spec specs[] = {
        spec_of(COLLECTIVE_SENDRECV, ALGO_AUTO, 16 * MIB),
        spec_of(COLLECTIVE_ALLREDUCE, ALGO_BFB, 16 * MIB),
        spec_of(COLLECTIVE_ALLREDUCE, ALGO_MULTIRING, 16 * MIB),
        spec_of(COLLECTIVE_ALLREDUCE, ALGO_AUTO, 16 * MIB),
    };

    for (size_t i = 0; i < ARRAY_SIZE(specs); i++) {
        cr_expect_leq(model_ns(with_first_link(fabric, SLOW_BPS), specs[i]),
                      1.01 * model_ns(with_first_link(fabric, 0), specs[i]), "case %zu", i);
        cr_expect_leq(sim_ns(with_first_link(fabric, SLOW_BPS), specs[i]),
                      1.03 * sim_ns(with_first_link(fabric, 0), specs[i]), "case %zu", i);
    }
}

Test(rates, one_slow_link_among_1024_hosts_costs_under_a_quarter)
{
    struct collective_spec spec = spec_of(COLLECTIVE_ALLREDUCE, ALGO_AUTO, 1024 * MIB);
    double slow_ns = model_ns(with_first_link("topoopt:1024", SLOW_BPS), spec);

    cr_assert_leq(slow_ns, model_ns(with_first_link("topoopt:1024", 0), spec));
    cr_assert_leq(slow_ns, 1.25 * model_ns(load_fabric("topoopt:1024"), spec));
}

Test(rates, a_second_port_nearly_halves_a_broadcast)
{
    struct collective_spec spec = spec_of(COLLECTIVE_BROADCAST, ALGO_AUTO, 16 * MIB);

    cr_assert_leq(sim_ns(load_fabric("fattree:16@degree=2"), spec),
                  0.6 * sim_ns(load_fabric("fattree:16"), spec));
}

/* The second is the first on which bfb has more transfers than `auto` prices unasked. */
Test(rates, auto_has_no_step_where_a_candidate_grows_costly)
{
    struct collective_spec spec = spec_of(COLLECTIVE_ALLREDUCE, ALGO_AUTO, MIB);

    cr_assert_float_eq(model_ns(load_fabric("topoopt:363"), spec) /
                           model_ns(load_fabric("topoopt:362"), spec),
                       1, 0.06);
}

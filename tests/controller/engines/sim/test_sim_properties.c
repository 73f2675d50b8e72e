/* Whatever the fabric, the work and the faults: exact data, no deadlock, never under the bound. */
#include <stdlib.h>

#include "base/random.h"
#include "collectives/algorithms/bandwidth.h"
#include "fabric/graph/builder.h"
#include "tests/support/simulate.h"
#include "tests/support/support.h"

#define RANDOM_CASES 400
#define CHANGING_CASES 150
#define PICK(random, choices) ((choices)[random_below(random, ARRAY_SIZE(choices))])

static void assert_sound(const struct sim_case *wanted, const char *name)
{
    struct sim_outcome outcome = simulate(wanted);

    name = format_text("%s: %s %s %s %s of %llu bytes", name, algo_name(wanted->spec.algo),
                       collective_name(wanted->spec.collective), dtype_name(wanted->spec.type),
                       op_name(wanted->spec.op), (unsigned long long)wanted->spec.bytes);
    cr_assert_eq(outcome.status, 0, "%s: %s", name, outcome.error.text);
    cr_assert_eq(outcome.wrong, 0, "%s", name);
    cr_assert_geq(outcome.time_ns, outcome.bound_ns, "%s: %f ns, under %f", name, outcome.time_ns,
                  outcome.bound_ns);
}

/* A one-way cycle in a random order keeps it connected. The rest is anything, switches too. */
static struct fabric *random_graph(struct random *random)
{
    static const uint64_t rates[] = {0, 0, 1000000000, 400000000000, RATE_UNLIMITED};
    static const int64_t latencies[] = {LATENCY_UNSET, LATENCY_UNSET, 0, 30000};
    static const uint32_t mtus[] = {576, 1500, 9000};
    uint32_t hosts = 2 + random_below(random, 10);
    uint32_t nodes = hosts + random_below(random, 3);
    struct fabric_settings settings = FABRIC_SETTINGS_UNSET;
    struct fabric_builder builder;
    struct fabric *fabric;
    struct error err;
    uint32_t order[16];

    settings.mtu = PICK(random, mtus);
    settings.ecmp = random_below(random, 2) ? ECMP_BY_FLOW : ECMP_BY_FRAME;
    /* Lossless switches in a cycle can deadlock, as real ones do. */
    settings.buffer_bytes = 256 << 10;
    builder_start(&builder, "a random graph", hosts, nodes - hosts, &settings);
    for (uint32_t i = 0; i < nodes; i++)
        order[i] = i;
    random_shuffle(random, order, nodes);
    for (uint32_t i = 0, links = nodes + random_below(random, 2 * nodes); i < links; i++) {
        uint32_t step = i < nodes ? 1 : 1 + random_below(random, nodes - 1);
        struct link_request link = {{order[i % nodes], PORT_ANY},
                                    {order[(i + step) % nodes], PORT_ANY}};

        link.duplex = random_below(random, 2);
        link.rate_bps = PICK(random, rates);
        link.latency_ns = PICK(random, latencies);
        builder_add(&builder, link);
    }
    assert_ok(builder_finish(&builder, &fabric, &err), err);
    return fabric;
}

static struct fabric *random_fabric(struct random *random)
{
    static const char *const specs[] = {
        "ring:1",
        "ring:2",
        "ring:7@one-way=true",
        "ring:6@degree=4",
        "topoopt:12",
        "torus:3x4",
        "hypercube:8",
        "complete:5",
        "expander:14",
        "switch:6@degree=2",
        "fattree:16",
        "topoopt:9@one-way=true",
        "fattree:16@ecmp=frame",
        "switch:9@buffer=32K",
    };

    return random_below(random, 2) ? load_fabric(PICK(random, specs)) : random_graph(random);
}

static struct sim_faults random_faults(struct random *random, const struct fabric *fabric)
{
    static const double rank_works[] = {0, 0, 0.01, 0.1};
    struct sim_faults faults = {.seed = random_next(random), .reorder_ns = 20000};

    faults.loss = PICK(random, rank_works);
    faults.duplication = PICK(random, rank_works);
    faults.reordering = PICK(random, rank_works);
    if (fabric->circuit_count && random_below(random, 3) == 0) {
        faults.dark_circuit = random_below(random, fabric->circuit_count);
        faults.dark_from = random_below(random, 20000);
        faults.dark_until = faults.dark_from + 1 + random_below(random, 2000000);
    }
    if (random_below(random, 3) == 0) {
        faults.slow_host = random_below(random, fabric->hosts);
        faults.pause_chance = 0.05;
        faults.pause_ns = 1 + random_below(random, 500000);
    }
    return faults;
}

static struct fabric *random_changing_fabric(struct random *random)
{
    static const char *const kinds[] = {"rotor", "opera", "ocs"};
    static const char *const relays[] = {"on", "off", "shortest"};
    static const char *const darks[] = {"0s", "1us", "20us"};
    static const char *const more[] = {"", ",one-way", ",mtu=1500", ",gpus-per-host=2",
                                       ",rate=10G"};
    const char *spec = format_text("%s:%u", PICK(random, kinds), 2 + random_below(random, 6));

    spec = format_text("%s@degree=%u", spec, 1 + random_below(random, 4));
    spec = format_text("%s,relay=%s", spec, PICK(random, relays));
    spec = format_text("%s,switch-time=%s", spec, PICK(random, darks));
    return load_fabric(format_text("%s%s", spec, PICK(random, more)));
}

Test(sim_properties, random_fabrics_sizes_and_faults)
{
    for (uint64_t seed = 0; seed < RANDOM_CASES + CHANGING_CASES; seed++) {
        struct random random = {seed};
        struct fabric *fabric =
            seed < RANDOM_CASES ? random_fabric(&random) : random_changing_fabric(&random);
        struct sim_case wanted = {fabric, .check = true};

        wanted.spec.collective = random_below(&random, COLLECTIVE_COUNT);
        wanted.spec.algo = random_below(&random, ALGO_BFB + 1);
        wanted.spec.type = random_below(&random, DTYPE_COUNT);
        wanted.spec.op = random_below(&random, OP_COUNT);
        wanted.spec.bytes = random_below(&random, 16U << random_below(&random, 17));
        wanted.warmup = random_below(&random, 2);
        wanted.faults = random_faults(&random, fabric);
        if (random_below(&random, 4) == 0)
            wanted.costs = (struct host_costs){3000, 40000000000};
        assert_sound(&wanted, format_text("seed %u, %s", (unsigned)seed, fabric->origin));
        fabric_free(fabric);
    }
}

Test(sim_properties, one_way_rings_where_every_host_relays_at_full_load)
{
    for (uint32_t hosts = 3; hosts <= 12; hosts += 3) {
        struct fabric *fabric = load_fabric(format_text("ring:%u@one-way=true,mtu=1500", hosts));
        struct sim_case wanted = {
            fabric, {COLLECTIVE_ALLTOALL, ALGO_AUTO, WEFT_INT32, WEFT_SUM, 2 << 20}, .check = true};

        assert_sound(&wanted, fabric->origin);
        wanted.faults = (struct sim_faults){hosts, .loss = 0.01};
        assert_sound(&wanted, fabric->origin);
        fabric_free(fabric);
    }
}

Test(sim_properties, every_collective_and_algorithm_from_1_to_17_ranks)
{
    for (uint32_t ranks = 1; ranks <= 17; ranks++) {
        const uint64_t counts[] = {0, 1, ranks - 1, 251, ranks % 4 == 1 ? 4999 : 13};
        struct fabric *fabric = load_fabric(format_text("topoopt:%u", ranks));
        struct sim_case wanted = {fabric, .check = true};
        struct collective_spec *spec = &wanted.spec;
        uint32_t turn = ranks;

        for (spec->collective = 0; spec->collective < COLLECTIVE_COUNT; spec->collective++) {
            for (spec->algo = 0; spec->algo <= ALGO_BFB; spec->algo++) {
                for (size_t i = 0; i < ARRAY_SIZE(counts); i++, turn++) {
                    spec->type = turn % DTYPE_COUNT;
                    spec->op = turn / 11 % OP_COUNT;
                    spec->bytes =
                        counts[i] * dtype_size(spec->type) * size_blocks(spec->collective, ranks);
                    assert_sound(&wanted, fabric->origin);
                }
            }
        }
        fabric_free(fabric);
    }
}

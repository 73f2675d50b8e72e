#include "fabric/graph/fabric_file.h"
#include "fabric/routing/routes.h"
#include "tests/support/support.h"
#include "topologies/load.h"
#include "topologies/metrics.h"

static uint32_t whole_rings(const struct fabric *fabric)
{
    uint32_t count = 0;

    for (uint32_t i = 0; i < fabric->ring_count; i++)
        count += fabric->rings[i].length == fabric->hosts;
    return count;
}

/* Every step of every ring has a circuit to itself. */
static void assert_rings_are_wired(const struct fabric *fabric)
{
    bool *taken = calloc(fabric->circuit_count + 1, sizeof(*taken));

    for (uint32_t r = 0; r < fabric->ring_count && !fabric->switches; r++) {
        const struct ring *ring = &fabric->rings[r];

        for (uint32_t i = 0; i < ring->length; i++) {
            uint32_t at = fabric->first_out[ring->hosts[i]];
            uint32_t end = fabric->first_out[ring->hosts[i] + 1];
            uint32_t next = ring->hosts[(i + 1) % ring->length];

            while (at < end && (taken[at] || fabric->circuits[at].to.node != next))
                at++;
            if (at == end)
                cr_assert_fail("%s: ring %u lacks step %u", fabric->origin, r, i);
            taken[at] = true;
        }
    }
    free(taken);
}

static void assert_reads_back(const struct fabric *fabric)
{
    struct error err;
    struct fabric *again;
    char *text = fabric_file_text(fabric);

    assert_ok(fabric_file_parse("f", text, strlen(text), &FABRIC_SETTINGS_UNSET, &again, &err),
              err);
    cr_assert_eq(fabric_digest(again), fabric_digest(fabric), "%s", fabric->origin);
    cr_assert_eq(again->stride_count, fabric->stride_count);
    fabric_free(again);
    free(text);
}

static struct fabric *load_sound(const char *text)
{
    struct fabric *fabric = load_fabric(text);
    struct error err;

    assert_ok(fabric_require_connected(fabric, &err), err);
    assert_rings_are_wired(fabric);
    assert_reads_back(fabric);
    return fabric;
}

Test(specs, shapes)
{
    static const struct {
        const char *text;
        uint32_t hosts, switches, degree, circuits, rings;
    } cases[] = {
        {"ring:1", 1, 0, 2, 0, 0},
        {"ring:2", 2, 0, 2, 4, 2},
        {"ring:8", 8, 0, 2, 16, 1},
        {"ring:8@one-way", 8, 0, 1, 8, 1},
        {"ring:12@degree=4", 12, 0, 4, 48, 2},
        {"circulant:16:1,5", 16, 0, 4, 64, 2},
        {"circulant:16:1,8", 16, 0, 3, 48, 1},
        {"circulant:12:2,3", 12, 0, 4, 48, 0},
        {"topoopt:12", 12, 0, 4, 48, 2},
        {"topoopt:12@one-way", 12, 0, 4, 48, 4},
        {"topoopt:12@degree=3", 12, 0, 3, 36, 1},
        {"torus:4x4", 16, 0, 4, 64, 2},
        {"torus:3x5", 15, 0, 4, 60, 2},
        {"torus:8x8", 64, 0, 4, 256, 2},
        {"torus:4x4x4", 64, 0, 6, 384, 3},
        {"torus:4x4@one-way", 16, 0, 2, 32, 0},
        {"torus:1x5", 5, 0, 2, 10, 1},
        {"torus:2x4", 8, 0, 3, 24, 1},
        {"torus:4x4x8@twist", 128, 0, 6, 768, 3},
        {"torus:2x4@twist", 8, 0, 4, 32, 2},
        {"rails:32@degree=8", 32, 12, 8, 1024, 8},
        {"rails:32@degree=8,oversubscribe=2", 32, 11, 8, 768, 8},
        {"rails:4", 4, 1, 1, 8, 1},
        {"rail-only:32@degree=8", 32, 8, 8, 512, 8},
        {"hypercube:2", 2, 0, 1, 2, 1},
        {"hypercube:8", 8, 0, 3, 24, 1},
        {"hypercube:16", 16, 0, 4, 64, 2},
        {"hypercube:128", 128, 0, 7, 896, 3},
        {"hypercube:256", 256, 0, 8, 2048, 4},
        {"complete:8", 8, 0, 7, 56, 3},
        {"complete:9", 9, 0, 8, 72, 4},
        {"expander:64", 64, 0, 4, 256, 2},
        {"expander:64@degree=3", 64, 0, 3, 192, 1},
        {"switch:8", 8, 1, 1, 16, 1},
        {"switch:8@degree=4", 8, 1, 4, 64, 4},
        {"fattree:12", 12, 16, 1, 72, 1},
        {"fattree:16", 16, 20, 1, 96, 1},
        {"fattree:16@oversubscribe=2", 16, 14, 1, 64, 1},
        {"fattree:128", 128, 80, 1, 768, 1},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct fabric *fabric = load_sound(cases[i].text);

        cr_expect_eq(fabric->hosts, cases[i].hosts, "%s", cases[i].text);
        cr_expect_eq(fabric->switches, cases[i].switches, "%s", cases[i].text);
        cr_expect_eq(fabric->settings.degree, cases[i].degree, "%s", cases[i].text);
        cr_expect_eq(fabric->circuit_count, cases[i].circuits, "%s", cases[i].text);
        cr_expect_eq(whole_rings(fabric), cases[i].rings, "%s: %u rings", cases[i].text,
                     whole_rings(fabric));
        fabric_free(fabric);
    }
}

Test(specs, every_small_size_is_connected_and_reads_back)
{
    static const char *const names[] = {"ring", "topoopt", "expander", "switch", "fattree"};
    static const char *const options[] = {"", "@one-way", "@degree=6", "@degree=3,one-way"};

    for (uint32_t hosts = 1; hosts <= 20; hosts++)
        for (size_t n = 0; n < ARRAY_SIZE(names); n++)
            for (size_t o = 0; o < ARRAY_SIZE(options); o++)
                fabric_free(load_sound(format_text("%s:%u%s", names[n], hosts, options[o])));
}

Test(specs, complete_links_every_pair_once)
{
    for (uint32_t hosts = 1; hosts <= 17; hosts++) {
        struct fabric *fabric = load_sound(format_text("complete:%u", hosts));
        struct routes *routes = routes_create(fabric);

        cr_assert_eq(fabric->circuit_count, hosts * (hosts - 1));
        for (uint32_t pair = 0; pair < hosts * hosts; pair++)
            cr_assert_leq(routes_hops(routes, pair / hosts, pair % hosts), 1, "%u hosts", hosts);
        routes_free(routes);
        fabric_free(fabric);
    }
}

Test(specs, hypercube_hops_count_differing_bits)
{
    struct fabric *fabric = load_fabric("hypercube:32");
    struct routes *routes = routes_create(fabric);

    for (uint32_t pair = 0; pair < 32 * 32; pair++)
        cr_assert_eq(routes_hops(routes, pair / 32, pair % 32),
                     (uint32_t)__builtin_popcount(pair / 32 ^ pair % 32));
    routes_free(routes);
    fabric_free(fabric);
}

Test(specs, a_torus_may_have_as_many_sides_as_the_hosts_allow)
{
    struct fabric *fabric = load_fabric("torus:2x2x2x2x2x2x2x2x2x2x2x2x2x2@one-way");

    cr_assert_eq(fabric->hosts, HOSTS_MAX);
    cr_assert_eq(fabric->circuit_count, 14 * HOSTS_MAX);
    for (uint32_t i = 0; i < fabric->circuit_count; i++)
        cr_assert_eq(
            __builtin_popcount(fabric->circuits[i].from.node ^ fabric->circuits[i].to.node), 1);
    fabric_free(fabric);
}

Test(specs, bad_ones_name_the_cause)
{
    static const char *const cases[][2] = {
        {"ring:0", "ring:0: '0' is not a whole number from 1 to 16384"},
        {"ring", "write it like ring:8"},
        {"rnig:8", "neither a file nor a spec"},
        {"ring:8@degree=3", "a degree of 3 cannot be built"},
        {"topoopt:8@degree=1", "a degree of 1 cannot be built"},
        {"ring:8@rate=25", "has no unit"},
        {"ring:8@speed=1G", "unknown key 'speed'"},
        {"ring:8@rate", "write rate=RATE"},
        {"circulant:8", "write it like circulant:16:1,5"},
        {"circulant:8:1,8", "stride 8 is not below"},
        {"hypercube:12", "power of two"},
        {"torus:200x100", "limit of 16384"},
        {"complete:300", "limit of 256"},
        {"missing.yaml", "missing.yaml: No such file"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct fabric *fabric;
        struct error err;

        cr_assert_eq(fabric_load(cases[i][0], &FABRIC_OPTIONS_DEFAULT, &fabric, &err), -EINVAL,
                     "%s", cases[i][0]);
        assert_contains(err.text, cases[i][1]);
    }
}

/* The pairs on the busiest circuit, if each node splits what it has evenly over shortest paths. */
static double busiest_in_alltoall(const struct fabric *fabric, struct routes *routes)
{
    double *loads = calloc(fabric->circuit_count, sizeof(*loads));
    double busiest = 0;

    for (uint32_t to = 0; to < fabric->hosts; to++) {
        double passing[256] = {0};

        for (uint32_t hops = 10; hops > 0; hops--) {
            for (uint32_t node = 0; node < fabric->hosts; node++) {
                uint32_t ways[6];
                uint32_t count = routes_hops(routes, node, to) == hops
                                     ? routes_choices(routes, node, to, ways, 6)
                                     : 0;

                for (uint32_t i = 0; i < count; i++) {
                    loads[ways[i]] += (passing[node] + 1) / count;
                    passing[fabric->circuits[ways[i]].to.node] += (passing[node] + 1) / count;
                    busiest = MAX(busiest, loads[ways[i]]);
                }
            }
        }
    }
    free(loads);
    return busiest;
}

Test(specs, a_twist_shortens_paths_and_evens_out_the_load)
{
    static const struct {
        const char *text;
        uint32_t hop_sum, diameter;
        double busiest;
    } cases[] = {
        {"torus:4x4x8", 512, 8, 128},
        {"torus:4x4x8@twist", 440, 6, 440 / 6.0},
        {"torus:8x4x4@twist", 440, 6, 440 / 6.0},
        {"torus:4x8x8", 1280, 10, 256},
        {"torus:4x8x8@twist", 1104, 6, 184},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct fabric *fabric = load_sound(cases[i].text);
        struct routes *routes = routes_create(fabric);
        struct hop_counts hops = metrics_hops(routes);

        cr_expect_float_eq(hops.mean * (fabric->hosts - 1), cases[i].hop_sum, 1e-6, "%s",
                           cases[i].text);
        cr_expect_eq(hops.diameter, cases[i].diameter, "%s", cases[i].text);
        cr_expect_float_eq(busiest_in_alltoall(fabric, routes), cases[i].busiest, 1e-6, "%s: %g",
                           cases[i].text, busiest_in_alltoall(fabric, routes));
        routes_free(routes);
        fabric_free(fabric);
    }
}

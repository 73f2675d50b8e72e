#include <math.h>

#include "base/random.h"
#include "fabric/flow/flow_traffic.h"
#include "fabric/packet/packet_switch.h"
#include "fabric/routing/lanes.h"
#include "nic/frame.h"
#include "tests/support/simulate.h"
#include "tests/support/support.h"

#define UPLINKS 8

/* How many of the uplinks of fattree:1024's first switch some keys take. */
static uint32_t uplinks_taken(struct routes *routes, const struct route_key keys[UPLINKS])
{
    const struct fabric *fabric = routes_fabric(routes);
    uint32_t taken = 0;

    for (uint32_t i = 0; i < UPLINKS; i++)
        taken |= 1U << fabric->circuits[routes_next(routes, fabric->hosts, keys[i])].from.port;
    return (uint32_t)__builtin_popcount(taken);
}

/* 8 balls in 8 bins fill 8 (1 - (7/8)^8) on average, and all of them with a chance of 8!/8^8. */
Test(packet_switch, flows_fall_on_uplinks_as_balls_do_in_bins)
{
    enum {
        BY_SENDER,
        BY_LANE,
        BY_PATH,
        FIELDS
    };
    struct fabric *fabric = load_fabric("fattree:1024");
    struct routes *routes = routes_create(fabric);

    for (uint32_t field = 0; field < FIELDS; field++) {
        double trials = 0;
        double taken = 0;
        double clear = 0;

        for (uint32_t to = 900; to < 1024; to++) {
            for (uint32_t lane = 0; lane < ROUTE_LANES; lane += field == BY_LANE ? UPLINKS : 2) {
                struct route_key keys[UPLINKS];

                for (uint32_t i = 0; i < UPLINKS; i++)
                    keys[i] = (struct route_key){field == BY_SENDER ? i : 0, to,
                                                 lane + (field == BY_LANE ? i : 0),
                                                 field == BY_PATH ? i : 0};
                trials++;
                taken += uplinks_taken(routes, keys);
                clear += uplinks_taken(routes, keys) == UPLINKS;
            }
        }
        /* Four standard deviations. */
        cr_expect_float_eq(taken / trials, 5.251, 4 * 0.9 / sqrt(trials), "field %u", field);
        cr_expect_float_eq(clear / trials, 0.0024, 4 * sqrt(0.0024 / trials), "field %u", field);
    }
    routes_free(routes);
    fabric_free(fabric);
}

struct times {
    double sim;
    double model;
};

/* Of a random permutation, over the time that one flow takes alone. */
static struct times slowdown(const char *spec)
{
    const uint64_t bytes = 16 << 20;
    struct fabric *fabric = load_fabric(spec);
    struct routes *routes = routes_create(fabric);
    struct traffic *traffic = traffic_create(fabric->hosts);
    uint32_t order[128];
    struct error err;
    double model_ns;

    for (uint32_t i = 0; i < fabric->hosts; i++)
        order[i] = i;
    random_shuffle(&(struct random){1}, order, fabric->hosts);
    for (uint32_t i = 0; i < fabric->hosts; i++)
        traffic_add_pair(traffic, (struct traffic_pair){i, order[i], bytes});
    traffic_pool(traffic);
    assert_ok(flows_price_traffic(routes, traffic, &model_ns, &err), err);

    struct sim_outcome outcome = simulate(&(struct sim_case){
        .fabric = fabric, .spec = {.type = WEFT_FLOAT, .op = WEFT_SUM}, .traffic = traffic});
    double alone_ns = (double)bytes * 8e9 / (double)fabric->settings.rate_bps;

    assert_ok(outcome.status, outcome.error);
    cr_expect_eq(outcome.retransmits, 0, "%s", spec);
    traffic_free(traffic);
    routes_free(routes);
    fabric_free(fabric);
    return (struct times){outcome.time_ns / alone_ns, model_ns / alone_ns};
}

/* Hashing puts four to six of the 128 flows on the busiest link. */
Test(packet_switch, a_permutation_collides_unless_it_is_spread)
{
    struct times hashed = slowdown("fattree:128");
    struct times several = slowdown("fattree:128@paths=16");
    struct times sprayed = slowdown("fattree:128@ecmp=frame");

    cr_expect(hashed.sim > 3.9 && hashed.sim < 6.5, "%g", hashed.sim);
    cr_expect(hashed.model > 3.9 && hashed.model <= hashed.sim * 1.02, "%g", hashed.model);
    cr_expect(several.sim > 1.2 && several.sim < 2.2, "%g", several.sim);
    cr_expect_float_eq(several.model, several.sim, 0.15 * several.sim);
    cr_expect_lt(sprayed.sim, 1.2);
    cr_expect_lt(sprayed.model, 1.2);
}

Test(packet_switch, a_pair_is_one_connection_for_each_port)
{
    struct fabric *one = load_fabric("fattree:128");
    struct fabric *two = load_fabric("fattree:128@degree=2");
    struct routes *routes[] = {routes_create(one), routes_create(two)};

    for (uint32_t i = 0; i < 2; i++) {
        cr_expect_eq(pair_lanes(routes[i], 0, 127, 1 << 20), i + 1);
        cr_expect_eq(lanes_to_try(routes[i], 0, 127), i + 1);
        routes_free(routes[i]);
    }
    fabric_free(one);
    fabric_free(two);
}

Test(packet_switch, a_remembered_flow_goes_where_a_new_one_would)
{
    static const char *const specs[] = {"fattree:16", "fattree:16@paths=3",
                                        "fattree:16@ecmp=frame"};
    struct random random = {1};

    for (size_t i = 0; i < ARRAY_SIZE(specs); i++) {
        struct fabric *fabric = load_fabric(specs[i]);
        struct routes *routes = routes_create(fabric);
        struct flow_cache cache = {0};

        /* Flows that differ in one field come again, and also share places in the cache. */
        for (uint32_t turn = 0; turn < 50000; turn++) {
            struct frame_header header = {.ethertype = {WIRE_ETHERTYPE >> 8, WIRE_ETHERTYPE & 0xff},
                                          .lane = (uint8_t)random_below(&random, 3),
                                          .sequence = (uint16_t)turn};
            const uint8_t *bytes = (const uint8_t *)&header;
            uint32_t node = fabric->hosts + random_below(&random, fabric->switches);

            wire_address((struct port_ref){random_below(&random, 4) * 5}, header.to_address);
            wire_address((struct port_ref){random_below(&random, 4)}, header.from_address);
            cr_assert_eq(packet_switch_route(routes, &cache, node, bytes, sizeof(header), turn),
                         packet_switch_route(routes, NULL, node, bytes, sizeof(header), turn));
        }
        flow_cache_clear(&cache);
        routes_free(routes);
        fabric_free(fabric);
    }
}

#include "base/random.h"
#include "fabric/routing/lanes.h"
#include "fabric/routing/pair_split.h"
#include "fabric/routing/path_search.h"
#include "tests/support/support.h"

static void close_routes(struct routes *routes)
{
    struct fabric *fabric = (struct fabric *)routes_fabric(routes);

    routes_free(routes);
    fabric_free(fabric);
}

static const char *hops_from_first_host(const char *text)
{
    struct routes *routes = routes_create(load_fabric(text));
    const char *hops = "";

    for (uint32_t host = 1; host < routes_fabric(routes)->hosts; host++)
        hops = format_text("%s%u", hops, routes_hops(routes, 0, host));
    close_routes(routes);
    return hops;
}

Test(routes, hops_are_the_fewest_coins)
{
    cr_assert_str_eq(hops_from_first_host("topoopt:12"), "12321212321");
    cr_assert_str_eq(hops_from_first_host("topoopt:16@one-way,degree=3"), "121232123234323");
}

/* The strides taken by always following the first of the equally short ways. */
static const char *coins(struct routes *routes, uint32_t from, uint32_t offset)
{
    const struct fabric *fabric = routes_fabric(routes);
    uint32_t to = (from + offset) % fabric->hosts;
    const char *text = "";

    while (from != to) {
        uint32_t circuit;

        cr_assert_gt(routes_choices(routes, from, to, &circuit, 1), 0);

        uint32_t next = fabric->circuits[circuit].to.node;

        text = format_text("%s+%u", text, (fabric->hosts + next - from) % fabric->hosts);
        from = next;
    }
    return text;
}

Test(routes, the_first_choice_is_the_coin_change_route)
{
    struct routes *routes = routes_create(load_fabric("topoopt:16@one-way,degree=3"));

    for (uint32_t from = 0; from < 16; from++) {
        cr_assert_str_eq(coins(routes, from, 5), "+1+1+3");
        cr_assert_str_eq(coins(routes, from, 6), "+3+3");
        cr_assert_str_eq(coins(routes, from, 12), "+1+1+3+7");
        cr_assert_str_eq(coins(routes, from, 15), "+1+7+7");
    }
    close_routes(routes);
}

static uint32_t walk(struct routes *routes, struct route_key key)
{
    const struct fabric *fabric = routes_fabric(routes);
    uint32_t hops = 0;

    for (uint32_t node = key.source; node != key.destination && hops <= fabric_nodes(fabric);
         hops++)
        node = fabric->circuits[routes_next(routes, node, key)].to.node;
    return hops;
}

Test(routes, every_lane_takes_a_shortest_path)
{
    static const char *const fabrics[] = {"topoopt:16@one-way", "expander:20@degree=3", "torus:3x4",
                                          "fattree:12@degree=2", "switch:4@degree=3"};

    for (size_t i = 0; i < ARRAY_SIZE(fabrics); i++) {
        struct routes *routes = routes_create(load_fabric(fabrics[i]));
        uint32_t hosts = routes_fabric(routes)->hosts;
        uint32_t detours = 0;

        for (uint32_t at = 0; at < hosts * hosts * 4; at++) {
            struct route_key key = {at % hosts, at / hosts % hosts, at / hosts / hosts};

            detours += walk(routes, key) != routes_hops(routes, key.source, key.destination);
        }
        cr_assert_eq(detours, 0, "%s", fabrics[i]);
        close_routes(routes);
    }
}

Test(routes, a_pair_spreads_over_its_equally_short_ways)
{
    struct routes *routes = routes_create(load_fabric("topoopt:12"));
    uint32_t ports = 0;

    cr_assert_eq(pair_lanes(routes, 0, 6, 1 << 20), 4);
    for (uint32_t lane = 0; lane < 4; lane++)
        ports |= 1U << routes_next(routes, 0, (struct route_key){0, 6, lane});
    cr_assert_eq(ports, 0xf);
    close_routes(routes);
}

static struct routes *open_links(const char *nodes, const char *links)
{
    return routes_create(load_fabric(scratch_file(
        "fabric.yaml", format_text("weft: 1\nrate: 100G\n%s\nlinks: [%s]\n", nodes, links))));
}

static uint32_t count_choices(struct routes *routes, uint32_t node, uint32_t host)
{
    return routes_choices(routes, node, host, NULL, 0);
}

Test(routes, go_round_a_slow_link_and_a_long_one)
{
    struct routes *routes =
        open_links("hosts: 4", "{link: h0 -- h1, rate: 10G}, h1 -- h2, h2 -- h3, "
                               "h3 -- h0, {link: h0 -- h2, latency: 1ms}");

    cr_assert_eq(walk(routes, (struct route_key){0, 1}), 3);
    cr_assert_eq(walk(routes, (struct route_key){0, 2}), 2);
    cr_assert_eq(walk(routes, (struct route_key){0, 1, routes_lane_on(routes, 0, 0)}), 1);
    close_routes(routes);
}

Test(routes, one_faster_link_or_a_longer_cable_leaves_ways_equal)
{
    struct routes *routes =
        open_links("hosts: 6", "{link: h0 -- h1, rate: 200G}, h1 -- h2, h2 -- h3, h3 -- h4, "
                               "{link: h4 -- h5, latency: 1500ns}, h5 -- h0");

    cr_assert_eq(count_choices(routes, 0, 3), 2);
    close_routes(routes);
}

Test(routes, no_lane_is_addressed_to_a_slow_port_of_a_switch)
{
    struct routes *routes =
        open_links("hosts: 2\nswitches: 1", "h0 -- s0, {link: h1 -- s0, rate: 10G}, h1 -- s0");

    for (uint32_t lane = 0; lane < 4; lane++)
        cr_assert_eq(routes_address(routes, 0, (struct route_key){0, 1, lane}).port, 1);
    close_routes(routes);
}

/* Switches are asked as a frame would ask them, by its address and lane alone. */
Test(routes, switches_carry_pinned_lanes_where_hosts_expect)
{
    struct routes *routes = open_links(
        "hosts: 5\nswitches: 3",
        "h0 -- h1, h1 -- h2, {link: h2 -- h3, rate: 25G}, h3 -> h4, h0 -- s0, h2 -- s0, h2 -- s0, "
        "{link: h3 -- s1, rate: 400G}, h4 -- s1, s0 -- s1, s0 -- s2, s2 -- s1, h1 -- s2");
    const struct fabric *fabric = routes_fabric(routes);

    cr_assert_gt(routes_detours(routes, 0, 4), 4);
    for (uint32_t at = 0; at < 25 * (ROUTE_LANES - LANE_FIRST_LEG); at++) {
        struct route_key key = {at % 5, at / 5 % 5, LANE_FIRST_LEG + at / 25};
        struct port_ref address = {0};

        cr_assert_lt(walk(routes, key), fabric_nodes(fabric));
        for (uint32_t node = key.source; node != key.destination;) {
            uint32_t circuit = routes_next(routes, node, key);

            if (fabric_is_switch(fabric, node))
                cr_assert_eq(routes_switch(routes, node, address, key.lane,
                                           routes_flow_pick(fabric, node, key)),
                             circuit);
            else
                address = routes_address(routes, node, key);
            node = fabric->circuits[circuit].to.node;
        }
    }
    close_routes(routes);
}

Test(routes, a_link_between_hosts_takes_no_way_through_the_spines_away)
{
    struct routes *routes =
        open_links("hosts: 3\nswitches: 4", "h0 -- s0, h1 -- s0, h2 -- s1, s0 -- s2, s0 -- s3, "
                                            "s1 -- s2, s1 -- s3, h1 -- h2");
    const struct route_use *uses;

    cr_assert_eq(routes_hops(routes, 0, 2), 3);
    cr_assert_eq(routes_legs(routes, 0, 2), 1);
    cr_assert_eq(
        routes_uses(routes, (struct route_key){0, 2, LANE_FIRST_LEG}, ECMP_BY_FRAME, &uses), 6);
    for (uint32_t i = 1; i < 5; i++)
        cr_assert_eq(uses[i].share, 0.5);
    close_routes(routes);
}

Test(routes, a_wider_trunk_draws_no_more_than_the_next_switch_can_pass_on)
{
    const char *const added[] = {"s0 -- s3", "{link: s0 -- s3, rate: 10G}", "s0 -- s3, s1 -- s3"};
    const double through_s3[] = {1 / 2.0, 1 / 2.0, 2 / 3.0};

    for (size_t i = 0; i < ARRAY_SIZE(added); i++) {
        struct routes *routes =
            open_links("hosts: 2\nswitches: 4",
                       format_text("h0 -- s0, h1 -- s1, s0 -- s2, s0 -- s3, s1 -- s2, s1 -- s3, %s",
                                   added[i]));
        const struct route_use *uses;
        uint32_t count = routes_uses(routes, (struct route_key){0, 1}, ECMP_BY_FRAME, &uses);
        double share = 0;

        for (uint32_t at = 0; at < count; at++)
            if (routes_fabric(routes)->circuits[uses[at].circuit].to.node == 2 + 3)
                share += uses[at].share;
        cr_expect_float_eq(share, through_s3[i], 1e-9, "%s", added[i]);
        close_routes(routes);
    }
}

Test(routes, a_send_is_split_by_capacity)
{
    struct routes *routes = open_links("hosts: 2", "h0 -- h1, {link: h0 -- h1, rate: 25G}");
    uint8_t lanes[ROUTE_LANES];
    uint32_t parts[2] = {0};

    for (uint32_t i = pair_split(routes, 0, 1, 1 << 20, lanes); i-- > 0;)
        parts[routes_next(routes, 0, (struct route_key){0, 1, lanes[i]})]++;
    cr_assert(parts[0] == 4 && parts[1] == 1, "%u and %u", parts[0], parts[1]);
    close_routes(routes);
}

Test(routes, a_send_takes_a_longer_path_that_is_much_faster)
{
    struct routes *routes = open_links(
        "hosts: 8",
        "h0 -- h1, h1 -- h2, h2 -- h3, h3 -- h4, h4 -- h5, h5 -- h6, h6 -- h7, h7 -- h0, "
        "{link: h0 -- h4, rate: 400G}, {link: h4 -- h1, rate: 400G}");
    uint8_t lanes[ROUTE_LANES];
    uint32_t parts[3] = {0};

    for (uint32_t i = pair_split(routes, 0, 1, 1 << 20, lanes); i-- > 0;)
        parts[walk(routes, (struct route_key){0, 1, lanes[i]})]++;
    cr_assert(parts[1] == 1 && parts[2] == 4, "%u and %u", parts[1], parts[2]);
    close_routes(routes);
}

Test(routes, a_gpu_relays_through_its_neighbour_on_the_right_rail)
{
    struct routes *routes = routes_create(load_fabric("rails:64@gpus-per-host=8"));
    const struct fabric *fabric = routes_fabric(routes);
    struct route_key key = {0, 8 + 3};
    uint32_t inner = routes_next(routes, 0, key);

    cr_assert_eq(fabric->circuits[inner].from.port, 0);
    cr_assert_eq(
        fabric->circuits[routes_next(routes, fabric->circuits[inner].to.node, key)].to.node, 3);
    close_routes(routes);
}

Test(routes, large_fabrics_search_in_part_and_find_the_same)
{
    static const char *const fabrics[] = {"rails:320@gpus-per-host=8", "torus:48x48",
                                          "topoopt:300@gpus-per-host=8", "fattree:2048"};

    for (size_t i = 0; i < ARRAY_SIZE(fabrics); i++) {
        struct routes *routes = routes_create(load_fabric(fabrics[i]));
        struct routes *whole = routes_create(routes_fabric(routes));
        struct path_search *search = routes_search(whole, 77, true);
        uint32_t wrong = 0;

        for (uint32_t node; (node = path_search_next(search)) != NO_NODE;)
            wrong += routes_cost(routes, node, 77) != search->labels[node].cost ||
                     walk(routes, (struct route_key){node, 77}) != search->labels[node].hops;
        cr_assert_eq(wrong, 0, "%s", fabrics[i]);
        routes_free(whole);
        close_routes(routes);
    }
}

Test(routes, those_that_have_been_asked_often_answer_as_new_ones_do)
{
    static const char *const specs[] = {"topoopt:24", "fattree:16", "rails:4@gpus-per-host=4"};
    struct random random = {1};

    for (size_t i = 0; i < ARRAY_SIZE(specs); i++) {
        struct fabric *fabric = load_fabric(specs[i]);
        struct routes *routes = routes_create(fabric);

        for (uint32_t turn = 0; turn < 2000; turn++) {
            struct routes *fresh = routes_create(fabric);
            uint32_t node = random_below(&random, fabric_nodes(fabric));
            const struct route_key key = {random_below(&random, fabric->hosts),
                                          random_below(&random, fabric->hosts), turn % 4};

            cr_assert_eq(routes_next(routes, node, key), routes_next(fresh, node, key));
            routes_free(fresh);
        }
        routes_free(routes);
        fabric_free(fabric);
    }
}

/* Work, replayed by sim and priced by the model. */
#include <math.h>

#include "collectives/work/fold.h"
#include "tests/support/simulate.h"
#include "tests/support/support.h"
#include "work/activities.h"
#include "work/pack.h"

#define MEGABYTE 1000000

static void add(struct activity_list *list, struct activity activity, int waits_for)
{
    activities_add(list, activity, &(uint32_t){(uint32_t)waits_for}, waits_for >= 0);
}

/* h0 computes and sends to h1, which computes; then all reduce. A second send overlaps it all. */
static struct work_graph *pipeline(void)
{
    static const uint32_t all[] = {0, 1, 2, 3};
    struct activity_list list = {work_graph_create(4)};

    add(&list, (struct activity){{NODE_COMPUTE, 0, 3 * NS_PER_MS}}, -1);
    add(&list, (struct activity){{NODE_SEND, 0, .bytes = 4 * MEGABYTE}, 1}, 0);
    add(&list, (struct activity){{NODE_COMPUTE, 1, 5 * NS_PER_MS}}, 1);
    add(&list, (struct activity){{NODE_COLLECTIVE, .bytes = 2 * MEGABYTE}, 0, all, 4}, 2);
    add(&list, (struct activity){{NODE_SEND, 0, .bytes = MEGABYTE}, 1}, -1);
    return finished(activities_close(&list));
}

static const struct collective_spec by_ring = {COLLECTIVE_ALLREDUCE, ALGO_RING, WEFT_FLOAT,
                                               WEFT_SUM};

static double replay_on(const char *spec, const struct work_graph *graph,
                        struct collective_spec method)
{
    struct fabric *fabric = load_fabric(spec);
    struct sim_outcome outcome =
        simulate(&(struct sim_case){fabric, method, .check = true, .warmup = 1, .graph = graph});

    assert_ok(outcome.status, outcome.error);
    cr_assert_eq(outcome.wrong, 0);
    cr_assert_geq(outcome.time_ns, outcome.bound_ns);
    fabric_free(fabric);
    return outcome.time_ns;
}

static double replay_ns(const struct work_graph *graph)
{
    return replay_on("ring:4@rate=8G", graph, by_ring);
}

static double model_ns(const char *spec, const struct work_graph *graph, enum folding folding)
{
    const struct work_method method = {ALGO_RING, sizeof(float), sizeof(float)};
    struct fabric *fabric = load_fabric(spec);
    struct group_catalogs catalogs = {routes_create(fabric)};
    struct step_times times = {0};
    struct error err;
    struct price price;

    if (folding == RANKS_FOLDED) {
        assert_ok(work_steps_join(graph, folding, &times.steps, &err), err);
        times.end_ns = calloc(times.steps.count, sizeof(double));
        assert_ok(price_folded(&catalogs, &method, &times, &price, &err), err);
    } else {
        assert_ok(price_work(&catalogs, &method, graph, &price, NULL, &err), err);
    }

    double ns = price.time_ns;

    cr_assert_eq(price.is_folded, folding == RANKS_FOLDED);
    price_free(&price);
    step_times_free(&times);
    group_catalogs_clear(&catalogs);
    routes_free(catalogs.routes);
    fabric_free(fabric);
    return ns;
}

Test(replay, activities_wait_as_the_graph_says_and_no_more)
{
    struct work_graph *graph = pipeline();
    /* A megabyte takes a millisecond, and 0.8% more in frames. The all-reduce sends three. */
    double expected = (3 + 4 * 1.008 + 5 + 3 * 1.008) * NS_PER_MS;

    cr_assert_float_eq(replay_ns(graph), expected, 0.002 * expected);
    cr_assert_float_eq(model_ns("ring:4@rate=8G", graph, RANKS_APART), expected, 0.002 * expected);
    cr_assert_float_eq(model_ns("ring:4@rate=8G", graph, RANKS_FOLDED), expected, 0.002 * expected);
    work_graph_free(graph);
}

Test(replay, shrinking_divides_bytes_and_compute_alike)
{
    struct work_graph *graph = pipeline();
    double whole_ns = replay_ns(graph);
    struct error err;

    assert_ok(work_shrink(graph, 4, &err), err);
    cr_assert_eq(graph->traffic->pairs[0].bytes, 5 * MEGABYTE / 4);
    cr_assert_float_eq(4 * replay_ns(graph), whole_ns, 0.01 * whole_ns);
    work_graph_free(graph);
}

Test(replay, a_rank_is_handed_the_same_work_or_none)
{
    struct work_graph *graph = pipeline();
    char bytes[4096];
    FILE *out = fmemopen(bytes, sizeof(bytes), "w");

    work_pack(out, graph);

    size_t whole = (size_t)ftell(out);

    fclose(out);
    for (size_t length = 1; length <= whole; length++) {
        FILE *in = fmemopen(bytes, length, "r");
        struct work_graph *copy;

        cr_assert_eq(work_unpack(in, &copy, &(struct error){0}) == 0, length == whole);
        if (length == whole)
            cr_assert_eq(work_digest(copy), work_digest(graph));
        work_graph_free(copy);
        fclose(in);
    }
    work_graph_free(graph);
}

/* All its ranks play role 0. */
static struct work_graph *one_role(uint32_t ranks)
{
    struct work_graph *graph = work_graph_create(ranks);

    memset(graph->role_of, 0, ranks * sizeof(*graph->role_of));
    return graph;
}

Test(replay, every_collective_is_right_on_groups_that_others_relay_for)
{
    static const uint32_t shuffled[] = {7, 0, 9, 4, 11, 2, 5, 10, 1, 8, 3, 6};
    static const char *const fabrics[] = {"ring:12@one-way", "topoopt:12", "switch:12"};
    struct work_graph *graph = one_role(12);

    work_add_groups(graph, "shuffled", shuffled, 3, 4);
    work_add_strided_groups(graph, "strided", 4, 3);
    work_add_strided_groups(graph, "alone", 1, 1);
    for (uint32_t partition = 0; partition < 3; partition++) {
        for (enum collective kind = 0; kind < COLLECTIVE_COUNT; kind++)
            work_add_node(graph,
                          (struct work_node){NODE_COLLECTIVE, .bytes = 20001, .collective = kind,
                                             .partition = partition, .root = 2 - partition});
        work_add_node(graph, (struct work_node){NODE_BARRIER, .partition = partition});
    }
    finished(graph);
    for (size_t i = 0; i < ARRAY_SIZE(fabrics); i++)
        for (enum algo algo = ALGO_AUTO; algo <= ALGO_BFB; algo++)
            replay_on(fabrics[i], graph,
                      (struct collective_spec){.algo = algo, WEFT_FLOAT, WEFT_SUM});
    work_graph_free(graph);
}

Test(replay, a_send_does_not_wait_for_its_receive_and_tags_pass_each_other)
{
    struct work_graph *graph = work_graph_create(4);
    uint32_t stream = work_text(graph, "main");
    struct work_node send = {NODE_SEND, 0, .bytes = MEGABYTE, .offset = 1, .stream = stream};
    struct work_node receive = {NODE_RECEIVE, 1, .bytes = MEGABYTE, .offset = 3, .stream = stream};

    for (send.tag = 1; send.tag <= 2; send.tag++)
        work_add_node(graph, send);
    work_add_node(graph, (struct work_node){NODE_COMPUTE, 0, 5 * NS_PER_MS, .stream = stream});
    work_add_node(graph, (struct work_node){NODE_COMPUTE, 1, 4 * NS_PER_MS, .stream = stream});
    for (receive.tag = 2; receive.tag >= 1; receive.tag--)
        work_add_node(graph, receive);
    finished(graph);

    double ns = replay_on("ring:4@rate=8G,degree=2", graph, by_ring);

    cr_assert_float_eq(ns, 7.016 * NS_PER_MS, 0.01 * ns);
    cr_assert_float_eq(model_ns("ring:4@rate=8G,degree=2", graph, RANKS_APART), ns, 0.01 * ns);
    work_graph_free(graph);
}

Test(replay, calls_are_not_capped_by_the_width_of_their_numbers)
{
    struct work_graph *graph = one_role(2);
    uint32_t all = work_add_strided_groups(graph, "all", 2, 1);

    for (uint32_t i = 0; i < 70000; i++)
        work_add_node(graph, (struct work_node){NODE_COLLECTIVE, .bytes = 4, .partition = all});
    cr_assert_geq(replay_on("ring:2@latency=1us", finished(graph), by_ring), 70000 * 2 * NS_PER_US);
    work_graph_free(graph);
}

Test(replay, a_chain_of_small_calls_waits_for_each_ones_acknowledgement)
{
    struct work_graph *graph = work_graph_create(2);
    uint32_t all = work_add_strided_groups(graph, "all", 2, 1);

    graph->role_of[1] = 0;
    for (int i = 0; i < 20; i++)
        work_add_node(graph, (struct work_node){NODE_COLLECTIVE, .bytes = 64, .partition = all});
    graph = finished(graph);
    cr_assert_float_eq(model_ns("ring:2", graph, RANKS_APART) / replay_on("ring:2", graph, by_ring),
                       1, 0.02);
    work_graph_free(graph);
}

Test(replay, folded_calls_that_overlap_share_their_circuits)
{
    struct work_graph *graph = one_role(16);
    uint32_t rows = work_add_strided_groups(graph, "rows", 4, 1);
    uint32_t columns = work_add_strided_groups(graph, "columns", 4, 4);
    uint32_t stream = work_text(graph, "main");

    for (uint32_t layer = 0; layer < 4; layer++) {
        uint32_t compute =
            work_add_node(graph, (struct work_node){NODE_COMPUTE, 0, NS_PER_MS, .stream = stream});

        work_add_node(graph, (struct work_node){NODE_COLLECTIVE, .bytes = 2 * MEGABYTE,
                                                .partition = rows, .stream = stream});
        work_add_wait(graph,
                      work_add_node(graph, (struct work_node){NODE_COLLECTIVE, .bytes = MEGABYTE,
                                                              .partition = columns}),
                      compute);
    }

    double ns = model_ns("switch:16@degree=1,rate=8G", finished(graph), RANKS_APART);

    /* Each layer computes for 1 ms, and then sends 3 MB and 1.5 MB through one port. */
    cr_assert_float_eq(ns, 4 * (1 + 4.5 * 1.008) * NS_PER_MS, 0.01 * ns);
    cr_assert_float_eq(model_ns("switch:16@degree=1,rate=8G", graph, RANKS_FOLDED), ns, 0.01 * ns);
    work_graph_free(graph);
}

Test(replay, ranks_with_too_many_waits_to_keep_apart_are_folded)
{
    enum {
        RANKS = 2048,
        NODES = 400
    };
    struct fabric *fabric = load_fabric("ring:2048");
    struct group_catalogs catalogs = {routes_create(fabric)};
    struct work_graph *graph = work_graph_create(RANKS);
    struct error err;
    struct price price;

    memset(graph->role_of, 0, RANKS * sizeof(*graph->role_of));
    for (uint32_t node = 0; node < NODES; node++) {
        work_add_node(graph, (struct work_node){NODE_COMPUTE, .ns = 1});
        for (uint32_t earlier = 0; earlier < node; earlier++)
            work_add_wait(graph, node, earlier);
    }
    assert_ok(work_graph_finish(graph, &err), err);
    assert_ok(price_work(&catalogs, &WORK_METHOD_DEFAULT, graph, &price, NULL, &err), err);
    cr_assert(price.is_folded);
    cr_assert_eq(price.time_ns, NODES);
    price_free(&price);
    work_graph_free(graph);
    routes_free(catalogs.routes);
    fabric_free(fabric);
}

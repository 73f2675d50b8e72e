#include "controller/ranks/work.h"

#include "collectives/algorithms/bandwidth.h"
#include "collectives/algorithms/bound.h"

int work_context_open(struct work_context *context, struct error *err)
{
    context->routes = routes_create(context->fabric);
    context->catalogs = (struct group_catalogs){context->routes, context->costs};
    return context->routes ? 0 : error_no_memory(err);
}

void work_context_close(struct work_context *context)
{
    group_catalogs_clear(&context->catalogs);
    routes_free(context->routes);
}

/* All ranks play one role, which has one node. */
static int make_collective(struct work *work, struct error *err)
{
    struct work_context *context = work->context;
    enum collective collective = work->spec.collective;
    uint32_t ranks = context->fabric->hosts;
    uint64_t row = (uint64_t)work->method.element_bytes * size_blocks(collective, ranks);
    struct work_graph *graph = work->made = work_graph_create(ranks);
    struct sized_schedule sized;

    work->bytes = work->spec.bytes / row * row;
    if (!graph)
        return error_no_memory(err);

    const struct work_node node = {
        .kind = NODE_COLLECTIVE,
        .bytes = work->bytes / size_blocks(collective, ranks) *
                 (collective_splits_input(collective) ? ranks : 1),
        .collective = collective,
        .partition = work_add_strided_groups(graph, "all", ranks, 1),
        .root = context->schedule ? context->schedule->root : 0,
    };

    for (uint32_t rank = 0; rank < ranks; rank++)
        graph->role_of[rank] = 0;
    work_add_node(graph, node);

    int rc = work_graph_finish(graph, err);

    work->graph = graph;
    return rc < 0 ? rc
                  : work_schedule(&context->catalogs, &work->method, &node,
                                  work_group_of(graph, node.partition, 0), &sized, err);
}

static int take_graph(struct work *work, struct error *err)
{
    work->graph = work->context->graph;
    work->bytes = work->graph->sent_bytes;
    work->messages = work_messages(work->graph);
    if (!work->messages)
        return error_no_memory(err);
    work->pairs = work->messages->pairs;
    work->pair_count = work->messages->pair_count;
    return 0;
}

int work_prepare(struct work_context *context, const struct collective_spec *spec,
                 struct work *work, struct error *err)
{
    *work =
        (struct work){context,
                      *spec,
                      {spec->algo, (uint32_t)dtype_size(spec->type),
                       (uint32_t)reduction_for(spec->type, spec->op).wire_size, context->schedule}};
    context->catalogs.algo_used = NULL;

    int rc = context->graph ? take_graph(work, err) : make_collective(work, err);

    if (rc < 0)
        work_free(work);
    return rc;
}

void work_free(struct work *work)
{
    work_graph_free(work->made);
    traffic_free(work->messages);
    *work = (struct work){work->context, work->spec, .bytes = work->bytes};
}

const char *work_algo_used(const struct work *work)
{
    return work->graph ? work->context->catalogs.algo_used ?: algo_name(ALGO_DIRECT) : NULL;
}

int work_bound(const struct work *work, double *bound_ns, struct error *err)
{
    return bound_work(work->context->routes, work->graph, bound_ns, err);
}

int work_price(const struct work *work, struct price *price, struct error *err)
{
    return price_work(&work->context->catalogs, &work->method, work->graph, price, NULL, err);
}

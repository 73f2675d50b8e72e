/* A PipeDream profile (graph.txt): its nodes are put in order, and joined into layers. */
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/hash_text.h"
#include "base/map.h"
#include "base/text/scan.h"
#include "base/timers.h"
#include "base/units.h"
#include "controller/planner/models/model_readers.h"

#define NODES_MAX 100000
#define EDGES_MAX 1000000
/* A layer of several nodes has something to gain from recomputation. */
#define LAYERS_WANTED 32
/* The file does not say. PipeDream profiled its image models with this many. */
#define PROFILED_SAMPLES 128
#define VALUE_BYTES 4
#define SEPARATOR " -- "
#define BLANKS " \t"

enum value {
    FORWARD_MS,
    BACKWARD_MS,
    ACTIVATION_BYTES,
    PARAMETER_BYTES,
    VALUE_COUNT
};

static const char *const value_names[] = {
    [FORWARD_MS] = "forward_compute_time",
    [BACKWARD_MS] = "backward_compute_time",
    [ACTIVATION_BYTES] = "activation_size",
    [PARAMETER_BYTES] = "parameter_size",
};

struct node {
    const char *name;
    uint32_t line;
    double values[VALUE_COUNT];
    uint32_t waits;      /* for producers that have no place yet */
    uint32_t first_edge; /* from 1 */
    uint32_t place;
    uint32_t last_use; /* the place of its last consumer */
};

struct edge {
    const char *names[2];
    uint32_t line;
    struct node *consumer;
    uint32_t next;
};

struct profile {
    struct node *nodes;
    uint32_t node_count;
    size_t node_capacity;
    struct edge *edges;
    uint32_t edge_count;
    size_t edge_capacity;
    struct map node_of_name;
    struct node **order;
    uint32_t line; /* for errors */
};

/* A value may be a list, as in [6291456.0; 131072.0]. */
static int read_value(const char *values, const char *name, double *sum, struct error *err)
{
    const char *text = strstr(values, name);
    char *end;

    if (!text || text[strlen(name)] != '=')
        return error_input(err, "the node has no '%s'", name);
    text += strlen(name) + 1;

    bool is_list = *text == '[';

    for (text += is_list;; text = end + 1) {
        double number = strtod(text, &end);

        *sum += number;
        if (end == text || !(number >= 0 && *sum <= (double)SIZE_LIMIT))
            break;
        if (is_list ? *end == ']' : !*end || *end == ' ' || strncmp(end, ", ", 2) == 0)
            return 0;
        if (!is_list || *end != ';')
            break;
    }
    return error_input(err, "'%s' must be a number from 0 to 2^50, such as 1.5", name);
}

static int add_node(struct profile *profile, const char *name, const char *description,
                    const char *values, struct error *err)
{
    struct node node = {name, profile->line};

    for (enum value i = 0; i < VALUE_COUNT; i++)
        if (read_value(values, value_names[i], &node.values[i], err) < 0)
            return -EINVAL;
    /* An input's time is that of loading data, which overlaps with training. */
    if (starts_with(description, "Input"))
        memset(node.values, 0, sizeof(node.values));
    if (profile->node_count == NODES_MAX)
        return error_input(err, "more nodes than the limit of %d", NODES_MAX);
    if (!ARRAY_RESERVE(profile->nodes, profile->node_capacity, (size_t)profile->node_count + 1))
        return error_no_memory(err);
    profile->nodes[profile->node_count++] = node;
    return 0;
}

/* Ends @p text at its first separator, and returns what follows; NULL if there is none. */
static char *cut_field(char *text)
{
    char *separator = strstr(text, SEPARATOR);

    if (!separator)
        return NULL;
    *separator = '\0';
    return separator + strlen(SEPARATOR);
}

static int read_line(struct profile *profile, char *line, struct error *err)
{
    line += strspn(line, BLANKS);
    for (size_t length = strlen(line); length > 0 && strchr(BLANKS, line[length - 1]);)
        line[--length] = '\0';
    if (!*line)
        return 0;

    char *second = cut_field(line);
    char *values = second ? cut_field(second) : NULL;

    if (values)
        return add_node(profile, line, second, values, err);
    if (!second)
        return error_input(err, "expected 'id -- description -- values', or an edge 'id -- id'");
    if (profile->edge_count == EDGES_MAX)
        return error_input(err, "more edges than the limit of %d", EDGES_MAX);
    if (!ARRAY_RESERVE(profile->edges, profile->edge_capacity, (size_t)profile->edge_count + 1))
        return error_no_memory(err);
    profile->edges[profile->edge_count++] = (struct edge){{line, second}, profile->line};
    return 0;
}

/* Shorter names first, so that node9 comes before node10: the order in which they ran. */
static int compare_nodes(const void *a, const void *b)
{
    const struct node *first = a;
    const struct node *second = b;
    int order = (int)strlen(first->name) - (int)strlen(second->name);

    order = order ? order : strcmp(first->name, second->name);
    return order ? order : (int)first->line - (int)second->line;
}

static int index_nodes(struct profile *profile, struct error *err)
{
    profile->line = 1;
    if (!profile->node_count)
        return error_input(err, "the profile has no nodes");
    qsort(profile->nodes, profile->node_count, sizeof(*profile->nodes), compare_nodes);
    for (struct node *node = profile->nodes; node < profile->nodes + profile->node_count; node++) {
        profile->line = node->line;
        if (map_get(&profile->node_of_name, hash_text(0, node->name)))
            return error_input(err, "'%.100s' is defined twice", node->name);
        if (!map_put(&profile->node_of_name, hash_text(0, node->name), node))
            return error_no_memory(err);
    }
    return 0;
}

static int link_edges(struct profile *profile, struct error *err)
{
    for (uint32_t i = 0; i < profile->edge_count; i++) {
        struct edge *edge = &profile->edges[i];
        struct node *producer = map_get(&profile->node_of_name, hash_text(0, edge->names[0]));

        profile->line = edge->line;
        edge->consumer = map_get(&profile->node_of_name, hash_text(0, edge->names[1]));
        if (!producer || !edge->consumer)
            return error_input(err, "there is no node '%.100s'", edge->names[producer != NULL]);
        edge->consumer->waits++;
        edge->next = producer->first_edge;
        producer->first_edge = i + 1;
    }
    for (uint32_t i = 0; i < profile->node_count && profile->node_count > 1; i++) {
        const struct node *node = &profile->nodes[i];

        profile->line = node->line;
        if (!node->waits && !node->first_edge)
            return error_input(err, "'%.100s' has no edge: is the file cut off?", node->name);
    }
    return 0;
}

/* Of the nodes that are ready, the first by name goes next. */
static int sort_nodes(struct profile *profile, struct error *err)
{
    struct timers ready;

    profile->order = ARRAY_NEW(struct node *, profile->node_count);
    if (!profile->order || !timers_init(&ready, profile->node_count))
        return error_no_memory(err);
    for (uint32_t i = 0; i < profile->node_count; i++)
        timers_set(&ready, i, profile->nodes[i].waits ? TIME_NEVER : 0);
    for (uint32_t place = 0; timers_first(&ready).when != TIME_NEVER; place++) {
        struct node *node = &profile->nodes[timers_first(&ready).id];

        timers_set(&ready, timers_first(&ready).id, TIME_NEVER);
        profile->order[place] = node;
        node->place = node->last_use = place;
        for (uint32_t at = node->first_edge; at; at = profile->edges[at - 1].next)
            if (--profile->edges[at - 1].consumer->waits == 0)
                timers_set(&ready, (uint32_t)(profile->edges[at - 1].consumer - profile->nodes), 0);
    }
    timers_free(&ready);
    for (struct node *node = profile->nodes; node < profile->nodes + profile->node_count; node++) {
        profile->line = node->line;
        if (node->waits)
            return error_input(err, "'%.100s' is on or behind a cycle of edges", node->name);
        for (uint32_t at = node->first_edge; at; at = profile->edges[at - 1].next)
            node->last_use = MAX(node->last_use, profile->edges[at - 1].consumer->place);
    }
    return 0;
}

/* A cut carries each output that is still needed, once. */
static double bytes_across(const struct profile *profile, uint32_t cut)
{
    double bytes = 0;

    for (uint32_t place = 0; place < cut; place++)
        if (profile->order[place]->last_use >= cut)
            bytes += profile->order[place]->values[ACTIVATION_BYTES];
    return bytes;
}

static int join_layers(const struct profile *profile, struct model *model, struct error *err)
{
    uint32_t least = DIV_ROUND_UP(profile->node_count, LAYERS_WANTED);
    struct layer *layer = model->layers = ARRAY_NEW(struct layer, LAYERS_WANTED);

    if (!layer)
        return error_no_memory(err);
    for (uint32_t place = 0, joined = 0; place < profile->node_count; place++, joined++) {
        const double *values = profile->order[place]->values;
        uint64_t parameters = (uint64_t)(values[PARAMETER_BYTES] / VALUE_BYTES);

        if (joined >= least && parameters && layer->parameters) {
            layer++->output_bytes = bytes_across(profile, place) / PROFILED_SAMPLES;
            joined = 0;
        }
        layer->parameters += parameters;
        layer->whole_bytes += values[ACTIVATION_BYTES] / PROFILED_SAMPLES;
        layer->forward += values[FORWARD_MS] * NS_PER_MS / PROFILED_SAMPLES;
        layer->backward += values[BACKWARD_MS] * NS_PER_MS / PROFILED_SAMPLES;
        model->parameters += parameters;
        if ((double)model->parameters > MODEL_PARAMETERS_MAX)
            return error_input(err, "more parameters than the limit of 2^44");
    }
    model->layer_count = (uint32_t)(layer - model->layers) + 1;
    model->active_parameters = model->parameters;
    return 0;
}

int profile_parse(char *text, struct model *model, struct error *err)
{
    struct profile profile = {0};
    int rc = 0;

    model->kind = MODEL_PROFILE;
    model->value_bytes = VALUE_BYTES;
    model->device_batch = PROFILED_SAMPLES;
    while (rc == 0 && text) {
        profile.line++;
        rc = read_line(&profile, strsep(&text, "\n"), err);
    }
    if (rc == 0)
        rc = index_nodes(&profile, err);
    if (rc == 0)
        rc = link_edges(&profile, err);
    if (rc == 0)
        rc = sort_nodes(&profile, err);
    if (rc == 0)
        rc = join_layers(&profile, model, err);
    if (rc < 0)
        error_prefix(err, "%s:%u", model->name, profile.line);
    map_clear(&profile.node_of_name, NULL);
    free(profile.nodes);
    free(profile.edges);
    free(profile.order);
    return rc;
}

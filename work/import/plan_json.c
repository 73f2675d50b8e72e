/* The object `traffic` in the JSON of `weft plan`. docs/reference/work.md gives the format. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/text/json_text.h"
#include "base/units.h"
#include "work/activities.h"
#include "work/import/formats.h"
#include "work/import/traffic_file.h"

#define PLAN_VERSION 1
#define MISMATCH_ADVICE ": to replay the matrix alone, remove 'iteration'"

static bool read_whole(const json_t *value, uint64_t highest, uint64_t *whole)
{
    double number = json_number_value(value);

    if (!json_is_number(value) || number < 0 || number > (double)highest || number != floor(number))
        return false;
    *whole = (uint64_t)number;
    return true;
}

static int read_host(const json_t *value, struct traffic *traffic, uint32_t *host,
                     struct error *err)
{
    uint64_t number;

    if (!read_whole(value, HOSTS_MAX - 1, &number))
        return error_input(err, "expected a host number from 0 to %d", HOSTS_MAX - 1);
    *host = (uint32_t)number;
    traffic->hosts = MAX(traffic->hosts, *host + 1);
    return 0;
}

static int read_bytes(const json_t *item, uint64_t *bytes, struct error *err)
{
    const json_t *value = json_object_get(item, "bytes");

    if (json_number_value(value) < 0)
        return error_input(err, "'bytes' is negative");
    if (!read_whole(value, SIZE_LIMIT, bytes))
        return error_input(err, "'bytes' must be a whole number up to %s",
                           format_size(SIZE_LIMIT).text);
    return 0;
}

/* Returns how many there are. */
static int read_members(const json_t *item, struct traffic *traffic, uint32_t hosts[HOSTS_MAX],
                        struct error *err)
{
    const json_t *list = json_object_get(item, "hosts");
    size_t count = json_array_size(list);

    if (count < 1 || count > HOSTS_MAX)
        return error_input(err, "'hosts' must list 1 to %d hosts", HOSTS_MAX);
    for (size_t i = 0; i < count; i++)
        if (read_host(json_array_get(list, i), traffic, &hosts[i], err) < 0)
            return -EINVAL;
    return (int)count;
}

static int read_group(const json_t *item, struct traffic *traffic, struct error *err)
{
    uint32_t hosts[HOSTS_MAX];
    uint64_t bytes;
    int count = read_members(item, traffic, hosts, err);

    if (count < 0 || read_bytes(item, &bytes, err) < 0)
        return -EINVAL;
    return traffic_add_group(traffic, hosts, (uint32_t)count, bytes) ? 0 : error_no_memory(err);
}

static int read_ends(const json_t *item, struct traffic *traffic, uint32_t *from, uint32_t *to,
                     struct error *err)
{
    if (read_host(json_object_get(item, "from"), traffic, from, err) < 0 ||
        read_host(json_object_get(item, "to"), traffic, to, err) < 0) {
        error_prefix(err, "'from' and 'to'");
        return -EINVAL;
    }
    return 0;
}

static int read_pair(const json_t *item, struct traffic *traffic, struct error *err)
{
    struct traffic_pair pair;

    if (read_ends(item, traffic, &pair.from, &pair.to, err) < 0 ||
        read_bytes(item, &pair.bytes, err) < 0)
        return -EINVAL;
    return traffic_add_pair(traffic, pair) ? 0 : error_no_memory(err);
}

static int read_list(const char *key, const json_t *list, struct traffic *traffic,
                     struct error *err)
{
    bool is_groups = strcmp(key, "allreduce") == 0;

    if ((!is_groups && strcmp(key, "pairs") != 0) || !json_is_array(list))
        return error_input(err, "traffic.%.100s: expected the list 'allreduce' or 'pairs'", key);
    for (size_t i = 0; i < json_array_size(list); i++) {
        int rc = (is_groups ? read_group : read_pair)(json_array_get(list, i), traffic, err);

        if (rc < 0) {
            error_prefix(err, "traffic.%s[%zu]", key, i);
            return rc;
        }
    }
    return 0;
}

struct graph_reader {
    struct traffic *traffic;
    const json_t *groups; /* the list `allreduce` */
    struct activity activity;
    uint32_t members[HOSTS_MAX];
    uint32_t *waits;
    uint32_t wait_count;
    size_t wait_capacity;
};

static int read_allreduce(struct graph_reader *reader, const json_t *group, struct error *err)
{
    uint64_t number;

    if (!read_whole(group, UINT32_MAX, &number) || number >= json_array_size(reader->groups))
        return error_input(err, "'allreduce' must be an index into traffic.allreduce");

    int count =
        read_members(json_array_get(reader->groups, number), reader->traffic, reader->members, err);

    reader->activity.members = reader->members;
    reader->activity.member_count = (uint32_t)MAX(count, 0);
    return traffic_find_group(reader->traffic, reader->members, reader->activity.member_count) ==
                   NO_GROUP
               ? error_input(err, "its group sends nothing")
               : 0;
}

static int read_kind(struct graph_reader *reader, const json_t *item, struct error *err)
{
    const json_t *compute = json_object_get(item, "compute_ns");
    const json_t *group = json_object_get(item, "allreduce");
    struct work_node *node = &reader->activity.node;
    uint64_t number;

    if (compute) {
        if (!read_whole(compute, WORK_NS_MAX, &number))
            return error_input(err, "'compute_ns' must be a whole number, of 100 days at most");
        node->ns = (int64_t)number;
        return read_host(json_object_get(item, "host"), reader->traffic, &node->role, err);
    }
    node->kind = group ? NODE_COLLECTIVE : NODE_SEND;
    if (read_bytes(item, &node->bytes, err) < 0)
        return -EINVAL;
    if (!node->bytes)
        return error_input(err, "it has no bytes");
    if (group)
        return read_allreduce(reader, group, err);
    if (read_ends(item, reader->traffic, &node->role, &reader->activity.to, err) < 0)
        return -EINVAL;
    return node->role == reader->activity.to ? error_input(err, "a host cannot send to itself") : 0;
}

static int read_activity(struct graph_reader *reader, const json_t *item, size_t index,
                         struct error *err)
{
    const json_t *after = json_object_get(item, "after");
    const char *purpose = json_string_value(json_object_get(item, "kind"));

    reader->activity = (struct activity){0};
    reader->wait_count = (uint32_t)json_array_size(after);
    if (read_kind(reader, item, err) < 0)
        return -EINVAL;
    for (enum purpose i = 0; purpose && i < PURPOSE_COUNT; i++)
        if (strcmp(purpose, purpose_names[i]) == 0)
            reader->activity.node.purpose = i;
    if (!ARRAY_RESERVE(reader->waits, reader->wait_capacity, reader->wait_count + 1UL))
        return error_no_memory(err);
    if (after && !json_is_array(after))
        return error_input(err, "'after' must be a list");
    for (size_t i = 0; i < reader->wait_count; i++) {
        uint64_t awaited;

        if (!read_whole(json_array_get(after, i), UINT32_MAX, &awaited))
            return error_input(err, "'after' must list indices into traffic.iteration");
        if (awaited >= index)
            return error_input(err, "it may wait only for earlier activities");
        reader->waits[i] = (uint32_t)awaited;
    }
    return 0;
}

static bool comes_before(struct traffic_pair a, struct traffic_pair b)
{
    return a.from != b.from ? a.from < b.from : a.to < b.to;
}

static int compare_sums(const struct traffic *listed, const uint64_t *group_bytes,
                        const struct traffic *sums, struct error *err)
{
    const struct traffic_pair end = {UINT32_MAX, UINT32_MAX};

    for (size_t i = 0; i < listed->group_count; i++)
        if (listed->groups[i].bytes != group_bytes[i])
            return error_input(err,
                               "the all-reduce of %u hosts from h%u has %" PRIu64
                               " bytes, but %" PRIu64 " in the iteration" MISMATCH_ADVICE,
                               listed->groups[i].host_count, listed->groups[i].hosts[0],
                               listed->groups[i].bytes, group_bytes[i]);
    for (size_t i = 0; i < MAX(listed->pair_count, sums->pair_count); i++) {
        struct traffic_pair pair = i < listed->pair_count ? listed->pairs[i] : end;
        struct traffic_pair sum = i < sums->pair_count ? sums->pairs[i] : end;

        if (comes_before(sum, pair))
            pair = (struct traffic_pair){sum.from, sum.to, 0};
        else if (comes_before(pair, sum))
            sum.bytes = 0;
        if (pair.bytes != sum.bytes)
            return error_input(err,
                               "h%u sends h%u %" PRIu64 " bytes, but %" PRIu64
                               " in the iteration" MISMATCH_ADVICE,
                               pair.from, pair.to, pair.bytes, sum.bytes);
    }
    return 0;
}

/* This first reading also counts the hosts, and checks that the activities add up to the lists. */
static int check_iteration(struct graph_reader *reader, const json_t *list, struct error *err)
{
    const struct activity *activity = &reader->activity;
    struct traffic *sums = traffic_create(0);
    uint64_t *group_bytes = ARRAY_NEW(uint64_t, reader->traffic->group_count);
    uint64_t waits = 0;
    int rc = sums && group_bytes ? 0 : error_no_memory(err);

    for (size_t i = 0; rc == 0 && i < json_array_size(list); i++) {
        rc = read_activity(reader, json_array_get(list, i), i, err);
        waits += reader->wait_count;
        if (rc < 0)
            error_prefix(err, "traffic.iteration[%zu]", i);
        else if (activity->node.kind == NODE_COLLECTIVE)
            group_bytes[traffic_find_group(reader->traffic, reader->members,
                                           activity->member_count)] += activity->node.bytes;
        else if (!traffic_add_pair(sums, (struct traffic_pair){activity->node.role, activity->to,
                                                               activity->node.bytes}))
            rc = error_no_memory(err);
    }
    if (rc == 0)
        rc = activities_check_size(json_array_size(list), waits, err);
    if (rc == 0) {
        traffic_pool(sums);
        rc = compare_sums(reader->traffic, group_bytes, sums, err);
    }
    traffic_free(sums);
    free(group_bytes);
    return rc;
}

static int read_iteration(const json_t *list, const json_t *groups, struct traffic *traffic,
                          struct work_graph **graph, struct error *err)
{
    if (!json_is_array(list))
        return error_input(err, "traffic.iteration: expected a list");
    traffic_pool(traffic);

    struct graph_reader reader = {traffic, groups};
    int rc = check_iteration(&reader, list, err);
    struct activity_list activities = {work_graph_create(traffic->hosts)};

    for (size_t i = 0; rc == 0 && i < json_array_size(list); i++) {
        rc = read_activity(&reader, json_array_get(list, i), i, err);
        if (rc == 0)
            activities_add(&activities, reader.activity, reader.waits, reader.wait_count);
    }
    free(reader.waits);
    *graph = activities_close(&activities);
    return rc < 0 || *graph ? rc : error_no_memory(err);
}

static int read_plan(json_t *plan, struct traffic *traffic, struct work_graph **graph,
                     struct error *err)
{
    json_t *lists = json_object_get(plan, "traffic");
    const char *key;
    json_t *list;

    if (json_number_value(json_object_get(plan, "weft")) > PLAN_VERSION)
        return error_input(err, "its format needs a newer Weft: this one reads version %d",
                           PLAN_VERSION);
    if (!json_is_object(lists))
        return error_input(err, "there is no object 'traffic', as 'weft plan --json' writes");
    json_object_foreach (lists, key, list) {
        int rc = strcmp(key, "iteration") == 0 ? 0 : read_list(key, list, traffic, err);

        if (rc < 0)
            return rc;
    }
    list = json_object_get(lists, "iteration");
    return list && !json_is_null(list)
               ? read_iteration(list, json_object_get(lists, "allreduce"), traffic, graph, err)
               : 0;
}

/*
 * The plan GPU by GPU, with its true collectives. A fabric of another size gets the hosts' view,
 * and so does a file from which 'iteration' was removed.
 */
static const json_t *find_work(const json_t *plan, const struct work_request *request)
{
    const json_t *work = json_object_get(plan, "work");
    double ranks = json_number_value(json_object_get(plan, "hosts")) *
                   json_number_value(json_object_get(plan, "gpus_per_host"));
    bool suits = !request->ranks || request->ranks * MAX(request->gpus_per_host, 1) == ranks;

    return suits && json_is_string(work) &&
                   json_object_get(json_object_get(plan, "traffic"), "iteration")
               ? work
               : NULL;
}

static int read_work(const json_t *work, struct work_graph **graph, struct error *err)
{
    const struct work_source source = {
        {"work"}, json_string_value(work), json_string_length(work), true};

    work_graph_free(*graph);

    int rc = work_text_format.read(&source, graph, err);

    if (rc == 0)
        (*graph)->format = plan_format.name;
    return rc;
}

int plan_json_parse(const struct work_request *request, const char *text, struct traffic *traffic,
                    struct work_graph **graph, struct error *err)
{
    json_t *plan;
    int rc = json_text_parse(request->path, text, 0, &plan, err);

    if (rc < 0)
        return rc;
    traffic->hosts = MAX(request->ranks, 1);
    rc = read_plan(plan, traffic, graph, err);
    if (rc == 0 && find_work(plan, request))
        rc = read_work(find_work(plan, request), graph, err);
    if (rc < 0)
        error_prefix(err, "%s", request->path);
    json_decref(plan);
    return rc;
}

#include "topologies/traffic_file.h"

#include <jansson.h>
#include <math.h>
#include <stdlib.h>

#include "base/file.h"
#include "fabric/fabric.h"
#include "topologies/matrix.h"
#include "topologies/task_graph.h"
#include "topologies/text.h"

#define PLAN_VERSION 1
/* Keeps every sum of bytes, and of their bits, within 64 bits. */
#define TRAFFIC_BYTES_LIMIT 0x1p60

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

    if (!read_whole(value, FABRIC_HOSTS_MAX - 1, &number))
        return error_input(err, "expected a host number from 0 to %d", FABRIC_HOSTS_MAX - 1);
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

static int read_group(const json_t *item, struct traffic *traffic, struct error *err)
{
    const json_t *list = json_object_get(item, "hosts");
    size_t count = json_array_size(list);
    uint32_t hosts[FABRIC_HOSTS_MAX];
    uint64_t bytes;

    if (count < 1 || count > FABRIC_HOSTS_MAX)
        return error_input(err, "'hosts' must list 1 to %d hosts", FABRIC_HOSTS_MAX);
    for (size_t i = 0; i < count; i++)
        if (read_host(json_array_get(list, i), traffic, &hosts[i], err) < 0)
            return -EINVAL;
    if (read_bytes(item, &bytes, err) < 0)
        return -EINVAL;
    return traffic_add_group(traffic, hosts, (uint32_t)count, bytes) ? 0 : error_no_memory(err);
}

static int read_pair(const json_t *item, struct traffic *traffic, struct error *err)
{
    struct traffic_pair pair;

    if (read_host(json_object_get(item, "from"), traffic, &pair.from, err) < 0 ||
        read_host(json_object_get(item, "to"), traffic, &pair.to, err) < 0) {
        error_prefix(err, "'from' and 'to'");
        return -EINVAL;
    }
    if (read_bytes(item, &pair.bytes, err) < 0)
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

static int read_plan(json_t *plan, struct traffic *traffic, struct error *err)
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
        int rc = read_list(key, list, traffic, err);

        if (rc < 0)
            return rc;
    }
    return 0;
}

/* A plan names only the hosts that send, so it fits any fabric that has them: see @p hosts. */
static int parse_plan(const char *path, const char *text, uint32_t hosts, struct traffic *traffic,
                      struct error *err)
{
    json_error_t problem;
    json_t *plan = json_loads(text, JSON_REJECT_DUPLICATES, &problem);

    if (!plan)
        return error_input(err, "%s:%d: not valid JSON: %s", path, problem.line, problem.text);
    traffic->hosts = MAX(hosts, 1);

    int rc = read_plan(plan, traffic, err);

    if (rc < 0)
        error_prefix(err, "%s", path);
    json_decref(plan);
    return rc;
}

static int parse_graph(const char *path, const char *bytes, size_t length, struct traffic *traffic,
                       struct error *err)
{
    struct task_graph graph;
    int rc = task_graph_parse(path, bytes, length, &graph, err);

    if (rc == 0 && !task_graph_traffic(&graph, traffic))
        rc = error_no_memory(err);
    task_graph_free(&graph);
    return rc;
}

static int parse_any(const char *path, const char *bytes, size_t length, uint32_t hosts,
                     struct traffic *traffic, struct error *err)
{
    const char *text = text_start(bytes);

    /* A task graph starts with a small 32-bit offset, which no text does. */
    if (length > 2 && bytes[1] == '\0' && bytes[2] == '\0')
        return parse_graph(path, bytes, length, traffic, err);
    if (text_require(path, bytes, length, err) < 0)
        return -EINVAL;
    if (text[strspn(text, " \t\r\n")] == '{')
        return parse_plan(path, text, hosts, traffic, err);
    return matrix_parse(path, text, traffic, err);
}

int traffic_read_for(const char *path, uint32_t hosts, struct traffic **traffic, struct error *err)
{
    struct traffic *found = traffic_create(0);
    char *bytes = NULL;
    size_t length;
    int rc = found ? file_read(path, &bytes, &length, err) : error_no_memory(err);

    if (rc == 0)
        rc = parse_any(path, bytes, length, hosts, found, err);
    free(bytes);
    if (rc == 0 && hosts && found->hosts != hosts)
        rc = error_input(err, "%s: the traffic is for %u hosts, but the fabric has %u", path,
                         found->hosts, hosts);
    if (rc == 0 && traffic_allreduce_bytes(found) + traffic_pair_bytes(found) > TRAFFIC_BYTES_LIMIT)
        rc = error_input(err, "%s: the traffic adds up to more than the limit of 2^60 bytes", path);
    if (rc == 0)
        traffic_pool(found);
    else
        traffic_free(found);
    *traffic = rc == 0 ? found : NULL;
    return rc;
}

int traffic_read(const char *path, struct traffic **traffic, struct error *err)
{
    return traffic_read_for(path, 0, traffic, err);
}

#include "work/import/traces/chakra_groups.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/array.h"
#include "base/file.h"
#include "base/text/json_text.h"
#include "base/text/scan.h"

#define DECLARING_NODE "process_group:init"
/* A larger file beside the set is not opened on the chance that it holds groups. */
#define FOUND_BYTES_MAX (16 << 20)

static bool is_list_of_ranks(const json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *rank = json_array_get(list, i);

        if (!json_is_integer(rank) || (uint64_t)json_integer_value(rank) >= HOSTS_MAX)
            return false;
    }
    return json_is_array(list) && json_array_size(list) <= HOSTS_MAX;
}

int chakra_groups_load(const char *path, json_t **groups, struct error *err)
{
    const char *name;
    json_t *list;
    char *bytes;
    size_t length;

    *groups = NULL;

    int rc = file_read(path, &bytes, &length, err);

    if (rc == 0)
        rc = text_require(path, bytes, length, err)
                 ?: json_text_parse(path, text_start(bytes), 0, groups, err);
    free(bytes);
    if (rc == 0 && !json_is_object(*groups))
        return error_input(err, "%s: groups are written like {\"1\": [0, 1], \"2\": [2, 3]}", path);
    json_object_foreach (*groups, name, list)
        if (!is_list_of_ranks(list))
            return error_input(err, "%s: group '%.64s' is not a list of ranks from 0 to %d", path,
                               name, HOSTS_MAX - 1);
    return rc;
}

enum likeness {
    LIKE_NOTHING,
    LIKE_JSON,
    LIKE_GROUPS,
    LIKE_THE_SET
};

static enum likeness likeness_of(const char *path, const char *name, const char *prefix)
{
    struct stat status;

    if (!name_ends_with(name, ".json") || stat(path, &status) != 0 ||
        status.st_size > FOUND_BYTES_MAX)
        return LIKE_NOTHING;
    if (starts_with(name, prefix) && (strcmp(name + strlen(prefix), ".json") == 0 ||
                                      strcmp(name + strlen(prefix), CHAKRA_GROUPS_END) == 0))
        return LIKE_THE_SET;
    /* That is the file of another set that Weft wrote. */
    if (name_ends_with(name, CHAKRA_GROUPS_END))
        return LIKE_NOTHING;
    return strcasestr(name, "group") ? LIKE_GROUPS : LIKE_JSON;
}

/* A file whose name says that it holds groups must do so. Any other may be something else. */
static int find_like(const struct siblings *siblings, const char *prefix, enum likeness likeness,
                     json_t **groups, struct error *err)
{
    const char *found = NULL;

    for (size_t i = 0; i < siblings->count; i++) {
        const char *path = siblings->paths[i];
        json_t *loaded;

        if (likeness_of(path, path + siblings->name_at, prefix) != likeness)
            continue;

        int rc = chakra_groups_load(path, &loaded, err);

        if (rc == 0 && !found) {
            *groups = loaded;
            found = path;
            continue;
        }

        bool differs = rc == 0 && !json_equal(loaded, *groups);

        json_decref(loaded);
        if (differs)
            return error_input(err, "%s and %s both hold groups: choose with --groups", found,
                               path);
        if (rc < 0 && strcasestr(path + siblings->name_at, "group"))
            return rc;
    }
    return 0;
}

int chakra_groups_find(const struct siblings *siblings, const char *prefix, json_t **groups,
                       struct error *err)
{
    int rc = 0;

    *groups = NULL;
    for (enum likeness like = LIKE_THE_SET; rc == 0 && !*groups && like > LIKE_NOTHING; like--)
        rc = find_like(siblings, prefix, like, groups, err);
    return rc;
}

/* The JSON is inside a Python list of one string, such as ['[{"pg_name": "0", ...}]']. */
static int declare_listed(json_t *groups, const char *values, uint32_t *all_ranks,
                          struct error *err)
{
    size_t length = strlen(values);
    char *text = length > 4 ? strndup(values + 2, length - 4) : strdup("");
    json_t *list = NULL;
    int rc = text ? json_text_parse("its groups", text, 0, &list, err) : error_no_memory(err);

    for (size_t i = 0; rc == 0 && i < json_array_size(list); i++) {
        const json_t *group = json_array_get(list, i);
        const char *name = json_string_value(json_object_get(group, "pg_name"));
        json_t *ranks = json_object_get(group, "ranks");
        json_int_t size = json_integer_value(json_object_get(group, "group_size"));

        /* A group of all ranks lists none, but counts them. */
        if (is_list_of_ranks(ranks) && !json_array_size(ranks) && size > 0)
            *all_ranks = (uint32_t)MIN(size, UINT32_MAX);
        if (name && is_list_of_ranks(ranks) && !json_object_get(groups, name) &&
            json_object_set(groups, name, ranks) < 0)
            rc = error_no_memory(err);
    }
    json_decref(list);
    free(text);
    return rc;
}

int chakra_groups_declare(json_t *groups, const struct chakra_node *node, uint32_t *all_ranks,
                          struct error *err)
{
    if (!node->name || !strstr(node->name, DECLARING_NODE) || !node->inputs.len)
        return 0;

    struct chakra_inputs *inputs = (struct chakra_inputs *)protobuf_c_message_unpack(
        &chakra_inputs_message, NULL, node->inputs.len, node->inputs.data);
    /* An older schema has the text itself in the place of this message. */
    char *values = inputs && inputs->values
                       ? strdup(inputs->values)
                       : strndup((const char *)node->inputs.data, node->inputs.len);
    int rc = values ? declare_listed(groups, values, all_ranks, err) : error_no_memory(err);

    if (inputs)
        protobuf_c_message_free_unpacked(&inputs->base, NULL);
    free(values);
    return rc;
}

uint32_t chakra_groups_ranks(json_t *groups)
{
    json_int_t ranks = 0;
    const char *name;
    json_t *list;

    json_object_foreach (groups, name, list)
        for (size_t i = 0; i < json_array_size(list); i++)
            ranks = MAX(ranks, json_integer_value(json_array_get(list, i)) + 1);
    return (uint32_t)ranks;
}

static int add_group(const char *name, const json_t *list, struct trace_set *set, struct error *err)
{
    size_t size = json_array_size(list);
    uint32_t *ranks = ARRAY_NEW(uint32_t, size);

    if (!ranks)
        return error_no_memory(err);
    for (size_t i = 0; i < size; i++)
        ranks[i] = (uint32_t)json_integer_value(json_array_get(list, i));

    int rc = trace_set_group(set, name, ranks, (uint32_t)size, err);

    free(ranks);
    return rc;
}

/* ASTRA-sim reads only the integer that a name starts with, so "1.0" is found as "1". */
int chakra_groups_resolve(json_t *groups, const char *name, struct trace_set *set,
                          struct error *err)
{
    size_t digits = strspn(name, DIGITS);
    char number[32];

    snprintf(number, sizeof(number), "%.*s", isalpha((unsigned char)name[digits]) ? 0 : (int)digits,
             name);
    if (*name && json_object_get(groups, name))
        return add_group(name, json_object_get(groups, name), set, err);
    if (*number && json_object_get(groups, number))
        return add_group(number, json_object_get(groups, number), set, err);
    if (!*name || strcmp(name, "0") == 0)
        return trace_set_group(set, "all", NULL, 0, err);
    return error_input(err, "group '%.64s' is unknown: %s", name,
                       json_object_size(groups) ? "it is not among the groups that were given"
                                                : "give the file of groups with --groups");
}

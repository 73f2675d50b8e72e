#include "topologies/import/graph_file.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/text/scan.h"
#include "fabric/graph/fabric_file.h"

#define WORD_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_-\"'"

static bool is_dot(const char *start)
{
    static const char *const openings[] = {"graph", "digraph", "strict"};
    size_t length = strspn(start, WORD_CHARACTERS);

    for (size_t i = 0; i < ARRAY_SIZE(openings); i++)
        if (length == strlen(openings[i]) && strncasecmp(start, openings[i], length) == 0)
            return strchr(start, '{') != NULL;
    return *start == '/';
}

/* GML may say who made it before its graph. */
static bool is_gml(const char *start)
{
    while (strncasecmp(start, "Creator", strlen("Creator")) == 0 ||
           strncasecmp(start, "Version", strlen("Version")) == 0)
        start = text_skip_comments(start + strcspn(start, "\r\n"));
    return starts_with(start, "graph") && *text_skip_comments(start + strlen("graph")) == '[';
}

static bool has_yaml_key(const char *text)
{
    static const char *const keys[] = {"weft", "hosts:", "links:", "topology:", "npus_count"};

    for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
        if (strstr(text, keys[i]))
            return true;
    return false;
}

static bool is_yaml(const char *path, const char *start)
{
    const char *extension = strrchr(path, '.');
    const char *after_key = start + strspn(start, WORD_CHARACTERS " ");

    if (extension && (strcasecmp(extension, ".yaml") == 0 || strcasecmp(extension, ".yml") == 0))
        return true;
    /* An edge list's title may hold a colon. */
    return (*after_key == ':' && has_yaml_key(start)) || *start == '{' || starts_with(start, "---");
}

static int refuse_node_link(const char *path, char *text, const struct fabric_settings *overrides,
                            struct fabric **fabric, struct error *err)
{
    (void)overrides, (void)fabric;
    return error_input(err, "%s:%zu: node-link JSON is not read: save the graph as GraphML or GML",
                       path, text_line(text, strstr(text, "\"nodes\"")));
}

/* NULL for Weft's own file. */
static graph_parse_fn *find_format(const char *path, const char *text)
{
    const char *start = text_skip_comments(text);

    if (*start == '<' || is_gml(start))
        return gml_parse;
    if (is_dot(start))
        return dot_parse;
    if (*start == '{' && strstr(start, "\"nodes\"") && !strstr(start, "weft"))
        return refuse_node_link;
    if (is_openoptics(start))
        return openoptics_parse;
    if (is_ns3(start))
        return ns3_parse;
    if (!is_yaml(path, start))
        return edge_list_parse;
    return strstr(start, "npus_count") && !strstr(start, "weft:") ? astra_parse : NULL;
}

int graph_file_read(const char *path, const struct fabric_settings *overrides,
                    struct fabric **fabric, struct error *err)
{
    char *bytes;
    size_t length;
    int rc = file_read(path, &bytes, &length, err);

    if (rc < 0)
        return rc;

    graph_parse_fn *parse = find_format(path, text_start(bytes));

    if (!parse)
        rc = fabric_file_parse(path, bytes, length, overrides, fabric, err);
    else if (text_require(path, bytes, length, err) < 0)
        rc = -EINVAL;
    else
        rc = parse(path, text_tidy(bytes), overrides, fabric, err);
    free(bytes);
    return rc;
}

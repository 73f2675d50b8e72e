/*
 * One pass over GML or GraphML before igraph reads it. igraph has no limits of its own, keeps a
 * value of every attribute for every element, and passes over parts of GraphML without a word.
 */
#include <ctype.h>

#include "base/file.h"
#include "base/map.h"
#include "base/text/scan.h"
#include "topologies/import/graph_file.h"
#include "topologies/import/named_graph.h"

#define BLANKS " \t\n"
#define TOKEN_BYTES_MAX (64 << 10)
#define VALUES_MAX 8000000

struct counts {
    int depth;
    size_t graphs;
    size_t nodes;
    size_t edges;
    size_t values;
    struct map keys;
    bool is_directed;
};

/* Counts what starts at @p at, and returns its end; or NULL, with an error. */
typedef const char *token_fn(struct counts *counts, const char *at, struct error *err);

static bool is_word(const char *at, size_t length, const char *word)
{
    return length == strlen(word) && strncmp(at, word, length) == 0;
}

static void count_element(struct counts *counts, const char *name, size_t length)
{
    counts->graphs += is_word(name, length, "graph");
    counts->nodes += is_word(name, length, "node");
    counts->edges += is_word(name, length, "edge");
}

static const char *refuse(struct error *err, const char *cause)
{
    error_format(err, "%s", cause);
    return NULL;
}

static const char *after(const char *at, const char *closer)
{
    const char *end = strstr(at, closer);

    return end ? end + strlen(closer) : at + strlen(at);
}

static const char *count_gml_token(struct counts *counts, const char *at, struct error *err)
{
    size_t length = strcspn(at, BLANKS "[]\"");
    uint64_t hash = 0;

    if (*at == '#' || *at == '"')
        return after(at + 1, *at == '#' ? "\n" : "\"");
    counts->depth += (*at == '[') - (*at == ']');
    counts->values++;
    if (!isalpha((unsigned char)*at) && *at != '_')
        return at + MAX(length, 1);
    if (at[length + strspn(at + length, BLANKS)] == '[')
        count_element(counts, at, length);
    for (size_t i = 0; i < length; i++)
        hash = hash_add(hash, (unsigned char)at[i]);
    return map_put(&counts->keys, hash, counts) ? at + length : refuse(err, "out of memory");
}

/* Whether the tag from @p tag to @p end has an attribute whose value starts with @p start. */
static bool has_value(const char *tag, const char *end, const char *name, const char *start)
{
    const char *at = memmem(tag, (size_t)(end - tag), name, strlen(name));

    if (!at || !strchr(BLANKS, at[-1]))
        return false;
    at += strlen(name);
    return starts_with(at + strspn(at, BLANKS "=\"'"), start);
}

static const char *count_graphml_token(struct counts *counts, const char *at, struct error *err)
{
    if (*at != '<')
        return at + strcspn(at, "<");
    if (starts_with(at, "<!--") || starts_with(at, "<!["))
        return after(at, at[2] == '-' ? "-->" : "]]>");
    if (at[1] == '!' && at[strcspn(at, "[>")] == '[')
        return refuse(err, "a DOCTYPE that defines entities is not read");

    const char *end = at + 1;
    const char *name = at + 1;
    size_t length = strcspn(name, BLANKS "/>");

    while (*(end += strcspn(end, ">\"'")) && *end != '>')
        end = after(end + 1, *end == '"' ? "\"" : "'");
    counts->depth += *name == '/' ? -1 : !strchr("?!", *name) && end[-1] != '/';
    counts->values += *name != '/';
    count_element(counts, name, length);
    if (is_word(name, length, "graph"))
        counts->is_directed = !has_value(at, end, "edgedefault", "undirected");
    if (is_word(name, length, "hyperedge") || is_word(name, length, "port"))
        return refuse(err, "hyperedges and ports are not read: name a port as a node, like h3.1");
    if (is_word(name, length, "edge") &&
        has_value(at, end, "directed", counts->is_directed ? "false" : "true"))
        return refuse(err, "this edge's direction differs from 'edgedefault': give it the "
                           "attribute 'dir' instead, as in DOT");
    if (is_word(name, length, "key") && !map_put(&counts->keys, counts->keys.count, counts))
        return refuse(err, "out of memory");
    return end + (*end != '\0');
}

static int check_counts(const struct counts *counts, size_t token_bytes, struct error *err)
{
    if (token_bytes > TOKEN_BYTES_MAX)
        return error_input(err, "a name, string or comment is longer than the limit of %s",
                           format_size(TOKEN_BYTES_MAX).text);
    if (counts->depth > FILE_DEPTH_LIMIT)
        return error_input(err, "nested deeper than the limit of %d", FILE_DEPTH_LIMIT);
    if (counts->graphs > 1)
        return error_input(err,
                           "a second graph starts here: a file holds one, with none inside it");
    if (counts->nodes > NAMED_NODES_MAX)
        return error_input(err, "more nodes than the limit of %d hosts", HOSTS_MAX);
    if (counts->edges > FABRIC_CIRCUITS_MAX)
        return error_input(err, "more circuits than the limit of %d", FABRIC_CIRCUITS_MAX);
    if (counts->keys.count > ATTRIBUTES_MAX)
        return error_input(err, "more kinds of attribute than the limit of %d", ATTRIBUTES_MAX);
    if (MAX(counts->values, counts->keys.count * (counts->nodes + counts->edges)) > VALUES_MAX)
        return error_input(err, "more values than the limit of %d", VALUES_MAX);
    return 0;
}

static int check_tokens(const char *path, const char *text, token_fn *count, struct error *err)
{
    struct counts counts = {0};
    int rc = 0;

    for (const char *at = text; rc == 0 && *(at += strspn(at, BLANKS));) {
        const char *end = count(&counts, at, err);

        rc = end ? check_counts(&counts, (size_t)(end - at), err) : -EINVAL;
        if (rc < 0)
            error_prefix(err, "%s:%zu", path, text_line(text, at));
        at = end;
    }
    map_clear(&counts.keys, NULL);
    return rc;
}

int gml_check_limits(const char *path, const char *text, struct error *err)
{
    return check_tokens(path, text, count_gml_token, err);
}

int graphml_check_limits(const char *path, const char *text, struct error *err)
{
    if (!strstr(text, "<graphml"))
        return error_input(err, "%s:1: this is XML, but not GraphML", path);
    return check_tokens(path, text, count_graphml_token, err);
}

/* A link on each line: FROM [-- or ->] TO [RATE [LATENCY]]. */
#include <stdlib.h>
#include <string.h>

#include "fabric/settings.h"
#include "topologies/graph_file.h"
#include "topologies/named_graph.h"

#define FIELDS_MAX 5
#define PADDING " \t\""

static char *trim(char *field)
{
    field += strspn(field, PADDING);
    for (size_t length = strlen(field); length > 0 && strchr(PADDING, field[length - 1]); length--)
        field[length - 1] = '\0';
    return field;
}

/* Returns how many fields there are, or one more than fit. Blank cells at the end do not count. */
static size_t split_fields(char *line, const char *fields[FIELDS_MAX + 1])
{
    size_t count = 0;

    /* NetworkX ends a line with the edge's attributes in braces. */
    line[strcspn(line, "#%{")] = '\0';

    const char *separators = strpbrk(line, ",;") ? ",;" : " \t";

    for (size_t i = 0; i <= FIELDS_MAX; i++)
        fields[i] = "";
    for (size_t at = 0; line && count <= FIELDS_MAX;) {
        const char *field = trim(strsep(&line, separators));

        if (*field || *separators == ',')
            at = MIN(at + 1, FIELDS_MAX + 1);
        if (*field) {
            fields[at - 1] = field;
            count = at;
        }
    }
    return count;
}

static bool is_heading(const char *field)
{
    static const char *const headings[] = {"from", "source", "src"};
    struct error ignored;

    return parse_choice(field, headings, ARRAY_SIZE(headings), &ignored) >= 0;
}

static bool is_number(const char *name)
{
    return name[strspn(name, "0123456789")] == '\0';
}

/* A word among numbers is a slip or a heading, which must not become a host. */
static int check_name(const char *name, const char *first, struct error *err)
{
    if (!*name)
        return error_input(err, "one end of the link is blank");
    if (is_number(name) != is_number(first))
        return error_input(
            err, "'%.50s' and '%.50s' differ in kind: give all nodes numbers, or all names", first,
            name);
    return 0;
}

static int read_line(struct named_graph *graph, char *line, uint32_t number, struct error *err)
{
    struct link_request link = {{0, PORT_ANY}, {0, PORT_ANY}, true, 0, LATENCY_UNSET, number};
    const char *fields[FIELDS_MAX + 1];
    size_t count = split_fields(line, fields);
    size_t to = 1;

    if (count == 0 || (graph->link_count == 0 && is_heading(fields[0])))
        return 0;
    if (count > 1 && (strcmp(fields[1], "--") == 0 || strcmp(fields[1], "->") == 0))
        link.duplex = fields[to++][1] == '-';
    if (count <= to || count > to + 3)
        return error_input(err, "expected a link such as '0 1', '0 -> 1' or '0 1 25G 2us'");

    const char *first = graph->node_count ? graph->nodes[0].name : fields[0];

    if (check_name(fields[0], first, err) < 0 || check_name(fields[to], first, err) < 0)
        return -EINVAL;
    if (*fields[to + 1] && parse_rate(fields[to + 1], &link.rate_bps, err) < 0)
        return -EINVAL;
    if (*fields[to + 2] && parse_latency(fields[to + 2], &link.latency_ns, err) < 0)
        return -EINVAL;
    return named_graph_link(graph, fields[0], fields[to], link, err);
}

int edge_list_parse(const char *path, const char *text, const struct fabric_settings *overrides,
                    struct fabric **fabric, struct error *err)
{
    struct named_graph graph = {0};
    char *copy = strdup(text);
    char *rest = copy;
    int rc = copy ? 0 : error_no_memory(err);

    for (uint32_t number = 1; rest && rc == 0; number++) {
        bool ends_in_two = strncmp(rest + strcspn(rest, "\r\n"), "\r\n", 2) == 0;

        rc = read_line(&graph, strsep(&rest, "\r\n"), number, err);
        if (rc < 0)
            error_prefix(err, "%s:%u", path, number);
        if (ends_in_two)
            rest++;
    }
    if (rc == 0)
        rc = named_graph_build(&graph, path, overrides, fabric, err);
    named_graph_free(&graph);
    free(copy);
    return rc;
}

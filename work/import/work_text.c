#include "work/import/work_text.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/hash_text.h"
#include "base/number_map.h"
#include "base/ranges.h"
#include "base/setting.h"
#include "base/text/scan.h"
#include "work/import/formats.h"
#include "work/import/lines.h"
#include "work/op_list.h"

#define NO_ROLE UINT32_MAX

/* A wait for a name that may be further down. */
struct named_wait {
    uint32_t node;
    char *name;
};

struct reading {
    struct work_graph *graph;
    bool has_version;
    bool has_ended;
    uint32_t *ranks; /* room for all, to read a list into */
    bool *has_role;
    uint32_t role;
    uint32_t role_size;
    struct number_map groups; /* both by the hash of the name */
    struct number_map nodes;  /* of this role */
    struct named_wait *waits;
    size_t wait_count;
    size_t wait_capacity;
};

/* The KEY=VALUE words of a line. */
struct keys {
    struct work_node node;
    const char *group;
    const char *peer;
    const char *stream;
    const char *label;
    const char *after;
    const char *ops;
    uint32_t size;
    uint32_t stride;
};

static int parse_purpose(const char *text, void *field, struct error *err)
{
    return parse_enum(text, purpose_names, PURPOSE_COUNT, field, err);
}

static int parse_ops(const char *text, void *field, struct error *err)
{
    return op_list_sum(text, NULL, NULL, &(double){0}, err) ?: parse_text(text, field, err);
}

#define KEY(name, parser, member) SETTING(name, parser, struct keys, member)
#define NODE_KEYS                                                       \
    KEY("stream", parse_text, stream), KEY("after", parse_text, after), \
        KEY("label", parse_text, label), KEY("purpose", parse_purpose, node.purpose)

static const struct setting group_keys[] = {
    KEY("size", parse_positive, size), KEY("stride", parse_positive, stride), {0}};
static const struct setting timed_keys[] = {NODE_KEYS, {0}};
static const struct setting compute_keys[] = {NODE_KEYS, KEY("ops", parse_ops, ops), {0}};
static const struct setting collective_keys[] = {
    NODE_KEYS, KEY("group", parse_text, group), KEY("root", parse_count, node.root), {0}};
static const struct setting send_keys[] = {
    NODE_KEYS, KEY("to", parse_text, peer), KEY("tag", parse_uint32, node.tag), {0}};
static const struct setting receive_keys[] = {
    NODE_KEYS, KEY("from", parse_text, peer), KEY("tag", parse_uint32, node.tag), {0}};

static const struct setting *const keys_of_kind[] = {
    [NODE_COMPUTE] = compute_keys,
    [NODE_DELAY] = timed_keys,
    [NODE_COLLECTIVE] = collective_keys,
    [NODE_BARRIER] = collective_keys,
    [NODE_SEND] = send_keys,
    [NODE_RECEIVE] = receive_keys,
};

/* From @p word to the end of the line. */
static int read_keys(char *word, char *line, const struct setting *table, struct keys *keys,
                     struct error *err)
{
    for (uint32_t given = 0; word; word = line_take_word(&line)) {
        char *value = strchr(word, '=');

        if (!value)
            return error_input(err, "'%.100s' is not KEY=VALUE", word);
        *value++ = '\0';

        int index = setting_find(table, word, err);

        if (index < 0)
            return index;
        if (given & 1U << index)
            return error_input(err, "'%s' is given twice", word);
        given |= 1U << index;
        if (setting_apply(&table[index], keys, value, err) < 0)
            return -EINVAL;
    }
    return 0;
}

static int require_end(char *line, struct error *err)
{
    const char *word = line_take_word(&line);

    return word ? error_input(err, "'%.100s' is a word too many", word) : 0;
}

static int read_version(struct reading *reading, char *line, struct error *err)
{
    uint32_t version;

    if (parse_positive(line_take_word(&line) ?: "", &version, err) < 0)
        return -EINVAL;
    if (version > WORK_TEXT_VERSION)
        return error_input(err,
                           "the file is of version %u, and this Weft reads up to %d: upgrade it",
                           version, WORK_TEXT_VERSION);
    reading->has_version = true;
    return require_end(line, err);
}

static int read_ranks(struct reading *reading, char *line, struct error *err)
{
    uint32_t ranks;

    if (parse_within(line_take_word(&line) ?: "", 1, HOSTS_MAX, &ranks, err) < 0)
        return -EINVAL;
    reading->graph = work_graph_create(ranks);
    reading->ranks = ARRAY_NEW(uint32_t, 2UL * ranks);
    reading->has_role = ARRAY_NEW(bool, ranks);
    if (!reading->graph || !reading->ranks || !reading->has_role)
        return error_no_memory(err);
    return require_end(line, err);
}

/* Each word from @p word on lists one group. */
static int add_listed_groups(struct reading *reading, const char *name, const char *word,
                             char *line, struct error *err)
{
    uint32_t ranks = reading->graph->ranks;
    uint32_t size = 0;
    uint32_t count = 0;

    for (; word; word = line_take_word(&line)) {
        int listed = ranges_parse(word, "", ranks, reading->ranks + (size_t)size * count, err);

        if (listed < 0)
            return listed;
        if (count && (uint32_t)listed != size)
            return error_input(err, "the groups of one line must be of one size");
        size = (uint32_t)listed;
        if (size * ++count > ranks)
            return error_input(err, "the groups of one line may have no rank in common");
    }
    work_add_groups(reading->graph, name, reading->ranks, size, count);
    return 0;
}

static int read_group(struct reading *reading, char *line, struct error *err)
{
    const char *name = line_take_word(&line);
    char *word = line_take_word(&line);
    struct keys keys = {.size = reading->graph->ranks, .stride = 1};

    if (!word)
        return error_input(err, "write 'group NAME RANKS...' or 'group NAME size=N stride=N'");
    if (number_map_get(&reading->groups, hash_text(0, name)) != NO_NUMBER)
        return error_input(err, "there is a group '%.100s' already", name);
    if (!number_map_put(&reading->groups, hash_text(0, name), reading->graph->partition_count))
        return error_no_memory(err);
    if (!strchr(word, '='))
        return add_listed_groups(reading, name, word, line, err);
    if (read_keys(word, line, group_keys, &keys, err) < 0)
        return -EINVAL;
    work_add_strided_groups(reading->graph, name, keys.size, keys.stride);
    return 0;
}

static void drop_waits(struct reading *reading)
{
    while (reading->wait_count)
        free(reading->waits[--reading->wait_count].name);
    number_map_clear(&reading->nodes);
}

static int end_role(struct reading *reading, struct error *err)
{
    for (size_t i = 0; i < reading->wait_count; i++) {
        const struct named_wait *wait = &reading->waits[i];
        uint32_t awaited = number_map_get(&reading->nodes, hash_text(0, wait->name));

        if (awaited == NO_NUMBER)
            return error_input(err,
                               "the role that ends here waits for '%.100s', but has no such node",
                               wait->name);
        work_add_wait(reading->graph, wait->node, awaited);
    }
    drop_waits(reading);
    return 0;
}

static int read_role(struct reading *reading, char *line, struct error *err)
{
    if (end_role(reading, err) < 0)
        return -EINVAL;

    int count =
        ranges_parse(line_take_word(&line) ?: "", "", reading->graph->ranks, reading->ranks, err);

    if (count < 0)
        return count;
    reading->role = reading->ranks[0];
    reading->role_size = (uint32_t)count;
    for (const uint32_t *rank = reading->ranks; rank < reading->ranks + count; rank++) {
        if (reading->has_role[*rank])
            return error_input(err, "rank %u has a role already", *rank);
        reading->has_role[*rank] = true;
        reading->graph->role_of[*rank] = reading->role;
    }
    return require_end(line, err);
}

static int find_group(struct reading *reading, const char *name, uint32_t *partition,
                      struct error *err)
{
    *partition = number_map_get(&reading->groups, hash_text(0, name));
    if (*partition != NO_NUMBER)
        return 0;
    if (strcmp(name, WORK_TEXT_ALL) != 0)
        return error_input(err, "group '%.100s' is unknown: declare it above its first use", name);
    *partition = work_add_strided_groups(reading->graph, name, reading->graph->ranks, 1);
    return number_map_put(&reading->groups, hash_text(0, name), *partition) ? 0
                                                                            : error_no_memory(err);
}

static int read_peer(const struct reading *reading, const char *text, uint32_t *offset,
                     struct error *err)
{
    const struct work_graph *graph = reading->graph;
    uint32_t number;

    if (!text)
        return error_input(err, "a send needs to=RANK, and a receive from=RANK");

    bool is_relative = *text == '+' || *text == '-';

    if (parse_within(text + is_relative, 0, graph->ranks - 1, &number, err) < 0)
        return -EINVAL;
    if (!is_relative && reading->role_size > 1)
        return error_input(err, "ranks share this role, so count the peer from each: +1, or -1");
    *offset = *text == '+'   ? number
              : *text == '-' ? work_offset(graph, number, 0)
                             : work_offset(graph, reading->role, number);
    return 0;
}

static int read_kind(const char *word, struct work_node *node, struct error *err)
{
    for (size_t kind = 0; kind < ARRAY_SIZE(keys_of_kind); kind++) {
        node->kind = (enum node_kind)kind;
        if (kind != NODE_COLLECTIVE && strcmp(word, node_name(node)) == 0)
            return 0;
    }
    node->kind = NODE_COLLECTIVE;
    if (parse_collective(word, &node->collective, err) == 0)
        return 0;
    error_append(err, "; or compute, delay, barrier, send, receive, group, role, note or end");
    return -EINVAL;
}

static int add_waits(struct reading *reading, uint32_t node, const char *names, struct error *err)
{
    while (names && *names) {
        size_t length = strcspn(names, ",");
        char *name = strndup(names, length);

        if (!name ||
            !ARRAY_RESERVE(reading->waits, reading->wait_capacity, reading->wait_count + 1)) {
            free(name);
            return error_no_memory(err);
        }
        reading->waits[reading->wait_count++] = (struct named_wait){node, name};
        names += length + (names[length] == ',');
    }
    return 0;
}

static int name_next_node(struct reading *reading, const char *name, struct error *err)
{
    if (number_map_get(&reading->nodes, hash_text(0, name)) != NO_NUMBER)
        return error_input(err, "this role has a node '%.100s' already", name);
    return number_map_put(&reading->nodes, hash_text(0, name), reading->graph->node_count)
               ? 0
               : error_no_memory(err);
}

static int read_amount(char **line, struct work_node *node, struct error *err)
{
    if (node->kind == NODE_BARRIER)
        return 0;

    const char *word = line_take_word(line) ?: "";

    return node->kind == NODE_COMPUTE || node->kind == NODE_DELAY
               ? parse_time(word, &node->ns, err)
               : parse_size(word, &node->bytes, err);
}

static int read_node(struct reading *reading, char *word, char *line, struct error *err)
{
    struct keys keys = {.node.role = reading->role, .group = WORK_TEXT_ALL};
    struct work_node *node = &keys.node;
    size_t length = strlen(word);
    int rc = 0;

    if (length && word[length - 1] == ':') {
        word[length - 1] = '\0';
        rc = name_next_node(reading, word, err);
        word = line_take_word(&line);
    }
    rc = rc ?: read_kind(word ?: "", node, err) ?: read_amount(&line, node, err);
    if (rc < 0)
        return rc;
    if (reading->role == NO_ROLE)
        return error_input(err, "say whose node this is first, with a line such as 'role 0-3'");
    word = line_take_word(&line);
    rc = read_keys(word, line, keys_of_kind[node->kind], &keys, err);
    if (rc == 0 && node_has_group(node))
        rc = find_group(reading, keys.group, &node->partition, err);
    if (rc == 0 && node_has_peer(node))
        rc = read_peer(reading, keys.peer, &node->offset, err);
    node->stream = work_text(reading->graph, keys.stream);
    node->label = work_text(reading->graph, keys.label);
    node->ops = work_text(reading->graph, keys.ops);
    return rc ?: add_waits(reading, work_add_node(reading->graph, *node), keys.after, err);
}

static int read_statement(struct reading *reading, char *word, char *line, struct error *err)
{
    if (strcmp(word, "group") == 0)
        return read_group(reading, line, err);
    if (strcmp(word, "role") == 0)
        return read_role(reading, line, err);
    if (strcmp(word, "note") == 0) {
        work_note(reading->graph, "%s", line_take_word(&line) ?: "");
        return require_end(line, err);
    }
    if (strcmp(word, "end") != 0)
        return read_node(reading, word, line, err);
    reading->has_ended = true;
    return end_role(reading, err) ?: require_end(line, err);
}

static int read_line(void *context, char *line, struct error *err)
{
    struct reading *reading = context;
    char *word = line_take_word(&line);

    if (reading->has_ended)
        return error_input(err, "there is more after 'end'");
    if (!reading->has_version)
        return read_version(reading, line, err);
    if (reading->graph)
        return read_statement(reading, word, line, err) ?: work_fault(reading->graph, err);
    return strcmp(word, "ranks") == 0 ? read_ranks(reading, line, err)
                                      : error_input(err, "'ranks N' must come next");
}

static int read_work(const struct work_source *source, struct work_graph **graph, struct error *err)
{
    struct reading reading = {.role = NO_ROLE};
    int rc = lines_read(source, read_line, &reading, err);

    if (rc >= 0 && !reading.has_ended)
        rc = error_input(err, "%s:%d: the file is cut off: its last line is not 'end'",
                         source->request.path, rc);
    *graph = reading.graph;
    drop_waits(&reading);
    number_map_clear(&reading.groups);
    free(reading.waits);
    free(reading.ranks);
    free(reading.has_role);
    return MIN(rc, 0);
}

static bool matches(const struct work_source *source)
{
    return starts_with(lines_first_word(source->bytes), WORK_TEXT_MARK);
}

const struct work_format work_text_format = {
    .name = "weft", .is_streamed = true, .matches = matches, .read = read_work};

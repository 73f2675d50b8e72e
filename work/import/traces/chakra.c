/* A set of Chakra files, PREFIX.RANK.et, with its groups. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/gauge.h"
#include "work/import/formats.h"
#include "work/import/traces/chakra_file.h"
#include "work/import/traces/chakra_groups.h"

#define SNIFFED_BYTES 256

struct reading {
    const struct work_source *source;
    size_t file_count;
    struct siblings siblings;
    const char *name;
    bool is_numbered;
    size_t rank_at; /* in the name */
    struct chakra_set all;
};

/* -1 unless the sibling is another rank's file. */
static long rank_of(const struct reading *reading, size_t sibling)
{
    struct name_change change =
        name_compare(reading->name, reading->siblings.paths[sibling] + reading->siblings.name_at);

    return change.count == 1 && change.at == reading->rank_at ? (long)MIN(change.other, HOSTS_MAX)
                                                              : -1;
}

/* The last number in the name is a rank if it follows a dot, or if the set has a rank 0. */
static void find_rank_in_name(struct reading *reading)
{
    const char *name = reading->name;
    size_t at = strlen(name);

    while (at > 0 && !isdigit((unsigned char)name[at - 1]))
        at--;
    while (at > 0 && isdigit((unsigned char)name[at - 1]))
        at--;
    reading->rank_at = at;
    if (!isdigit((unsigned char)name[at]) || !reading->source->is_regular)
        return;
    reading->is_numbered = (at > 0 && name[at - 1] == '.') || strtoul(name + at, NULL, 10) == 0;
    for (size_t i = 0; i < reading->siblings.count; i++)
        reading->is_numbered |= rank_of(reading, i) == 0;
}

static int read_rank(struct reading *reading, unsigned long rank, const char *path,
                     struct error *err)
{
    gauge_grant(reading->all.set.count, 1, (double)reading->file_count);

    struct unpacker stream;
    int rc = trace_set_add_rank(&reading->all.set, (uint32_t)MIN(rank, HOSTS_MAX), path, err)
                 ?: work_source_open(reading->source, path, &stream, err);

    return rc ?: unpacker_close(&stream, chakra_file_read(&reading->all, &stream, err), err);
}

static int read_ranks(struct reading *reading, struct error *err)
{
    const char *given = reading->source->request.path;
    int rc = read_rank(
        reading, reading->is_numbered ? strtoul(reading->name + reading->rank_at, NULL, 10) : 0,
        given, err);

    for (size_t i = 0; rc == 0 && i < reading->siblings.count; i++) {
        const char *path = reading->siblings.paths[i];
        long rank = reading->is_numbered ? rank_of(reading, i) : -1;

        if (rank >= 0)
            rc = read_rank(reading, (unsigned long)rank, path, err);
        else if (reading->source->is_from_folder && name_ends_with(path, ".et") &&
                 name_compare(given, path).count != 0)
            rc = error_input(err, "%s and %s are of different sets: name one file, not the folder",
                             given, path);
    }
    return rc;
}

/* What the nodes of a set show of it. */
struct survey {
    uint32_t ranks; /* at least */
    bool has_messages;
    bool names_groups;
};

static struct survey survey_nodes(const struct trace_set *set)
{
    struct survey survey = {0};

    for (const struct rank_trace *trace = set->traces; trace < set->traces + set->count; trace++) {
        survey.ranks = MAX(survey.ranks, trace->rank + 1);
        for (uint32_t i = 0; i < trace->node_count; i++) {
            survey.ranks = MAX(survey.ranks, trace->nodes[i].offset + 1);
            survey.has_messages |= node_has_peer(&trace->nodes[i]);
            survey.names_groups |= trace->nodes[i].partition != NO_TEXT;
        }
    }
    return survey;
}

/* A file's groups take the place of those that the trace declares. */
static int add_file_of_groups(const struct reading *reading, bool is_needed, struct error *err)
{
    const char *given = reading->source->request.groups_path;
    json_t *groups = NULL;
    char prefix[NAME_MAX + 1];
    int rc = 0;

    snprintf(prefix, sizeof(prefix), "%.*s", (int)MAX(reading->rank_at, 1) - 1, reading->name);
    if (given)
        rc = chakra_groups_load(given, &groups, err);
    else if (is_needed)
        rc = chakra_groups_find(&reading->siblings, prefix, &groups, err);
    if (rc == 0 && groups && json_object_update(reading->all.declared_groups, groups) < 0)
        rc = error_no_memory(err);
    json_decref(groups);
    return rc;
}

/* @p group_of has, for each text, its group plus one. */
static int resolve_groups(struct chakra_set *all, const struct rank_trace *trace, int *group_of,
                          struct error *err)
{
    for (uint32_t i = 0; i < trace->node_count; i++) {
        struct work_node *node = &trace->nodes[i];
        int *group = &group_of[node->partition];

        if (!node_has_group(node))
            continue;
        if (!*group)
            *group =
                1 + chakra_groups_resolve(all->declared_groups,
                                          all->set.texts->texts[node->partition], &all->set, err);
        if (*group <= 0) {
            error_prefix(err, "%s: node '%.64s'", trace->path, all->set.texts->texts[node->label]);
            return *group - 1;
        }
        node->partition = (uint32_t)*group - 1;
    }
    return 0;
}

/* Ranks that exchange messages can only be repeated as a whole block. */
static uint32_t count_ranks(const struct reading *reading, struct survey survey)
{
    const struct chakra_set *all = &reading->all;
    uint32_t grouped = chakra_groups_ranks(all->declared_groups);
    uint32_t asked = reading->source->request.ranks;

    if (all->stated_ranks || grouped)
        return all->stated_ranks ?: MAX(grouped, survey.ranks);
    if (asked > survey.ranks && !(survey.has_messages && asked % survey.ranks))
        return asked;
    if (!asked && survey.ranks == 1)
        work_note(all->set.texts, "there is one rank's file, and it does not say how many ranks "
                                  "there are: give --ranks");
    return survey.ranks;
}

static void note_readings(const struct chakra_set *all)
{
    struct work_graph *notes = all->set.texts;

    if (all->unawaited && all->set.is_recorded)
        work_note(notes,
                  "the converter does not say what waits for a collective (%zu have no "
                  "successor): to be safe, the next GPU kernel does, so none overlaps. The "
                  "profiler's own trace says more",
                  all->unawaited);
    else if (all->unawaited)
        work_note(
            notes,
            "collectives with no successor (%zu, of all ranks) hold up only the end of the work",
            all->unawaited);
    if (all->untimed)
        work_note(notes,
                  "%zu compute nodes have num_ops but no duration, and take no time. Sizes are "
                  "read as bytes, though symbolic_tensor_graph writes elements",
                  all->untimed);
}

static int read_and_build(struct reading *reading, struct work_graph **graph, struct error *err)
{
    struct chakra_set *all = &reading->all;

    reading->name = reading->source->request.path + reading->siblings.name_at;
    reading->file_count = siblings_count_alike(&reading->siblings, reading->source->request.path);
    find_rank_in_name(reading);
    gauge_begin();

    int rc = read_ranks(reading, err);

    gauge_end();
    if (rc < 0)
        return rc;

    struct survey survey = survey_nodes(&all->set);
    int *group_of = ARRAY_NEW(int, all->set.texts->text_count);

    rc = group_of ? add_file_of_groups(reading, survey.names_groups, err) : error_no_memory(err);
    for (uint32_t i = 0; rc == 0 && i < all->set.count; i++)
        rc = resolve_groups(all, &all->set.traces[i], group_of, err);
    free(group_of);
    note_readings(all);
    return rc ?: trace_set_build(&all->set, count_ranks(reading, survey), graph, err);
}

static int read_set(const struct work_source *source, struct work_graph **graph, struct error *err)
{
    struct reading reading = {.source = source, .all.declared_groups = json_object()};
    int rc = trace_set_init(&reading.all.set, err)
                 ?: siblings_list(source->request.path, &reading.siblings, err);

    if (rc == 0)
        rc = reading.all.declared_groups ? read_and_build(&reading, graph, err)
                                         : error_no_memory(err);
    siblings_free(&reading.siblings);
    json_decref(reading.all.declared_groups);
    trace_set_free(&reading.all.set);
    return rc;
}

/* After its length, a header or a node starts with one of a few keys. Text can too, by chance. */
static bool matches(const struct work_source *source)
{
    static const char first_keys[] = "\x08\x0a\x12\x18";
    const uint8_t *bytes = (const uint8_t *)source->bytes;
    size_t at = source->length && !bytes[0]; /* past an empty header */
    bool is_binary = false;

    for (size_t i = 0; i < MIN(source->length, SNIFFED_BYTES); i++)
        is_binary |= bytes[i] && iscntrl(bytes[i]) && !isspace(bytes[i]);
    while (at < source->length && bytes[at] & CHAKRA_VARINT_MORE)
        at++;
    return is_binary && at + 1 < source->length && bytes[at + 1] &&
           strchr(first_keys, bytes[at + 1]);
}

const struct work_format chakra_format = {
    .name = "chakra", .is_set = true, .is_streamed = true, .matches = matches, .read = read_set};

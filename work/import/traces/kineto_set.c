/* A set of PyTorch profiler traces. Each file says which rank it is of, whatever it is called. */
#include <stdlib.h>
#include <string.h>

#include "base/gauge.h"
#include "base/text/scan.h"
#include "work/import/formats.h"
#include "work/import/traces/kineto.h"
#include "work/import/traces/siblings.h"

struct reading {
    const struct work_source *source;
    size_t file_count;
    struct siblings siblings;
    struct trace_set set;
    struct kineto_doubts doubts;
    int64_t rank; /* of the file that was named; -1 if it does not say */
    int64_t world;
};

static bool is_execution_trace(const char *text)
{
    return text_is_json(text) && strstr(text, "\"schema\"") && strstr(text, "\"nodes\"") &&
           !strstr(text, "\"traceEvents\"");
}

/* Returns whether it is of the set. */
static int check_member(struct reading *reading, const struct kineto *kineto, struct error *err)
{
    if (!reading->set.count) {
        reading->rank = kineto->rank;
        reading->world = kineto->world;
        if (!kineto->has_events)
            return error_input(err, "%s: it has no traceEvents", kineto->path);
        if (kineto->world > HOSTS_MAX || kineto->world == 0)
            return error_input(err, "%s: its world_size is not from 1 to the limit of %d",
                               kineto->path, HOSTS_MAX);
        return true;
    }
    if (kineto->has_events && kineto->world != reading->world && reading->source->is_from_folder)
        return error_input(err,
                           "%s and %s are of runs with different numbers of ranks: name one "
                           "file, not the folder",
                           reading->source->request.path, kineto->path);
    return kineto->has_events && kineto->world == reading->world;
}

static int add_kineto(struct reading *reading, struct kineto *kineto, struct error *err)
{
    uint32_t number = reading->set.count;
    int rc = check_member(reading, kineto, err);

    if (rc <= 0)
        return rc;
    kineto->rank = kineto->rank < 0 ? number : MIN(kineto->rank, HOSTS_MAX);
    rc = trace_set_add_rank(&reading->set, (uint32_t)kineto->rank, kineto->path, err)
             ?: kineto_link_calls(kineto, &reading->doubts, err);
    if (rc == 0 && !kineto->ops.count)
        return error_input(err, "%s: it holds no kernel and no call of torch.distributed",
                           kineto->path);
    return rc ?: kineto_add_nodes(kineto, &reading->doubts, err);
}

static int read_file(struct reading *reading, const char *path, struct error *err)
{
    gauge_grant(reading->set.count, 1, (double)reading->file_count);

    struct unpacker stream;
    struct kineto kineto;
    int rc = work_source_open(reading->source, path, &stream, err);

    if (rc < 0)
        return rc;
    rc = unpacker_close(&stream, kineto_read(&kineto, &reading->set, &stream, err), err)
             ?: add_kineto(reading, &kineto, err);
    kineto_free(&kineto);
    return rc;
}

enum likeness {
    LIKE_NOTHING,
    LIKE_ANY_JSON,
    LIKE_BUT_FOR_NUMBERS, /* the profiler's own names have a process and a time */
    LIKE_BUT_FOR_RANK,
};

static enum likeness likeness_of(const struct reading *reading, size_t sibling)
{
    const char *name = reading->source->request.path + reading->siblings.name_at;
    const char *other = reading->siblings.paths[sibling] + reading->siblings.name_at;
    struct name_change change = name_compare(name, other);

    if (change.count < 0)
        return name_ends_with(other, ".json") ? LIKE_ANY_JSON : LIKE_NOTHING;
    if (change.count == 0)
        return LIKE_NOTHING;
    return change.count == 1 && strtol(name + change.at, NULL, 10) == reading->rank
               ? LIKE_BUT_FOR_RANK
               : LIKE_BUT_FOR_NUMBERS;
}

/* A folder's files are all of the set. A file's set is the files whose names are most like its own.
 */
static int read_siblings(struct reading *reading, struct error *err)
{
    enum likeness least = reading->source->is_from_folder ? LIKE_ANY_JSON : LIKE_BUT_FOR_NUMBERS;
    int rc = 0;

    if (!reading->source->is_from_folder && (reading->rank < 0 || !reading->source->is_regular))
        return 0;
    for (size_t i = 0; !reading->source->is_from_folder && i < reading->siblings.count; i++)
        least = MAX(least, likeness_of(reading, i));
    for (size_t i = 0; rc == 0 && i < reading->siblings.count; i++)
        if (likeness_of(reading, i) >= least)
            rc = read_file(reading, reading->siblings.paths[i], err);
    return rc;
}

static void note_doubts(struct work_graph *notes, const struct kineto_doubts *doubts)
{
    if (doubts->infers_stream_waits)
        work_note(notes,
                  "the trace does not say what a stream waits for: to be safe, a collective is "
                  "waited for at the first place where the recorded times allow it");
    if (doubts->infers_host_waits)
        work_note(notes, "the trace does not show the host's waits: to be safe, it waits for each "
                         "collective from when it fell idle");
    if (doubts->has_no_nccl_kernels)
        work_note(notes, "the trace has no NCCL kernels, so the old network's time cannot be told "
                         "from the host's, and stays: record CUDA activity too");
    if (doubts->has_unnamed_group)
        work_note(notes, "its calls name no group, so each is taken to be of all ranks");
    if (doubts->has_guessed_group)
        work_note(notes,
                  "a group has a size but no members, so it is taken to be consecutive ranks");
    if (doubts->early_kernels)
        work_note(notes, "%u NCCL kernels were launched before the trace began, and are left out",
                  doubts->early_kernels);
}

static uint32_t count_ranks(const struct reading *reading)
{
    const struct trace_set *set = &reading->set;
    uint32_t ranks = reading->source->request.ranks;

    if (reading->world > 0)
        return (uint32_t)reading->world;
    for (uint32_t i = 0; i < set->count; i++)
        ranks = MAX(ranks, set->traces[i].rank + 1);
    for (const struct trace_group *group = set->groups; group < set->groups + set->group_count;
         group++)
        for (uint32_t i = 0; i < group->size; i++)
            ranks = MAX(ranks, MIN(group->ranks[i] + 1, HOSTS_MAX));
    if (ranks == 1 && !reading->source->request.ranks)
        work_note(set->texts, "the trace does not say how many ranks there are: give --ranks");
    return ranks;
}

static int read_and_build(struct reading *reading, struct work_graph **graph, struct error *err)
{
    reading->file_count = siblings_count_alike(&reading->siblings, reading->source->request.path);
    gauge_begin();

    int rc = read_file(reading, reading->source->request.path, err) ?: read_siblings(reading, err);

    gauge_end();
    if (rc < 0)
        return rc;
    reading->set.is_recorded = true;
    reading->set.may_be_thinned = true;
    note_doubts(reading->set.texts, &reading->doubts);
    return trace_set_build(&reading->set, count_ranks(reading), graph, err);
}

static int read_set(const struct work_source *source, struct work_graph **graph, struct error *err)
{
    struct reading reading = {.source = source};

    if (is_execution_trace(text_start(source->bytes)))
        return error_input(
            err,
            "%s: this is a PyTorch execution trace, which has no times: give the "
            "profiler's trace of that run, or what Chakra's converter makes of the two",
            source->request.path);

    int rc = trace_set_init(&reading.set, err)
                 ?: siblings_list(source->request.path, &reading.siblings, err);

    if (rc == 0)
        rc = read_and_build(&reading, graph, err);
    siblings_free(&reading.siblings);
    trace_set_free(&reading.set);
    return rc;
}

/* An execution trace matches only to be refused by name, and not beside a profiler's in a folder.
 */
static bool matches(const struct work_source *source)
{
    const char *text = text_start(source->bytes);

    if (text[strspn(text, " \t\r\n")] == '[')
        return strstr(text, "\"ph\"") && strstr(text, "\"ts\"");
    return text_is_json(text) &&
           (strstr(text, "\"traceEvents\"") || strstr(text, "\"distributedInfo\"") ||
            strstr(text, "\"deviceProperties\"") ||
            (!source->is_from_folder && is_execution_trace(text)));
}

const struct work_format profiler_format = {
    .name = "profiler", .is_set = true, .is_streamed = true, .matches = matches, .read = read_set};

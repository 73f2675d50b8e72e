#include "work/import/work_file.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/examples.h"
#include "base/file.h"
#include "base/note.h"
#include "work/hosts.h"
#include "work/import/formats.h"
#include "work/import/lines.h"
#include "work/import/traces/siblings.h"
#include "work/totals.h"

static bool is_schedule(const struct work_source *source)
{
    return *lines_first_word(source->bytes) == '<' && strstr(source->bytes, "<algo");
}

static int refuse_schedule(const struct work_source *source, struct work_graph **graph,
                           struct error *err)
{
    (void)graph;
    return error_input(err,
                       "%s: this is MSCCL's schedule of one collective, not work: give it to "
                       "'weft bench --schedule' or 'weft schedule --check'",
                       source->request.path);
}

static const struct work_format schedule_format = {
    .is_streamed = true, .matches = is_schedule, .read = refuse_schedule};

/* Any text may be a matrix, so that comes last. */
static const struct work_format *const formats[] = {
    &work_text_format, &aicb_format, &profiler_format, &chakra_format,
    &flexflow_format,  &plan_format, &schedule_format, &matrix_format,
};

static const struct work_format *format_of(const struct work_source *source)
{
    const struct work_format *const *format = formats;

    while (!(*format)->matches(source))
        format++;
    return *format;
}

static void drop_bytes(struct work_source *source)
{
    free((char *)source->bytes);
    source->bytes = NULL;
}

/* Replaces the source's bytes with up to @p limit from @p stream, which it closes. */
static int take_bytes(struct work_source *source, struct unpacker *stream, size_t limit,
                      struct error *err)
{
    char *bytes = malloc(limit + 1);

    drop_bytes(source);
    source->bytes = bytes;
    if (bytes) {
        source->length = fread(bytes, 1, limit, stream->in);
        source->is_whole = feof(stream->in);
        bytes[source->length] = '\0';
    }
    return unpacker_close(stream, bytes ? 0 : error_no_memory(err), err);
}

static int read_whole(struct work_source *source, struct error *err)
{
    const char *path = source->request.path;
    struct unpacker stream;
    char *bytes;

    drop_bytes(source);

    int rc = file_read(path, &bytes, &source->length, err);

    source->bytes = bytes;
    source->is_whole = true;
    if (rc < 0 || !is_gzipped(bytes))
        return rc;
    rc = unpacker_open_bytes(&stream, path, bytes, source->length, err)
             ?: take_bytes(source, &stream, FILE_SIZE_LIMIT, err);
    if (rc == 0 && !source->is_whole)
        return error_input(err, "%s: it unpacks to more than the limit of %s", path,
                           format_size(FILE_SIZE_LIMIT).text);
    return rc;
}

/* Of a regular file. */
static int read_head(struct work_source *source, struct error *err)
{
    struct unpacker stream;

    source->is_regular = true;
    return unpacker_open(&stream, source->request.path, err)
               ?: take_bytes(source, &stream, WORK_HEAD_BYTES, err);
}

int work_source_open(const struct work_source *source, const char *path, struct unpacker *stream,
                     struct error *err)
{
    if (path == source->request.path && !source->is_regular)
        return unpacker_open_bytes(stream, path, source->bytes, source->length, err);
    return unpacker_open(stream, path, err);
}

/* Turns the source from a folder to its first file of a set, whose name is kept in @p path. */
static int enter_folder(struct work_source *source, char path[PATH_MAX], struct error *err)
{
    const char *folder = source->request.path;
    struct siblings files;

    snprintf(path, PATH_MAX, "%s%s", folder, folder[strlen(folder) - 1] == '/' ? "" : "/");

    /* If none is found, the cause is the last file that could not be read, if any. */
    int rc = siblings_list(path, &files, err)
                 ?: error_input(err, "%s: %s, and holds no rank's trace", folder, strerror(EISDIR));

    source->request.path = path;
    source->is_from_folder = true;
    for (size_t i = 0; rc == -EINVAL && i < files.count; i++) {
        snprintf(path, PATH_MAX, "%s", files.paths[i]);
        if (read_head(source, err) == 0 && format_of(source)->is_set)
            rc = 0;
    }
    siblings_free(&files);
    return rc;
}

static int open_source(struct work_source *source, char path[PATH_MAX], struct error *err)
{
    struct stat status;

    if (stat(source->request.path, &status) != 0)
        return error_input(err, "%s: %s", source->request.path, strerror(errno));
    if (S_ISDIR(status.st_mode))
        return enter_folder(source, path, err);
    return S_ISREG(status.st_mode) ? read_head(source, err) : read_whole(source, err);
}

/* The source has all the bytes that its format needs. */
static int read_source(const struct work_source *source, const struct work_format *format,
                       const char *name, struct work_graph **graph, struct error *err)
{
    struct work_source asked = *source;

    if (format->counts_hosts)
        asked.request.ranks /= MAX(asked.request.gpus_per_host, 1);

    int rc = format->read(&asked, graph, err);

    if (rc == 0) {
        /* A plan that names its own format has a rank for each GPU. */
        (*graph)->counts_hosts = format->counts_hosts && (*graph)->format != plan_format.name;
        (*graph)->format = (*graph)->format ?: format->name;
        rc = work_graph_finish(*graph, err);
        if (rc < 0)
            error_prefix(err, "%s", name);
        if (rc == -EINVAL && (*graph)->ranks_in_file < (*graph)->ranks)
            error_append(err, " (only %u of the %u ranks have files, and the rest were filled in)",
                         (*graph)->ranks_in_file, (*graph)->ranks);
    }
    if (rc == 0)
        rc = work_total(*graph, err);
    if (rc < 0) {
        work_graph_free(*graph);
        *graph = NULL;
    }
    return rc;
}

int work_read(const struct work_request *request, struct work_graph **graph, struct error *err)
{
    struct work_source source = {*request};
    char path[PATH_MAX];

    source.request.path = example_path(request->path);

    int rc = open_source(&source, path, err);
    const struct work_format *format = rc == 0 ? format_of(&source) : NULL;

    *graph = NULL;
    if (rc == 0 && !format->is_streamed && !source.is_whole)
        rc = read_whole(&source, err);
    if (rc == 0)
        rc = read_source(&source, format, request->path, graph, err);
    drop_bytes(&source);
    return rc;
}

int work_parse(const struct work_source *source, struct work_graph **graph, struct error *err)
{
    *graph = NULL;
    return read_source(source, format_of(source), source->request.path, graph, err);
}

bool work_is_evident(const struct work_source *source)
{
    const struct work_format *format = format_of(source);

    return format != &plan_format && format != &matrix_format;
}

bool work_is_evident_at(const char *path)
{
    struct work_source source = {{path}};
    struct stat status;

    if (stat(path, &status) != 0)
        return false;

    bool is_work = S_ISDIR(status.st_mode) ||
                   (S_ISREG(status.st_mode) && read_head(&source, &(struct error){0}) == 0 &&
                    work_is_evident(&source));

    drop_bytes(&source);
    return is_work;
}

void work_print_notes(const struct work_graph *graph, const char *path)
{
    for (uint32_t i = 0; i < graph->note_count; i++)
        note_print("%s: %s", path, graph->notes[i]);
}

int work_read_for(const struct work_request *request, struct work_graph **graph, struct error *err)
{
    int rc = work_read(request, graph, err);

    if (rc != 0)
        return rc;
    if (request->ranks && work_require_fit(*graph, request->path, request->ranks,
                                           MAX(request->gpus_per_host, 1), err) < 0) {
        work_graph_free(*graph);
        *graph = NULL;
        return -EINVAL;
    }
    work_print_notes(*graph, request->path);
    return 0;
}

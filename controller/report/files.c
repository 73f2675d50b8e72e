#include "controller/report/files.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "controller/report/json.h"
#include "controller/report/page.h"

int report_files_open(struct report_files *files, struct report_paths paths, const char *command,
                      uint64_t seed, struct error *err)
{
    *files = (struct report_files){paths};
    if (paths.html && paths.timeline && strcmp(paths.html, paths.timeline) == 0)
        return error_input(err, "--html and --timeline both name %s", paths.html);
    if ((paths.html && file_check_writable(paths.html, err) < 0) ||
        (paths.timeline && file_check_writable(paths.timeline, err) < 0))
        return -EINVAL;
    if (paths.html) {
        files->page = report_start(seed);
        if (json_object_set_new(files->page, "page", json_string(command)) < 0)
            return error_no_memory(err);
    }
    if (paths.timeline) {
        files->timeline = ARRAY_NEW(struct timeline, 1);
        if (!files->timeline)
            return error_no_memory(err);
        files->timeline->about = report_start(seed);
    }
    return 0;
}

int report_files_append(struct report_files *files, const char *list, json_t *item,
                        struct error *err)
{
    if (!json_object_get(files->page, list))
        json_object_set_new(files->page, list, json_array());
    return json_array_append_new(json_object_get(files->page, list), item) == 0
               ? 0
               : error_no_memory(err);
}

/* Only one failure can be returned, so any later one is printed here. */
static int write_file(const char *path, file_writer_fn *writer, const void *content, int rc,
                      struct error *err)
{
    struct error later;

    if (rc == 0)
        return file_write(path, writer, content, err);
    if (file_write(path, writer, content, &later) < 0)
        fprintf(stderr, "weft: %s\n", later.text);
    return rc;
}

int report_files_write(struct report_files *files, int rc, struct error *err)
{
    struct timeline *timeline = files->timeline;

    fflush(stdout);
    if (rc < 0 && files->page)
        json_object_set_new(files->page, "stopped", report_text(err->text));
    if (rc < 0 && timeline)
        json_object_set_new(timeline->about, "stopped", report_text(err->text));
    if (files->page)
        rc = write_file(files->paths.html, page_write, files->page, rc, err);
    if (timeline)
        rc = write_file(files->paths.timeline, timeline_write, timeline, rc, err);
    if (timeline && timeline->left_out)
        fprintf(stderr, "weft: the timeline holds up to %d events, so %zu are left out\n",
                TIMELINE_EVENTS_MAX, timeline->left_out);
    return rc;
}

void report_files_close(struct report_files *files)
{
    json_decref(files->page);
    if (files->timeline)
        timeline_free(files->timeline);
    free(files->timeline);
}

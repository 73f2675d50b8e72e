/* The files that a command writes beside its output: --html and --timeline. */
#ifndef CONTROLLER_REPORT_FILES_H
#define CONTROLLER_REPORT_FILES_H

#include "base/setting.h"
#include "controller/report/timeline.h"

/* NULL for none. */
struct report_paths {
    const char *html;
    const char *timeline;
};

/* For a flag table whose struct has a struct report_paths called `paths`. */
#define HTML_ROW(type)                                             \
    SETTING("html", parse_text, type, paths.html, .value = "FILE", \
            .help = "also write a page of charts that opens offline")
#define TIMELINE_ROW(type)                                                 \
    SETTING("timeline", parse_text, type, paths.timeline, .value = "FILE", \
            .help = "also write a timeline that Perfetto opens")

struct report_files {
    struct report_paths paths;
    json_t *page;              /* the object that the page's scripts draw; NULL if none is wanted */
    struct timeline *timeline; /* likewise */
};

/*
 * Call before the work starts: it refuses paths that cannot be written. @p command picks the page's
 * script. report_files_close() is safe after any result.
 */
int report_files_open(struct report_files *files, struct report_paths paths, const char *command,
                      uint64_t seed, struct error *err);

/* Appends to one of the page's lists, and takes over the reference. */
int report_files_append(struct report_files *files, const char *list, json_t *item,
                        struct error *err);

/*
 * Writes both, even if one fails. @p rc is the work's result so far: after a failure the files say
 * that they are incomplete. Returns that failure, or else its own.
 */
int report_files_write(struct report_files *files, int rc, struct error *err);

void report_files_close(struct report_files *files);

#endif

/* `weft ctl capture` and `events`, which run until they are interrupted. */
#include <limits.h>
#include <unistd.h>

#include "base/system/interrupt.h"
#include "controller/cli/ctl/ctl.h"

static int64_t deadline_of(const struct ctl *ctl)
{
    int64_t now = clock_now();

    return now + MIN(ctl->duration_ns, TIME_NEVER - now);
}

/* The daemon writes the file, and has a working directory of its own. */
static int start_capture(struct ctl *ctl, const char *port, const char *file, struct error *err)
{
    char folder[PATH_MAX] = "";

    if (file[0] != '/' && !getcwd(folder, sizeof(folder)))
        return error_system(err, "cannot find the working directory");

    json_t *path = json_sprintf("%s%s%s", folder, *folder ? "/" : "", file);

    if (!path)
        return error_input(err, "%s: a capture's path must be UTF-8", file);
    return ctl_call(ctl, "capture",
                    json_pack("{s:o, s:o, s:o*, s:o*}", "port", report_text(port), "path", path,
                              "count", ctl->count ? json_integer(ctl->count) : NULL, "snap",
                              ctl->snap_bytes ? json_integer(ctl->snap_bytes) : NULL),
                    NULL, err);
}

int ctl_capture(struct ctl *ctl, char **arguments, struct error *err)
{
    json_t *result;

    interrupt_catch();

    int rc = start_capture(ctl, arguments[0], arguments[1], err);

    if (rc < 0)
        return rc;
    fprintf(stderr, "weft: capturing %s\n", arguments[0]);
    rc = ctl_next_event(ctl, deadline_of(ctl), &result, err);
    json_decref(result);
    if (rc == 0 || rc == -ETIMEDOUT)
        rc = ctl_call(ctl, "end_capture", NULL, &result, err);
    if (rc < 0)
        return rc;
    return ctl_report(ctl, result, err, "%lld frames captured, %lld missed\n",
                      report_integer_at(result, "frames"), report_integer_at(result, "missed"));
}

/* With --json the events are gathered, so that the output is still one object. */
static int show_event(json_t *event, json_t *gathered, struct error *err)
{
    if (gathered)
        return json_array_append_new(gathered, event) == 0 ? 0 : error_no_memory(err);
    json_dumpf(event, stdout, JSON_REAL_PRECISION(15));
    json_decref(event);
    return puts("") >= 0 && fflush(stdout) == 0
               ? 0
               : error_system(err, "cannot write to standard output");
}

int ctl_events(struct ctl *ctl, char **arguments __attribute__((unused)), struct error *err)
{
    interrupt_catch();

    int rc = ctl_call(ctl, "subscribe", NULL, NULL, err);

    if (rc < 0)
        return rc;
    fputs("weft: waiting for events\n", stderr);

    int64_t deadline = deadline_of(ctl);
    json_t *gathered = ctl->json ? json_array() : NULL;

    for (uint32_t shown = 0; rc == 0 && (!ctl->count || shown < ctl->count); shown++) {
        json_t *event;

        rc = ctl_next_event(ctl, deadline, &event, err);
        if (rc == 0)
            rc = show_event(event, gathered, err);
    }
    if (rc == 0 || rc == -ETIMEDOUT)
        return ctl_report(ctl, json_pack("{s:o*}", "events", gathered), err, "%s", "");
    json_decref(gathered);
    return rc;
}

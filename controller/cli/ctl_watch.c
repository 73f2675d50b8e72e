/* `weft ctl capture` and `events`, which run until they are interrupted. */
#include <limits.h>
#include <unistd.h>

#include "controller/cli/ctl.h"
#include "controller/report/json.h"

struct limits {
    uint32_t count; /* 0 for no end */
    int64_t duration_ns;
};

static const struct setting limit_table[] = {
    SETTING("count", parse_positive, struct limits, count, .value = "N",
            .help = "stop after this many"),
    SETTING("duration", parse_time, struct limits, duration_ns, .value = "TIME",
            .help = "stop after this long on the wall clock"),
    {0},
};

static int parse_limits(struct ctl *ctl, const struct usage *usage, int wanted,
                        struct limits *limits, int argc, char **argv, struct error *err)
{
    *limits = (struct limits){.duration_ns = TIME_NEVER};
    return ctl_parse(ctl, usage, (struct ctl_flags){limit_table, limits}, wanted, argc, argv, err);
}

static int64_t deadline_of(const struct limits *limits)
{
    int64_t now = clock_now();

    return now + MIN(limits->duration_ns, TIME_NEVER - now);
}

/* The daemon writes the file, and has a working directory of its own. */
static int start_capture(struct ctl *ctl, const char *port, const char *file, uint32_t count,
                         struct error *err)
{
    char folder[PATH_MAX] = "";

    if (file[0] != '/' && !getcwd(folder, sizeof(folder)))
        return error_system(err, "cannot find the working directory");

    json_t *path = json_sprintf("%s%s%s", folder, *folder ? "/" : "", file);

    if (!path)
        return error_input(err, "%s: a capture's path must be UTF-8", file);
    return ctl_call(ctl, "capture",
                    json_pack("{s:o, s:o, s:o*}", "port", report_text(port), "path", path, "count",
                              count ? json_integer(count) : NULL),
                    NULL, err);
}

int ctl_capture(struct ctl *ctl, int argc, char **argv, struct error *err)
{
    static const struct usage usage = {
        "weft ctl capture", "PORT FILE [OPTIONS]",
        "Write the frames that PORT sends and receives to a pcap file, until Ctrl-C.",
        "weft ctl capture h0.1 h0.pcap --count 1000"};
    struct limits limits;
    json_t *result;
    int first = parse_limits(ctl, &usage, 2, &limits, argc, argv, err);

    if (first <= 0)
        return first;
    ctl_catch_interrupts();

    int rc = start_capture(ctl, argv[first], argv[first + 1], limits.count, err);

    if (rc < 0)
        return rc;
    fprintf(stderr, "weft: capturing %s\n", argv[first]);
    rc = ctl_next_event(ctl, deadline_of(&limits), &result, err);
    json_decref(result);
    if (rc == 0 || rc == -ETIMEDOUT)
        rc = ctl_call(ctl, "end_capture", NULL, &result, err);
    if (rc < 0)
        return rc;
    return ctl_report(ctl, result, err, "%lld frames captured, %lld missed\n",
                      ctl_integer(result, "frames"), ctl_integer(result, "missed"));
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

int ctl_events(struct ctl *ctl, int argc, char **argv, struct error *err)
{
    static const struct usage usage = {"weft ctl events", "[OPTIONS]",
                                       "Print commits, faults, and clients that come and go, one "
                                       "JSON object a line, until Ctrl-C.",
                                       "weft ctl events --duration 1min"};
    struct limits limits;
    int rc = parse_limits(ctl, &usage, 0, &limits, argc, argv, err);

    if (rc <= 0)
        return rc;
    ctl_catch_interrupts();
    rc = ctl_call(ctl, "subscribe", NULL, NULL, err);
    if (rc < 0)
        return rc;
    fputs("weft: waiting for events\n", stderr);

    int64_t deadline = deadline_of(&limits);
    json_t *gathered = ctl->json ? json_array() : NULL;

    for (uint32_t shown = 0; rc == 0 && (!limits.count || shown < limits.count); shown++) {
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

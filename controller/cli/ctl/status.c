/* `weft ctl status` and `top`. */
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/array.h"
#include "base/system/interrupt.h"
#include "controller/cli/ctl/ctl.h"

#define CLEAR_SCREEN "\033[H\033[2J"
#define TOP_OTHER_LINES 5U

static void print_heading(const json_t *status)
{
    const json_t *panel = json_object_get(status, "panel");

    printf("generation %lld, process %lld, dilation %g, %zu ports in use, panel %s%s",
           report_integer_at(status, "generation"), report_integer_at(status, "pid"),
           report_number_at(status, "dilation"),
           json_array_size(json_object_get(status, "attached")), report_text_at(panel, "kind"),
           report_flag_at(panel, "lookahead") ? " with look-ahead" : "");
    if (report_number_at(panel, "shrink") != 1)
        printf(" (its times divided by %g)", report_number_at(panel, "shrink"));
    puts(report_flag_at(status, "host_limited") ? ", host_limited" : "");
    if (report_integer_at(status, "nic_drops"))
        printf("the daemon's NICs have dropped %lld frames\n",
               report_integer_at(status, "nic_drops"));
}

/* Ends a line with the reasons that have dropped any frame. */
static void print_drops(const json_t *holder)
{
    const char *lead = "  ";
    const char *reason;
    json_t *count;

    json_object_foreach (json_object_get(holder, "drops"), reason, count) {
        if (json_integer_value(count)) {
            printf("%s%s %lld", lead, reason, json_integer_value(count));
            lead = ", ";
        }
    }
    puts(lead[0] == ',' ? "" : "  none");
}

static void print_ends(const json_t *circuit)
{
    const char *state = report_text_at(circuit, "state");

    if (strcmp(state, "up") == 0 && json_is_object(json_object_get(circuit, "impairment")))
        state = "impaired";
    printf("%-8s %-8s %-9s", report_text_at(circuit, "from"), report_text_at(circuit, "to"), state);
}

static void print_status(const json_t *status)
{
    const json_t *circuits = json_object_get(status, "circuits");

    print_heading(status);
    printf("\n%-8s %-8s %-9s%10s %12s %16s  %s\n", "from", "to", "state", "rate", "frames", "bytes",
           "drops");
    for (size_t i = 0; i < json_array_size(circuits); i++) {
        const json_t *circuit = json_array_get(circuits, i);
        uint64_t rate = (uint64_t)report_integer_at(circuit, "rate_bps");

        print_ends(circuit);
        printf("%10s %12lld %16lld", format_rate(rate ? rate : RATE_UNLIMITED).text,
               report_integer_at(circuit, "frames"), report_integer_at(circuit, "bytes"));
        print_drops(circuit);
    }
    fputs("\nall drops:", stdout);
    print_drops(status);
}

int ctl_status(struct ctl *ctl, char **arguments __attribute__((unused)), struct error *err)
{
    json_t *status;
    int rc = ctl_call(ctl, "status", json_pack("{s:b}", "reset", ctl->reset), &status, err);

    if (rc < 0)
        return rc;
    if (!ctl->json)
        print_status(status);
    return ctl_report(ctl, status, err, "%s", "");
}

/* The same circuit as it was before. NULL if it is new, when its counters started from zero. */
static const json_t *find_earlier(const json_t *before, const json_t *circuit)
{
    const json_t *circuits = json_object_get(before, "circuits");

    for (size_t i = 0; i < json_array_size(circuits); i++) {
        const json_t *earlier = json_array_get(circuits, i);

        if (json_equal(json_object_get(earlier, "from"), json_object_get(circuit, "from")))
            return json_equal(json_object_get(earlier, "to"), json_object_get(circuit, "to"))
                       ? earlier
                       : NULL;
    }
    return NULL;
}

static double growth(const json_t *before, const json_t *after, const char *key)
{
    json_int_t change = report_integer_at(after, key) - report_integer_at(before, key);

    /* A circuit that was taken away and patched again has counted from zero. */
    return (double)(change >= 0 ? change : report_integer_at(after, key));
}

/* Adds to each circuit of @p after its use since @p before, in fabric time. */
static void add_use(const json_t *before, json_t *after)
{
    const json_t *circuits = json_object_get(after, "circuits");
    double seconds =
        growth(before, after, "clock_ns") / (double)NS_PER_S / report_number_at(after, "dilation");

    for (size_t i = 0; i < json_array_size(circuits); i++) {
        json_t *circuit = json_array_get(circuits, i);
        const json_t *earlier = find_earlier(before, circuit);
        double used_bps = 8 * growth(earlier, circuit, "wire_bytes") / seconds;
        double rate_bps = report_number_at(circuit, "rate_bps");

        json_object_set_new(circuit, "used_bps", json_real(used_bps));
        json_object_set_new(circuit, "frames_per_s",
                            json_real(growth(earlier, circuit, "frames") / seconds));
        json_object_set_new(circuit, "utilisation",
                            rate_bps > 0 ? json_real(used_bps / rate_bps) : json_null());
    }
}

static int compare_busiest_first(const void *a, const void *b, void *circuits)
{
    size_t first = *(const size_t *)a;
    size_t second = *(const size_t *)b;
    double lead = report_number_at(json_array_get(circuits, first), "used_bps") -
                  report_number_at(json_array_get(circuits, second), "used_bps");

    return lead != 0 ? (lead < 0) - (lead > 0) : (first > second) - (first < second);
}

static void print_use(const json_t *circuit)
{
    print_ends(circuit);
    printf("%10.3f ", report_number_at(circuit, "used_bps") / 1e9);
    if (json_is_null(json_object_get(circuit, "utilisation")))
        printf("%6s", "-");
    else
        printf("%5.1f%%", 100 * report_number_at(circuit, "utilisation"));
    printf(" %12.0f %7lld", report_number_at(circuit, "frames_per_s"),
           report_integer_at(circuit, "queued_frames"));
    print_drops(circuit);
}

/* On a terminal that is too short for them all, the busiest circuits are shown. */
static int print_top(const json_t *status, struct error *err)
{
    json_t *circuits = json_object_get(status, "circuits");
    size_t count = json_array_size(circuits);
    size_t *order = ARRAY_NEW(size_t, count);
    struct winsize window;

    if (!order)
        return error_no_memory(err);
    for (size_t i = 0; i < count; i++)
        order[i] = i;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) == 0) {
        fputs(CLEAR_SCREEN, stdout);
        if (window.ws_row > TOP_OTHER_LINES && count > window.ws_row - TOP_OTHER_LINES) {
            qsort_r(order, count, sizeof(*order), compare_busiest_first, circuits);
            count = window.ws_row - TOP_OTHER_LINES;
        }
    }
    print_heading(status);
    printf("%zu of %zu circuits, measured in fabric time\n", count, json_array_size(circuits));
    printf("%-8s %-8s %-9s%10s %6s %12s %7s  %s\n", "from", "to", "state", "Gb/s", "use",
           "frames/s", "queued", "drops");
    for (size_t i = 0; i < count; i++)
        print_use(json_array_get(circuits, order[i]));
    fputs("all drops:", stdout);
    print_drops(status);
    free(order);
    return fflush(stdout) == 0 ? 0 : error_system(err, "cannot write to standard output");
}

/* Waits for one interval, shows the use in it, and moves @p status on. */
static int show_interval(struct ctl *ctl, json_t **status, struct error *err)
{
    json_t *after;
    int rc = ctl_next_event(ctl, clock_now() + ctl->interval_ns, &after, err);

    json_decref(after);
    if (rc == -ETIMEDOUT)
        rc = ctl_call(ctl, "status", NULL, &after, err);
    if (rc < 0)
        return rc;
    add_use(*status, after);
    json_decref(*status);
    *status = after;
    return ctl->json ? 0 : print_top(after, err);
}

int ctl_top(struct ctl *ctl, char **arguments __attribute__((unused)), struct error *err)
{
    json_t *status;

    if (ctl->interval_ns < NS_PER_MS || ctl->interval_ns > 3600 * NS_PER_S)
        return error_input(err, "--interval: it must be from 1ms to 1h");
    if (!ctl->count && (ctl->json || !isatty(STDOUT_FILENO)))
        ctl->count = 1;

    int rc = ctl_call(ctl, "status", NULL, &status, err);

    if (rc < 0)
        return rc;
    interrupt_catch();
    for (uint32_t shown = 0; rc == 0 && !interrupted && (!ctl->count || shown < ctl->count);
         shown++)
        rc = show_interval(ctl, &status, err);
    if (rc == 0)
        return ctl_report(ctl, status, err, "%s", "");
    json_decref(status);
    return rc;
}

#include "controller/report/calendar.h"

#include <math.h>

#include "controller/report/json.h"
#include "fabric/graph/rules/rule.h"
#include "fabric/graph/settings.h"

#define DARK (-1)
/* More rows would be too thin to read. */
#define PAGE_PORTS_MAX 48U

/* The share of a port's time in which it may send. NAN where the work decides that. */
static double duty(const struct fabric *fabric)
{
    const struct calendar *calendar = fabric->calendar;
    double usable_ns = 0;

    if (calendar->rule->is_over)
        return NAN;
    if (!calendar->rule->repeats)
        return 1 - (double)(calendar->dark_ns + fabric->settings.latency_ns) /
                       (double)calendar->slot_ns;
    for (uint32_t slot = 0; slot < calendar->slot_count; slot++)
        for (uint32_t i = 0; i < calendar->slots[slot].wiring->circuit_count; i++)
            usable_ns += (double)calendar_usable_ns(calendar, slot, i);
    return usable_ns / (double)calendar->cycle_ns / fabric->hosts / fabric->settings.degree;
}

static json_t *microseconds(int64_t ns, bool is_known)
{
    return report_number(is_known ? (double)ns / NS_PER_US : NAN);
}

json_t *report_calendar(const struct fabric *fabric)
{
    const struct calendar *calendar = fabric_calendar(fabric);

    if (!calendar)
        return NULL;
    return json_pack("{s:s, s:s, s:i, s:o, s:o, s:o, s:o}", "changes", calendar->rule->name,
                     "relay", relay_name(calendar->relay), "wirings", (int)calendar->slot_count,
                     "time_slot_us", microseconds(calendar->slot_ns, !calendar->rule->is_over),
                     "dark_us", microseconds(calendar->dark_ns, true), "cycle_us",
                     microseconds(calendar->cycle_ns, calendar->rule->repeats), "duty",
                     report_number(duty(fabric_of_hosts(fabric))));
}

void report_print_calendar(const struct fabric *fabric, int label_width)
{
    const struct calendar *calendar = fabric_calendar(fabric);
    double share = duty(fabric_of_hosts(fabric));

    printf("%-*sby %s", label_width, "changes", calendar->rule->name);
    if (calendar->slot_count)
        printf(": %u wiring%s", calendar->slot_count, calendar->slot_count > 1 ? "s" : "");
    if (calendar->cycle_ns)
        printf(" in a cycle of %s", format_time(calendar->cycle_ns).text);
    else if (!calendar->rule->is_over)
        printf(", every %s", format_time(calendar->slot_ns).text);
    printf("\n%-*s%s", label_width, "dark time", format_time(calendar->dark_ns).text);
    if (!isnan(share))
        printf("; ports can send for %.1f%% of the time", 100 * share);
    printf("\n%-*s%s\n", label_width, "relay", relay_name(calendar->relay));
}

static void add_stretch(json_t *stretches, int64_t start_ns, double end_ns, int peer)
{
    json_t *last = json_array_get(stretches, json_array_size(stretches) - 1);
    double start_us = fmax((double)start_ns, 0) / NS_PER_US;

    if (end_ns / NS_PER_US <= start_us)
        return;
    if (last && json_integer_value(json_array_get(last, 2)) == peer &&
        json_real_value(json_array_get(last, 1)) == start_us)
        json_real_set(json_array_get(last, 1), end_ns / NS_PER_US);
    else
        json_array_append_new(stretches,
                              json_pack("[f, f, i]", start_us, end_ns / NS_PER_US, peer));
}

/* Whether a port's circuit was lit all through the change that starts a listed slot. */
static bool stays_lit(const struct fabric *fabric, const struct light_log *log, uint32_t slot,
                      uint32_t port)
{
    const uint16_t *peer = &log->peers[(size_t)slot * log->ports + port];

    return !fabric_calendar(fabric)->rule->stops_all && slot > 0 &&
           log->slots[slot - 1].end_ns == log->slots[slot].start_ns &&
           *peer == *(peer - log->ports);
}

static json_t *list_stretches(const struct fabric *fabric, const struct light_log *log,
                              uint32_t port, double time_ns)
{
    json_t *stretches = json_array();

    for (uint32_t i = 0; i < log->listed; i++) {
        struct lit_slot slot = log->slots[i];
        uint16_t peer = log->peers[(size_t)i * log->ports + port];
        int64_t lit_at = slot.start_ns +
                         (stays_lit(fabric, log, i, port) ? 0 : fabric_calendar(fabric)->dark_ns);

        add_stretch(stretches, slot.start_ns, fmin((double)lit_at, time_ns), DARK);
        if (peer != NO_PEER)
            add_stretch(stretches, lit_at, fmin((double)slot.end_ns, time_ns), peer);
    }
    return stretches;
}

static struct quantity name_port(const struct fabric *fabric, uint32_t port)
{
    uint32_t degree = fabric_of_hosts(fabric)->settings.degree;

    return port_name(HOSTS_MAX, (struct port_ref){port / degree, port % degree});
}

json_t *page_light(const struct fabric *fabric, const struct light_log *log, double time_ns)
{
    if (!log->listed)
        return NULL;

    json_t *ports = json_array();

    for (uint32_t port = 0; port < MIN(log->ports, PAGE_PORTS_MAX); port++)
        json_array_append_new(ports,
                              json_pack("{s:s, s:o}", "name", name_port(fabric, port).text,
                                        "stretches", list_stretches(fabric, log, port, time_ns)));
    return json_pack("{s:i, s:i, s:o, s:o}", "slots_shown", (int)log->listed, "port_count",
                     (int)log->ports, "calendar", report_calendar(fabric), "ports", ports);
}

void timeline_add_light(struct timeline *timeline, const struct fabric *fabric,
                        const struct light_log *log, uint64_t first_track, double start_ns,
                        double time_ns)
{
    for (uint32_t port = 0; log->listed && port < log->ports; port++) {
        json_t *stretches = list_stretches(fabric, log, port, time_ns);
        const json_t *stretch;
        size_t i;

        json_array_foreach (stretches, i, stretch) {
            int peer = (int)json_integer_value(json_array_get(stretch, 2));

            timeline_add(
                timeline,
                (struct timeline_event){
                    {first_track + port, json_sprintf("port %s", name_port(fabric, port).text)},
                    peer == DARK ? json_string("dark") : json_sprintf("to h%d", peer),
                    start_ns + json_real_value(json_array_get(stretch, 0)) * NS_PER_US,
                    start_ns + json_real_value(json_array_get(stretch, 1)) * NS_PER_US,
                });
        }
        json_decref(stretches);
    }
}

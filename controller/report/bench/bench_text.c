/* A bench result as a row of a table or of a CSV file. */
#include "controller/report/bench/bench_result.h"

#include <string.h>

#include "base/plain_text.h"
#include "controller/report/csv_rows.h"
#include "controller/report/json.h"

static const char *const csv_columns[] = {
    "fabric",     "hosts",       "degree",          "rate_bps",
    "collective", "algo",        "algo_used",       "dtype",
    "op",         "engine",      "measured",        "transport",
    "dilation",   "bytes",       "iters",           "time_us",
    "bound_us",   "bound_share", "algbw_GBps",      "busbw_GBps",
    "wrong",      "frames",      "retransmits",     "host_limited",
    "wall_s",     "error",       "ranks",           "cost_usd",
    "compute_us", "exposed_us",  "costliest_group", "costliest_group_us",
    "untrue",     NULL,
};

void bench_print_csv_header(json_t *swept)
{
    csv_print_header(csv_columns, swept);
}

void bench_print_csv_row(const json_t *result, json_t *swept)
{
    csv_print_row(csv_columns, swept, result);
}

static struct error label_of(const json_t *result)
{
    const char *swept = report_text_at(result, "swept");
    struct error label;

    error_format(&label, "%s%s%s", report_text_at(result, "fabric"), *swept ? " " : "", swept);
    return label;
}

#define TABLE_START "%-*s  %-9s  %-17s %10s"
#define TABLE_FIGURES " %12s %10s %10s %12s %8s %8s %5s %10s"

void bench_print_table_header(const struct engine *engine, const char *subject, int name_width)
{
    printf("%s: %s by the %s engine, in fabric time\n\n", plain(subject).text,
           engine->ops->is_measured ? "measured" : "modelled", engine->ops->name);
    printf(TABLE_START TABLE_FIGURES "\n", name_width, "fabric", "ports", "algo", "size", "time us",
           "algbw GB/s", "busbw GB/s", "bound us", "of bound", "dilation", "wrong", "cost $");
}

static struct quantity figure(const json_t *result, const char *key, int decimals, double scale,
                              const char *unit)
{
    const json_t *value = json_object_get(result, key);
    struct quantity cell = {"-"};

    if (json_is_number(value))
        snprintf(cell.text, sizeof(cell.text), "%.*f%s", decimals, json_number_value(value) * scale,
                 unit);
    return cell;
}

#define EXACT_SIZE_LENGTH_MAX 6

/* A collective's size was typed, and stays exact. Work has a total, which is seldom round. */
static struct quantity size_of(const json_t *result)
{
    uint64_t bytes = (uint64_t)report_integer_at(result, "bytes");
    struct quantity size = format_size(bytes);
    double scaled = (double)bytes / 1024;
    const char *unit = "KMGT";

    if (!json_object_get(result, "groups") || strlen(size.text) <= EXACT_SIZE_LENGTH_MAX)
        return size;
    for (; scaled >= 1024 && unit[1]; unit++)
        scaled /= 1024;
    snprintf(size.text, sizeof(size.text), "%.1f%c", scaled, *unit);
    return size;
}

#define TABLE_GROUPS_MAX 3

/* Where the time of a replay went. */
static void print_breakdown(const json_t *result)
{
    const json_t *groups = json_object_get(result, "groups");

    printf("    %s ranks: compute %s us, exposed %s us", figure(result, "ranks", 0, 1, "").text,
           figure(result, "compute_us", 2, 1, "").text,
           figure(result, "exposed_us", 2, 1, "").text);
    for (size_t i = 0; i < MIN(json_array_size(groups), TABLE_GROUPS_MAX); i++)
        printf("%s '%s' %s us", i ? "," : "; groups",
               plain(report_text_at(json_array_get(groups, i), "name")).text,
               figure(json_array_get(groups, i), "time_us", 2, 1, "").text);
    if (report_integer_at(result, "mpi_passed_calls"))
        printf("; %s bytes passed to MPI", figure(result, "mpi_passed_bytes", 0, 1, "").text);
    puts(report_flag_at(result, "folded") ? "; folded" : "");
}

void bench_print_table_row(const json_t *result, int name_width)
{
    uint64_t rate = (uint64_t)report_integer_at(result, "rate_bps");
    const char *asked = report_text_at(result, "algo");
    const char *used = report_text_at(result, "algo_used");
    bool differs = *used && strcmp(asked, used) != 0;
    double dilation = report_number_at(result, "dilation");
    char ports[64] = "-";
    char algo[64];

    if (json_object_get(result, "degree"))
        snprintf(ports, sizeof(ports), "%d x %s", (int)report_integer_at(result, "degree"),
                 format_rate(rate ? rate : RATE_UNLIMITED).text);
    snprintf(algo, sizeof(algo), "%s%s%s", asked, differs ? ":" : "", differs ? used : "");
    printf(TABLE_START, name_width, plain(label_of(result).text).text, ports, algo,
           size_of(result).text);
    if (json_is_string(json_object_get(result, "error"))) {
        printf("  failed: %s\n", plain(report_text_at(result, "error")).text);
        return;
    }
    printf(TABLE_FIGURES "%s%s\n", figure(result, "time_us", 2, 1, "").text,
           figure(result, "algbw_GBps", 3, 1, "").text, figure(result, "busbw_GBps", 3, 1, "").text,
           figure(result, "bound_us", 2, 1, "").text,
           figure(result, "bound_share", 1, 100, "%").text,
           figure(result, "dilation", dilation == (double)(int64_t)dilation ? 0 : 2, 1, "").text,
           figure(result, "wrong", 0, 1, "").text, figure(result, "cost_usd", 0, 1, "").text,
           report_flag_at(result, "host_limited") ? "  host_limited" : "",
           report_flag_at(result, "untrue")
               ? "  untrue: it never called libweft, so its compute was not stretched"
               : "");
    if (json_object_get(result, "groups"))
        print_breakdown(result);
    if (json_object_get(result, "time_slots"))
        printf("    time slots %s, lost to the dark %s us\n",
               figure(result, "time_slots", 0, 1, "").text,
               figure(result, "lost_to_dark_us", 2, 1, "").text);
}

static bool has_time(const json_t *result)
{
    return json_is_number(json_object_get(result, "time_us"));
}

/* A tie goes to the earlier. */
static int place_of(const json_t *results, size_t index)
{
    double time_us = report_number_at(json_array_get(results, index), "time_us");
    const json_t *other;
    int place = 1;
    size_t i;

    json_array_foreach (results, i, other)
        place += has_time(other) &&
                 (COMPARE(report_number_at(other, "time_us"), time_us) ?: COMPARE(i, index)) < 0;
    return place;
}

void bench_rank_results(json_t *results, bool prints)
{
    double best_us = 0;
    json_t *result = NULL;
    int count = 0;
    size_t i;

    json_array_foreach (results, i, result) {
        count += has_time(result);
        json_object_set_new(result, "place",
                            has_time(result) ? json_integer(place_of(results, i)) : json_null());
    }
    for (int place = 1; prints && count > 1 && place <= count; place++) {
        json_array_foreach (results, i, result)
            if (report_integer_at(result, "place") == place)
                break;
        if (place == 1) {
            best_us = report_number_at(result, "time_us");
            puts("\nfastest first:");
        }
        printf("%3d. %s, %s: %s us, %.2f times the first%s%s\n", place,
               plain(label_of(result).text).text, report_text_at(result, "algo"),
               figure(result, "time_us", 2, 1, "").text,
               best_us > 0 ? report_number_at(result, "time_us") / best_us : 1,
               report_flag_at(result, "host_limited") ? " (host_limited)" : "",
               report_flag_at(result, "untrue") ? " (untrue)" : "");
    }
}

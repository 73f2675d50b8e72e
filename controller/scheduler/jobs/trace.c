/* Public traces of GPU clusters, as they are published. */
#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/random.h"
#include "base/text/heading.h"
#include "base/text/sheet.h"
#include "controller/planner/models/model.h"
#include "controller/scheduler/jobs/date.h"
#include "controller/scheduler/jobs/job_readers.h"

#define TITLE_ROWS_MAX 32
#define MODEL_NAME_MAX 64
/* The year 2200, as a date. */
#define SECONDS_MAX 7.3e9

enum field {
    FIELD_ID,
    FIELD_MODEL,
    FIELD_GPUS,
    FIELD_ARRIVAL,
    FIELD_DURATION,
    FIELD_STEPS,
    FIELD_START,
    FIELD_END,
    FIELD_MARK, /* only tells one kind from another */
    FIELDS,
};

/* Acme's own `duration` includes the time in the queue, so these take the end less the start. */
#define SLURM_HEADINGS                                                                \
    [FIELD_ID] = "job_id", [FIELD_GPUS] = "gpu_num", [FIELD_ARRIVAL] = "submit_time", \
    [FIELD_START] = "start_time", [FIELD_END] = "end_time"

static const struct trace_kind {
    const char *name;
    bool has_dates;
    const char *headings[FIELDS];
} kinds[] = {
    {.name = "philly",
     .has_dates = true,
     .headings =
         {[FIELD_GPUS] = "num_gpus", [FIELD_ARRIVAL] = "timestamp", [FIELD_DURATION] = "duration"}},
    {.name = "tiresias",
     .headings = {[FIELD_ID] = "job_id",
                  [FIELD_MODEL] = "model_name",
                  [FIELD_GPUS] = "num_gpu",
                  [FIELD_ARRIVAL] = "submit_time",
                  [FIELD_DURATION] = "duration"}},
    {.name = "alibaba",
     .headings = {[FIELD_ID] = "name",
                  [FIELD_GPUS] = "num_gpu",
                  [FIELD_ARRIVAL] = "creation_time",
                  [FIELD_START] = "scheduled_time",
                  [FIELD_END] = "deletion_time"}},
    {.name = "helios", .has_dates = true, .headings = {SLURM_HEADINGS, [FIELD_MARK] = "vc"}},
    {.name = "acme", .has_dates = true, .headings = {SLURM_HEADINGS}},
};

/* Its file has no headings: these are for messages. */
static const struct trace_kind gavel = {.name = "gavel",
                                        .headings = {[FIELD_MODEL] = "job type",
                                                     [FIELD_GPUS] = "GPUs",
                                                     [FIELD_ARRIVAL] = "arrival",
                                                     [FIELD_STEPS] = "steps"}};

/* Gavel's first traces have seven fields, and its later ones nine or ten. */
static const struct gavel_layout {
    uint32_t fields, steps, arrival, gpus;
} gavel_layouts[] = {
    {.fields = 7, .steps = 4, .arrival = 5, .gpus = 6},
    {.fields = 9, .steps = 4, .arrival = 8, .gpus = 5},
    {.fields = 10, .steps = 5, .arrival = 9, .gpus = 6},
};

static const char *const synthetic_models[] = {"resnet50",  "vgg16", "inception3",
                                               "bert-base", "gpt2",  "bert-large"};

struct trace {
    struct job_list *list;
    struct sheet sheet;
    const struct trace_kind *kind;
    uint32_t columns[FIELDS];
    unsigned date_orders;
    uint32_t row;
};

/* "Num GPUs" is num_gpus. */
static bool is_heading(const char *cell, const char *heading)
{
    for (cell += strspn(cell, " "); *heading; cell++, heading++)
        if (tolower((unsigned char)*cell) != *heading && !(*heading == '_' && *cell == ' '))
            return false;
    return !cell[strspn(cell, " ")];
}

/* Returns how many of the kind's headings the row has, and one that it lacks. */
static int match_headings(struct trace *trace, const struct trace_kind *kind, const char **missing)
{
    int found = 0;

    *missing = NULL;
    for (enum field field = 0; field < FIELDS; field++) {
        const char *heading = kind->headings[field];

        trace->columns[field] = NO_COLUMN;
        for (uint32_t column = trace->sheet.rows[trace->row].width; heading && column-- > 0;)
            if (is_heading(sheet_cell(&trace->sheet, trace->row, column), heading))
                trace->columns[field] = column;
        found += trace->columns[field] != NO_COLUMN;
        if (heading && trace->columns[field] == NO_COLUMN && !*missing)
            *missing = heading;
    }
    return found;
}

static bool is_number_at(const struct trace *trace, uint32_t column)
{
    return isdigit((unsigned char)*sheet_cell(&trace->sheet, trace->row, column));
}

static uint32_t filled_width(const struct trace *trace)
{
    uint32_t width = trace->sheet.rows[trace->row].width;

    while (width && !*sheet_cell(&trace->sheet, trace->row, width - 1))
        width--;
    return width;
}

static bool match_gavel(struct trace *trace)
{
    for (size_t i = 0; i < ARRAY_SIZE(gavel_layouts); i++) {
        const struct gavel_layout *layout = &gavel_layouts[i];

        /* Before the steps stand a flag's name, and then 0 or 1. */
        if (filled_width(trace) != layout->fields || is_number_at(trace, 0) ||
            is_number_at(trace, layout->steps - 2) || !is_number_at(trace, layout->steps - 1) ||
            !is_number_at(trace, layout->steps))
            continue;
        for (enum field field = 0; field < FIELDS; field++)
            trace->columns[field] = NO_COLUMN;
        trace->columns[FIELD_MODEL] = 0;
        trace->columns[FIELD_STEPS] = layout->steps;
        trace->columns[FIELD_ARRIVAL] = layout->arrival;
        trace->columns[FIELD_GPUS] = layout->gpus;
        trace->kind = &gavel;
        return true;
    }
    return false;
}

/* A row of units may follow the headings. Each kind's times are in seconds. */
static int skip_units(struct trace *trace, struct error *err)
{
    if (!sheet_is_units_row(&trace->sheet, trace->row))
        return 0;
    for (enum field field = FIELD_GPUS; field <= FIELD_END; field++) {
        const char *unit = sheet_cell(&trace->sheet, trace->row, trace->columns[field]);
        struct heading words = heading_split(unit);
        const char *time = heading_take_unit(&words, parse_time);

        if (time && !word_is_among(time, "s sec seconds"))
            return error_input(err, "%s:%u: %s is in '%.20s', but this trace counts in seconds",
                               trace->list->name, trace->sheet.rows[trace->row].line,
                               trace->kind->headings[field], unit);
    }
    trace->row++;
    return 0;
}

/* Leaves `row` at the first job's. */
static int find_kind(struct trace *trace, struct error *err)
{
    const char *path = trace->list->name;
    int most = 1;

    error_format(err,
                 "%s:1: this is neither a jobs file, which starts with 'weft: 1', nor a trace of "
                 "Philly, Gavel, Tiresias, Alibaba, Helios or Acme",
                 path);
    for (; trace->row < MIN(trace->sheet.row_count, TITLE_ROWS_MAX); trace->row++) {
        if (match_gavel(trace))
            return 0;
        for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
            const char *missing;
            int found = match_headings(trace, &kinds[i], &missing);

            if (!missing) {
                trace->kind = &kinds[i];
                trace->row++;
                return skip_units(trace, err);
            }
            if (found > most)
                error_format(err, "%s:%u: this is like the %s trace, but has no column '%s'", path,
                             trace->sheet.rows[trace->row].line, kinds[i].name, missing);
            most = MAX(most, found);
        }
    }
    return -EINVAL;
}

static const char *cell_of(const struct trace *trace, enum field field)
{
    return sheet_cell(&trace->sheet, trace->row, trace->columns[field]);
}

/* One date such as 25/12/2024 settles the order for the whole file. */
static void find_date_order(struct trace *trace)
{
    const enum field dated[] = {FIELD_ARRIVAL, FIELD_START, FIELD_END};
    struct trace reader = *trace;

    trace->date_orders = DATE_EITHER_ORDER;
    for (; trace->kind->has_dates && reader.row < reader.sheet.row_count; reader.row++)
        for (size_t i = 0; i < ARRAY_SIZE(dated); i++)
            if (*cell_of(&reader, dated[i]))
                trace->date_orders &= date_orders(cell_of(&reader, dated[i]));
}

static int parse_field(const struct trace *trace, enum field field, double *value,
                       struct error *err)
{
    const char *cell = cell_of(trace, field);
    bool is_count = field == FIELD_GPUS || field == FIELD_STEPS;
    double most = !is_count ? SECONDS_MAX : field == FIELD_GPUS ? UINT32_MAX : JOB_ITERATIONS_MAX;

    if (!*cell)
        return error_input(err, "the cell is empty");
    if ((trace->kind->has_dates && !is_count && field != FIELD_DURATION
             ? date_parse(cell, trace->date_orders, value, err)
             : sheet_number(&trace->sheet, cell, value, err)) < 0)
        return -EINVAL;
    if (is_count && *value != floor(*value))
        return error_input(err, "'%s' is not a whole number", cell);
    return *value > most ? error_input(err, "'%s' is too large", cell) : 0;
}

/* A field that the kind does not have is 0. A blank start or end is NAN. */
static int read_numbers(const struct trace *trace, double *values, struct error *err)
{
    for (enum field field = FIELD_GPUS; field <= FIELD_END; field++) {
        values[field] = 0;
        if (trace->columns[field] == NO_COLUMN)
            continue;
        if (field >= FIELD_START && !*cell_of(trace, field)) {
            values[field] = NAN;
        } else if (parse_field(trace, field, &values[field], err) < 0) {
            error_prefix(err, "%s:%u: %s", trace->list->name, trace->sheet.rows[trace->row].line,
                         trace->kind->headings[field]);
            return -EINVAL;
        }
    }
    return 0;
}

/* Whole seconds stay exact, as they would not in a double of nanoseconds since 1970. */
static int64_t nanoseconds(double seconds)
{
    return llroundl((long double)seconds * NS_PER_S);
}

/* Gavel writes "ResNet-50 (batch size 64)". */
static const char *choose_model(const struct trace *trace, uint64_t hash, struct job *job)
{
    const char *cell = cell_of(trace, FIELD_MODEL);
    char name[MODEL_NAME_MAX];
    int length = (int)strcspn(cell, "(\u00a0");

    while (length > 0 && cell[length - 1] == ' ')
        length--;
    snprintf(name, sizeof(name), "%.*s", length, cell);
    job->is_synthetic = !model_is_built_in(name);
    return job->is_synthetic ? synthetic_models[hash % ARRAY_SIZE(synthetic_models)]
                             : job_list_text(trace->list, "%s", name);
}

static int read_row(const struct trace *trace, uint32_t number, uint64_t seed, struct error *err)
{
    struct job_list *list = trace->list;
    double values[FIELDS];

    if (read_numbers(trace, values, err) < 0)
        return -EINVAL;

    double seconds = values[FIELD_DURATION] + values[FIELD_END] - values[FIELD_START];
    enum skip_reason reason = values[FIELD_GPUS] == 0                      ? SKIP_NO_GPUS
                              : isnan(values[FIELD_START])                 ? SKIP_NEVER_STARTED
                              : isnan(values[FIELD_END])                   ? SKIP_NEVER_ENDED
                              : seconds < 1e-9 && values[FIELD_STEPS] == 0 ? SKIP_NO_WORK
                                                                           : SKIP_REASONS;

    if (reason != SKIP_REASONS) {
        list->skipped[reason]++;
        return 0;
    }
    if (nanoseconds(seconds) > RUN_TIME_MAX_NS)
        return error_input(err, "%s:%u: the job lasts longer than the limit of 100 years",
                           list->name, trace->sheet.rows[trace->row].line);

    const char *id = cell_of(trace, FIELD_ID);
    struct job job = {
        .id = *id ? job_list_text(list, "%s", id) : job_list_text(list, "%u", number),
        .line = trace->sheet.rows[trace->row].line,
        .arrival_ns = nanoseconds(values[FIELD_ARRIVAL]),
        .min_workers = 1,
        .max_workers = (uint32_t)values[FIELD_GPUS],
        .iterations = (uint64_t)values[FIELD_STEPS],
        .duration_ns = nanoseconds(seconds),
        .utility = {UTILITY_COMPLETION, 1},
    };

    job.model = choose_model(trace, hash_add(hash_mix(seed), number), &job);
    return job.model ? job_list_add(list, &job, err) : error_no_memory(err);
}

int trace_parse(const char *text, uint64_t seed, struct job_list *list, struct error *err)
{
    struct trace trace = {list};
    int rc = sheet_parse_rows(list->name, text, JOBS_MAX, &trace.sheet, err);

    if (rc == 0)
        rc = find_kind(&trace, err);
    if (rc == 0) {
        list->kind = trace.kind->name;
        list->is_trace = true;
        find_date_order(&trace);
    }
    for (uint32_t number = 0; rc == 0 && trace.row < trace.sheet.row_count; trace.row++)
        if (sheet_is_totals_label(sheet_cell(&trace.sheet, trace.row, 0)))
            list->skipped[SKIP_TOTALS]++;
        else if (filled_width(&trace))
            rc = read_row(&trace, ++number, seed, err);
    sheet_free(&trace.sheet);
    return rc;
}

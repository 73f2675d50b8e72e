#include "controller/scheduler/jobs/job_readers.h"

#include <math.h>
#include <stdarg.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/examples.h"
#include "base/file.h"
#include "base/hash_text.h"
#include "base/text/scan.h"

#define PAPER_PREFIX "paper:"

const char *skip_reason_name(enum skip_reason reason)
{
    static const char *const names[] = {
        [SKIP_NO_GPUS] = "no_gpus",         [SKIP_NEVER_STARTED] = "never_started",
        [SKIP_NEVER_ENDED] = "never_ended", [SKIP_NO_WORK] = "no_work",
        [SKIP_TOTALS] = "totals",
    };

    return names[reason];
}

uint64_t job_plan_digest(const struct job *job)
{
    return hash_text(hash_add(plan_options_digest(&job->plan), job->work_ranks), job->model);
}

void *job_list_keep(struct job_list *list, void *allocated)
{
    if (!allocated || !ARRAY_RESERVE(list->kept, list->kept_capacity, list->kept_count + 1)) {
        free(allocated);
        return NULL;
    }
    list->kept[list->kept_count++] = allocated;
    return allocated;
}

char *job_list_text(struct job_list *list, const char *format, ...)
{
    va_list arguments;
    char *text;

    va_start(arguments, format);

    int length = vasprintf(&text, format, arguments);

    va_end(arguments);
    return length < 0 ? NULL : job_list_keep(list, text);
}

int job_list_add(struct job_list *list, const struct job *job, struct error *err)
{
    if (!job->id || !ARRAY_RESERVE(list->jobs, list->capacity, list->count + 1))
        return error_no_memory(err);
    list->jobs[list->count++] = *job;
    return 0;
}

/* Only a jobs file has a line that starts with one of its keys, or with an item of a list. */
static bool is_jobs_file(const char *text)
{
    while (*text) {
        const char *word = text + strspn(text, " {\"'");
        bool is_key = strncmp(word, "weft", 4) == 0 || strncmp(word, "jobs", 4) == 0;

        if ((is_key && word[4 + strspn(word + 4, " \"'")] == ':') || strncmp(word, "- ", 2) == 0)
            return true;
        text += strcspn(text, "\r\n");
        text += strspn(text, "\r\n");
    }
    return false;
}

static int read_file(uint64_t seed, struct job_list *list, struct error *err)
{
    char *bytes = NULL;
    size_t length;
    int rc = file_read(list->name, &bytes, &length, err);

    if (rc == 0)
        rc = text_require(list->name, bytes, length, err);
    if (rc == 0)
        rc = is_jobs_file(text_start(bytes)) ? jobs_file_parse(bytes, length, list, err)
                                             : trace_parse(text_start(bytes), seed, list, err);
    free(bytes);
    return rc;
}

static int generate(uint64_t seed, struct job_list *list, struct error *err)
{
    uint64_t count;

    if (parse_integer(list->name + strlen(PAPER_PREFIX), 1, JOBS_MAX, &count, err) < 0) {
        error_prefix(err, "%s", list->name);
        return -EINVAL;
    }
    return synthetic_jobs_generate((uint32_t)count, seed, list, err);
}

static int compare_arrivals(const void *a, const void *b)
{
    const struct job *first = a;
    const struct job *second = b;

    if (first->arrival_ns != second->arrival_ns)
        return first->arrival_ns < second->arrival_ns ? -1 : 1;
    return first->line != second->line ? (int)first->line - (int)second->line
                                       : strverscmp(first->id, second->id);
}

int job_list_load(const char *text, uint64_t seed, struct job_list *list, struct error *err)
{
    *list = (struct job_list){example_path(text), .horizon_ns = RUN_TIME_MAX_NS};

    int rc =
        starts_with(text, PAPER_PREFIX) ? generate(seed, list, err) : read_file(seed, list, err);

    if (rc < 0)
        return rc;
    if (!list->count)
        return error_input(err, "%s:1: there is no job in it", text);
    qsort(list->jobs, list->count, sizeof(*list->jobs), compare_arrivals);
    for (size_t i = list->count; list->is_trace && i-- > 0;)
        list->jobs[i].arrival_ns -= list->jobs[0].arrival_ns;
    return 0;
}

int job_list_thin(struct job_list *list, uint32_t limit, double load, struct error *err)
{
    if (limit)
        list->count = MIN(list->count, limit);
    for (size_t i = 0; i < list->count; i++) {
        struct job *job = &list->jobs[i];
        long double arrival_ns = (long double)job->arrival_ns / load;

        if (arrival_ns >= RUN_TIME_MAX_NS)
            return error_input(err, "%s:%u: the job arrives after the limit of 100 years",
                               list->name, job->line);
        job->arrival_ns = llroundl(arrival_ns);
    }
    return 0;
}

void job_list_free(struct job_list *list)
{
    for (size_t i = 0; i < list->kept_count; i++)
        free(list->kept[i]);
    free(list->kept);
    free(list->jobs);
    *list = (struct job_list){0};
}

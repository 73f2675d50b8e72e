/* A rank that does its part of some work, with data that it checks. */
#include "controller/ranks/program/rank.h"

#include <stdlib.h>

#include "base/array.h"
#include "collectives/algorithms/verify/schedule_file.h"
#include "controller/ranks/call_log.h"
#include "work/pack.h"

static int read_work(struct work_context *context, const char *path, struct error *err)
{
    FILE *in = fopen(path, "rbe");
    struct work_graph *graph;

    if (!in)
        return error_system(err, "cannot read the work");

    int rc = work_unpack(in, &graph, err);

    fclose(in);
    context->graph = graph;
    return rc;
}

int rank_join(struct rank *rank, struct error *err)
{
    const char *work_path = getenv(WORK_VARIABLE);
    const char *schedule_path = getenv(SCHEDULE_VARIABLE);
    struct work_context *context = &rank->context;
    struct schedule *schedule = NULL;
    int rc = environment_read(&rank->environment, err);

    context->fabric = rank->environment.fabric;
    if (rc == 0 && work_path)
        rc = read_work(context, work_path, err);
    if (rc == 0 && schedule_path)
        rc = schedule_file_load(schedule_path, context->fabric, &schedule, err);
    context->schedule = schedule;
    if (rc == 0)
        rc = work_context_open(context, err);
    return rc < 0 ? rc : runtime_start(&rank->environment.runtime, &rank->runtime, err);
}

int rank_prepare(struct rank *rank, const struct collective_spec *spec, struct error *err)
{
    rank_work_free(&rank->rank_work);
    work_free(&rank->work);
    free(rank->calls);
    free(rank->followers);
    rank->calls = NULL;
    rank->followers = NULL;

    int rc = work_prepare(&rank->context, spec, &rank->work, err);

    if (rc == 0)
        rc = rank_work_plan(&rank->work, rank->environment.runtime.rank, &rank->rank_work, err);
    if (rc == 0)
        rc = rank_work_allocate(&rank->rank_work, err);
    if (rc < 0)
        return rc;
    rank->calls = ARRAY_NEW(struct posted_call, rank->rank_work.part_count);
    rank->followers = ARRAY_NEW(struct call *, rank->rank_work.follower_count);
    if (!rank->calls || !rank->followers)
        return error_no_memory(err);

    /* The calls that run are copies, which follow each other as the originals do. */
    const struct rank_work *own = &rank->rank_work;

    for (size_t i = 0; i < own->follower_count; i++)
        rank->followers[i] =
            &rank->calls[CONTAINER_OF(own->followers[i], struct rank_call, call) - own->parts].call;
    for (size_t i = 0; i < own->part_count; i++) {
        struct call *call = &rank->calls[i].call;

        *call = own->parts[i].call;
        if (call->follower_count)
            call->followers = rank->followers + (call->followers - own->followers);
    }
    return 0;
}

void rank_fill(struct rank *rank, const struct request *request)
{
    rank->filled = *request;
    rank_work_fill(&rank->rank_work, request->salt);
    runtime_set_dilation(rank->runtime, request->dilation);
}

int rank_run(struct rank *rank, int64_t start_at, struct error *err)
{
    start_at = start_at < 0 ? clock_now() - start_at : start_at;
    runtime_take_usage(rank->runtime);

    int rc = start_at ? 0 : runtime_barrier(rank->runtime, err);

    if (rc < 0)
        return rc;
    rank->started_at = start_at ?: clock_now();
    rank->reply.elapsed_ns = 0;
    runtime_post_at(rank->runtime, rank->calls, rank->rank_work.part_count, rank->started_at);
    /* The last first, so that this thread is seldom woken. */
    for (size_t left = rank->rank_work.part_count; left > 0 && rc == 0; left--) {
        rc = runtime_wait(&rank->calls[left - 1], err);
        rank->reply.elapsed_ns =
            MAX(rank->reply.elapsed_ns, rank->calls[left - 1].call.done_at - rank->started_at);
    }
    return rc;
}

int rank_check(struct rank *rank, struct error *err)
{
    const struct iteration_clock clock = {0, rank->started_at, rank->filled.dilation};
    uint64_t delivered[HOSTS_MAX] = {0};
    struct call_log log = {.limit = SIZE_MAX};

    rank->reply.wrong = rank_work_count_wrong(&rank->rank_work, rank->filled.salt, delivered);
    for (size_t i = 0; i < rank->rank_work.part_count; i++)
        rank->rank_work.parts[i].call.done_at = rank->calls[i].call.done_at;
    call_log_add_rank(&log, &rank->work, rank->environment.runtime.rank, &rank->rank_work, clock);
    fwrite(delivered, sizeof(*delivered), rank->context.fabric->hosts, rank->bytes);
    if (log.count)
        fwrite(log.records, sizeof(*log.records), log.count, rank->bytes);
    free(log.records);
    return log.left_out || ferror(rank->bytes) ? error_no_memory(err) : 0;
}

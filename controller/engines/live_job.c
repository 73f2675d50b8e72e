#include "controller/engines/live_job.h"

#include "base/random.h"
#include "base/system/interrupt.h"
#include "switchd/client/dial.h"
#include "switchd/client/light.h"

/* A command that has not started the library by then is taken for one that never will. */
#define LIBRARY_START_NS (5 * NS_PER_S)
/* Time for every rank to hear when it is to start. */
#define START_NOTICE_NS (3 * NS_PER_MS)
#define NOTICE_SKEW_NS 500e3
#define START_NOTICE_PER_RANK_NS (300 * NS_PER_US)

int live_job_start(struct live_job *job, struct panel_driver *panel, struct rank_config config,
                   uint64_t seed, struct error *err)
{
    *job = (struct live_job){.panel = panel, .fabric = *config.fabric, .config = config};
    job->fabric.job.id = ++panel->jobs;
    job->fabric.job.dilation = panel->dilation;
    job->salt = hash_add(seed, job->fabric.job.id);
    job->config.fabric = &job->fabric;
    job->config.placement = panel->placement;
    job->config.daemon = panel_driver_has_daemon(panel) ? &panel->daemon : NULL;
    return rank_group_start(&job->group, &job->config, err);
}

void live_job_stop(struct live_job *job)
{
    rank_group_stop(&job->group);
    json_decref(job->status.before);
    json_decref(job->status.after);
    *job = (struct live_job){0};
}

void live_job_prepare(struct live_job *job, const struct collective_spec *spec,
                      uint64_t chain_crossings)
{
    job->chain_crossings = chain_crossings;
    rank_group_send(&job->group, (struct request){REQUEST_PREPARE, .spec = *spec});
}

void live_job_iterate(struct live_job *job)
{
    rank_group_send(&job->group, (struct request){REQUEST_FILL, .salt = job->salt++,
                                                  .dilation = job->panel->dilation});
}

static int take_status(struct live_job *job, json_t **status, struct error *err)
{
    struct panel_driver *panel = job->panel;

    json_decref(*status);
    *status = NULL;
    return panel->ops->status ? panel->ops->status(panel, !panel->has_running_jobs, status, err)
                              : 0;
}

int live_job_calendar(struct live_job *job, int64_t restart_at, struct light_log *log,
                      struct error *err)
{
    json_t *result = NULL;

    if (!fabric_calendar(&job->fabric))
        return 0;

    int rc = daemon_call(&job->panel->daemon.client, "calendar",
                         json_pack("{s:I}", "restart_at_ns", (json_int_t)restart_at), &result, err);

    if (rc == 0 && log && !light_from_json(result, log))
        rc = error_no_memory(err);
    json_decref(result);
    return rc;
}

/*
 * Ranks that share this clock start at one instant of it. Others leave a barrier some circuits'
 * latencies apart, so where those are long, a notice that reaches all at about one time is truer.
 */
static int64_t start_to_send(const struct live_job *job)
{
    if (rank_placement_shares_clock(job->config.placement))
        return job->started_at;
    return fabric_is_on_ethernet(&job->fabric) &&
                   (double)job->fabric.settings.latency_ns * job->panel->dilation > NOTICE_SKEW_NS
               ? -START_NOTICE_NS
               : 0;
}

static int start_run(struct live_job *job, struct error *err)
{
    int rc = take_status(job, &job->status.before, err);

    job->started_at = clock_now() + START_NOTICE_NS + job->group.size * START_NOTICE_PER_RANK_NS;
    if (rc == 0)
        rc = live_job_calendar(job, job->started_at, NULL, err);
    rank_group_send(&job->group, (struct request){REQUEST_RUN, .start_at = start_to_send(job)});
    return rc;
}

/* Every rank has replied. */
static int take_next_step(struct live_job *job, struct error *err)
{
    struct rank_group *group = &job->group;
    int rc = 0;

    switch (group->last) {
    case REQUEST_ENTER:
        rc = take_status(job, &job->status.before, err);
        job->started_at = clock_now();
        return rc < 0 ? rc : rank_group_configure(group, err);
    case REQUEST_FILL:
        return start_run(job, err);
    case REQUEST_RUN:
        rc = take_status(job, &job->status.after, err);
        rank_group_send(group, (struct request){REQUEST_SAMPLE});
        break;
    case REQUEST_SAMPLE:
        rank_group_send(group, (struct request){REQUEST_CHECK});
        break;
    case REQUEST_COMMAND:
        rc = take_status(job, &job->status.after, err);
        return rc < 0 ? rc : live_job_weigh(job, err);
    case REQUEST_CHECK:
        return live_job_weigh(job, err);
    case REQUEST_VARIABLES:
    case REQUEST_FILE:
    case REQUEST_JOIN:
    case REQUEST_PREPARE:
        break;
    }
    return rc;
}

int live_job_poll(struct live_job *job, int wait_ms, struct error *err)
{
    bool was_busy = job->group.awaited;
    int rc = rank_group_collect(&job->group, wait_ms, err);

    if (rc == 0 && was_busy && !job->group.awaited)
        rc = take_next_step(job, err);
    if (rc < 0 && job->config.daemon && daemon_is_stopped(job->config.daemon->dir, err))
        return -EPIPE;
    return rc < 0 ? rc : !job->group.awaited;
}

int live_job_wait(struct live_job *job, struct error *err)
{
    int rc = 0;

    while (rc == 0 && !interrupted)
        rc = live_job_poll(job, WATCH_INTERVAL_MS, err);
    return interrupted ? interrupt_check(err) : MIN(rc, 0);
}

const uint64_t *live_job_delivered(const struct live_job *job, uint32_t rank)
{
    return (const uint64_t *)(job->group.ranks[rank].reply + 1);
}

const struct call_record *live_job_calls(const struct live_job *job, uint32_t rank, size_t *count)
{
    size_t bytes = job->group.ranks[rank].byte_count - job->group.size * sizeof(uint64_t);

    *count = bytes / sizeof(struct call_record);
    return (const struct call_record *)(live_job_delivered(job, rank) + job->group.size);
}

struct interval live_job_circuit(const struct live_job *job, uint32_t circuit)
{
    return interval_circuit(job->status, &job->fabric, circuit);
}

bool live_job_skipped_fabric(const struct live_job *job)
{
    for (uint32_t i = 0; i < job->fabric.circuit_count; i++)
        if (interval_growth(live_job_circuit(job, i), "frames"))
            return false;
    return job->fabric.circuit_count && job->status.after;
}

bool live_job_is_untrue(const struct live_job *job)
{
    return job->config.command && !job->program.starts && job->panel->dilation != 1;
}

int64_t live_job_timed_ns(const struct live_job *job)
{
    int64_t wall_ns = clock_now() - job->started_at;
    int64_t timed_ns = -1;

    for (uint32_t rank = 0; rank < job->group.size; rank++)
        timed_ns = MAX(timed_ns, job->group.ranks[rank].command.timed_ns);
    return timed_ns >= 0 ? timed_ns : wall_ns > LIBRARY_START_NS ? wall_ns : 0;
}

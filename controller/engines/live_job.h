/*
 * One job on a live panel: its ranks, their iterations, and the evidence of each. Nothing here
 * blocks unless asked to, so that jobs can run side by side.
 */
#ifndef CONTROLLER_ENGINES_LIVE_JOB_H
#define CONTROLLER_ENGINES_LIVE_JOB_H

#include "controller/panels/driver.h"
#include "controller/ranks/call_log.h"
#include "controller/ranks/group.h"
#include "fabric/optics/light_log.h"
#include "fabric/packet/evidence.h"
#include "switchd/client/status.h"

/* The longest that one wait for a job's ranks lasts. */
#define WATCH_INTERVAL_MS 200

/* Zeroed, there is none. It must not move while its ranks run. */
struct live_job {
    struct panel_driver *panel;
    struct fabric fabric; /* a shallow copy, with the job's id */
    struct rank_config config;
    struct rank_group group;
    uint64_t salt;
    uint64_t chain_crossings; /* of the work that is prepared */
    int64_t started_at;       /* the iteration or the command, on the wall clock */

    /* Of the last iteration, or the command. The ranks' replies say the rest. */
    struct interval status; /* of the daemon */
    int64_t wall_ns;        /* of the slowest rank */
    struct evidence evidence;
    struct program_times program; /* a command's: sums of what adds up, else the ranks' highest */
};

/*
 * Starts ranks that join, or that run the command, on the config's fabric at the panel's dilation.
 * It sets the config's placement and daemon. live_job_stop() is safe after any result.
 */
int live_job_start(struct live_job *job, struct panel_driver *panel, struct rank_config config,
                   uint64_t seed, struct error *err);
void live_job_stop(struct live_job *job);

/* Each of these starts something in a job that is idle. An iteration has the panel's dilation. */
void live_job_prepare(struct live_job *job, const struct collective_spec *spec,
                      uint64_t chain_crossings);
void live_job_iterate(struct live_job *job);

/* Moves on as far as it can within @p wait_ms, and returns 1 once the job is idle. */
int live_job_poll(struct live_job *job, int wait_ms, struct error *err);

/* Returns 0 once it is idle, or -EINTR after Ctrl-C. */
int live_job_wait(struct live_job *job, struct error *err);

/* The same for an iteration, in live_faults.c. It leaves every circuit restored. */
int live_job_wait_with_faults(struct live_job *job, const struct fault_list *faults,
                              struct error *err);

/* What a rank's reply to an iteration holds: right bytes by sender, and when each call ran. */
const uint64_t *live_job_delivered(const struct live_job *job, uint32_t rank);
const struct call_record *live_job_calls(const struct live_job *job, uint32_t rank, size_t *count);

/* How the daemon's counts of one of the job's circuits grew. */
struct interval live_job_circuit(const struct live_job *job, uint32_t circuit);

/* On a changing fabric: fills in @p log unless it is NULL, and restarts unless the time is 0. */
int live_job_calendar(struct live_job *job, int64_t restart_at, struct light_log *log,
                      struct error *err);

/* Whether the job has circuits, and the daemon saw none of them carry a frame. */
bool live_job_skipped_fabric(const struct live_job *job);

/* Whether a command's time is its wall time over a dilation, though its compute was not stretched.
 */
bool live_job_is_untrue(const struct live_job *job);

/* How much wall time of a command that is running is known to count. */
int64_t live_job_timed_ns(const struct live_job *job);

struct measurement;

/* In live.c: adds what the job's circuits carried. */
void live_note_circuits(const struct live_job *job, bool is_timed, struct measurement *measurement);

/* In live_evidence.c: sets the evidence from the status and the replies. */
int live_job_weigh(struct live_job *job, struct error *err);

#endif

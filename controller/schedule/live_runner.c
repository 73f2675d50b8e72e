/*
 * Jobs on one daemon, side by side. Each runs freely, and the run's clock follows the slowest. What
 * a job has done past the time at which it is stopped does not count.
 */
#include "controller/schedule/shift.h"

#include <math.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "controller/schedule/spans.h"
#include "fabric/fabric_file.h"

/* How often to look at what wakes nobody: the light coming on, and a command's clock. */
#define LOOK_INTERVAL_MS 20
#define PANEL_SHRINK_MAX 1e9

struct live_runner {
    struct live_run shared;
    struct daemon_client events;
    bool has_daemon;
    int64_t lit_at; /* the last commit, on the wall clock */
    uint32_t jobs;
    struct pollfd *watched;
    size_t watched_capacity;
};

static int price_tempo(const struct tempo *tempo, struct price *price, struct error *err)
{
    struct workshop workshop = {tempo->shard, .traffic = tempo->traffic};
    struct work work = {0};
    int rc = workshop_open(&workshop, err);

    if (rc == 0)
        rc = work_prepare(&workshop, &tempo->spec, &work, err);
    if (rc == 0)
        rc = work_price(&work, price, err);
    work_free(&work);
    workshop_close(&workshop);
    return rc;
}

/* Enough for a whole cluster of jobs like this one. */
static int raise_dilation(struct runner *runner, const struct job *job, const struct shape *shape,
                          uint32_t cores, struct error *err)
{
    const struct run_settings *settings = &runner->run->settings;
    struct machine_costs costs = MACHINE_COSTS_GUESS;
    const struct tempo *tempo;
    struct price price;
    int rc = tempo_find(settings->book, job, shape, DIV_ROUND_UP(shape->workers, shape->per_host),
                        &tempo, err);

    if (rc == 0)
        rc = price_tempo(tempo, &price, err);
    if (rc < 0)
        return rc;
    costs.cpu_ns_per_byte *=
        fmin((double)settings->site->gpus / shape->workers, (double)settings->list->count);
    runner->dilation = fmax(runner->dilation, dilation_choose(&costs, cores, tempo->shard, &price));
    price_free(&price);
    return 0;
}

static int choose_dilation(struct runner *runner, struct error *err)
{
    const struct run *run = runner->run;
    struct menu menu = {0};
    cpu_set_t cores;
    int rc = 0;

    runner->dilation = fmax(runner->engine.options.dilation, 1);
    if (runner->engine.options.dilation != DILATION_AUTO)
        return 0;
    if (sched_getaffinity(0, sizeof(cores), &cores) != 0)
        return error_system(err, "cannot count the cores");
    for (size_t i = 0; i < run->settings.list->count && (rc == 0 || rc == -ERANGE); i++) {
        const struct job_run *job = &run->jobs[i];

        if (job->status == JOB_REJECTED || !job->job->model)
            continue;
        rc = menu_write(&menu, run->settings.book, job->job, &job->budget, &run->whole, err);
        for (uint32_t k = 0; k < menu.count && rc == 0; k++)
            rc = raise_dilation(runner, job->job, &menu.choices[k].shape,
                                (uint32_t)CPU_COUNT(&cores), err);
    }
    menu_free(&menu);
    return rc == -ERANGE ? 0 : rc;
}

/* A job on one host has no circuit, but its rank needs a port: there is a spare for each GPU. */
static struct fabric as_daemon_has_it(const struct run *run, const struct fabric *whole)
{
    struct fabric shown = *whole;
    double *shrink = &shown.settings.panel.shrink;

    shown.settings.degree += run->settings.site->most_gpus;
    *shrink = fmin(*shrink * run->settings.book->shrink, PANEL_SHRINK_MAX);
    return shown;
}

static int start_daemon(struct live_runner *live, struct error *err)
{
    struct runner *runner = live->shared.runner;
    struct patching unpatched;
    struct fabric *empty = NULL;
    int rc = patching_init(&unpatched, runner->run->settings.site, NULL, err);

    if (rc == 0)
        rc = patching_fabric(&unpatched, &empty, err);
    if (rc == 0) {
        struct fabric shown = as_daemon_has_it(runner->run, empty);

        rc = live_engine.admit(&shown, err);
        if (rc == 0)
            rc = choose_dilation(runner, err);
        if (rc == 0)
            rc = daemon_start_private(&live->shared.daemon,
                                      &(struct daemon_options){&shown, runner->dilation}, err);
        live->has_daemon = rc == 0;
    }
    patching_free(&unpatched);
    fabric_free(empty);
    return rc;
}

/* Starts the daemon on first use. */
static int require_daemon(struct runner *runner, struct error *err)
{
    if (runner->state)
        return 0;

    struct live_runner *live = runner->state = ARRAY_NEW(struct live_runner, 1);

    if (!live)
        return error_no_memory(err);
    *live = (struct live_runner){{runner, .salt = runner->run->settings.seed}, {.socket = -1}};
    runner->is_checked = true;

    int rc = start_daemon(live, err);

    if (rc == 0)
        rc = daemon_connect(&live->events, live->shared.daemon.dir, err);
    if (rc == 0)
        rc = daemon_call(&live->events, "subscribe", NULL, NULL, err);
    if (rc == 0)
        run_note(runner->run,
                 "dilation %g: a second of a model's time takes %.3g s; see weft ctl --dir %s",
                 runner->dilation, runner->dilation / runner->run->settings.book->shrink,
                 live->shared.daemon.dir);
    return rc;
}

static int live_patch(struct runner *runner, const struct fabric *whole, bool ahead,
                      struct error *err)
{
    int rc = require_daemon(runner, err);

    if (rc < 0)
        return rc;

    struct live_runner *live = runner->state;
    struct daemon_client *client = &live->shared.daemon.client;
    struct fabric shown = as_daemon_has_it(runner->run, whole);
    char *text = fabric_file_text(&shown);
    json_t *result = NULL;

    rc = text ? daemon_call(client, "stage", json_pack("{s:s}", "fabric", text), NULL, err)
              : error_no_memory(err);
    if (rc == 0 && !ahead)
        rc = daemon_call(client, "commit", NULL, &result, err);
    if (result)
        live->lit_at = clock_now() + daemon_wait_ns(result);
    json_decref(result);
    free(text);
    return rc;
}

static bool is_own_circuit(const struct span *span, const json_t *listed, struct circuit *circuit)
{
    const char *sender = json_string_value(json_object_get(listed, "from"));

    for (uint32_t i = 0; sender && i < span->lease.shard->circuit_count; i++) {
        circuit->from = lease_port(&span->lease, span->lease.shard->circuits[i].from);
        circuit->to = lease_port(&span->lease, span->lease.shard->circuits[i].to);
        if (strcmp(sender, port_name(FABRIC_HOSTS_MAX, circuit->from).text) == 0)
            return true;
    }
    return false;
}

/* Gives the frames ever dropped on the shift's circuits, and ends it if one of them is cut. */
static int inspect(struct live_runner *live, struct shift *shift, uint64_t *drops,
                   struct error *err)
{
    json_t *status = NULL;
    int rc = daemon_call(&live->shared.daemon.client, "status", NULL, &status, err);
    const json_t *circuits = json_object_get(status, "circuits");

    *drops = 0;
    for (size_t i = 0; i < json_array_size(circuits); i++) {
        const json_t *listed = json_array_get(circuits, i);
        const char *state = json_string_value(json_object_get(listed, "state"));
        struct circuit circuit;

        if (!is_own_circuit(shift->span, listed, &circuit))
            continue;
        for (enum drop_reason reason = 0; reason < DROP_REASONS; reason++)
            *drops += (uint64_t)json_integer_value(
                json_object_get(json_object_get(listed, "drops"), drop_reason_name(reason)));
        if (state && strcmp(state, "cut") == 0 && shift->phase != SHIFT_OVER) {
            shift->span->cut = circuit;
            shift_abandon(shift, &live->shared, SPAN_CUT);
        }
    }
    json_decref(status);
    return rc;
}

static struct port_ref spare_port(const struct run *run, uint32_t host)
{
    struct port_ref port = {host, run->settings.site->options.settings.degree};

    for (size_t i = 0; i < run->running_count;) {
        const struct shift *other = run->running[i++]->runner_state;

        if (other && port_equal(other->lone_port, port)) {
            port.port++;
            i = 0;
        }
    }
    return port;
}

static int live_start(struct runner *runner, struct span *span, struct error *err)
{
    struct price price = {0};
    int rc = require_daemon(runner, err);

    if (rc == 0 && span->tempo->traffic)
        rc = price_tempo(span->tempo, &price, err);
    if (rc < 0)
        return rc;

    struct live_runner *live = runner->state;
    struct shift *shift = ARRAY_NEW(struct shift, 1);
    uint64_t chain_crossings = price.chain_crossings;

    price_free(&price);
    if (!shift)
        return error_no_memory(err);
    *shift = (struct shift){span, *span->lease.shard, .chain_crossings = chain_crossings};
    shift->placed.job = (struct job_placement){++live->jobs, runner->dilation, span->lease.ports};
    if (span->lease.ports) {
        shift->lit_at = live->lit_at;
    } else {
        shift->lone_port = spare_port(runner->run, span->where.parts[0].host);
        shift->placed.job.ports = &shift->lone_port;
    }
    span->runner_state = shift;
    return inspect(live, shift, &shift->drops_before, err);
}

static int take_events(struct live_runner *live, struct error *err)
{
    const struct run *run = live->shared.runner->run;
    bool was_cut = false;
    uint64_t drops;
    int rc = 0;

    while (rc == 0) {
        json_t *message = NULL;

        rc = daemon_receive(&live->events, clock_now(), &message, err);

        const char *event =
            json_string_value(json_object_get(json_object_get(message, "params"), "event"));

        was_cut |= event && strcmp(event, "cut") == 0;
        json_decref(message);
    }
    rc = rc == -ETIMEDOUT ? 0 : rc;
    for (size_t i = 0; i < run->running_count && was_cut && rc == 0; i++)
        rc = inspect(live, run->running[i]->runner_state, &drops, err);
    return rc;
}

static int await_news(struct live_runner *live, struct error *err)
{
    const struct run *run = live->shared.runner->run;
    size_t count = 0;

    if (!ARRAY_RESERVE(live->watched, live->watched_capacity, run->whole.free_gpus + 1))
        return error_no_memory(err);
    live->watched[count++] = (struct pollfd){live->events.socket, POLLIN};
    for (size_t i = 0; i < run->running_count; i++) {
        const struct shift *shift = run->running[i]->runner_state;

        for (uint32_t rank = 0; rank < shift->crew.size && shift->phase != SHIFT_OVER; rank++)
            live->watched[count++] = shift->crew.sockets[rank];
        if (shift->phase == SHIFT_COMMAND)
            live->watched[count++] = (struct pollfd){shift->command.end};
    }
    poll(live->watched, count, LOOK_INTERVAL_MS);
    return crew_interrupted ? error_set(err, EINTR, "interrupted") : take_events(live, err);
}

static int step_shifts(struct live_runner *live, struct error *err)
{
    const struct run *run = live->shared.runner->run;
    int rc = await_news(live, err);

    live->shared.is_starting_ranks = false;
    for (size_t i = 0; i < run->running_count; i++)
        live->shared.is_starting_ranks |=
            ((const struct shift *)run->running[i]->runner_state)->phase == SHIFT_JOINING;

    for (size_t i = 0; i < run->running_count && rc == 0; i++) {
        struct shift *shift = run->running[i]->runner_state;

        rc = shift_step(shift, &live->shared, err);
        /* Until all have joined, greetings to the ranks that are still starting are dropped. */
        if (rc == 0 && shift->phase == SHIFT_ORDERED && !shift->has_joined) {
            shift->has_joined = true;
            rc = inspect(live, shift, &shift->drops_before, err);
        }
    }
    return rc;
}

/* Lowers @p until to the first end of a shift, and returns the time up to which all are known. */
static int64_t known_time(const struct live_runner *live, int64_t *until)
{
    const struct run *run = live->shared.runner->run;
    int64_t known = TIME_NEVER;

    for (size_t i = 0; i < run->running_count; i++) {
        const struct shift *shift = run->running[i]->runner_state;

        known = MIN(known, shift_clock(shift, &live->shared));
        if (shift->phase == SHIFT_OVER)
            *until = MIN(*until, MAX(shift->over_at, run->now));
    }
    return MAX(known, run->now);
}

static int live_advance(struct runner *runner, int64_t *until, struct error *err)
{
    const struct run *run = runner->run;
    struct live_runner *live = runner->state;
    int rc = 0;

    while (run->running_count && known_time(live, until) < *until) {
        if (rc < 0)
            *until = known_time(live, until);
        else
            rc = step_shifts(live, err);
    }
    for (size_t i = 0; i < run->running_count; i++) {
        struct span *span = run->running[i];
        const struct shift *shift = span->runner_state;

        while (span->iterations < shift->end_count && shift->ends[span->iterations] <= *until)
            span->iterations++;
        if (shift->phase == SHIFT_OVER && shift->over_at <= *until)
            span->state = shift->outcome;
        if (span->state == SPAN_FAILED)
            job_run_end(span->owner, JOB_FAILED, shift->failure.text);
    }
    return rc;
}

static void live_stop(struct runner *runner, struct span *span)
{
    struct shift *shift = span->runner_state;
    uint64_t drops;

    if (!shift)
        return;
    /* Without its processes it may drop heartbeats, which are no running job's frames. */
    if (shift->has_joined && shift->crew.size &&
        inspect(runner->state, shift, &drops, &(struct error){0}) == 0)
        runner->frames_lost += drops - shift->drops_before;
    shift_free(shift);
    span->runner_state = NULL;
}

static double number_at(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

/* A command brings no evidence of its own, so then the daemon's alone decides. */
static void judge_machine(struct live_runner *live)
{
    struct evidence *evidence = &live->shared.evidence;
    const struct thread_usage *ranks = &live->shared.ranks;
    json_t *status = NULL;

    daemon_call(&live->shared.daemon.client, "status", NULL, &status, &(struct error){0});

    const json_t *daemon = json_object_get(status, "forwarder");

    evidence->cores = 1; /* it has no CPU time to share among them: jobs overlap */
    evidence->hop_delay_ns =
        number_at(daemon, "late_total_ns") / fmax(number_at(daemon, "releases"), 1) +
        (double)(ranks->cpu_ns + ranks->wait_ns) / fmax((double)ranks->turns, 1) +
        (number_at(daemon, "cpu_ns") + number_at(daemon, "run_queue_ns")) /
            fmax(number_at(daemon, "turns"), 1);
    live->shared.runner->host_limited =
        evidence->wall_ns > 0
            ? evidence_host_delay_ns(evidence) > HOST_DELAY_SHARE_MAX * evidence->wall_ns
            : json_is_true(json_object_get(status, "host_limited"));
    json_decref(status);
}

static void live_close(struct runner *runner)
{
    struct live_runner *live = runner->state;

    if (!live)
        return;
    daemon_disconnect(&live->events);
    if (live->has_daemon) {
        judge_machine(live);
        daemon_stop_private(&live->shared.daemon);
    }
    free(live->watched);
    free(live);
    runner->state = NULL;
}

const struct runner_ops live_runner = {live_patch, live_start, live_advance, live_stop, live_close};

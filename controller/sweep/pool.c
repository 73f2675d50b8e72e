#include "controller/sweep/pool.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/array.h"
#include "base/gauge.h"
#include "base/note.h"
#include "base/system/interrupt.h"
#include "base/system/process.h"
#include "base/system/thread_usage.h"
#include "controller/ranks/connection.h"
#include "controller/ranks/rank_work.h"
#include "controller/report/json.h"
#include "controller/report/progress.h"

#define POLL_MS 100
#define END_PATIENCE_NS (3 * NS_PER_S)
#define SILENCE_NS (60 * NS_PER_S)
#define ARRAY_END(array) ((array) + ARRAY_SIZE(array))

struct task {
    enum {
        TASK_WAITING,
        TASK_RUNNING,
        TASK_DONE
    } state;
    struct forecast forecast;
    bool needs_memory; /* its worker was killed once, so it now runs alone */
    json_t *result;    /* or a string, which says why there is none */
};

struct slot {
    struct worker worker;
    bool is_ready;
    struct task *task; /* NULL if it is idle */
    double share;
    int64_t heard_at;
};

struct pool {
    const struct pool_options *options;
    const struct pool_tasks *given;
    struct task *tasks;
    size_t done;
    size_t taken;
    double total_s; /* by the forecasts, as the next is */
    double done_s;
    double longest_s;
    double memory_bytes;
    struct slot slots[POOL_WORKERS_MAX];
    int epoll;

    pid_t launcher;
    struct listener listener;
    uint64_t digest;
    uint32_t admitted;
    bool has_had_worker;
};

static int parse_parallel(const char *text, void *field, struct error *err)
{
    int rc = parse_positive(text, field, err);

    return rc == 0 && *(uint32_t *)field > POOL_WORKERS_MAX
               ? error_input(err, "more workers than the limit of %u", POOL_WORKERS_MAX)
               : rc;
}

const struct setting pool_option_table[] = {
    SETTING("parallel", parse_parallel, struct pool_options, parallel, .value = "N",
            .help = "how many at once (one for each core)"),
    SETTING("launcher", parse_launcher, struct pool_options, launcher, .value = "NAME",
            .help = "mpirun or srun: spread them, or live ranks, over machines"),
    {0},
};

static uint32_t pool_size(const struct pool_options *options)
{
    return options->parallel ?: MIN(usable_cores(), POOL_WORKERS_MAX);
}

double pool_forecast_s(const struct pool_options *options, const struct pool_tasks *tasks)
{
    double memory_bytes = usable_memory_bytes();
    uint32_t at_once =
        options->launcher ? pool_size(options) : MIN(pool_size(options), usable_cores());
    double longest_s = 0;
    double total_s = 0;

    /* What does not fit fails at once. */
    for (size_t i = 0; i < tasks->count; i++) {
        double seconds = tasks->forecasts[i].bytes > memory_bytes ? 0 : tasks->forecasts[i].seconds;

        longest_s = MAX(longest_s, seconds);
        total_s += seconds;
    }
    return MAX(total_s / (tasks->runs_here ? 1 : at_once), longest_s);
}

static void finish(struct pool *pool, struct task *task, json_t *result)
{
    task->state = TASK_DONE;
    task->result = result;
    pool->done++;
    pool->done_s += task->forecast.seconds;
}

/* At the end, @p skips those that have not finished. */
static int hand_over(struct pool *pool, bool skips, struct error *err)
{
    int rc = 0;

    for (; rc == 0 && pool->taken < pool->given->count; pool->taken++) {
        struct task *task = &pool->tasks[pool->taken];
        bool has_result = json_is_object(task->result);

        if (task->state != TASK_DONE && !skips)
            break;
        if (task->state != TASK_DONE)
            continue;
        progress_clear();
        rc = pool->given->take(
            pool->given->context, pool->taken, has_result ? task->result : NULL,
            has_result ? NULL : json_string_value(task->result) ?: "out of memory", err);
        json_decref(task->result);
        task->result = NULL;
    }
    return rc;
}

static int run_here(struct pool *pool, struct error *err)
{
    int rc = 0;

    for (size_t i = 0; i < pool->given->count && rc == 0 && !interrupted; i++) {
        struct error failure = {"out of memory"};

        gauge_grant(pool->done_s, pool->tasks[i].forecast.seconds, pool->total_s);

        json_t *result = pool->given->compute(pool->given->context, i, &failure);

        if (interrupted)
            json_decref(result);
        else
            finish(pool, &pool->tasks[i], result ?: report_text(failure.text));
        rc = hand_over(pool, false, err);
    }
    return rc;
}

/*
 * The first that waits, so that rows come out as the work goes on. But a long one is not left until
 * the other workers would have nothing to do beside it. NULL if none should start now.
 */
static struct task *choose_task(struct pool *pool, uint32_t workers)
{
    struct task *first = NULL;
    struct task *longest = NULL;
    double waiting_s = 0;
    double used_bytes = 0;
    bool is_busy = false;

    for (struct slot *slot = pool->slots; slot < ARRAY_END(pool->slots); slot++) {
        if (slot->task && slot->task->needs_memory)
            return NULL;
        is_busy |= slot->task != NULL;
        used_bytes += slot->task && slot->worker.pid ? slot->task->forecast.bytes : 0;
    }
    for (struct task *task = pool->tasks + pool->taken; task < pool->tasks + pool->given->count;
         task++) {
        if (task->state != TASK_WAITING)
            continue;
        first = first ?: task;
        longest = longest && longest->forecast.seconds >= task->forecast.seconds ? longest : task;
        waiting_s += task->forecast.seconds;
        if (waiting_s >= 2 * workers * pool->longest_s)
            break;
    }
    if (!first || !is_busy)
        return first;

    struct task *next = 2 * workers * longest->forecast.seconds > waiting_s ? longest : first;

    return next->needs_memory ||
                   (used_bytes > 0 && used_bytes + next->forecast.bytes > pool->memory_bytes)
               ? NULL
               : next;
}

static void watch(struct pool *pool, struct slot *slot)
{
    epoll_ctl(pool->epoll, EPOLL_CTL_ADD, slot->worker.socket,
              &(struct epoll_event){EPOLLIN, {.u32 = (uint32_t)(slot - pool->slots)}});
    slot->heard_at = clock_now();
}

/* Its task waits for another. */
static void dismiss(struct pool *pool, struct slot *slot)
{
    if (slot->task)
        slot->task->state = TASK_WAITING;
    if (slot->worker.socket)
        epoll_ctl(pool->epoll, EPOLL_CTL_DEL, slot->worker.socket, NULL);
    worker_stop(&slot->worker);
    *slot = (struct slot){0};
}

/* With no launcher, or once it has ended, workers are forked as they are needed. */
static int give_out(struct pool *pool, struct error *err)
{
    uint32_t here = pool->options->launcher ? MIN(pool_size(pool->options), usable_cores())
                                            : pool_size(pool->options);
    uint32_t forks = pool->launcher ? 0 : here;

    for (struct slot *slot = pool->slots; slot < ARRAY_END(pool->slots); slot++) {
        bool can_fork = !slot->worker.socket && slot < pool->slots + forks;

        if (slot->task || !(slot->is_ready || can_fork))
            continue;

        struct task *task = choose_task(pool, forks ?: pool->admitted);

        if (!task)
            break;
        if (can_fork &&
            worker_fork(&slot->worker, pool->given->compute, pool->given->context, err) < 0) {
            dismiss(pool, slot);
            return slot == pool->slots ? -EIO : 0;
        }
        if (can_fork)
            watch(pool, slot);
        task->state = TASK_RUNNING;
        *slot = (struct slot){slot->worker, true, task, .heard_at = clock_now()};
        worker_send(slot->worker.socket,
                    (struct worker_message){WORKER_TASK, (uint64_t)(task - pool->tasks)}, NULL);
    }
    return 0;
}

static void fail_task(struct pool *pool, struct slot *slot, const char *reason, bool needs_memory)
{
    struct task *task = slot->task;

    slot->task = NULL;
    if (!needs_memory || task->needs_memory) {
        finish(pool, task, report_text(reason));
        return;
    }
    task->state = TASK_WAITING;
    task->needs_memory = true;
    /* Idle workers still hold what their last results needed. */
    for (struct slot *other = pool->slots; other < ARRAY_END(pool->slots); other++)
        if (other->worker.pid && !other->task)
            dismiss(pool, other);
}

/* False if the worker is of no more use. */
static bool take_message(struct pool *pool, struct slot *slot, const struct worker_message *message,
                         const char *bytes)
{
    struct error said;

    error_format(&said, "%.*s", (int)MIN(message->length, sizeof(said.text)), bytes);
    if (!slot->is_ready) {
        slot->is_ready = message->kind == WORKER_READY && message->number == pool->digest;
        pool->has_had_worker |= slot->is_ready;
        if (!slot->is_ready)
            note_print("a worker is left out: %s", message->kind == WORKER_FAILURE
                                                       ? said.text
                                                       : "its input files differ from those here");
        return slot->is_ready;
    }
    if (message->kind == WORKER_HEARTBEAT) {
        slot->share = message->share;
    } else if (slot->task && message->kind == WORKER_RESULT) {
        finish(pool, slot->task, json_loadb(bytes, message->length, JSON_ALLOW_NUL, NULL));
        slot->task = NULL;
    } else if (slot->task) {
        fail_task(pool, slot, said.text, message->number);
    }
    return true;
}

static void hear(struct pool *pool, struct slot *slot)
{
    struct worker *worker = &slot->worker;
    bool is_there = input_read(&worker->input, worker->socket);
    struct worker_message message;

    slot->heard_at = clock_now();
    for (const char *bytes; is_there && (bytes = worker_peek(worker, &message));
         worker_drop(worker, &message))
        is_there = take_message(pool, slot, &message, bytes);
    if (is_there)
        return;
    if (worker->pid && slot->task && !interrupted) {
        struct error end;
        bool needs_memory = worker_explain_end(worker, &end);

        fail_task(pool, slot, end.text, needs_memory);
    }
    dismiss(pool, slot);
}

static bool send_command(const struct pool *pool, int socket)
{
    char *folder = getcwd(NULL, 0);
    struct input words = {0};
    FILE *out = open_memstream(&words.bytes, &words.length);

    if (out) {
        command_pack(out, (const char *[]){folder ?: "/", NULL});
        command_pack(out, report_command_words());
    }

    const struct input *input = &pool->given->input;
    bool is_sent =
        out && fclose(out) == 0 &&
        worker_send(socket, (struct worker_message){WORKER_WORDS, .length = words.length},
                    words.bytes) &&
        worker_send(socket, (struct worker_message){WORKER_INPUT, .length = input->length},
                    input->bytes);

    free(words.bytes);
    free(folder);
    return is_sent;
}

/* A worker that is not needed ends when its connection does. */
static void admit(struct pool *pool, bool is_needed)
{
    for (int socket; (socket = listener_admit(&pool->listener, &(uint32_t){0})) >= 0;) {
        if (!is_needed || pool->admitted == POOL_WORKERS_MAX || !send_command(pool, socket)) {
            close(socket);
            continue;
        }
        pool->slots[pool->admitted].worker.socket = socket;
        watch(pool, &pool->slots[pool->admitted++]);
    }
}

static int launch(struct pool *pool, struct error *err)
{
    const struct rank_placement placement = {.launcher = pool->options->launcher};
    struct command command = {0};
    char program[PATH_MAX];
    int rc = launcher_require(placement.launcher, err)
                 ?: sibling_program("weft", program, err)
                 ?: listener_open(&pool->listener, &placement, NULL, pool->epoll, err);

    if (rc < 0)
        return rc;
    pool->digest = pool->given->digest(pool->given->context);
    launcher_add_anywhere(placement.launcher, pool->options->parallel, CONTROLLER_VARIABLE,
                          &command);
    command_add_words(&command, (const char *[]){program, WORKER_COMMAND, WORKER_PROTOCOL, NULL});

    const struct process_spec spec = {
        .words = command.words,
        PROCESS_FILES(DEV_NULL, STDERR_FILENO, STDERR_FILENO),
        .variables = (const char *[]){pool->listener.variable, NULL},
        .death_signal = SIGTERM,
    };

    rc = command.has_failed ? error_no_memory(err) : process_start(&spec, err);
    pool->launcher = MAX(rc, 0);
    command_free(&command);
    return MIN(rc, 0);
}

static void stop_launcher(struct pool *pool)
{
    int64_t deadline = clock_now() + (pool->admitted ? END_PATIENCE_NS : 0);
    bool has_ended = false;

    while (!has_ended && clock_now() < deadline) {
        admit(pool, false);
        has_ended = process_await(pool->launcher, clock_now() + POLL_MS * NS_PER_MS);
    }
    if (!has_ended)
        kill(pool->launcher, SIGTERM);
    process_reap(pool->launcher, clock_now() + END_PATIENCE_NS);
    pool->launcher = 0;
    listener_close(&pool->listener);
}

/* What launched workers leave undone is done here. */
static int check_launcher(struct pool *pool, int64_t now, struct error *err)
{
    const char *name = launcher_name(pool->options->launcher);
    bool has_lost_one = false;
    bool has_worker = false;

    for (struct slot *slot = pool->slots; slot < ARRAY_END(pool->slots); slot++) {
        if (slot->is_ready && now - slot->heard_at > SILENCE_NS) {
            note_print("a worker is out of reach, so another takes its place");
            dismiss(pool, slot);
            has_lost_one = true;
        }
        has_worker |= slot->worker.socket != 0;
    }
    if (has_worker || !(has_lost_one || process_await(pool->launcher, 0)) || interrupted)
        return 0;
    stop_launcher(pool);
    if (!pool->has_had_worker)
        return error_set(err, EIO, "%s ended before any worker was ready", name);
    note_print("%s's workers have gone, so the rest is worked out on this machine", name);
    return 0;
}

static void show_progress(const struct pool *pool)
{
    double done_s = pool->done_s;
    uint32_t running = 0;

    for (const struct slot *slot = pool->slots; slot < ARRAY_END(pool->slots); slot++) {
        if (!slot->task)
            continue;
        done_s +=
            slot->task->forecast.seconds * (slot->worker.gauge ? *slot->worker.gauge : slot->share);
        running++;
    }
    gauge_set(done_s, pool->total_s);
    if (pool->launcher && !pool->has_had_worker)
        progress_topic("waiting for %s", launcher_name(pool->options->launcher));
    else
        progress_topic("%zu of %zu results done, %u under way", pool->done, pool->given->count,
                       running);
}

static int run_side_by_side(struct pool *pool, struct error *err)
{
    int rc = pool->epoll < 0 ? error_system(err, "cannot start the workers") : 0;

    interrupt_catch();
    if (rc == 0 && pool->options->launcher)
        rc = launch(pool, err);
    while (rc == 0 && pool->done < pool->given->count && !interrupted) {
        struct epoll_event events[POOL_WORKERS_MAX + 1];

        /* Workers go on while results are printed. */
        rc = give_out(pool, err) ?: hand_over(pool, false, err);
        show_progress(pool);

        int64_t now = clock_now();
        int count = rc < 0 ? 0 : epoll_wait(pool->epoll, events, ARRAY_SIZE(events), POLL_MS);

        for (int i = 0; i < count; i++) {
            if (events[i].data.u32 == LISTENER_EVENT)
                admit(pool, true);
            else if (pool->slots[events[i].data.u32].worker.socket)
                hear(pool, &pool->slots[events[i].data.u32]);
        }
        if (rc == 0 && count >= 0 && pool->launcher && pool->done < pool->given->count)
            rc = check_launcher(pool, now, err);
    }
    for (struct slot *slot = pool->slots; slot < ARRAY_END(pool->slots); slot++)
        dismiss(pool, slot);
    rc = rc ?: hand_over(pool, true, err);
    if (pool->launcher)
        stop_launcher(pool);
    listener_close(&pool->listener);
    return rc;
}

int pool_run(const struct pool_options *options, const struct pool_tasks *tasks, struct error *err)
{
    if (launched_worker_input())
        launched_worker_serve(tasks->compute, tasks->context, tasks->digest(tasks->context));

    struct pool pool = {options, tasks, ARRAY_NEW(struct task, tasks->count),
                        .memory_bytes = usable_memory_bytes(), .listener.socket = -1};

    if (!pool.tasks)
        return error_no_memory(err);
    for (size_t i = 0; i < tasks->count; i++) {
        pool.tasks[i].forecast = tasks->forecasts[i];
        pool.total_s += pool.tasks[i].forecast.seconds;
        pool.longest_s = MAX(pool.longest_s, pool.tasks[i].forecast.seconds);
    }
    pool.epoll = epoll_create1(EPOLL_CLOEXEC);
    gauge_begin();

    int rc = tasks->runs_here || (tasks->count == 1 && !options->launcher)
                 ? run_here(&pool, err)
                 : run_side_by_side(&pool, err);

    gauge_end();
    progress_clear();
    for (size_t i = 0; i < tasks->count; i++)
        json_decref(pool.tasks[i].result);
    free(pool.tasks);
    close(pool.epoll);
    return rc ?: interrupt_check(err);
}

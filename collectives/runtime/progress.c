/* Posted calls, and whichever thread polls the rank to see them through. */
#include "collectives/runtime/runtime_state.h"

#include <sys/eventfd.h>

#include "collectives/executor/mailbox.h"
#include "switchd/client/dial.h"

/* Calls that take longer than this are limited by copying, and spinning only takes a core. */
#define BRIEF_NS (2 * SPIN_SHORT_WAIT_NS)
/* How long the rank's thread leaves the rank unpolled, in case another call comes. */
#define UNPOLLED_NS NS_PER_MS
/* After it has found that a call was left waiting, it stays for this long. */
#define STAY_NS (100 * UNPOLLED_NS)

/* The caller may free the call from here on. */
static void publish(struct posted_call *posted, int status)
{
    struct runtime *runtime = posted->runtime;

    pthread_mutex_lock(&runtime->lock);
    posted->status = status;
    runtime->done_count++;

    bool is_awaited = posted->is_awaited || runtime->watchers;

    pthread_mutex_unlock(&runtime->lock);
    if (is_awaited)
        pthread_cond_broadcast(&runtime->changed);
}

static void finish(struct posted_call *posted, int status)
{
    struct runtime *runtime = posted->runtime;

    posted->call.done_at = clock_now();
    runtime->running--;
    runtime->was_brief = posted->call.done_at - runtime->busy_since <= BRIEF_NS;
    publish(posted, status);
}

static void on_done(struct call *call, int status)
{
    struct posted_call *posted = call->owner;
    struct runtime *runtime = posted->runtime;

    if (call->kind == CALL_JOIN && status == 0) {
        runtime->linger_ns = FAILURE_LINGER_NS;
        runtime->joined_at = clock_now();
    }
    if (status < 0)
        STAILQ_INSERT_TAIL(&runtime->failed, call, queued);
    else if (call->kind == CALL_LEAVE)
        endpoint_say_goodbye(executor_endpoint(runtime->executor));
    else
        finish(posted, 0);
}

/* Returns when the next posted call is due. Calls may be done at once, so no lock is held. */
static int64_t start_posted(struct runtime *runtime, int64_t now)
{
    struct call_list due = STAILQ_HEAD_INITIALIZER(due);
    struct call *call;

    pthread_mutex_lock(&runtime->lock);

    command_fn *command = runtime->poller == POLLER_THREAD ? runtime->command : NULL;

    atomic_store(&runtime->has_posts, runtime->command && !command);
    if (now >= runtime->posted_due_at)
        STAILQ_CONCAT(&due, &runtime->posted);

    int64_t next = STAILQ_EMPTY(&runtime->posted) ? TIME_NEVER : runtime->posted_due_at;

    pthread_mutex_unlock(&runtime->lock);
    while ((call = STAILQ_FIRST(&due))) {
        STAILQ_REMOVE_HEAD(&due, queued);
        if (call->kind == CALL_LEAVE) {
            runtime->leaving = call->owner;
            endpoint_expect_goodbye(executor_endpoint(runtime->executor));
        }
        if (runtime->running++ == 0)
            runtime->busy_since = now;
        executor_start(runtime->executor, call, now);
    }
    if (command) {
        command(runtime, runtime->command_argument);
        pthread_mutex_lock(&runtime->lock);
        runtime->command = NULL;
        pthread_cond_broadcast(&runtime->changed);
        pthread_mutex_unlock(&runtime->lock);
    }
    return next;
}

/* The endpoint sees only that some rank is silent, which need not be that rank's fault. */
static void explain_timeout(struct runtime *runtime)
{
    struct transport *transport = runtime->transport;
    const struct error cause = runtime->error;

    if (runtime->config.dir && daemon_is_stopped(runtime->config.dir, &runtime->error))
        transport->has_stopped_daemon = true;
    else if (transport->is_down)
        error_format(&runtime->error, "the daemon is gone, so the fabric carries nothing");
    else if (transport->trouble)
        error_format(&runtime->error, "%s (%s)", cause.text, transport->trouble->text);
}

/* Returns when there is next a failure to report. */
static int64_t report_failure(struct runtime *runtime, int64_t now)
{
    struct call *call;

    if (!runtime->failure) {
        endpoint_review_timeout(executor_endpoint(runtime->executor), clock_now());
        runtime->failure = endpoint_failure(executor_endpoint(runtime->executor), &runtime->error);
        runtime->failure_due_at = now + runtime->linger_ns;
        if (runtime->failure == -ETIMEDOUT)
            explain_timeout(runtime);
    }
    if (STAILQ_EMPTY(&runtime->failed))
        return TIME_NEVER;
    if (now < runtime->failure_due_at)
        return runtime->failure_due_at;
    while ((call = STAILQ_FIRST(&runtime->failed))) {
        STAILQ_REMOVE_HEAD(&runtime->failed, queued);
        finish(call->owner, runtime->failure);
    }
    return TIME_NEVER;
}

/* Returns when the rank next needs to be polled. */
static int64_t poll_once(struct runtime *runtime, int64_t now)
{
    const struct endpoint *endpoint = executor_endpoint(runtime->executor);

    if (atomic_load(&runtime->has_posts) || now >= runtime->next_start_at)
        runtime->next_start_at = start_posted(runtime, now);
    if (runtime->must_end)
        return now;

    int64_t next = executor_poll(runtime->executor, now);
    const struct link_fault *fault = runtime->transport->fault;

    next = MIN(next, runtime->next_start_at);
    if (fault && runtime->running && !endpoint_failure(endpoint, NULL)) {
        endpoint_fail(executor_endpoint(runtime->executor), fault->code, "%s", fault->error.text);
        next = endpoint_failure(endpoint, NULL) ? now : next;
    }
    if (endpoint_failure(endpoint, NULL)) {
        int64_t report_at = report_failure(runtime, now);

        next = MIN(next, report_at);
    } else if (runtime->leaving && endpoint_may_leave(endpoint)) {
        finish(runtime->leaving, 0);
        runtime->leaving = NULL;
    }
    if (endpoint_progressed_at(endpoint) == now) {
        spin_note_work(&runtime->spin, now);
        if (runtime->config.progressed_at)
            atomic_store_explicit(runtime->config.progressed_at, now, memory_order_relaxed);
    }
    if (next > now)
        spin_note_idle(&runtime->spin);
    return next;
}

static bool should_spin(const struct runtime *runtime, int64_t now)
{
    if (runtime->running ? now - runtime->busy_since > BRIEF_NS : !runtime->was_brief)
        return false;
    return runtime->transport->is_cheap_to_poll && spin_pays(&runtime->spin, now) &&
           !endpoint_is_paced(executor_endpoint(runtime->executor));
}

/* Others may need a relay at any time, so it is never left unpolled. */
static bool may_stand_aside(const struct runtime *runtime, int64_t now)
{
    return now >= runtime->stays_until && should_spin(runtime, now) && !runtime->failure &&
           !endpoint_has_relayed(executor_endpoint(runtime->executor));
}

static void stand_aside(struct runtime *runtime, int64_t now)
{
    pthread_mutex_lock(&runtime->lock);
    /* The thread that posted may be asleep already. */
    if (!runtime->has_posts) {
        runtime->poller = POLLER_NOBODY;
        runtime->left_at = now;
    }
    while (runtime->poller != POLLER_THREAD) {
        int64_t until = (runtime->poller == POLLER_NOBODY ? runtime->left_at : now) + UNPOLLED_NS;
        const struct timespec deadline = clock_timespec(until);

        if (now >= until) {
            runtime->poller = POLLER_THREAD;
            if (runtime->running || !STAILQ_EMPTY(&runtime->posted))
                runtime->stays_until = now + STAY_NS;
            break;
        }
        pthread_cond_clockwait(&runtime->recalled, &runtime->lock, CLOCK_MONOTONIC, &deadline);
        now = clock_now();
    }
    pthread_mutex_unlock(&runtime->lock);
    runtime->was_brief = false;
}

void runtime_serve(struct posted_call *opening, int status)
{
    struct runtime *runtime = opening->runtime;

    publish(opening, status);
    while (status == 0 && !runtime->must_end) {
        int64_t now = clock_now();
        int64_t next = poll_once(runtime, now);

        if (next <= now)
            continue;
        if (!runtime->running && runtime->next_start_at == TIME_NEVER &&
            may_stand_aside(runtime, now))
            stand_aside(runtime, now);
        else if (should_spin(runtime, now))
            spin_give_way(&runtime->spin, now);
        else
            runtime->transport->ops->wait(runtime->transport, next, runtime->wake_fd);
    }
}

/* Call with the lock held. */
static void recall_thread(struct runtime *runtime)
{
    runtime->poller = POLLER_THREAD;
    pthread_cond_signal(&runtime->recalled);
}

/* Call with the lock held, and release it. A call that can wait is left for its caller to poll. */
static void notify_poller(struct runtime *runtime, bool can_wait)
{
    bool is_for_thread = runtime->poller == POLLER_THREAD;

    atomic_store(&runtime->has_posts, true);
    if (runtime->poller == POLLER_NOBODY && !can_wait)
        recall_thread(runtime);
    pthread_mutex_unlock(&runtime->lock);
    if (is_for_thread)
        eventfd_write(runtime->wake_fd, 1);
}

void runtime_run_command(struct runtime *runtime, command_fn *command, void *argument)
{
    pthread_mutex_lock(&runtime->lock);
    while (runtime->command)
        pthread_cond_wait(&runtime->changed, &runtime->lock);
    runtime->command = command;
    runtime->command_argument = argument;
    notify_poller(runtime, false);
    pthread_mutex_lock(&runtime->lock);
    while (runtime->command)
        pthread_cond_wait(&runtime->changed, &runtime->lock);
    pthread_mutex_unlock(&runtime->lock);
}

void runtime_post_at(struct runtime *runtime, struct posted_call *posted, size_t count,
                     int64_t start_at)
{
    pthread_mutex_lock(&runtime->lock);
    for (size_t i = 0; i < count; i++) {
        posted[i].runtime = runtime;
        posted[i].status = POSTED_CALL_RUNNING;
        posted[i].is_awaited = false;
        posted[i].call.done = on_done;
        posted[i].call.owner = &posted[i];
        STAILQ_INSERT_TAIL(&runtime->posted, &posted[i].call, queued);
    }
    runtime->posted_due_at = start_at;
    notify_poller(runtime, !start_at);
}

void runtime_post(struct runtime *runtime, struct posted_call *posted)
{
    runtime_post_at(runtime, posted, 1, 0);
}

/*
 * Polls on the caller's thread, if nobody else is. Call with the lock held. It hands the rank back
 * to its thread when polling has stopped paying, or someone else needs that thread.
 */
static void poll_as_caller(struct runtime *runtime, const struct posted_call *posted, bool wait)
{
    int64_t now;
    bool pays;

    if (runtime->poller != POLLER_NOBODY || posted->status != POSTED_CALL_RUNNING)
        return;
    runtime->poller = POLLER_CALLER;
    pthread_mutex_unlock(&runtime->lock);
    for (;;) {
        now = clock_now();

        bool is_idle = poll_once(runtime, now) > now;

        pays = should_spin(runtime, now) && !runtime->failure &&
               (wait || now - runtime->busy_since <= SPIN_SHORT_WAIT_NS);
        /* Only the poller changes a status. */
        if (!pays || (is_idle && (!wait || posted->status != POSTED_CALL_RUNNING)))
            break;
        if (is_idle)
            spin_give_way(&runtime->spin, now);
    }
    pthread_mutex_lock(&runtime->lock);
    runtime->poller = POLLER_NOBODY;
    runtime->left_at = now;

    uint32_t own = posted->status == POSTED_CALL_RUNNING;

    if (!pays || runtime->running > own || runtime->has_posts ||
        runtime->next_start_at != TIME_NEVER || posted->is_awaited ||
        endpoint_has_relayed(executor_endpoint(runtime->executor)))
        recall_thread(runtime);
}

static int result_of(struct posted_call *posted, bool wait, struct error *err)
{
    struct runtime *runtime = posted->runtime;

    pthread_mutex_lock(&runtime->lock);
    poll_as_caller(runtime, posted, wait);
    posted->is_awaited |= wait;
    while (wait && posted->status == POSTED_CALL_RUNNING)
        pthread_cond_wait(&runtime->changed, &runtime->lock);

    int status = posted->status;

    pthread_mutex_unlock(&runtime->lock);
    if (status < 0)
        *err = runtime->error;
    return status;
}

int runtime_test(struct posted_call *posted, struct error *err)
{
    return result_of(posted, false, err);
}

int runtime_wait(struct posted_call *posted, struct error *err)
{
    return result_of(posted, true, err);
}

int64_t runtime_await_more(struct runtime *runtime, int64_t known)
{
    pthread_mutex_lock(&runtime->lock);
    if (runtime->done_count <= known && runtime->poller == POLLER_NOBODY)
        recall_thread(runtime);
    runtime->watchers++;
    while (runtime->done_count <= known)
        pthread_cond_wait(&runtime->changed, &runtime->lock);
    runtime->watchers--;
    known = runtime->done_count;
    pthread_mutex_unlock(&runtime->lock);
    return known;
}

static void cancel_command(struct runtime *runtime, void *call)
{
    mailbox_cancel(runtime->executor, call);
}

void runtime_cancel(struct posted_call *posted)
{
    runtime_run_command(posted->runtime, cancel_command, &posted->call);
}

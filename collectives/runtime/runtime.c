#include "collectives/runtime/runtime.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/array.h"
#include "collectives/executor.h"
#include "nic/transports/open.h"

/* A program often exits on an error, so the error waits until its notice has left this rank. */
#define FAILURE_LINGER_NS (30 * NS_PER_MS)
/* At the start, for longer: some ranks may not be listening yet. */
#define JOIN_LINGER_MAX_NS NS_PER_S

STAILQ_HEAD(call_list, call);

/* Something for the rank's thread to do while the caller waits. */
typedef void errand_fn(struct runtime *runtime, void *argument);

struct runtime {
    struct runtime_config config;
    pthread_t thread;
    int wake_fd;

    pthread_mutex_t catalog_lock;
    struct routes *catalog_routes;
    struct catalog *catalog;

    /* The mailbox. The lock also guards every posted call's status. */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    atomic_bool has_mail;
    struct call_list mail;
    int64_t mail_due_at;
    errand_fn *errand;
    void *errand_argument;
    struct error error; /* written once, before any call reports a failure */

    /* The rest belongs to the rank's thread. */
    struct routes *routes;
    struct transport *transport;
    struct meter *meter;
    struct executor *executor;
    struct call_list failed; /* calls whose failure lingers */
    int failure;
    int64_t failure_due_at;
    int64_t linger_ns;
    struct posted_call *leaving;
    bool must_end;
    struct thread_usage usage;
    uint64_t nic_drops;
};

static void publish(struct posted_call *posted, int status)
{
    struct runtime *runtime = posted->runtime;

    posted->call.done_at = clock_now();
    pthread_mutex_lock(&runtime->lock);
    posted->status = status;

    bool is_awaited = posted->is_awaited;

    pthread_mutex_unlock(&runtime->lock);
    if (is_awaited)
        pthread_cond_broadcast(&runtime->changed);
}

static void on_done(struct call *call, int status)
{
    struct posted_call *posted = call->owner;
    struct runtime *runtime = posted->runtime;

    if (status < 0)
        STAILQ_INSERT_TAIL(&runtime->failed, call, queued);
    else if (call->kind == CALL_LEAVE)
        endpoint_say_goodbye(executor_endpoint(runtime->executor));
    else
        publish(posted, 0);
    if (call->kind == CALL_JOIN && status == 0)
        runtime->linger_ns = FAILURE_LINGER_NS;
}

/* Returns when there is next something in the mailbox to do. */
static int64_t read_mail(struct runtime *runtime, int64_t now)
{
    struct call *call;

    pthread_mutex_lock(&runtime->lock);
    atomic_store(&runtime->has_mail, false);
    while (now >= runtime->mail_due_at && (call = STAILQ_FIRST(&runtime->mail))) {
        STAILQ_REMOVE_HEAD(&runtime->mail, queued);
        if (call->kind == CALL_LEAVE) {
            runtime->leaving = call->owner;
            endpoint_expect_goodbye(executor_endpoint(runtime->executor));
        }
        executor_start(runtime->executor, call, now);
    }
    if (runtime->errand) {
        runtime->errand(runtime, runtime->errand_argument);
        runtime->errand = NULL;
        pthread_cond_broadcast(&runtime->changed);
    }
    int64_t next = STAILQ_EMPTY(&runtime->mail) ? TIME_NEVER : runtime->mail_due_at;

    pthread_mutex_unlock(&runtime->lock);
    return next;
}

/* Returns when there is next a failure to report. */
static int64_t report_failure(struct runtime *runtime, int64_t now)
{
    struct call *call;

    if (!runtime->failure) {
        runtime->failure = endpoint_failure(executor_endpoint(runtime->executor), &runtime->error);
        runtime->failure_due_at = now + runtime->linger_ns;
        if (runtime->failure == -ETIMEDOUT && runtime->transport->trouble) {
            const struct error cause = runtime->error;

            error_format(&runtime->error, "%s (%s)", cause.text, runtime->transport->trouble->text);
        }
    }
    if (STAILQ_EMPTY(&runtime->failed))
        return TIME_NEVER;
    if (now < runtime->failure_due_at)
        return runtime->failure_due_at;
    while ((call = STAILQ_FIRST(&runtime->failed))) {
        STAILQ_REMOVE_HEAD(&runtime->failed, queued);
        publish(call->owner, runtime->failure);
    }
    return TIME_NEVER;
}

static void serve(struct runtime *runtime)
{
    const struct endpoint *endpoint = executor_endpoint(runtime->executor);
    int64_t mail_at = TIME_NEVER;

    for (;;) {
        int64_t now = clock_now();

        if (atomic_load(&runtime->has_mail) || now >= mail_at)
            mail_at = read_mail(runtime, now);
        if (runtime->must_end)
            return;

        int64_t next = executor_poll(runtime->executor, now);

        next = MIN(next, mail_at);
        if (endpoint_failure(endpoint, NULL)) {
            int64_t report_at = report_failure(runtime, now);

            next = MIN(next, report_at);
        } else if (runtime->leaving && endpoint_may_leave(endpoint)) {
            publish(runtime->leaving, 0);
            runtime->leaving = NULL;
        }
        if (next > now)
            runtime->transport->ops->wait(runtime->transport, next, runtime->wake_fd);
    }
}

static int open_rank(struct runtime *runtime, struct error *err)
{
    const struct runtime_config *config = &runtime->config;
    const struct transport_config transport = {config->transport, config->fabric, config->rank,
                                               config->dir, config->testbed};
    int rc = transport_open(&transport, &runtime->transport, err);

    if (rc < 0)
        return rc;
    runtime->meter = meter_install(runtime->transport, config->fabric, config->rank,
                                   config->fabric->settings.panel.kind == PANEL_EXTERNAL);
    if (!runtime->meter)
        return error_no_memory(err);
    meter_set_pace(runtime->meter, pace_live(config->dilation));

    const struct endpoint_config endpoint = {
        .routes = runtime->routes,
        .summary = fabric_summarise(config->fabric),
        .rank = config->rank,
        .transport = runtime->transport,
        .pace = pace_live(config->dilation),
        .timeout_ns = config->timeout_ns,
    };

    runtime->executor = executor_create(&endpoint, clock_now());
    return runtime->executor ? 0 : error_no_memory(err);
}

static void *run_thread(void *argument)
{
    struct posted_call *opening = argument;
    struct runtime *runtime = opening->runtime;
    int rc = open_rank(runtime, &runtime->error);

    pthread_setname_np(pthread_self(), "weft-fabric");
    publish(opening, rc);
    if (rc == 0)
        serve(runtime);
    executor_free(runtime->executor);
    if (runtime->transport)
        runtime->transport->ops->close(runtime->transport);
    return NULL;
}

/* Call with the lock held, and release it. */
static void send_mail(struct runtime *runtime)
{
    atomic_store(&runtime->has_mail, true);
    pthread_mutex_unlock(&runtime->lock);
    eventfd_write(runtime->wake_fd, 1);
}

static void run_errand(struct runtime *runtime, errand_fn *errand, void *argument)
{
    pthread_mutex_lock(&runtime->lock);
    while (runtime->errand)
        pthread_cond_wait(&runtime->changed, &runtime->lock);
    runtime->errand = errand;
    runtime->errand_argument = argument;
    send_mail(runtime);
    pthread_mutex_lock(&runtime->lock);
    while (runtime->errand)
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
        STAILQ_INSERT_TAIL(&runtime->mail, &posted[i].call, queued);
    }
    runtime->mail_due_at = start_at;
    send_mail(runtime);
}

void runtime_post(struct runtime *runtime, struct posted_call *posted)
{
    runtime_post_at(runtime, posted, 1, 0);
}

static int result_of(struct posted_call *posted, bool wait, struct error *err)
{
    struct runtime *runtime = posted->runtime;

    pthread_mutex_lock(&runtime->lock);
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

int runtime_schedule(struct runtime *runtime, struct call *call, enum algo algo, struct error *err)
{
    const struct schedule_request request = call_schedule_request(call, algo);

    pthread_mutex_lock(&runtime->catalog_lock);

    int rc = catalog_get(runtime->catalog, &request, &call->schedule, err);

    pthread_mutex_unlock(&runtime->catalog_lock);
    return rc;
}

static int meet_all_ranks(struct runtime *runtime, enum call_kind kind, struct error *err)
{
    struct posted_call posted = {.call = {.kind = kind, .collective = COLLECTIVE_ALLREDUCE}};
    int rc = runtime_schedule(runtime, &posted.call, ALGO_AUTO, err);

    if (rc < 0)
        return rc;
    runtime_post(runtime, &posted);
    return runtime_wait(&posted, err);
}

int runtime_barrier(struct runtime *runtime, struct error *err)
{
    return meet_all_ranks(runtime, CALL_BARRIER, err);
}

static void end_errand(struct runtime *runtime, void *unused)
{
    (void)unused;
    runtime->must_end = true;
}

static void free_runtime(struct runtime *runtime)
{
    catalog_free(runtime->catalog);
    routes_free(runtime->catalog_routes);
    routes_free(runtime->routes);
    if (runtime->wake_fd >= 0)
        close(runtime->wake_fd);
    free(runtime);
}

static void end_thread(struct runtime *runtime)
{
    run_errand(runtime, end_errand, NULL);
    pthread_join(runtime->thread, NULL);
}

static int start_thread(struct runtime *runtime, struct error *err)
{
    struct posted_call opening = {.runtime = runtime, .status = POSTED_CALL_RUNNING};
    sigset_t all;
    sigset_t before;

    /* Signals are the program's business. This also blocks SIGPIPE from a daemon that has gone. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);

    int rc = pthread_create(&runtime->thread, NULL, run_thread, &opening);

    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (rc != 0)
        return error_set(err, EIO, "cannot start a thread: %s", strerror(rc));
    rc = runtime_wait(&opening, err);
    if (rc < 0)
        pthread_join(runtime->thread, NULL);
    return rc;
}

int runtime_start(const struct runtime_config *config, struct runtime **started, struct error *err)
{
    struct runtime *runtime = ARRAY_NEW(struct runtime, 1);

    if (!runtime)
        return error_no_memory(err);
    *runtime = (struct runtime){
        .config = *config,
        .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .catalog_lock = PTHREAD_MUTEX_INITIALIZER,
        .catalog_routes = routes_create(config->fabric),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
        .mail = STAILQ_HEAD_INITIALIZER(runtime->mail),
        .routes = routes_create(config->fabric),
        .failed = STAILQ_HEAD_INITIALIZER(runtime->failed),
        .linger_ns = MIN(config->timeout_ns / 10, JOIN_LINGER_MAX_NS),
    };
    if (runtime->catalog_routes)
        runtime->catalog = catalog_create(runtime->catalog_routes, NULL, config->fabric->hosts,
                                          &(struct host_costs){0});

    int rc = runtime->wake_fd < 0                  ? error_system(err, "cannot make an event")
             : runtime->catalog && runtime->routes ? start_thread(runtime, err)
                                                   : error_no_memory(err);

    if (rc == 0) {
        rc = meet_all_ranks(runtime, CALL_JOIN, err);
        if (rc < 0)
            end_thread(runtime);
    }
    if (rc < 0)
        free_runtime(runtime);
    else
        *started = runtime;
    return rc;
}

int runtime_stop(struct runtime *runtime, struct error *err)
{
    int rc = meet_all_ranks(runtime, CALL_LEAVE, err);

    end_thread(runtime);
    free_runtime(runtime);
    return rc;
}

static void dilation_errand(struct runtime *runtime, void *dilation)
{
    endpoint_set_pace(executor_endpoint(runtime->executor), pace_live(*(double *)dilation));
    meter_set_pace(runtime->meter, pace_live(*(double *)dilation));
}

void runtime_set_dilation(struct runtime *runtime, double dilation)
{
    run_errand(runtime, dilation_errand, &dilation);
}

static void usage_errand(struct runtime *runtime, void *result)
{
    struct runtime_usage *usage = result;
    struct transport *transport = runtime->transport;
    struct thread_usage before = runtime->usage;
    uint64_t drops_before = runtime->nic_drops;

    runtime->usage = thread_usage_read();
    if (transport->ops->count_drops)
        runtime->nic_drops = transport->ops->count_drops(transport);
    usage->counters = endpoint_take_counters(executor_endpoint(runtime->executor));
    usage->thread = thread_usage_since(runtime->usage, before);
    usage->nic_drops = runtime->nic_drops - drops_before;
    meter_take_counts(runtime->meter, usage->sent);
}

struct runtime_usage runtime_take_usage(struct runtime *runtime)
{
    struct runtime_usage usage;

    run_errand(runtime, usage_errand, &usage);
    return usage;
}

#include "collectives/runtime/runtime_state.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/array.h"
#include "collectives/executor/mailbox.h"
#include "nic/transports/open.h"

/* At the start a failure lingers for longer: some ranks may not be listening yet. */
#define JOIN_LINGER_MAX_NS NS_PER_S

static int open_rank(struct runtime *runtime, struct error *err)
{
    const struct runtime_config *config = &runtime->config;
    const struct transport_config transport = {.kind = config->transport,
                                               .fabric = config->fabric,
                                               .rank = config->rank,
                                               .dir = config->dir,
                                               .testbed = config->testbed,
                                               .timeout_ns = config->timeout_ns};
    int rc = transport_open(&transport, &runtime->transport, err);

    if (rc < 0)
        return rc;
    runtime->meter = meter_install(runtime->transport, &transport);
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
    if (!runtime->executor || (config->has_mailbox && !mailbox_open(runtime->executor)))
        return error_no_memory(err);
    return 0;
}

static void *run_thread(void *argument)
{
    struct posted_call *opening = argument;
    struct runtime *runtime = opening->runtime;
    int rc = open_rank(runtime, &runtime->error);

    pthread_setname_np(pthread_self(), "weft-fabric");
    runtime_serve(opening, rc);
    executor_free(runtime->executor);
    if (runtime->transport)
        runtime->transport->ops->close(runtime->transport);
    return NULL;
}

int runtime_schedule(struct runtime *runtime, const struct work_group *group, struct call *call,
                     enum algo algo, struct error *err)
{
    const struct work_group all = {.size = runtime->config.fabric->hosts};
    const struct schedule_request request = call_schedule_request(call, algo);

    pthread_mutex_lock(&runtime->catalog_lock);

    struct catalog *catalog = group_catalog(&runtime->catalogs, group ? *group : all);
    int rc = catalog ? catalog_get(catalog, &request, &call->schedule, err) : error_no_memory(err);

    pthread_mutex_unlock(&runtime->catalog_lock);
    return rc;
}

int64_t runtime_joined_at(const struct runtime *runtime)
{
    return runtime->joined_at;
}

clockid_t runtime_cpu_clock(const struct runtime *runtime)
{
    clockid_t clock = CLOCK_THREAD_CPUTIME_ID;

    pthread_getcpuclockid(runtime->thread, &clock);
    return clock;
}

static int meet_all_ranks(struct runtime *runtime, enum call_kind kind, struct error *err)
{
    struct posted_call posted = {.call = {.kind = kind, .collective = COLLECTIVE_ALLREDUCE}};
    int rc = runtime_schedule(runtime, NULL, &posted.call, ALGO_AUTO, err);

    if (rc < 0)
        return rc;
    runtime_post(runtime, &posted);
    return runtime_wait(&posted, err);
}

int runtime_barrier(struct runtime *runtime, struct error *err)
{
    return meet_all_ranks(runtime, CALL_BARRIER, err);
}

static void end_command(struct runtime *runtime, void *unused)
{
    (void)unused;
    runtime->must_end = true;
}

static void free_runtime(struct runtime *runtime)
{
    group_catalogs_clear(&runtime->catalogs);
    routes_free(runtime->catalogs.routes);
    routes_free(runtime->routes);
    if (runtime->wake_fd >= 0)
        close(runtime->wake_fd);
    free(runtime);
}

static void end_thread(struct runtime *runtime)
{
    runtime_run_command(runtime, end_command, NULL);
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
        .catalogs.routes = routes_create(config->fabric),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
        .recalled = PTHREAD_COND_INITIALIZER,
        .next_start_at = TIME_NEVER,
        .posted = STAILQ_HEAD_INITIALIZER(runtime->posted),
        .routes = routes_create(config->fabric),
        .failed = STAILQ_HEAD_INITIALIZER(runtime->failed),
        .linger_ns = MIN(config->timeout_ns / 10, JOIN_LINGER_MAX_NS),
    };

    int rc = runtime->wake_fd < 0 ? error_system(err, "cannot make an event")
             : runtime->catalogs.routes && runtime->routes ? start_thread(runtime, err)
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

static void dilation_command(struct runtime *runtime, void *dilation)
{
    endpoint_set_pace(executor_endpoint(runtime->executor), pace_live(*(double *)dilation));
    meter_set_pace(runtime->meter, pace_live(*(double *)dilation));
}

void runtime_set_dilation(struct runtime *runtime, double dilation)
{
    runtime_run_command(runtime, dilation_command, &dilation);
}

static double busiest_port_ns(const struct runtime_config *config, const struct port_count *sent)
{
    const struct fabric *fabric = config->fabric;
    double busiest_ns = 0;

    for (uint32_t i = fabric->first_out[config->rank]; i < fabric->first_out[config->rank + 1];
         i++) {
        const struct circuit *circuit = &fabric->circuits[i];

        if (circuit->rate_bps != RATE_UNLIMITED)
            busiest_ns = MAX(busiest_ns, (double)sent[circuit->from.port].wire_bytes * 8e9 /
                                             (double)circuit->rate_bps);
    }
    return busiest_ns;
}

/* No daemon sees the circuits. A switch shows its drops only in what has to be sent again. */
static void add_switch_evidence(struct meter *meter, struct runtime_usage *usage)
{
    struct rank_counts *own = &usage->evidence;
    struct daemon_counts delays = meter_take_delays(meter);

    delays.cpu_ns = own->cpu_ns;
    delays.wait_ns = own->wait_ns;
    delays.turns = own->turns;
    own->starved_ns += evidence_of_daemon(delays).stall_ns;
    own->nic_drops = MAX(own->nic_drops, (double)usage->counters.retransmits);
}

static void usage_command(struct runtime *runtime, void *result)
{
    struct runtime_usage *usage = result;
    struct transport *transport = runtime->transport;
    struct thread_usage before = runtime->usage;
    uint64_t drops_before = runtime->nic_drops;

    runtime->usage = thread_usage_read();
    if (transport->ops->count_drops)
        runtime->nic_drops = transport->ops->count_drops(transport);
    usage->counters = endpoint_take_counters(executor_endpoint(runtime->executor));
    meter_take_counts(runtime->meter, usage->sent);

    struct thread_usage thread = thread_usage_since(runtime->usage, before);

    usage->evidence = (struct rank_counts){
        .cpu_ns = (double)thread.cpu_ns,
        .wait_ns = (double)thread.wait_ns,
        .turns = (double)thread.turns,
        .starved_ns = (double)usage->counters.starved_ns,
        .held_ns = (double)usage->counters.held_ns,
        .nic_drops = (double)(runtime->nic_drops - drops_before),
        .sending_ns = busiest_port_ns(&runtime->config, usage->sent),
    };
    if (fabric_is_on_ethernet(runtime->config.fabric))
        add_switch_evidence(runtime->meter, usage);
}

struct runtime_usage runtime_take_usage(struct runtime *runtime)
{
    struct runtime_usage usage;

    runtime_run_command(runtime, usage_command, &usage);
    return usage;
}

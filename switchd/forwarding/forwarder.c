#include "switchd/forwarding/forwarder.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/prctl.h>

#include "base/array.h"
#include "base/system/turns.h"

struct call {
    forwarder_fn *work;
    void *argument;
    bool reads_usage;
};

struct thread {
    struct forwarder *forwarder;
    struct worker *worker;
    struct thread_usage usage;
};

struct forwarder {
    const struct fabric *fabric;
    double dilation;
    struct port *ports[PORTS_MAX];
    uint32_t port_count;
    struct map ports_by_name;

    struct thread *threads;
    uint32_t thread_count;

    const struct call *call;
    pthread_mutex_t callers;
    pthread_barrier_t standstill;
    sem_t call_done;
};

/* A worker does the work, so that forwarding never waits for the caller to get a core. */
static void answer_call(struct thread *thread)
{
    struct forwarder *forwarder = thread->forwarder;
    const struct call *call = forwarder->call;
    bool is_first = thread == forwarder->threads;

    if (call->reads_usage)
        thread->usage = thread_usage_read();
    pthread_barrier_wait(&forwarder->standstill);
    if (is_first)
        call->work(forwarder, call->argument);
    pthread_barrier_wait(&forwarder->standstill);
    if (is_first)
        sem_post(&forwarder->call_done);
}

static void *forward(void *argument)
{
    struct thread *thread = argument;

    /* By default the kernel may fire a timer 50 us late. */
    prctl(PR_SET_TIMERSLACK, 1UL);
    prctl(PR_SET_NAME, "weft-forward");
    turns_shorten();
    for (;;) {
        worker_run(thread->worker);
        answer_call(thread);
    }
    return NULL;
}

static void make_call(struct forwarder *forwarder, const struct call *call)
{
    pthread_mutex_lock(&forwarder->callers);
    forwarder->call = call;
    for (uint32_t i = 0; i < forwarder->thread_count; i++)
        worker_interrupt(forwarder->threads[i].worker);
    while (sem_wait(&forwarder->call_done) != 0)
        continue;
    pthread_mutex_unlock(&forwarder->callers);
}

void forwarder_call(struct forwarder *forwarder, forwarder_fn *work, void *argument)
{
    make_call(forwarder, &(struct call){work, argument});
}

/* @p core is CPU_SETSIZE or more for any. */
static int start_thread(struct thread *thread, size_t core, bool busy_poll, struct error *err)
{
    int rc = worker_create(&thread->forwarder->ports_by_name, busy_poll, &thread->worker, err);
    pthread_t id;
    cpu_set_t only;

    if (rc < 0)
        return rc;
    errno = pthread_create(&id, NULL, forward, thread);
    if (errno == 0 && core < CPU_SETSIZE) {
        CPU_ZERO(&only);
        CPU_SET(core, &only);
        errno = pthread_setaffinity_np(id, sizeof(only), &only);
    }
    return errno ? error_system(err, "cannot start a forwarding thread") : 0;
}

int forwarder_start(struct forwarder **forwarder, const cpu_set_t *cores, bool busy_poll,
                    struct error *err)
{
    struct forwarder *made = ARRAY_NEW(struct forwarder, 1);
    size_t core = 0;
    int rc = 0;

    *forwarder = made;
    if (!made)
        return error_no_memory(err);
    made->thread_count = (uint32_t)MAX(CPU_COUNT(cores), 1);
    made->threads = ARRAY_NEW(struct thread, made->thread_count);
    if (!made->threads)
        return error_no_memory(err);
    pthread_mutex_init(&made->callers, NULL);
    pthread_barrier_init(&made->standstill, NULL, made->thread_count);
    sem_init(&made->call_done, 0, 0);
    for (uint32_t i = 0; i < made->thread_count && rc == 0; i++, core++) {
        while (core < CPU_SETSIZE && !CPU_ISSET(core, cores))
            core++;
        made->threads[i].forwarder = made;
        rc = start_thread(&made->threads[i], core, busy_poll, err);
    }
    return rc;
}

static bool needs_first_worker(const struct forwarder *forwarder, const struct fabric *fabric,
                               struct port_ref end)
{
    if (fabric_is_switch(fabric, end.node))
        return true;
    return ((const struct port *)map_get(&forwarder->ports_by_name, port_map_key(end)))
        ->shares_queues;
}

/*
 * This depends only on a circuit's ends, so one that a patch keeps stays with its worker. It goes
 * by receiver, so that all of a host's ports are served together and the host wakes once.
 */
static struct worker *worker_for(const struct forwarder *forwarder, const struct fabric *fabric,
                                 uint32_t index)
{
    const struct circuit *circuit = index == NO_CIRCUIT ? NULL : &fabric->circuits[index];

    if (forwarder->thread_count == 1 || !circuit ||
        needs_first_worker(forwarder, fabric, circuit->from) ||
        needs_first_worker(forwarder, fabric, circuit->to))
        return forwarder->threads[0].worker;
    return forwarder->threads[circuit->to.node % forwarder->thread_count].worker;
}

struct network *forwarder_network(const struct forwarder *forwarder, uint32_t circuit)
{
    return worker_network(worker_for(forwarder, forwarder->fabric, circuit));
}

/* A port outside the fabric is unpatched. Its host's number may be a switch's there. */
static uint32_t circuit_at(const struct fabric *fabric, const struct port *port,
                           enum direction direction)
{
    if (!fabric || port->name.node >= fabric->hosts)
        return NO_CIRCUIT;
    return direction == TO_CLIENT ? fabric_circuit_to(fabric, port->name)
                                  : fabric_circuit_from(fabric, port->name);
}

static double circuit_ns_per_byte(struct forwarder *forwarder, uint32_t circuit)
{
    /* An optical switch takes frames as they come, and times them itself. */
    if (circuit == NO_CIRCUIT ||
        fabric_is_optical_circuit(forwarder->fabric, &forwarder->fabric->circuits[circuit]))
        return 0;

    struct circuit_status status = network_circuit(forwarder_network(forwarder, circuit), circuit);
    uint64_t rate_bps =
        impaired_rate(&status.impairment, forwarder->fabric->circuits[circuit].rate_bps);

    if (rate_bps == RATE_UNLIMITED)
        return 0;
    return MIN(8 * (double)NS_PER_S * forwarder->dilation / (double)rate_bps, (double)NS_PER_S);
}

static void update_ports(struct forwarder *forwarder)
{
    for (uint32_t i = 0; i < forwarder->port_count; i++) {
        struct port *port = forwarder->ports[i];

        port->circuit = circuit_at(forwarder->fabric, port, FROM_CLIENT);
        port->ns_per_byte = circuit_ns_per_byte(forwarder, port->circuit);
    }
}

void forwarder_impair(struct forwarder *forwarder, uint32_t circuit,
                      const struct impairment *impairment)
{
    network_impair(forwarder_network(forwarder, circuit), circuit, impairment);
    update_ports(forwarder);
}

/* Gives a port to the worker that has its circuit in @p fabric. */
static int hand_over(struct forwarder *forwarder, struct port *port, const struct fabric *fabric)
{
    struct worker *from = port->reader;

    port->reader = worker_for(forwarder, fabric, circuit_at(fabric, port, FROM_CLIENT));
    if (!port->attached || port->reader == from)
        return 0;
    worker_let_go(from, port, forwarder->fabric);
    return worker_take(port->reader, port);
}

int forwarder_patch(struct forwarder *forwarder, const struct fabric *fabric, double dilation,
                    const int64_t *lit_at)
{
    int rc = 0;

    for (uint32_t i = 0; i < forwarder->port_count && rc == 0; i++)
        rc = hand_over(forwarder, forwarder->ports[i], fabric);
    for (uint32_t i = 0; i < forwarder->thread_count && rc == 0; i++) {
        struct worker *worker = forwarder->threads[i].worker;

        rc = network_patch(worker_network(worker), fabric, pace_live(dilation), lit_at);
        worker_revisit(worker);
    }
    /* After a failure the workers may have different fabrics, so no port has a circuit. */
    forwarder->fabric = rc == 0 ? fabric : NULL;
    forwarder->dilation = dilation;
    update_ports(forwarder);
    return rc;
}

struct survey {
    struct call call;
    bool resets_peaks;
    struct forwarder_totals totals;
};

static void add_thread(struct forwarder_totals *sum, const struct thread *thread)
{
    const struct network_totals *network = network_totals(worker_network(thread->worker));
    struct network_lateness *lateness = &sum->network.lateness;
    struct link_time link_time = worker_link_time(thread->worker);

    sum->threads++;
    for (enum drop_reason reason = 0; reason < DROP_REASONS; reason++)
        sum->network.drops[reason] += network->drops[reason];
    sum->network.queued_frames += network->queued_frames;
    lateness->releases += network->lateness.releases;
    lateness->total_ns += network->lateness.total_ns;
    lateness->worst_ns = MAX(lateness->worst_ns, network->lateness.worst_ns);
    lateness->stalled_ns += network->lateness.stalled_ns;
    for (int bin = 0; bin < LATE_BINS; bin++)
        lateness->polls[bin] += network->lateness.polls[bin];
    sum->link_time.carried_ns += link_time.carried_ns;
    sum->link_time.starved_ns += link_time.starved_ns;
    sum->link_time.active_ns += link_time.active_ns;
    sum->link_time.restarts += link_time.restarts;
    sum->usage.cpu_ns += thread->usage.cpu_ns;
    sum->usage.wait_ns += thread->usage.wait_ns;
    sum->usage.turns += thread->usage.turns;
}

static void take_survey(struct forwarder *forwarder, void *argument)
{
    struct survey *survey = argument;

    survey->call.work(forwarder, survey->call.argument);
    for (uint32_t i = 0; i < forwarder->thread_count; i++) {
        add_thread(&survey->totals, &forwarder->threads[i]);
        if (survey->resets_peaks)
            network_reset_peaks(worker_network(forwarder->threads[i].worker));
    }
}

struct forwarder_totals forwarder_survey(struct forwarder *forwarder, bool resets_peaks,
                                         forwarder_fn *work, void *argument)
{
    struct survey survey = {{work, argument}, resets_peaks};

    make_call(forwarder, &(struct call){take_survey, &survey, .reads_usage = true});
    return survey.totals;
}

struct port_work {
    struct port *port;
    bool attached;
    port_change_fn *change;
    int rc;
};

static void add_port(struct forwarder *forwarder, void *argument)
{
    struct port_work *work = argument;
    struct port *port = work->port;

    if (!map_put(&forwarder->ports_by_name, port_map_key(port->name), port)) {
        work->rc = -ENOMEM;
        return;
    }
    port->forwarder = forwarder;
    port->circuit = NO_CIRCUIT;
    port->reader = forwarder->threads[0].worker;
    port->slot = forwarder->port_count;
    forwarder->ports[forwarder->port_count++] = port;
}

int forwarder_add_port(struct forwarder *forwarder, struct port *port, struct error *err)
{
    struct port_work work = {port};

    forwarder_call(forwarder, add_port, &work);
    return work.rc == 0 ? 0 : error_no_memory(err);
}

static void change_port(struct forwarder *forwarder, void *argument)
{
    struct port_work *work = argument;
    struct port *port = work->port;
    uint32_t arriving = circuit_at(forwarder->fabric, port, TO_CLIENT);

    if (port->attached)
        worker_let_go(port->reader, port, forwarder->fabric);
    if (port->attached != work->attached && arriving != NO_CIRCUIT)
        network_flush(forwarder_network(forwarder, arriving), arriving, DROP_NO_CLIENT);
    if (work->change)
        work->change(port);
    port->has_rank = port->has_rank && port->attached == work->attached;
    port->attached = work->attached;
    if (port->attached)
        work->rc = worker_take(port->reader, port);
}

int forwarder_change_port(struct port *port, bool attached, port_change_fn *change)
{
    struct port_work work = {port, attached, change};

    forwarder_call(port->forwarder, change_port, &work);
    errno = -work.rc;
    return work.rc;
}

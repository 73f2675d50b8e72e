#include "switchd/forwarder.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>

#include "base/array.h"
#include "base/map.h"
#include "base/timers.h"
#include "switchd/tap.h"

/* Room in a client's ring wakes nobody, so a full one is tried again after this. */
#define RETRY_NS (50 * NS_PER_US)
/* A sleep and a wake-up cost more than spinning for this long. */
#define SPIN_NS (5 * NS_PER_US)
/* While there is work, idle ports are asked after this often. */
#define WAKEUP_CHECK_NS (20 * NS_PER_US)
#define WAKEUPS_MAX 64

struct call {
    forwarder_fn *work;
    void *argument;
};

/*
 * An attached port is in one of three states: ready, and read in every round; on a timer, while
 * its circuit has enough to send; or idle, until its client wakes the thread.
 */
struct forwarder {
    struct network *network;
    const struct fabric *fabric;
    struct rte_mempool *pool;
    bool busy_poll;
    struct link_time link_time;

    struct port *ports[PORTS_MAX];
    uint32_t port_count;
    struct map ports_by_name;
    struct port *ready[PORTS_MAX];
    uint32_t ready_count;
    struct timers reads; /* by slot */
    int epoll;
    int64_t wakeups_checked_at;

    const struct call *_Atomic call;
    pthread_mutex_t callers;
    sem_t call_done;
    int doorbell;
};

static int deliver(void *context, struct port_ref name, void **frames, uint32_t count)
{
    const struct forwarder *forwarder = context;
    struct port *port = map_get(&forwarder->ports_by_name, port_map_key(name));
    struct rte_mbuf **buffers = (struct rte_mbuf **)frames;

    if (!port->attached)
        return NETWORK_NO_CLIENT;

    uint32_t taken = port->ops->transmit(port, buffers, count);

    if (port->tap)
        tap_record(port->tap, buffers, taken, clock_now());
    rte_pktmbuf_free_bulk(buffers, taken);
    return (int)taken;
}

static void discard(void *context, void *frame)
{
    (void)context;
    rte_pktmbuf_free(frame);
}

static const uint8_t *frame_bytes(const void *frame)
{
    return rte_pktmbuf_mtod((const struct rte_mbuf *)frame, const uint8_t *);
}

static void make_ready(struct forwarder *forwarder, struct port *port)
{
    if (port->is_ready || !port->attached)
        return;
    port->is_ready = true;
    forwarder->ready[forwarder->ready_count++] = port;
    timers_set(&forwarder->reads, port->slot, TIME_NEVER);
}

static void set_wakeups(struct port *port, bool wanted)
{
    if (port->wakes_us != wanted && port->ops->want_wakeups)
        port->ops->want_wakeups(port, wanted);
    port->wakes_us = wanted;
}

static bool is_healthy(const struct network *network, uint32_t circuit, int64_t now)
{
    struct circuit_status status = network_circuit(network, circuit);

    return !status.cut && status.dark_until <= now && !status.impairment.rate_bps;
}

/* Frames that were left behind at the last read would have filled any gap since. */
static void account_link_time(struct forwarder *forwarder, struct port *port, uint32_t bytes,
                              int64_t now)
{
    int64_t carried_ns = (int64_t)(bytes * port->ns_per_byte);

    if (port->has_backlog && now > port->busy_until &&
        is_healthy(forwarder->network, port->circuit, port->busy_until))
        forwarder->link_time.starved_ns += now - port->busy_until;
    forwarder->link_time.carried_ns += carried_ns;
    port->busy_until = MAX(port->busy_until, now) + carried_ns;
}

static void send_burst(struct forwarder *forwarder, struct port *port, struct rte_mbuf **frames,
                       uint32_t count, int64_t now)
{
    uint32_t lengths[PORT_BURST];
    uint32_t bytes = 0;

    for (uint32_t i = 0; i < count; i++) {
        lengths[i] = frames[i]->pkt_len;
        bytes += wire_bytes(frames[i]->data_len);
    }
    if (port->ns_per_byte > 0)
        account_link_time(forwarder, port, bytes, now);
    if (port->tap)
        tap_record(port->tap, frames, count, now);
    network_send(forwarder->network, port->circuit, (void **)frames, lengths, count, now);
}

/* Takes one burst from a port. Returns how many frames, and moves @p now on if there were any. */
static uint32_t read_burst(struct forwarder *forwarder, struct port *port, int64_t *now)
{
    struct rte_mbuf *frames[PORT_BURST];
    uint32_t room = network_room(forwarder->network, port->circuit, *now);
    uint32_t count =
        room ? port->ops->receive(port, forwarder->pool, frames, MIN(room, PORT_BURST)) : 0;

    if (count) {
        /* A stamp from before a frame was sent would let it beat the circuit's bound. */
        *now = clock_now();
        send_burst(forwarder, port, frames, count, *now);
    }
    port->has_backlog = count == PORT_BURST && room > count;
    return count;
}

/* Returns whether the port is to be read in the next round too. */
static bool visit(struct forwarder *forwarder, struct port *port, int64_t *now)
{
    if (!port->attached)
        return false;

    uint32_t count = read_burst(forwarder, port, now);
    int64_t read_at = network_read_at(forwarder->network, port->circuit, *now);

    if (read_at > *now) {
        set_wakeups(port, false);
        timers_set(&forwarder->reads, port->slot, read_at);
        return false;
    }
    if (count || forwarder->busy_poll) {
        set_wakeups(port, false);
        return true;
    }
    if (port->wakes_us)
        return false;
    /* A frame may have come just before wake-ups were asked for, so look once more. */
    set_wakeups(port, true);
    return true;
}

/* Gives each port that has work one burst, and delivers between bursts while caches are warm. */
static void run_round(struct forwarder *forwarder, int64_t now)
{
    uint32_t kept = 0;

    while (timers_first(&forwarder->reads).when <= now)
        make_ready(forwarder, forwarder->ports[timers_first(&forwarder->reads).id]);
    for (uint32_t i = 0;; i++) {
        if (network_next(forwarder->network) <= now)
            network_poll(forwarder->network, now);
        if (i == forwarder->ready_count)
            break;

        struct port *port = forwarder->ready[i];

        port->is_ready = visit(forwarder, port, &now);
        if (port->is_ready)
            forwarder->ready[kept++] = port;
    }
    forwarder->ready_count = kept;
}

/* Events are edge-triggered, so their counters are never read. Returns the time. */
static int64_t await_work(struct forwarder *forwarder)
{
    int64_t now = clock_now();
    int64_t next = forwarder->ready_count ? now
                                          : MIN(network_next(forwarder->network),
                                                timers_first(&forwarder->reads).when);
    bool sleeps = next - now > SPIN_NS;

    if (forwarder->busy_poll || (!sleeps && now - forwarder->wakeups_checked_at < WAKEUP_CHECK_NS))
        return now;

    struct epoll_event events[WAKEUPS_MAX];
    struct timespec timeout = clock_timespec(sleeps ? next - now : 0);
    int count = epoll_pwait2(forwarder->epoll, events, WAKEUPS_MAX,
                             next == TIME_NEVER ? NULL : &timeout, NULL);

    for (int i = 0; i < count; i++)
        if (events[i].data.ptr)
            make_ready(forwarder, events[i].data.ptr);
    forwarder->wakeups_checked_at = clock_now();
    return forwarder->wakeups_checked_at;
}

static void answer_call(struct forwarder *forwarder)
{
    const struct call *call = atomic_load_explicit(&forwarder->call, memory_order_acquire);

    if (!call)
        return;
    call->work(forwarder->network, call->argument);
    forwarder->call = NULL;
    sem_post(&forwarder->call_done);
}

static void *forward(void *argument)
{
    struct forwarder *forwarder = argument;

    /* By default the kernel may fire a timer 50 us late. */
    prctl(PR_SET_TIMERSLACK, 1UL);
    prctl(PR_SET_NAME, "weft-forward");
    for (;;) {
        answer_call(forwarder);
        run_round(forwarder, await_work(forwarder));
    }
    return NULL;
}

void forwarder_call(struct forwarder *forwarder, forwarder_fn *work, void *argument)
{
    const struct call call = {work, argument};

    pthread_mutex_lock(&forwarder->callers);
    forwarder->call = &call;
    eventfd_write(forwarder->doorbell, 1);
    while (sem_wait(&forwarder->call_done) != 0)
        continue;
    pthread_mutex_unlock(&forwarder->callers);
}

int forwarder_watch(struct forwarder *forwarder, struct port *port, int descriptor)
{
    struct epoll_event event = {.events = EPOLLIN | EPOLLET, .data.ptr = port};

    return epoll_ctl(forwarder->epoll, EPOLL_CTL_ADD, descriptor, &event) == 0 ? 0 : -errno;
}

void forwarder_unwatch(struct forwarder *forwarder, int descriptor)
{
    epoll_ctl(forwarder->epoll, EPOLL_CTL_DEL, descriptor, NULL);
}

int forwarder_start(struct forwarder **forwarder, bool busy_poll, struct error *err)
{
    struct forwarder *made = ARRAY_NEW(struct forwarder, 1);
    const struct network_driver driver = {deliver, discard,  frame_bytes,
                                          made,    RETRY_NS, NETWORK_LIVE_TICK_NS};
    struct epoll_event event;
    pthread_t thread;

    *forwarder = made;
    if (!made)
        return error_no_memory(err);
    made->busy_poll = busy_poll;
    made->network = network_create(&driver);
    made->pool = frames_create_pool();
    if (!made->network || !made->pool || !timers_init(&made->reads, PORTS_MAX))
        return error_no_memory(err);
    pthread_mutex_init(&made->callers, NULL);
    sem_init(&made->call_done, 0, 0);
    made->epoll = epoll_create1(EPOLL_CLOEXEC);
    made->doorbell = eventfd(0, EFD_CLOEXEC);
    if (forwarder_watch(made, NULL, made->doorbell) < 0 ||
        epoll_pwait2(made->epoll, &event, 1, &(struct timespec){0}, NULL) < 0)
        return error_system(err, "cannot wait for ports (this needs Linux 5.11 or later)");
    errno = pthread_create(&thread, NULL, forward, made);
    if (errno)
        return error_system(err, "cannot start the forwarding thread");
    return 0;
}

/* A port outside the fabric is unpatched. Its host's number may be a switch's there. */
static uint32_t circuit_at(const struct fabric *fabric, const struct port *port, bool arriving)
{
    if (!fabric || port->name.node >= fabric->hosts)
        return NO_CIRCUIT;
    return arriving ? fabric_circuit_to(fabric, port->name)
                    : fabric_circuit_from(fabric, port->name);
}

static double ns_per_byte(const struct fabric *fabric, uint32_t circuit, double dilation)
{
    if (circuit == NO_CIRCUIT || fabric->circuits[circuit].rate_bps == RATE_UNLIMITED)
        return 0;
    return MIN(8 * (double)NS_PER_S * dilation / (double)fabric->circuits[circuit].rate_bps,
               (double)NS_PER_S);
}

int forwarder_patch(struct forwarder *forwarder, const struct fabric *fabric, double dilation,
                    const int64_t *lit_at)
{
    int rc = network_patch(forwarder->network, fabric, pace_live(dilation), lit_at);

    if (rc < 0)
        return rc;
    forwarder->fabric = fabric;
    for (uint32_t i = 0; i < forwarder->port_count; i++) {
        struct port *port = forwarder->ports[i];

        port->circuit = circuit_at(fabric, port, false);
        port->ns_per_byte = ns_per_byte(fabric, port->circuit, dilation);
        /* Its timer was set for a circuit that may be gone. */
        if (!port->wakes_us)
            make_ready(forwarder, port);
    }
    return 0;
}

struct link_time forwarder_link_time(const struct forwarder *forwarder)
{
    return forwarder->link_time;
}

struct port_change {
    struct forwarder *forwarder;
    struct port *port;
    bool done;
};

static void add_port(struct network *network, void *argument)
{
    struct port_change *change = argument;
    struct forwarder *forwarder = change->forwarder;

    (void)network;
    change->done =
        map_put(&forwarder->ports_by_name, port_map_key(change->port->name), change->port);
    if (!change->done)
        return;
    change->port->circuit = NO_CIRCUIT;
    change->port->slot = forwarder->port_count;
    forwarder->ports[forwarder->port_count++] = change->port;
}

int forwarder_add_port(struct forwarder *forwarder, struct port *port, struct error *err)
{
    struct port_change change = {forwarder, port};

    forwarder_call(forwarder, add_port, &change);
    return change.done ? 0 : error_no_memory(err);
}

static void drop_arrivals(struct forwarder *forwarder, const struct port *port)
{
    uint32_t circuit = circuit_at(forwarder->fabric, port, true);

    if (circuit != NO_CIRCUIT)
        network_flush(forwarder->network, circuit, DROP_NO_CLIENT);
}

static void attach(struct network *network, void *argument)
{
    const struct port_change *change = argument;
    struct port *port = change->port;

    (void)network;
    drop_arrivals(change->forwarder, port);
    port->attached = true;
    port->wakes_us = true; /* as a new client starts */
    set_wakeups(port, false);
    make_ready(change->forwarder, port);
}

static void detach(struct network *network, void *argument)
{
    const struct port_change *change = argument;
    struct port *port = change->port;
    int64_t now = clock_now();

    (void)network;
    /* What a client sent just before it left, such as a last acknowledgement, still goes out. */
    read_burst(change->forwarder, port, &now);
    drop_arrivals(change->forwarder, port);
    port->attached = false;
    port->has_backlog = false;
    timers_set(&change->forwarder->reads, port->slot, TIME_NEVER);
}

void forwarder_attach(struct forwarder *forwarder, struct port *port, bool attached)
{
    forwarder_call(forwarder, attached ? attach : detach, &(struct port_change){forwarder, port});
}

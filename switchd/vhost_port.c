#include "switchd/vhost_port.h"

#include <fcntl.h>
#include <linux/virtio_net.h>
#include <rte_mbuf.h>
#include <rte_vhost.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/array.h"

#define NO_DEVICE (-1)
#define NUDGE_SIGNAL SIGURG
#define FEATURE(bit) (UINT64_C(1) << (bit))

/* A circuit carries finished frames on one queue, and wake-ups are switched by a plain flag. */
#define FEATURES_WITHHELD                                                                       \
    (FEATURE(VIRTIO_NET_F_MQ) | FEATURE(VIRTIO_RING_F_EVENT_IDX) | FEATURE(VIRTIO_NET_F_CSUM) | \
     FEATURE(VIRTIO_NET_F_GSO) | FEATURE(VIRTIO_NET_F_HOST_TSO4) |                              \
     FEATURE(VIRTIO_NET_F_HOST_TSO6) | FEATURE(VIRTIO_NET_F_HOST_UFO) |                         \
     FEATURE(VIRTIO_NET_F_HOST_ECN) | FEATURE(VIRTIO_NET_F_GUEST_CSUM) |                        \
     FEATURE(VIRTIO_NET_F_GUEST_TSO4) | FEATURE(VIRTIO_NET_F_GUEST_TSO6) |                      \
     FEATURE(VIRTIO_NET_F_GUEST_UFO) | FEATURE(VIRTIO_NET_F_GUEST_ECN))

enum {
    QUEUE_TO_CLIENT,
    QUEUE_FROM_CLIENT,
};

struct vhost_port {
    struct port port;
    struct forwarder *forwarder;
    uv_async_t *client_changed;
    struct vhost_port *next;
    char path[sizeof((struct sockaddr_un){0}.sun_path)];

    /* The vhost library's thread changes these, and the device only while it is not attached. */
    int device;
    int kick; /* our own copy, since the library closes its one without warning */
};

/* The library's callbacks carry no context. The control thread adds; the library's thread reads. */
static struct vhost_port *_Atomic all_ports;

static int device_of(const struct port *port)
{
    return CONTAINER_OF(port, const struct vhost_port, port)->device;
}

static uint32_t receive(struct port *port, struct rte_mempool *pool, struct rte_mbuf **frames,
                        uint32_t count)
{
    return rte_vhost_dequeue_burst(device_of(port), QUEUE_FROM_CLIENT, pool, frames,
                                   (uint16_t)count);
}

static uint32_t transmit(struct port *port, struct rte_mbuf **frames, uint32_t count)
{
    uint32_t sent = 0;
    uint32_t taken = PORT_BURST;

    for (; sent < count && taken == PORT_BURST; sent += taken)
        taken = rte_vhost_enqueue_burst(device_of(port), QUEUE_TO_CLIENT, frames + sent,
                                        (uint16_t)MIN(count - sent, PORT_BURST));
    return sent;
}

static void want_wakeups(struct port *port, bool wanted)
{
    rte_vhost_enable_guest_notification(device_of(port), QUEUE_FROM_CLIENT, wanted);
    if (wanted)
        rte_mb();
}

static struct vhost_port *port_of(int device)
{
    char path[sizeof(all_ports->path)] = "";
    struct vhost_port *vhost = all_ports;

    rte_vhost_get_ifname(device, path, sizeof(path));
    while (vhost && strcmp(vhost->path, path) != 0)
        vhost = vhost->next;
    return vhost;
}

/* NULL for a client that has been refused, or is about to be. */
static struct vhost_port *port_held_by(int device)
{
    struct vhost_port *vhost = port_of(device);

    return vhost && vhost->device == device ? vhost : NULL;
}

static void change_client(struct vhost_port *vhost, int device)
{
    vhost->device = device;
    atomic_fetch_add(&vhost->port.client_changes, 1);
    uv_async_send(vhost->client_changed);
}

/*
 * A client is judged at its first message and not when it connects. By then the library has seen
 * the end of a client that left just before, so a port can be taken again at once.
 */
static enum rte_vhost_msg_result admit(int device, void *message)
{
    struct vhost_port *vhost = port_of(device);

    (void)message;
    if (vhost->device == NO_DEVICE)
        change_client(vhost, device);
    if (vhost->device == device)
        return RTE_VHOST_MSG_RESULT_NOT_HANDLED;
    fprintf(stderr, "weft-switchd: refused a second client on %s\n", vhost->path);
    return RTE_VHOST_MSG_RESULT_ERR;
}

static int on_connection(int device)
{
    static const struct rte_vhost_user_extern_ops hooks = {.pre_msg_handle = admit};

    return port_of(device) ? rte_vhost_extern_callback_register(device, &hooks, NULL) : -1;
}

static void forget_kick(struct vhost_port *vhost)
{
    if (vhost->kick < 0)
        return;
    forwarder_unwatch(vhost->forwarder, vhost->kick);
    close(vhost->kick);
    vhost->kick = -1;
}

static int follow_kick(struct vhost_port *vhost)
{
    struct rte_vhost_vring queue;

    forget_kick(vhost);
    if (rte_vhost_get_vhost_vring(vhost->device, QUEUE_FROM_CLIENT, &queue) < 0)
        return -1;
    vhost->kick = fcntl(queue.kickfd, F_DUPFD_CLOEXEC, 0);
    if (vhost->kick < 0 || forwarder_watch(vhost->forwarder, &vhost->port, vhost->kick) < 0)
        return -1;
    /* Frames may have been sent while nobody watched. */
    return eventfd_write(vhost->kick, 1);
}

static int on_device_start(int device)
{
    struct vhost_port *vhost = port_held_by(device);

    if (!vhost || follow_kick(vhost) < 0)
        return -1;
    forwarder_attach(vhost->forwarder, &vhost->port, true);
    return 0;
}

/* The library unmaps the client's memory next, so this waits for the forwarder to let go. */
static void on_device_stop(int device)
{
    struct vhost_port *vhost = port_held_by(device);

    if (vhost)
        forwarder_attach(vhost->forwarder, &vhost->port, false);
}

/* Called with the queues locked, so it must not wait for the forwarder. */
static int on_queue_change(int device, uint16_t queue, int enabled)
{
    struct vhost_port *vhost = port_held_by(device);

    return vhost && enabled && queue == QUEUE_FROM_CLIENT ? follow_kick(vhost) : 0;
}

static void on_disconnection(int device)
{
    struct vhost_port *vhost = port_held_by(device);

    if (!vhost)
        return;
    forget_kick(vhost);
    change_client(vhost, NO_DEVICE);
}

static void ignore(int number)
{
    (void)number;
}

static void mask_nudges(int how)
{
    sigset_t nudge;

    sigemptyset(&nudge);
    sigaddset(&nudge, NUDGE_SIGNAL);
    pthread_sigmask(how, &nudge, NULL);
}

void vhost_ports_init(void)
{
    mask_nudges(SIG_BLOCK);
    sigaction(NUDGE_SIGNAL, &(struct sigaction){.sa_handler = ignore, .sa_flags = SA_RESTART},
              NULL);
}

/*
 * In DPDK 22.11 the library's thread notices a new socket only when its poll() returns, which can
 * take a second. That thread is born here, as the only one that a nudge can interrupt.
 */
static int start_listening(const char *path)
{
    mask_nudges(SIG_UNBLOCK);

    int rc = rte_vhost_driver_start(path);

    mask_nudges(SIG_BLOCK);
    kill(getpid(), NUDGE_SIGNAL);
    return rc;
}

static int serve(struct port *port, struct error *err)
{
    const struct vhost_port *vhost = CONTAINER_OF(port, struct vhost_port, port);
    static const struct rte_vhost_device_ops callbacks = {
        .new_connection = on_connection,
        .new_device = on_device_start,
        .vring_state_changed = on_queue_change,
        .destroy_device = on_device_stop,
        .destroy_connection = on_disconnection,
    };

    if (rte_vhost_driver_register(vhost->path, RTE_VHOST_USER_NET_COMPLIANT_OL_FLAGS) < 0)
        return error_system(err, "cannot serve %s", vhost->path);
    if (rte_vhost_driver_disable_features(vhost->path, FEATURES_WITHHELD) == 0 &&
        rte_vhost_driver_callback_register(vhost->path, &callbacks) == 0 &&
        start_listening(vhost->path) == 0)
        return 0;

    int rc = error_system(err, "cannot serve %s", vhost->path);

    rte_vhost_driver_unregister(vhost->path);
    return rc;
}

int vhost_port_create(const char *dir, struct port_ref name, struct forwarder *forwarder,
                      uv_async_t *client_changed, struct port **port, struct error *err)
{
    static const struct port_ops ops = {serve, receive, transmit, want_wakeups};
    struct vhost_port *vhost = ARRAY_NEW(struct vhost_port, 1);

    if (!vhost)
        return error_no_memory(err);
    *vhost = (struct vhost_port){
        .port = {.ops = &ops, .name = name},
        .forwarder = forwarder,
        .client_changed = client_changed,
        .next = all_ports,
        .device = NO_DEVICE,
        .kick = -1,
    };
    snprintf(vhost->path, sizeof(vhost->path), "%s/h%u.%u.sock", dir, name.node, name.port);
    *port = &vhost->port;
    all_ports = vhost;
    return 0;
}

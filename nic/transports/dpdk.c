/* Raw Ethernet: over virtio-user to the daemon's sockets, or over the NICs of a testbed. */
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <rte_ethdev.h>
#include <rte_mbuf.h>

#include "base/array.h"
#include "base/clock.h"
#include "nic/transports/eal.h"
#include "nic/transports/nic_set.h"
#include "nic/transports/open.h"
#include "nic/transports/peer_memory.h"
#include "nic/transports/virtio_port.h"

#define SEND_BUDGET 3072U
#define POOL_CACHE 256U
#define WARM_FRAMES 512U
/* A port is quiet once this many reads have found nothing there. */
#define QUIET_READS 256U
#define NO_SOCKET UINT8_MAX
#define LINK_CHECK_NS (200 * NS_PER_MS)
/* The daemon may not yet have noticed that a port's last client left. */
#define ATTACH_TRIES 10
#define ATTACH_PAUSE_US 50000

struct dpdk {
    struct transport transport;
    struct rte_mempool *pool;
    struct virtio_port ports[RTE_MAX_ETHPORTS];
    uint32_t port_count;
    uint8_t port_index[FABRIC_DEGREE_MAX]; /* NO_SOCKET for a port on a NIC */
    struct nic_set nics;
    int64_t nap_ns; /* the longest sleep, when some NIC must be polled */
    uint32_t reads;
    uint32_t heard_in[RTE_MAX_ETHPORTS]; /* by port: the last read that found a frame */
    bool has_slept;                      /* since the last read, so any port may have woken it */
    struct peer_memories peers;

    struct frame *unread[TRANSPORT_BURST]; /* found by the last look before sleeping */
    uint32_t unread_count;

    int epoll;
    int timer;
    int wake_fd;
    int64_t timer_at;
    int64_t link_check_at;
};

/* Freeing a pool makes DPDK clear all its memory, so the next transport takes this one over. */
static struct rte_mempool *process_pool;
/* The first choice for sending. The buffer that a lent frame came in is not in the cache. */
static struct rte_mempool *warm_pool;

static struct dpdk *dpdk_of(struct transport *transport)
{
    return CONTAINER_OF(transport, struct dpdk, transport);
}

/* A frame is the private area of its mbuf. */
static struct rte_mbuf *mbuf_of(struct frame *frame)
{
    return (struct rte_mbuf *)(void *)frame - 1;
}

static struct frame *frame_of(struct rte_mbuf *mbuf)
{
    struct frame *frame = rte_mbuf_to_priv(mbuf);

    *frame = (struct frame){.header = rte_pktmbuf_mtod(mbuf, struct frame_header *),
                            .length = mbuf->data_len};
    return frame;
}

static struct frame *dpdk_allocate(struct transport *transport, uint32_t payload_room)
{
    struct rte_mbuf *mbuf = transport->memory.inode ? rte_pktmbuf_alloc(warm_pool) : NULL;

    (void)payload_room;
    mbuf = mbuf ?: rte_pktmbuf_alloc(dpdk_of(transport)->pool);
    if (!mbuf)
        return NULL;
    /* A payload that is read where it lies should start on a cache line. */
    if (transport->memory.inode)
        mbuf->data_off = RTE_PKTMBUF_HEADROOM - WIRE_HEADER_BYTES;
    return frame_of(mbuf);
}

static void dpdk_release(struct transport *transport, struct frame *frame)
{
    (void)transport;
    rte_pktmbuf_free(mbuf_of(frame));
}

static void dpdk_hold(struct frame *frame)
{
    rte_mbuf_refcnt_update(mbuf_of(frame), 1);
}

static uint32_t dpdk_send(struct transport *transport, uint32_t port_number, struct frame **frames,
                          uint32_t count)
{
    struct dpdk *dpdk = dpdk_of(transport);
    struct rte_mbuf *mbufs[TRANSPORT_BURST];

    for (uint32_t i = 0; i < count; i++) {
        mbufs[i] = mbuf_of(frames[i]);
        mbufs[i]->pkt_len = mbufs[i]->data_len = (uint16_t)frames[i]->length;
    }
    if (dpdk->port_index[port_number] == NO_SOCKET)
        return nic_set_send(&dpdk->nics, port_number, mbufs, count);

    const struct virtio_port *port = &dpdk->ports[dpdk->port_index[port_number]];

    if (port->is_attached)
        return rte_eth_tx_burst(port->ethdev, 0, mbufs, (uint16_t)count);
    rte_pktmbuf_free_bulk(mbufs, count);
    return count;
}

/* A look at a port costs cache misses, so a rank that spins gives each quiet one only its turn. */
static uint32_t read_ports(struct dpdk *dpdk, struct frame **frames, bool reads_all)
{
    struct rte_mbuf *mbufs[TRANSPORT_BURST];
    uint32_t count = dpdk->nics.count ? nic_set_receive(&dpdk->nics, mbufs, TRANSPORT_BURST) : 0;

    /* A different port goes first each time, so that a busy one cannot starve the rest. */
    dpdk->reads++;
    for (uint32_t i = 0; i < dpdk->port_count && count < TRANSPORT_BURST; i++) {
        uint32_t at = (dpdk->reads + i) % dpdk->port_count;
        bool is_quiet = dpdk->reads - dpdk->heard_in[at] > QUIET_READS;

        if ((is_quiet && i > 0 && !reads_all) || !dpdk->ports[at].is_attached)
            continue;

        uint32_t found = rte_eth_rx_burst(dpdk->ports[at].ethdev, 0, mbufs + count,
                                          (uint16_t)(TRANSPORT_BURST - count));

        if (found)
            dpdk->heard_in[at] = dpdk->reads;
        count += found;
    }
    for (uint32_t i = 0; i < count; i++)
        frames[i] = frame_of(mbufs[i]);
    return count;
}

static uint32_t dpdk_receive(struct transport *transport, struct frame **frames)
{
    struct dpdk *dpdk = dpdk_of(transport);
    uint32_t count = dpdk->unread_count;
    bool has_slept = dpdk->has_slept;

    dpdk->has_slept = false;
    if (!count)
        return read_ports(dpdk, frames, has_slept);
    memcpy(frames, dpdk->unread, count * sizeof(struct frame *));
    dpdk->unread_count = 0;
    return count;
}

/* Edge-triggered, so that no descriptor ever needs to be read. */
static int watch(const struct dpdk *dpdk, int fd)
{
    struct epoll_event event = {.events = EPOLLIN | EPOLLET};

    return epoll_ctl(dpdk->epoll, EPOLL_CTL_ADD, fd, &event);
}

static int attach(struct dpdk *dpdk, struct virtio_port *port, struct error *err)
{
    int rc = virtio_port_attach(port, dpdk->pool, err);

    if (rc == 0 && watch(dpdk, port->interrupt_fd) != 0) {
        rc = error_system(err, "cannot wait on %s", port->socket_path);
        virtio_port_detach(port);
    }
    return rc;
}

static void detach(struct dpdk *dpdk, struct virtio_port *port)
{
    /* The daemon has a copy of the descriptor, so closing it would not end the watch. */
    if (port->is_attached)
        epoll_ctl(dpdk->epoll, EPOLL_CTL_DEL, port->interrupt_fd, NULL);
    virtio_port_detach(port);
}

static void mend_ports(struct dpdk *dpdk)
{
    dpdk->transport.is_down = false;
    for (uint32_t i = 0; i < dpdk->port_count; i++) {
        struct error ignored;

        if (virtio_port_is_up(&dpdk->ports[i]))
            continue;
        detach(dpdk, &dpdk->ports[i]);
        dpdk->transport.is_down |=
            !virtio_port_is_served(&dpdk->ports[i]) || attach(dpdk, &dpdk->ports[i], &ignored) < 0;
    }
}

static void set_interrupts(const struct dpdk *dpdk, bool on)
{
    for (uint32_t i = 0; i < dpdk->port_count; i++) {
        if (dpdk->ports[i].is_attached && on)
            rte_eth_dev_rx_intr_enable(dpdk->ports[i].ethdev, 0);
        else if (dpdk->ports[i].is_attached)
            rte_eth_dev_rx_intr_disable(dpdk->ports[i].ethdev, 0);
    }
}

static void dpdk_wait(struct transport *transport, int64_t until, int wake_fd)
{
    struct dpdk *dpdk = dpdk_of(transport);
    struct epoll_event events[RTE_MAX_ETHPORTS + 2];
    int64_t now = clock_now();

    if (now >= dpdk->link_check_at) {
        mend_ports(dpdk);
        dpdk->link_check_at = now + LINK_CHECK_NS;
    }
    if (wake_fd != dpdk->wake_fd && watch(dpdk, wake_fd) == 0)
        dpdk->wake_fd = wake_fd;
    until = MIN(until, dpdk->link_check_at);
    until = MIN(until, now + dpdk->nap_ns);
    if (until <= now || dpdk->unread_count)
        return;

    /* A frame that came before the interrupts were on has signalled nothing. */
    set_interrupts(dpdk, true);
    dpdk->unread_count = read_ports(dpdk, dpdk->unread, true);
    if (!dpdk->unread_count) {
        /* Setting a timer is dear, so one that will ring early is left alone. */
        if (dpdk->timer_at <= now || until < dpdk->timer_at) {
            dpdk->timer_at = until;
            timerfd_settime(dpdk->timer, TFD_TIMER_ABSTIME,
                            &(struct itimerspec){.it_value = clock_timespec(until)}, NULL);
        }
        epoll_wait(dpdk->epoll, events, ARRAY_SIZE(events), -1);
        dpdk->has_slept = true;
    }
    set_interrupts(dpdk, false);
}

static void dpdk_close(struct transport *transport)
{
    struct dpdk *dpdk = dpdk_of(transport);

    while (dpdk->unread_count)
        dpdk_release(transport, dpdk->unread[--dpdk->unread_count]);
    for (uint32_t i = 0; i < dpdk->port_count && !transport->has_stopped_daemon; i++)
        detach(dpdk, &dpdk->ports[i]);
    nic_set_close(&dpdk->nics);
    peer_memories_close(&dpdk->peers);
    if (dpdk->epoll >= 0)
        close(dpdk->epoll);
    if (dpdk->timer >= 0)
        close(dpdk->timer);
    free(dpdk);
    eal_leave();
}

static uint64_t dpdk_count_drops(struct transport *transport)
{
    return nic_set_drops(&dpdk_of(transport)->nics);
}

static bool dpdk_has_link(struct transport *transport, uint32_t port)
{
    const struct dpdk *dpdk = dpdk_of(transport);

    return dpdk->port_index[port] != NO_SOCKET ||
           nic_port_has_link(&dpdk->nics.ports[dpdk->nics.by_port[port].nic]);
}

static void dpdk_announce(struct transport *transport, uint32_t port)
{
    nic_set_announce(&dpdk_of(transport)->nics, port);
}

static const struct mapped_memory *dpdk_map_memory(struct transport *transport,
                                                   struct memory_name name)
{
    return peer_memory_map(&dpdk_of(transport)->peers, name);
}

static const struct transport_ops dpdk_ops = {
    .allocate = dpdk_allocate,
    .release = dpdk_release,
    .hold = dpdk_hold,
    .send = dpdk_send,
    .receive = dpdk_receive,
    .wait = dpdk_wait,
    .close = dpdk_close,
    .count_drops = dpdk_count_drops,
    .has_link = dpdk_has_link,
    .announce = dpdk_announce,
    .map_memory = dpdk_map_memory,
};

static int list_ports(struct dpdk *dpdk, const struct transport_config *config, struct error *err)
{
    const struct fabric *fabric = config->fabric;
    uint32_t rank = config->rank;

    for (struct port_ref port = {rank, 0}; port.port < fabric->settings.degree; port.port++) {
        const struct testbed_port *listed =
            testbed_find(config->testbed, fabric_job_port(fabric, port));

        if (!port_is_patched(fabric, port))
            continue;
        if (dpdk->port_count + dpdk->nics.count == RTE_MAX_ETHPORTS)
            return error_input(err, "rank %u has more ports than DPDK's limit of %d a process",
                               rank, RTE_MAX_ETHPORTS);
        if (listed && listed->device.kind) {
            dpdk->port_index[port.port] = NO_SOCKET;
            nic_set_add(&dpdk->nics, config->testbed, fabric, port);
            continue;
        }
        if (fabric_is_on_ethernet(fabric))
            return error_input(
                err, "%s:%u: on an Ethernet switch, the dpdk transport needs a 'device' here",
                config->testbed->name, listed ? listed->line : 0);

        int rc = virtio_port_init(&dpdk->ports[dpdk->port_count], dpdk->port_count, config->dir,
                                  fabric_job_port(fabric, port), err);

        if (rc < 0)
            return rc;
        dpdk->port_index[port.port] = (uint8_t)dpdk->port_count++;
    }
    return 0;
}

/* A stack hands out the buffers that are still in cache. */
static struct rte_mempool *create_pool(const char *name, uint32_t size, uint32_t cache,
                                       uint16_t room)
{
    return rte_pktmbuf_pool_create_by_ops(name, size, cache,
                                          RTE_ALIGN_CEIL(sizeof(struct frame), RTE_CACHE_LINE_SIZE),
                                          room, SOCKET_ID_ANY, "stack");
}

static int make_pool(struct dpdk *dpdk, struct error *err)
{
    uint32_t size = SEND_BUDGET + TRANSPORT_KEPT_MAX + 2 * POOL_CACHE +
                    dpdk->port_count * (virtio_ring_frames(dpdk->port_count) +
                                        VIRTIO_RECEIVE_FRAMES + 2 * TRANSPORT_BURST) +
                    dpdk->nics.count * 2 * NIC_RING_FRAMES;
    uint16_t room = nic_set_frame_room(&dpdk->nics);

    if (!process_pool || process_pool->size < size ||
        rte_pktmbuf_data_room_size(process_pool) != room) {
        rte_mempool_free(process_pool);
        rte_mempool_free(warm_pool);
        warm_pool = create_pool("weft_warm_frames", WARM_FRAMES, 0, room);
        process_pool = warm_pool ? create_pool("weft_frames", size, POOL_CACHE, room) : NULL;
    }
    dpdk->pool = process_pool;
    if (!dpdk->pool)
        return error_set(err, EIO, "cannot make %u MiB of frame buffers: %s (%s)",
                         size * room >> 20, rte_strerror(rte_errno),
                         rte_errno == ENOMEM ? "are there enough hugepages?"
                                             : "is DPDK's mempool-stack driver installed?");
    return 0;
}

static int attach_all(struct dpdk *dpdk, struct error *err)
{
    dpdk->epoll = epoll_create1(EPOLL_CLOEXEC);
    dpdk->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    if (dpdk->epoll < 0 || dpdk->timer < 0 || watch(dpdk, dpdk->timer) != 0)
        return error_system(err, "cannot set up waiting");
    for (uint32_t i = 0; i < dpdk->port_count; i++) {
        dpdk->ports[i].ring_frames = virtio_ring_frames(dpdk->port_count);

        int rc = attach(dpdk, &dpdk->ports[i], err);

        for (int tries = 1; rc == -EIO && tries < ATTACH_TRIES; tries++) {
            usleep(ATTACH_PAUSE_US);
            rc = attach(dpdk, &dpdk->ports[i], err);
        }
        if (rc < 0)
            return -EIO;
    }
    return 0;
}

static int open_nics(struct dpdk *dpdk, const struct transport_config *config, struct error *err)
{
    int rc = nic_set_open(&dpdk->nics, config->fabric->settings.mtu, dpdk->pool, err);

    dpdk->nap_ns = LINK_CHECK_NS;
    for (uint32_t i = 0; i < dpdk->nics.count && rc == 0; i++) {
        int fd = dpdk->nics.ports[i].wake_fd;

        /* A rank that was given cores of its own spins on them. */
        if (fd < 0 || watch(dpdk, fd) != 0)
            dpdk->nap_ns = transport_resources(config).cores ? 0 : dpdk->transport.retry_ns;
    }
    return rc;
}

static int enter_eal(const struct dpdk *dpdk, const struct transport_config *config,
                     struct error *err)
{
    struct eal_needs needs = {transport_resources(config).hugepage_bytes,
                              .has_nics = dpdk->nics.count};

    for (uint32_t i = 0; i < dpdk->nics.count && needs.pci_count < EAL_PCI_DEVICES_MAX; i++)
        if (dpdk->nics.devices[i]->kind == DEVICE_PCI)
            needs.pci[needs.pci_count++] = dpdk->nics.devices[i];
    return eal_enter(&needs, err);
}

/* Without hugepages, all of DPDK's memory is one file. */
static struct memory_name name_pool(const struct dpdk *dpdk)
{
    const struct rte_memseg *segment = rte_mem_virt2memseg(dpdk->pool, NULL);

    if (dpdk->nics.count || !segment || rte_eal_has_hugepages())
        return (struct memory_name){0};
    return memory_name_of(rte_memseg_get_fd(segment));
}

int dpdk_transport_open(const struct transport_config *config, struct transport **transport,
                        struct error *err)
{
    struct dpdk *dpdk = ARRAY_NEW(struct dpdk, 1);

    if (!dpdk)
        return error_no_memory(err);
    dpdk->transport = (struct transport){
        .ops = &dpdk_ops,
        .carries_payload = true,
        .can_resend_received = true,
        .send_budget = SEND_BUDGET,
        .unshaped_window = 64,
        .retry_ns = 50 * NS_PER_US,
        .response_slack_ns = 20 * NS_PER_MS,
    };
    dpdk->epoll = dpdk->timer = dpdk->wake_fd = -1;

    int rc = list_ports(dpdk, config, err);

    dpdk->transport.is_cheap_to_poll = !dpdk->nics.count;
    if (rc == 0)
        rc = enter_eal(dpdk, config, err);
    if (rc == 0)
        rc = make_pool(dpdk, err);
    if (rc == 0) {
        dpdk->transport.memory = name_pool(dpdk);
        rc = attach_all(dpdk, err);
    }
    if (rc == 0)
        rc = open_nics(dpdk, config, err);
    if (rc < 0)
        dpdk_close(&dpdk->transport);
    else
        *transport = &dpdk->transport;
    return rc;
}

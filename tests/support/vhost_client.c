#include "tests/support/vhost_client.h"

#include <linux/vhost_types.h>
#include <linux/virtio_net.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/array.h"
#include "base/macros.h"

#define RING_SIZE 256U
#define HEADER_BYTES ((uint32_t)sizeof(struct virtio_net_hdr_mrg_rxbuf))
#define PROTOCOL_VERSION 1

enum request {
    GET_FEATURES = 1,
    SET_FEATURES = 2,
    SET_OWNER = 3,
    SET_MEM_TABLE = 5,
    SET_VRING_NUM = 8,
    SET_VRING_ADDR = 9,
    SET_VRING_BASE = 10,
    SET_VRING_KICK = 12,
    SET_VRING_CALL = 13,
};

enum {
    RECEIVE,
    SEND,
    QUEUES
};

struct buffer {
    _Alignas(64) uint8_t bytes[HEADER_BYTES + VHOST_CLIENT_FRAME_MAX];
};

/* A split ring, whose buffers are used in order: slot n always holds buffer n. */
struct queue {
    _Alignas(64) struct vring_desc descriptors[RING_SIZE];
    _Alignas(64) struct {
        uint16_t flags;
        _Atomic uint16_t index;
        uint16_t ring[RING_SIZE + 1];
    } offered;
    _Alignas(64) struct {
        _Atomic uint16_t flags;
        _Atomic uint16_t index;
        struct vring_used_elem ring[RING_SIZE + 1];
    } used;
    struct buffer buffers[RING_SIZE];
};

struct vhost_client {
    struct queue *queues; /* shared with the port */
    int socket;
    int kick;
    uint16_t queued;
    uint16_t received;
};

static bool tell(const struct vhost_client *client, enum request request, const void *payload,
                 uint32_t size, int descriptor)
{
    uint32_t header[] = {request, PROTOCOL_VERSION, size};
    struct iovec parts[] = {{header, sizeof(header)}, {(void *)payload, size}};
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = ARRAY_SIZE(parts)};

    if (descriptor >= 0) {
        struct cmsghdr *rights = (struct cmsghdr *)(void *)control;

        *rights = (struct cmsghdr){CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
        memcpy(CMSG_DATA(rights), &descriptor, sizeof(int));
        message.msg_control = control;
        message.msg_controllen = sizeof(control);
    }
    return sendmsg(client->socket, &message, MSG_NOSIGNAL) > 0;
}

/* The port answers only when it has dealt with all that came before. */
static bool await_port(const struct vhost_client *client)
{
    char answer[3 * sizeof(uint32_t) + sizeof(uint64_t)];

    return tell(client, GET_FEATURES, NULL, 0, -1) &&
           recv(client->socket, answer, sizeof(answer), MSG_WAITALL) == sizeof(answer);
}

static bool share_memory(struct vhost_client *client)
{
    size_t size = QUEUES * sizeof(struct queue);
    int memory = memfd_create("rings", MFD_CLOEXEC);
    void *mapped = ftruncate(memory, (off_t)size) == 0
                       ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0)
                       : MAP_FAILED;
    /* One region: the count, then its physical address, size, virtual address and offset. */
    const uint64_t table[] = {1, (uintptr_t)mapped, size, (uintptr_t)mapped, 0};
    bool shared = mapped != MAP_FAILED && tell(client, SET_MEM_TABLE, table, sizeof(table), memory);

    client->queues = mapped == MAP_FAILED ? NULL : mapped;
    close(memory);
    return shared;
}

/* Nobody waits on a queue's events but the port, so one descriptor serves for them all. */
static bool start_queue(const struct vhost_client *client, uint32_t index)
{
    struct queue *queue = &client->queues[index];
    const struct vhost_vring_state size = {index, RING_SIZE};
    const struct vhost_vring_state base = {index, 0};
    const struct vhost_vring_addr addresses = {.index = index,
                                               .desc_user_addr = (uintptr_t)queue->descriptors,
                                               .used_user_addr = (uintptr_t)&queue->used,
                                               .avail_user_addr = (uintptr_t)&queue->offered};
    const uint64_t event_of = index;

    for (uint16_t slot = 0; slot < RING_SIZE; slot++) {
        queue->descriptors[slot] =
            (struct vring_desc){(uintptr_t)&queue->buffers[slot], sizeof(struct buffer),
                                index == RECEIVE ? VRING_DESC_F_WRITE : 0};
        queue->offered.ring[slot] = slot;
    }
    queue->offered.flags = VRING_AVAIL_F_NO_INTERRUPT;
    queue->offered.index = index == RECEIVE ? RING_SIZE : 0;
    return tell(client, SET_VRING_NUM, &size, sizeof(size), -1) &&
           tell(client, SET_VRING_BASE, &base, sizeof(base), -1) &&
           tell(client, SET_VRING_ADDR, &addresses, sizeof(addresses), -1) &&
           tell(client, SET_VRING_CALL, &event_of, sizeof(event_of), client->kick) &&
           tell(client, SET_VRING_KICK, &event_of, sizeof(event_of), client->kick);
}

struct vhost_client *vhost_client_attach(const char *path)
{
    const uint64_t features = UINT64_C(1) << VIRTIO_F_VERSION_1 | UINT64_C(1)
                                                                      << VIRTIO_NET_F_MRG_RXBUF;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    struct vhost_client *client = ARRAY_NEW(struct vhost_client, 1);

    if (!client)
        return NULL;
    snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
    client->socket = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    client->kick = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (connect(client->socket, (struct sockaddr *)&address, sizeof(address)) == 0 &&
        tell(client, SET_OWNER, NULL, 0, -1) && await_port(client) &&
        tell(client, SET_FEATURES, &features, sizeof(features), -1) && share_memory(client) &&
        start_queue(client, RECEIVE) && start_queue(client, SEND) && await_port(client))
        return client;
    vhost_client_drop(client);
    return NULL;
}

void vhost_client_drop(struct vhost_client *client)
{
    if (client->queues)
        munmap(client->queues, QUEUES * sizeof(struct queue));
    close(client->socket);
    close(client->kick);
    free(client);
}

bool vhost_client_queue(struct vhost_client *client, uint64_t number, uint32_t length)
{
    struct queue *queue = &client->queues[SEND];
    uint32_t slot = client->queued % RING_SIZE;

    if ((uint16_t)(client->queued - queue->used.index) == RING_SIZE)
        return false;
    memcpy(queue->buffers[slot].bytes + HEADER_BYTES, &number, sizeof(number));
    queue->descriptors[slot].len = HEADER_BYTES + length;
    client->queued++;
    return true;
}

void vhost_client_flush(struct vhost_client *client)
{
    struct queue *queue = &client->queues[SEND];

    queue->offered.index = client->queued;
    if (!(queue->used.flags & VRING_USED_F_NO_NOTIFY))
        eventfd_write(client->kick, 1);
}

bool vhost_client_send(struct vhost_client *client, uint64_t number, uint32_t length)
{
    bool queued = vhost_client_queue(client, number, length);

    if (queued)
        vhost_client_flush(client);
    return queued;
}

uint32_t vhost_client_receive(struct vhost_client *client, uint64_t *number)
{
    struct queue *queue = &client->queues[RECEIVE];
    uint32_t slot = client->received % RING_SIZE;

    if (client->received == queue->used.index)
        return 0;

    uint32_t length = queue->used.ring[slot].len - HEADER_BYTES;

    memcpy(number, queue->buffers[slot].bytes + HEADER_BYTES, sizeof(*number));
    client->received++;
    atomic_store_explicit(&queue->offered.index, (uint16_t)(client->received + RING_SIZE),
                          memory_order_release);
    return length;
}

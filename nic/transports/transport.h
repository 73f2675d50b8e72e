/* A way to move frames between a rank's ports and its neighbours'. It may lose them. */
#ifndef NIC_TRANSPORTS_TRANSPORT_H
#define NIC_TRANSPORTS_TRANSPORT_H

#include "base/error.h"
#include "nic/frame.h"

#define TRANSPORT_BURST 32U
/* An endpoint keeps at most this many received buffers; it copies what it must keep beyond. */
#define TRANSPORT_KEPT_MAX 1024U

struct transport;

struct link_fault {
    int code; /* a negative errno */
    struct error error;
};

/* Another process's frames, to read. */
struct mapped_memory {
    uint64_t inode;
    const uint8_t *bytes;
    size_t size;
};

/* One thread at a time calls these, and none of them blocks, except wait(). */
struct transport_ops {
    /* A frame with room for a header and @p payload_room; NULL if there is none to be had. */
    struct frame *(*allocate)(struct transport *transport, uint32_t payload_room);

    /* Drops one hold on a frame: allocate(), receive() and hold() each give one. */
    void (*release)(struct transport *transport, struct frame *frame);
    void (*hold)(struct frame *frame);

    /* Takes over one hold on each of the first frames, and returns how many it had room for. */
    uint32_t (*send)(struct transport *transport, uint32_t port, struct frame **frames,
                     uint32_t count);

    /* Stores up to TRANSPORT_BURST frames from any ports. Fewer means that none is left. */
    uint32_t (*receive)(struct transport *transport, struct frame **frames);

    /*
     * Sleeps until a frame arrives, @p wake_fd is readable, or the wall clock reaches @p until. It
     * also mends ports that went down. NULL on a virtual clock.
     */
    void (*wait)(struct transport *transport, int64_t until, int wake_fd);

    /* Every frame has been released. */
    void (*close)(struct transport *transport);

    /* The frames that its NICs have dropped so far. NULL where no NIC can. */
    uint64_t (*count_drops)(struct transport *transport);

    /* Whether a port's NIC has its link. NULL where there are no NICs. */
    bool (*has_link)(struct transport *transport, uint32_t port);

    /* On an Ethernet switch: lets it, and the other hosts, learn where a port is. */
    void (*announce)(struct transport *transport, uint32_t port);

    /* For a transport that has `memory`: another's, until close(). NULL if it cannot be had. */
    const struct mapped_memory *(*map_memory)(struct transport *transport, struct memory_name name);

    /*
     * NULL, or quicker ways through a burst. The first is allocate() and then hold() for up to
     * @p count frames, and returns how many.
     */
    uint32_t (*allocate_held)(struct transport *transport, uint32_t payload_room,
                              struct frame **frames, uint32_t count);
    void (*release_many)(struct transport *transport, struct frame *const *frames, uint32_t count);
};

struct transport {
    const struct transport_ops *ops;
    bool carries_payload;      /* if not, a data frame has a length but only a header's bytes */
    bool is_cheap_to_poll;     /* receive() makes no system call, and works on any thread */
    bool can_resend_received;  /* a received frame may be changed, held and sent */
    bool has_endless_buffers;  /* so TRANSPORT_KEPT_MAX does not apply */
    bool is_down;              /* some port has lost its far end */
    bool has_stopped_daemon;   /* which its user has found, and close() must not wait for */
    uint32_t send_budget;      /* how many unacknowledged frames it has buffers for */
    uint32_t unshaped_window;  /* in frames, where no rate says how much should be in flight */
    int64_t retry_ns;          /* how soon to try again after send() or allocate() had no room */
    int64_t response_slack_ns; /* how late a healthy peer may answer, beyond the fabric's delays */
    struct memory_name memory; /* zero unless its frames can be lent */
    const struct error *trouble;    /* NULL, or why some neighbour cannot be reached just now */
    const struct link_fault *fault; /* NULL, or why no call can succeed just now */
};

static inline uint32_t transport_allocate_held(struct transport *transport, uint32_t payload_room,
                                               struct frame **frames, uint32_t count)
{
    if (transport->ops->allocate_held)
        return transport->ops->allocate_held(transport, payload_room, frames, count);
    for (uint32_t i = 0; i < count; i++) {
        frames[i] = transport->ops->allocate(transport, payload_room);
        if (!frames[i])
            return i;
        transport->ops->hold(frames[i]);
    }
    return count;
}

static inline void transport_release_many(struct transport *transport, struct frame *const *frames,
                                          uint32_t count)
{
    if (transport->ops->release_many)
        transport->ops->release_many(transport, frames, count);
    else
        for (uint32_t i = 0; i < count; i++)
            transport->ops->release(transport, frames[i]);
}

#endif

/* One host port of the daemon: where a client's frames come in and go out. */
#ifndef SWITCHD_PORT_H
#define SWITCHD_PORT_H

#include <stdatomic.h>

#include "fabric/fabric.h"
#include "switchd/protocol.h"

#define PORT_BURST 32U

struct port;
struct rte_mbuf;
struct rte_mempool;

struct port_ops {
    /* Lets a client in. The control thread calls it once the forwarder has the port. */
    int (*open)(struct port *port, struct error *err);

    /* Only the forwarding thread calls the rest, while the port is attached. None blocks. */

    /* Takes up to @p count frames, at most PORT_BURST, that the client has sent. */
    uint32_t (*receive)(struct port *port, struct rte_mempool *pool, struct rte_mbuf **frames,
                        uint32_t count);

    /* Returns how many frames the client had room for. All of them stay the caller's. */
    uint32_t (*transmit)(struct port *port, struct rte_mbuf **frames, uint32_t count);

    /*
     * Whether the client signals the descriptor given to forwarder_watch() when it sends. A frame
     * that a receive() after this call misses is sure to be signalled. NULL if it always does.
     */
    void (*want_wakeups)(struct port *port, bool wanted);
};

/* A port lasts as long as the daemon. */
struct port {
    const struct port_ops *ops;
    struct port_ref name;
    atomic_uint client_changes; /* each arrival and departure adds one, so odd means in use */

    /* The control thread's. */
    bool is_open;
    unsigned changes_announced;

    /* The rest is the forwarding thread's. */
    uint32_t slot;
    uint32_t circuit; /* that its transmitter feeds */
    bool attached;
    bool wakes_us;
    bool is_ready;      /* on the list for the next round */
    bool has_backlog;   /* the last read left frames behind that the circuit had room for */
    double ns_per_byte; /* of its circuit, on the wall clock; 0 if that is not shaped */
    int64_t busy_until; /* when that circuit runs out of frames to send */
    struct tap *tap;
};

static inline bool port_in_use(const struct port *port)
{
    return atomic_load(&port->client_changes) % 2;
}

static inline uint64_t port_map_key(struct port_ref name)
{
    return (uint64_t)name.node << 32 | name.port;
}

#endif

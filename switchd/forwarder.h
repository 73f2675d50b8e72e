/*
 * The forwarding thread. It alone touches the network and the ports' queues, so the data path has
 * no lock: other threads hand it work through forwarder_call().
 */
#ifndef SWITCHD_FORWARDER_H
#define SWITCHD_FORWARDER_H

#include "fabric/network.h"
#include "switchd/port.h"

struct forwarder;

/* Whether the thread keeps up. Both are sums over shaped circuits, on the wall clock. */
struct link_time {
    int64_t carried_ns; /* given to frames */
    int64_t starved_ns; /* left idle although the sender had frames waiting */
};

/* The thread runs until the process ends. */
int forwarder_start(struct forwarder **forwarder, bool busy_poll, struct error *err);

typedef void forwarder_fn(struct network *network, void *argument);

/* Runs @p work on the forwarding thread between two bursts, and waits for it. */
void forwarder_call(struct forwarder *forwarder, forwarder_fn *work, void *argument);

/* Only for such work. This one is network_patch(), after which it borrows @p fabric too. */
int forwarder_patch(struct forwarder *forwarder, const struct fabric *fabric, double dilation,
                    const int64_t *lit_at);
struct link_time forwarder_link_time(const struct forwarder *forwarder);

/* The rest is for any other thread. */

/* Makes room for the port among PORTS_MAX. It starts unpatched and with no client. */
int forwarder_add_port(struct forwarder *forwarder, struct port *port, struct error *err);

/* Starts or stops using the port, and drops the frames on their way to it. */
void forwarder_attach(struct forwarder *forwarder, struct port *port, bool attached);

/* Has the port read whenever @p descriptor is signalled. These two never wait for the thread. */
int forwarder_watch(struct forwarder *forwarder, struct port *port, int descriptor);
void forwarder_unwatch(struct forwarder *forwarder, int descriptor);

#endif

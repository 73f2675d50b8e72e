/* Raw Ethernet over virtio-user, to the vhost-user sockets of the daemon. */
#ifndef NIC_TRANSPORTS_DPDK_H
#define NIC_TRANSPORTS_DPDK_H

#include "nic/transport.h"

/* Attaches to the rank's patched ports. Call it on the thread that will use the transport. */
int dpdk_transport_open(const struct fabric *fabric, uint32_t rank, const char *dir,
                        struct transport **transport, struct error *err);

#endif

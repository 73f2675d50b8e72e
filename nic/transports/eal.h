/* DPDK's environment, which starts once in a process and never ends. */
#ifndef NIC_TRANSPORTS_EAL_H
#define NIC_TRANSPORTS_EAL_H

#include "base/error.h"

/*
 * Makes the calling thread a DPDK thread, with no root, hugepages or pinning. One thread at a time
 * may be between these two calls.
 */
int eal_enter(struct error *err);
void eal_leave(void);

#endif

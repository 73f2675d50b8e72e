/* DPDK's environment, and the buffers that hold frames while they cross the fabric. */
#ifndef SWITCHD_FRAMES_H
#define SWITCHD_FRAMES_H

#include <rte_mbuf.h>

#include "fabric/testbed.h"

/* Room for the longest frame that any MTU allows. A longer one is a chain of buffers. */
#define FRAME_ROOM 9216

/*
 * Starts DPDK on the cores that this thread may use, with its files under @p dir. @p testbed, if
 * not NULL, gives the hugepages.
 */
int frames_start_dpdk(const char *dir, const struct testbed *testbed, struct error *err);

/*
 * A pool for one thread. It starts empty and grows on demand, so a full circuit never starves
 * another. The buffer freed last is used first, while it is still in the cache.
 */
struct rte_mempool *frames_create_pool(void);

#endif

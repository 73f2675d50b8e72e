#include "nic/transports/eal.h"

#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>

#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_lcore.h>
#include <rte_log.h>

/* Address space for the buffers of the most ports that a process can have. Little is touched. */
#define HEAP_MIB "512"

static enum {
    EAL_NOT_STARTED,
    EAL_STARTED,
    EAL_BROKEN
} state;
static _Thread_local bool is_registered;

static int start(struct error *err)
{
    char lcores[32];
    cpu_set_t allowed;
    /* EAL may keep pointers into these, and wants them writable. */
    static char words[][16] = {"weft",           "--no-huge", "--no-pci", "--no-shconf",
                               "--no-telemetry", "-m",        HEAP_MIB,   "--log-level=1"};
    char *argv[ARRAY_SIZE(words) + 2] = {NULL};

    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        argv[i] = words[i];
    snprintf(lcores, sizeof(lcores), "--lcores=0@%d", MAX(sched_getcpu(), 0));
    argv[ARRAY_SIZE(words)] = lcores;
    if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0)
        return error_system(err, "cannot read the processor affinity");

    /* The library never prints: failures come back as errors. */
    rte_openlog_stream(fopen("/dev/null", "we"));
    if (rte_eal_init(ARRAY_SIZE(words) + 1, argv) < 0)
        return error_set(err, EIO, "cannot start DPDK: %s", rte_strerror(rte_errno));

    /* EAL pins its thread, but ranks outnumber cores. */
    sched_setaffinity(0, sizeof(allowed), &allowed);
    return 0;
}

int eal_enter(struct error *err)
{
    if (state == EAL_BROKEN)
        return error_set(err, EIO, "DPDK failed to start earlier in this process");
    if (state == EAL_STARTED) {
        is_registered = rte_thread_register() == 0;
        return 0;
    }
    int rc = start(err);

    state = rc == 0 ? EAL_STARTED : EAL_BROKEN;
    return rc;
}

void eal_leave(void)
{
    if (is_registered)
        rte_thread_unregister();
    is_registered = false;
}

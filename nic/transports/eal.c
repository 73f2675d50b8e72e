#include "nic/transports/eal.h"

#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>

#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_lcore.h>
#include <rte_log.h>

/*
 * Address space for the buffers of the most ports that a process can have. It is no larger because
 * virtio-user walks all its pages for each port that it starts.
 */
#define SOCKETS_HEAP_MIB 160U
#define NICS_HEAP_MIB 512U
#define WORDS_MAX (8 + EAL_PCI_DEVICES_MAX)

static enum {
    EAL_NOT_STARTED,
    EAL_STARTED,
    EAL_BROKEN
} state;
static _Thread_local bool is_registered;

/* EAL may keep pointers into its arguments, and wants them writable. */
static struct {
    char words[WORDS_MAX][32];
    char *values[WORDS_MAX + 1];
    int count;
} arguments;

PRINTF_LIKE(1, 2) static void add_argument(const char *format, ...)
{
    char *word = arguments.words[arguments.count];
    va_list values;

    va_start(values, format);
    vsnprintf(word, sizeof(arguments.words[0]), format, values);
    va_end(values);
    arguments.values[arguments.count++] = word;
}

static void list_arguments(const struct eal_needs *needs)
{
    add_argument("weft");
    add_argument("--no-telemetry");
    add_argument("--log-level=1");
    add_argument("--lcores=0@%d", MAX(sched_getcpu(), 0));
    if (needs->hugepage_bytes) {
        add_argument("--in-memory");
        /* vhost-user can share only a few files. */
        add_argument("--single-file-segments");
        add_argument("-m%" PRIu64, DIV_ROUND_UP(needs->hugepage_bytes, 1U << 20));
    } else {
        add_argument("--no-huge");
        add_argument("--no-shconf");
        add_argument("-m%u", needs->has_nics ? NICS_HEAP_MIB : SOCKETS_HEAP_MIB);
    }
    if (!needs->pci_count)
        add_argument("--no-pci");
    for (uint32_t i = 0; i < needs->pci_count; i++)
        add_argument("--allow=%s", needs->pci_addresses[i]);
}

static int start(const struct eal_needs *needs, struct error *err)
{
    cpu_set_t allowed;

    list_arguments(needs);
    if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0)
        return error_system(err, "cannot read the processor affinity");

    /* The library never prints: failures come back as errors. */
    rte_openlog_stream(fopen("/dev/null", "we"));
    if (rte_eal_init(arguments.count, arguments.values) < 0)
        return error_set(err, EIO, "cannot start DPDK: %s%s", rte_strerror(rte_errno),
                         needs->hugepage_bytes || needs->pci_count
                             ? ". Are the testbed's hugepages reserved, and its devices bound? "
                               "'weft doctor --testbed FILE' gives the commands"
                             : "");

    /* EAL pins its thread, but ranks outnumber cores. */
    sched_setaffinity(0, sizeof(allowed), &allowed);
    return 0;
}

int eal_enter(const struct eal_needs *needs, struct error *err)
{
    if (state == EAL_BROKEN)
        return error_set(err, EIO, "DPDK failed to start earlier in this process");
    if (state == EAL_STARTED) {
        is_registered = rte_thread_register() == 0;
        return 0;
    }
    int rc = start(needs, err);

    state = rc == 0 ? EAL_STARTED : EAL_BROKEN;
    return rc;
}

void eal_leave(void)
{
    if (is_registered)
        rte_thread_unregister();
    is_registered = false;
}

#include "switchd/frames.h"

#include <rte_eal.h>
#include <rte_errno.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/array.h"

#define POOL_OPS_NAME "weft_growing_stack"
#define POOL_FRAMES_MAX (1U << 22)
#define POOL_GROWTH_BYTES ((size_t)1 << 20)

/* MiB of address space for the vhost library's tables. Only the pages in use take memory. */
#define HEAP_MIB 128U
/* With the buffers of as many NICs as DPDK can open. */
#define NIC_HEAP_MIB 4096U

struct frame_stack {
    void **frames;
    size_t count;
    size_t capacity;
};

/* One DPDK "core" that spans all of ours, so that DPDK pins no thread and starts no worker. */
static char *lcores_flag(void)
{
    const char *lead = "--lcores=0@(";
    char *flag = NULL;
    size_t length;
    cpu_set_t cores;
    FILE *out =
        sched_getaffinity(0, sizeof(cores), &cores) == 0 ? open_memstream(&flag, &length) : NULL;

    if (!out)
        return NULL;
    for (size_t core = 0; core < CPU_SETSIZE; core++) {
        if (CPU_ISSET(core, &cores)) {
            fprintf(out, "%s%zu", lead, core);
            lead = ",";
        }
    }
    fputc(')', out);
    fclose(out);
    return flag;
}

/* NULL if the daemon has none. */
static const char *first_pci_address(const struct testbed *testbed)
{
    for (uint32_t host = 0; testbed && host < testbed->host_count; host++)
        for (uint32_t port = 0; port < testbed->hosts[host].port_count; port++)
            if (testbed->hosts[host].ports[port].daemon.kind == DEVICE_PCI)
                return testbed->hosts[host].ports[port].daemon.name;
    return NULL;
}

int frames_start_dpdk(const char *dir, const struct testbed *testbed, struct error *err)
{
    uint64_t hugepage_bytes = testbed ? testbed->daemon.hugepage_bytes : 0;
    const char *pci_address = first_pci_address(testbed);
    char *lcores = lcores_flag();
    char heap[32];
    char allowed[32];
    const char *argv[] = {"weft-switchd",
                          lcores,
                          hugepage_bytes ? "--in-memory" : "--no-huge",
                          pci_address ? allowed : "--no-pci",
                          heap,
                          "--no-telemetry",
                          "--log-level=*:critical",
                          "--log-level=lib.eal:error",
                          hugepage_bytes ? "--single-file-segments" : "--no-shconf"};

    if (!lcores || setenv("RUNTIME_DIRECTORY", dir, 1) != 0) {
        free(lcores);
        return error_system(err, "cannot start DPDK");
    }
    snprintf(heap, sizeof(heap), "-m%ju",
             (uintmax_t)(hugepage_bytes ? DIV_ROUND_UP(hugepage_bytes, 1U << 20)
                         : testbed      ? NIC_HEAP_MIB
                                        : HEAP_MIB));
    /* With one device named, DPDK takes no other until it is asked to. */
    snprintf(allowed, sizeof(allowed), "--allow=%s", pci_address ?: "");

    int rc = rte_eal_init(ARRAY_SIZE(argv), (char **)argv);

    free(lcores);
    if (rc < 0)
        return error_set(err, EIO, "cannot start DPDK: %s%s", rte_strerror(rte_errno),
                         testbed ? ": 'weft doctor --testbed FILE' checks hugepages and NICs" : "");
    return 0;
}

static int stack_create(struct rte_mempool *pool)
{
    pool->pool_data = ARRAY_NEW(struct frame_stack, 1);
    return pool->pool_data ? 0 : -ENOMEM;
}

static int stack_push(struct rte_mempool *pool, void *const *frames, unsigned count)
{
    struct frame_stack *stack = pool->pool_data;

    /* Only growth can get past the first test. */
    if (stack->capacity < pool->populated_size &&
        !ARRAY_RESERVE(stack->frames, stack->capacity, pool->populated_size))
        return -ENOMEM;
    for (unsigned i = 0; i < count; i++)
        stack->frames[stack->count++] = frames[i];
    return 0;
}

static bool pool_grow(struct rte_mempool *pool)
{
    char *memory =
        mmap(NULL, POOL_GROWTH_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (memory == MAP_FAILED)
        return false;

    int added =
        rte_mempool_populate_iova(pool, memory, RTE_BAD_IOVA, POOL_GROWTH_BYTES, NULL, NULL);
    const struct frame_stack *stack = pool->pool_data;

    if (added <= 0) {
        munmap(memory, POOL_GROWTH_BYTES);
        return false;
    }
    for (size_t i = stack->count - MIN((size_t)added, stack->count); i < stack->count; i++)
        rte_pktmbuf_init(pool, NULL, stack->frames[i], 0);
    return true;
}

static int stack_pop(struct rte_mempool *pool, void **frames, unsigned count)
{
    struct frame_stack *stack = pool->pool_data;

    while (stack->count < count)
        if (!pool_grow(pool))
            return -ENOBUFS;
    for (unsigned i = 0; i < count; i++)
        frames[i] = stack->frames[--stack->count];
    return 0;
}

static unsigned stack_count(const struct rte_mempool *pool)
{
    return (unsigned)((const struct frame_stack *)pool->pool_data)->count;
}

struct rte_mempool *frames_create_pool(void)
{
    static const struct rte_mempool_ops ops = {
        .name = POOL_OPS_NAME,
        .alloc = stack_create,
        .enqueue = stack_push,
        .dequeue = stack_pop,
        .get_count = stack_count,
    };
    struct rte_pktmbuf_pool_private layout = {.mbuf_data_room_size =
                                                  RTE_PKTMBUF_HEADROOM + FRAME_ROOM};
    struct rte_mempool *pool = rte_mempool_create_empty(
        "frames", POOL_FRAMES_MAX, (unsigned)sizeof(struct rte_mbuf) + layout.mbuf_data_room_size,
        0, sizeof(layout), SOCKET_ID_ANY, RTE_MEMPOOL_F_NO_IOVA_CONTIG);

    if (!pool || rte_mempool_register_ops(&ops) < 0 ||
        rte_mempool_set_ops_byname(pool, POOL_OPS_NAME, NULL) < 0)
        return NULL;
    rte_pktmbuf_pool_init(pool, &layout);
    return pool_grow(pool) ? pool : NULL;
}

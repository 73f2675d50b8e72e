#include "base/system/turns.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"

/* The least that Linux allows. */
#define TURN_NS (100 * NS_PER_US)

/* The kernel's struct sched_attr, which glibc has only from 2.41. */
struct scheduling {
    uint32_t size;
    uint32_t policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t runtime_ns;
    uint64_t deadline_ns;
    uint64_t period_ns;
};

void turns_shorten(void)
{
    struct scheduling own = {0};

    if (syscall(SYS_sched_getattr, 0, &own, sizeof(own), 0) != 0 || own.policy != SCHED_OTHER)
        return;
    own.runtime_ns = TURN_NS;
    syscall(SYS_sched_setattr, 0, &own, 0);
}

/* Times are int64_t nanoseconds. State machines are told the time; only their drivers read it. */
#ifndef BASE_CLOCK_H
#define BASE_CLOCK_H

#include <stdint.h>
#include <time.h>

#define NS_PER_US INT64_C(1000)
#define NS_PER_MS INT64_C(1000000)
#undef NS_PER_S /* DPDK has one too, a plain int */
#define NS_PER_S INT64_C(1000000000)
#define TIME_NEVER INT64_MAX

static inline int64_t clock_read(clockid_t clock)
{
    struct timespec time = {0};

    clock_gettime(clock, &time);
    return time.tv_sec * NS_PER_S + time.tv_nsec;
}

/* The wall clock. Every process of one machine reads the same one. */
static inline int64_t clock_now(void)
{
    return clock_read(CLOCK_MONOTONIC);
}

static inline struct timespec clock_timespec(int64_t ns)
{
    return (struct timespec){.tv_sec = ns / NS_PER_S, .tv_nsec = ns % NS_PER_S};
}

#endif

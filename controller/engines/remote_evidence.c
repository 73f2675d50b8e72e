#include "controller/engines/remote_evidence.h"

#include <math.h>

#include "controller/engines/dilation.h"

#define RAISE_MIN 2.0
#define RAISE_MAX 16.0

struct remote_try remote_try_of(const struct measurement *measurement, uint32_t iterations,
                                const struct fabric *fabric, uint64_t chain_crossings)
{
    struct remote_try result = {measurement->dilation};
    double fastest = INFINITY;
    double slowest = 0;
    int64_t lowest_latency_ns = FABRIC_LATENCY_MAX_NS;

    for (uint32_t i = 0; i < iterations; i++) {
        result.mean_ns += measurement->times_ns[i] / iterations;
        fastest = fmin(fastest, measurement->times_ns[i]);
        slowest = fmax(slowest, measurement->times_ns[i]);
    }
    result.spread_ns = iterations > 1 ? slowest - fastest : INFINITY;
    for (uint32_t i = 0; i < fabric->circuit_count; i++) {
        const struct circuit *circuit = &fabric->circuits[i];
        double bits = 8 * (double)measurement->circuits[i].wire_bytes / iterations;

        lowest_latency_ns = MIN(lowest_latency_ns, circuit->latency_ns);
        if (circuit->rate_bps != RATE_UNLIMITED)
            result.accounted_ns = fmax(result.accounted_ns, bits * 1e9 / (double)circuit->rate_bps);
    }
    result.accounted_ns =
        fmax(result.accounted_ns, (double)chain_crossings * (double)lowest_latency_ns);
    return result;
}

double remote_delay_share(const struct remote_try *last, const struct remote_try *earlier)
{
    double delay_ns = fmax(last->mean_ns - last->accounted_ns, 0);

    /* Hosts add the same wall time at any dilation, so their part of fabric time falls as 1 / it.
     */
    if (earlier->dilation > 0) {
        double fall_ns = fabs(earlier->mean_ns - last->mean_ns);
        double left_ns = fall_ns * earlier->dilation / (last->dilation - earlier->dilation);

        delay_ns = fmin(delay_ns, fmax(left_ns, last->spread_ns));
    }
    return delay_ns / fmax(last->mean_ns, 1);
}

double remote_next_dilation(const struct remote_try *last)
{
    /* Enough to bring the hosts' work within half of the circuits' time. */
    double raise = RAISE_MIN * last->mean_ns / fmax(last->accounted_ns, 1);

    return dilation_round_up(last->dilation * CLAMP(raise, RAISE_MIN, RAISE_MAX));
}

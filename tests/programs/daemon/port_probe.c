/* Measures delay and dark time between vhost-user ports from outside, for tests/bench/. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "tests/support/vhost_client.h"

#define SMALL_FRAME 64U
#define PROBE_INTERVAL_US 10
#define DELAY_SAMPLES 1001
/* Longer than the daemon polls on for. */
#define IDLE_BEFORE_SAMPLE_US 2000
#define PATIENCE_S 30

static uint64_t drain(struct vhost_client *client)
{
    uint64_t count = 0;

    for (uint64_t number; vhost_client_receive(client, &number);)
        count++;
    return count;
}

static void await_path(struct vhost_client *from, struct vhost_client *to)
{
    do {
        vhost_client_send(from, 0, SMALL_FRAME);
        usleep(10000);
    } while (!drain(to));
}

/* Microseconds from the last frame at @p old to the first at @p new, once someone re-patches. */
static double measure_gap(struct vhost_client *from, struct vhost_client *old,
                          struct vhost_client *new)
{
    int64_t last_arrival = clock_now();

    puts("ready");
    fflush(stdout);
    for (;;) {
        vhost_client_send(from, 0, SMALL_FRAME);
        usleep(PROBE_INTERVAL_US);
        if (drain(old))
            last_arrival = clock_now();
        if (drain(new))
            return (double)(clock_now() - last_arrival) / (double)NS_PER_US;
    }
}

static int compare_times(const void *a, const void *b)
{
    int64_t lead = *(const int64_t *)a - *(const int64_t *)b;

    return (lead > 0) - (lead < 0);
}

/* The median time of one frame over an idle path, in microseconds. */
static double measure_delay(struct vhost_client *from, struct vhost_client *to)
{
    int64_t samples[DELAY_SAMPLES];

    for (size_t i = 0; i < DELAY_SAMPLES; i++) {
        usleep(IDLE_BEFORE_SAMPLE_US);
        drain(to);

        int64_t start = clock_now();

        vhost_client_send(from, 0, SMALL_FRAME);
        while (!drain(to))
            continue;
        samples[i] = clock_now() - start;
    }
    qsort(samples, DELAY_SAMPLES, sizeof(*samples), compare_times);

    int64_t median = samples[DELAY_SAMPLES / 2];

    return (double)median / (double)NS_PER_US;
}

static struct vhost_client *attach(const char *path)
{
    struct vhost_client *client = vhost_client_attach(path);

    if (!client) {
        fprintf(stderr, "port-probe: cannot attach to %s\n", path);
        exit(EXIT_FAILURE);
    }
    return client;
}

int main(int argc, char **argv)
{
    bool is_gap = argc == 5 && strcmp(argv[3], "gap") == 0;

    if (!is_gap && !(argc == 4 && strcmp(argv[3], "delay") == 0)) {
        fputs("Usage: port-probe FROM TO delay | gap NEW_TO\n", stderr);
        return EXIT_FAILURE;
    }
    alarm(PATIENCE_S);
    prctl(PR_SET_TIMERSLACK, 1UL);

    struct vhost_client *from = attach(argv[1]);
    struct vhost_client *to = attach(argv[2]);

    await_path(from, to);
    if (is_gap)
        printf("%f\n", measure_gap(from, to, attach(argv[4])));
    else
        printf("%f\n", measure_delay(from, to));
    return EXIT_SUCCESS;
}

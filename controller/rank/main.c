/* weft-rank: one rank of `weft bench --engine live`. It does as it is told on standard input. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/array.h"
#include "collectives/library/environment.h"
#include "collectives/verify/schedule_file.h"
#include "controller/engines/share.h"
#include "controller/engines/traffic_pack.h"
#include "controller/rank/orders.h"

struct rank {
    struct environment environment;
    struct runtime *runtime;
    struct workshop workshop;
    struct work work;
    struct share share;
    struct posted_call *calls;
};

static int read_traffic(struct workshop *workshop, struct error *err)
{
    FILE *in = fopen(ATTACHMENT_PATH, "rbe");

    if (in) {
        workshop->traffic = traffic_unpack(in);
        fclose(in);
    }
    return workshop->traffic ? 0 : error_system(err, "cannot read the traffic");
}

static int join(struct rank *rank, const char *attached, struct error *err)
{
    struct workshop *workshop = &rank->workshop;
    struct schedule *schedule = NULL;
    int rc = environment_read(&rank->environment, err);

    workshop->fabric = rank->environment.fabric;
    if (rc == 0 && strcmp(attached, ATTACHED_TRAFFIC) == 0)
        rc = read_traffic(workshop, err);
    if (rc == 0 && strcmp(attached, ATTACHED_SCHEDULE) == 0)
        rc = schedule_file_load(ATTACHMENT_PATH, workshop->fabric, &schedule, err);
    workshop->schedule = schedule;
    if (rc == 0)
        rc = workshop_open(workshop, err);
    return rc < 0 ? rc : runtime_start(&rank->environment.runtime, &rank->runtime, err);
}

static int prepare(struct rank *rank, const struct work_spec *spec, struct error *err)
{
    share_free(&rank->share);
    work_free(&rank->work);
    free(rank->calls);
    rank->calls = NULL;

    int rc = work_prepare(&rank->workshop, spec, &rank->work, err);

    if (rc == 0)
        rc = share_plan(&rank->work, rank->environment.runtime.rank, &rank->share, err);
    if (rc == 0)
        rc = share_allocate(&rank->share, err);
    if (rc < 0)
        return rc;
    rank->calls = ARRAY_NEW(struct posted_call, rank->share.part_count);
    if (!rank->calls)
        return error_no_memory(err);
    for (size_t i = 0; i < rank->share.part_count; i++)
        rank->calls[i].call = rank->share.parts[i].call;
    /* The calls that run are these copies. */
    for (size_t i = 0; i < rank->share.follower_count; i++) {
        struct call **follower = &rank->share.followers[i];

        *follower =
            &rank->calls[CONTAINER_OF(*follower, struct share_part, call) - rank->share.parts].call;
    }
    return 0;
}

static int run(struct rank *rank, int64_t start_at, struct reply *reply)
{
    int rc = 0;

    reply->done_at = start_at;
    runtime_post_at(rank->runtime, rank->calls, rank->share.part_count, start_at);
    /* The last first, so that this thread is seldom woken. */
    for (size_t left = rank->share.part_count; left > 0 && rc == 0; left--) {
        rc = runtime_wait(&rank->calls[left - 1], &reply->error);
        reply->done_at = MAX(reply->done_at, rank->calls[left - 1].done_at);
    }
    return rc;
}

static int obey(struct rank *rank, const struct order *order, struct reply *reply)
{
    switch (order->kind) {
    case ORDER_PREPARE:
        return prepare(rank, &order->spec, &reply->error);
    case ORDER_FILL:
        share_fill(&rank->share, order->salt);
        runtime_set_dilation(rank->runtime, order->dilation);
        return 0;
    case ORDER_RUN:
        runtime_take_usage(rank->runtime);
        return run(rank, order->start_at, reply);
    case ORDER_REPORT: {
        struct runtime_usage usage = runtime_take_usage(rank->runtime);

        reply->counters = usage.counters;
        reply->usage = usage.thread;
        return 0;
    }
    default:
        memset(reply->delivered, 0, sizeof(reply->delivered));
        reply->wrong = share_count_wrong(&rank->share, order->salt, reply->delivered);
        return 0;
    }
}

int main(int argc, char **argv)
{
    static struct rank rank;
    struct reply reply = {0};
    struct order order;

    if (argc == 2 && strcmp(argv[1], "--version") == 0) {
        puts(RANK_PROGRAM " " WEFT_VERSION);
        return EXIT_DONE;
    }
    if (argc != 2 || argv[1][0] == '-') {
        fputs(RANK_PROGRAM " is started by 'weft bench'. To run a rank yourself, see weft-perf.\n",
              stderr);
        return EXIT_BAD_INPUT;
    }
    /* A parent that died before this leaves the socket closed, which the next line notices. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (recv(STDIN_FILENO, &order, sizeof(order), MSG_DONTWAIT | MSG_PEEK) == 0)
        return EXIT_RUN_FAILED;

    /* The engine ends the process, so there is nothing to put away. */
    reply.status = join(&rank, argv[1], &reply.error);
    while (send(STDIN_FILENO, &reply, sizeof(reply), MSG_NOSIGNAL) == sizeof(reply) &&
           recv(STDIN_FILENO, &order, sizeof(order), 0) == sizeof(order) && reply.status == 0)
        reply.status = obey(&rank, &order, &reply);
    _exit(EXIT_RUN_FAILED);
}

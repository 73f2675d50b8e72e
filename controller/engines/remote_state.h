/* Private to the remote engine: remote.c (hosts, patching, dilation) and remote_attempt.c. */
#ifndef CONTROLLER_ENGINES_REMOTE_STATE_H
#define CONTROLLER_ENGINES_REMOTE_STATE_H

#include "controller/engines/remote_hosts.h"

struct remote {
    const struct engine_options *options;
    const struct fabric *fabric;
    uint64_t buffer_bytes; /* that a guest has room for */
    struct private_daemon daemon;
    bool has_daemon;
    uint32_t jobs;
    uint64_t salt;
};

/* One launch of the ranks. */
struct attempt {
    struct remote *remote;
    const struct work *work;
    struct measurement *measurement;
};

/* Fills in what the ranks and the daemon count. Of an earlier run, only wrong elements are kept. */
int attempt_run(struct attempt *attempt, double dilation, struct error *err);

#endif

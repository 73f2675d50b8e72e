/* Runs one command as several ranks, side by side, and leaves no process behind. */
#ifndef CONTROLLER_DAEMON_SUPERVISOR_H
#define CONTROLLER_DAEMON_SUPERVISOR_H

#include "fabric/fabric.h"

struct rank_set {
    const struct fabric *job; /* names each rank's host in messages */
    uint32_t first;
    uint32_t count;
    char **command;
};

/*
 * Each rank gets this process's environment, with its own number, and its output; the first gets
 * its input too. Signals are passed on. When one rank fails it is named and the rest are ended.
 * Returns that rank's exit status as a shell gives it, or 0. Call it with no other thread running.
 */
int supervise_ranks(const struct rank_set *ranks, struct error *err);

#endif

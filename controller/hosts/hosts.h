/*
 * Namespaces and guests on a daemon's ports. They last as long as that daemon and no longer,
 * however it ends, so those of a private daemon go when its owner does.
 */
#ifndef CONTROLLER_HOSTS_HOSTS_H
#define CONTROLLER_HOSTS_HOSTS_H

#include "controller/daemon/launch.h"

enum hosts_form {
    HOSTS_SOCKETS,
    HOSTS_NETNS,
    HOSTS_VM,
};

/* Zeroed but for the form, these are the defaults. The rest is for guests. */
struct hosts_options {
    enum hosts_form form;
    uint64_t memory_bytes;
    uint32_t cpus;
    const char *share; /* a folder that guests may write; they can read all others */
};

/*
 * Call it before starting the daemon, whose options it completes. It refuses a form that this
 * machine or user cannot have, with the remedy.
 */
int hosts_prepare(const struct hosts_options *options, struct daemon_options *daemon,
                  struct error *err);

/* Brings up every host of the daemon in @p dir, and returns once all have their routes. */
int hosts_start(const char *dir, const struct hosts_options *options, struct error *err);

/* After a commit: adds hosts and ports, and sets the routes. It does nothing for sockets. */
int hosts_update(const char *dir, struct error *err);

/*
 * For a forked child, in place of execvp(): becomes @p command on a host. Its standard streams,
 * environment, folder, signals and exit status work as if it ran here, and it ends if this process
 * is killed. In a guest the streams are pipes, and no other descriptor is passed. Returns only on
 * failure.
 */
int host_exec(const char *dir, uint32_t host, char *const *command, struct error *err);

#endif

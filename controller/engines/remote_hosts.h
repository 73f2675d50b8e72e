/* Where ranks run when they are out of reach: in namespaces, in guests, or on a testbed. */
#ifndef CONTROLLER_ENGINES_REMOTE_HOSTS_H
#define CONTROLLER_ENGINES_REMOTE_HOSTS_H

#include "controller/engines/dilation.h"
#include "controller/engines/engine.h"
#include "controller/hosts/hosts.h"

/* The hosts to bring up. A testbed has its own. */
enum hosts_form remote_hosts_form(const struct engine_options *options);

/* Rough, and enough for a first dilation. */
struct machine_costs remote_hosts_costs(const struct engine_options *options);

/* Refuses a fabric that these hosts and their daemon cannot have, whatever runs on it. */
int remote_hosts_admit(const struct engine_options *options, const struct fabric *fabric,
                       struct error *err);

/* The same, and one that the transport cannot use. It suits the plain live engine too. */
int remote_admit(const struct engine_options *options, const struct fabric *fabric,
                 struct error *err);

/*
 * Starts a daemon with its hosts, each with room for @p buffer_bytes. After a failure there is
 * nothing to stop.
 */
int remote_hosts_start(struct private_daemon *daemon, const struct engine_options *options,
                       const struct fabric *fabric, double dilation, uint64_t buffer_bytes,
                       struct error *err);

#endif

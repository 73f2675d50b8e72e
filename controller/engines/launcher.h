/* Starts a briefed rank for each host with one command, and passes back what they find. */
#ifndef CONTROLLER_ENGINES_LAUNCHER_H
#define CONTROLLER_ENGINES_LAUNCHER_H

#include "controller/engines/briefing.h"
#include "fabric/testbed.h"

enum launcher {
    LAUNCHER_NONE, /* ranks start on this machine */
    LAUNCHER_MPIRUN,
    LAUNCHER_SRUN,
};

parse_fn parse_launcher; /* enum launcher */

struct rank_launch {
    enum launcher launcher;
    const struct testbed *testbed; /* NULL for none */
    const struct fabric *fabric;
    /* Gets every reading but a failure. Its rank is one of the fabric's. */
    void (*found)(void *context, const struct reading *reading);
    void *context;
};

/* Refuses a testbed with a machine that nothing would start a rank on. */
int launch_admit(const struct rank_launch *launch, struct error *err);

/* Returns when all ranks have ended: 0 only if each has said all that it had to. */
int launch_run(const struct rank_launch *launch, const struct briefing *briefing,
               struct error *err);

#endif

/* Lets --refine judge wirings just as `weft bench --engine model --traffic` will. */
#ifndef CONTROLLER_ENGINES_REPLAY_TIME_H
#define CONTROLLER_ENGINES_REPLAY_TIME_H

#include "topologies/options.h"

traffic_timer_fn replay_time;

/* Every command starts from these, so that all make the same fabric of one spec. */
#define COMMAND_FABRIC_OPTIONS                                  \
    ((struct fabric_options){.settings = FABRIC_SETTINGS_UNSET, \
                             .time_traffic = replay_time,       \
                             .seed = RANDOM_DEFAULT_SEED})

#endif

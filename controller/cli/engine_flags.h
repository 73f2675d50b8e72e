/* The flags that choose an engine, for the commands that run one. */
#ifndef CONTROLLER_CLI_ENGINE_FLAGS_H
#define CONTROLLER_CLI_ENGINE_FLAGS_H

#include "controller/engines/engine.h"

parse_fn parse_engine;   /* const struct engine_ops * */
parse_fn parse_dilation; /* double, or DILATION_AUTO */

/* A flag that the engine would ignore is refused. */
int check_engine_flags(const struct engine *engine, const struct host_costs *costs,
                       struct error *err);

#endif

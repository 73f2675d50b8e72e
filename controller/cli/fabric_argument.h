/* For the commands that take one FABRIC or none. */
#ifndef CONTROLLER_CLI_FABRIC_ARGUMENT_H
#define CONTROLLER_CLI_FABRIC_ARGUMENT_H

#include "topologies/load.h"

/* @p arguments are what flags_parse() left, up to a NULL. With none, @p fabric is NULL. */
static inline int fabric_argument_load(char *const *arguments, const struct fabric_options *options,
                                       struct fabric **fabric, struct error *err)
{
    *fabric = NULL;
    if (arguments[0] && arguments[1])
        return error_input(err, "'%s' is one FABRIC too many", arguments[1]);
    return arguments[0] ? fabric_load(arguments[0], options, fabric, err) : 0;
}

#endif

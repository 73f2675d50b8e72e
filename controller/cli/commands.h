/* The subcommands of `weft`. Each gets its own name as argv[0], and returns 0 or a negative errno.
 */
#ifndef CONTROLLER_CLI_COMMANDS_H
#define CONTROLLER_CLI_COMMANDS_H

#include "base/error.h"

/* A positive result is the exit status to pass on, with nothing more to say. */
typedef int command_fn(int argc, char **argv, struct error *err);

command_fn command_topo __attribute__((weak));
command_fn command_bench __attribute__((weak));
command_fn command_schedule __attribute__((weak));
command_fn command_plan __attribute__((weak));
command_fn command_run __attribute__((weak));
command_fn command_tune __attribute__((weak));
command_fn command_store __attribute__((weak));
command_fn command_up __attribute__((weak));
command_fn command_down __attribute__((weak));
command_fn command_exec __attribute__((weak));
command_fn command_ctl __attribute__((weak));
command_fn command_doctor __attribute__((weak));

#endif

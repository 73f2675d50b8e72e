/* What `weft run` will cost this machine. */
#ifndef CONTROLLER_CLI_RUN_FORECAST_H
#define CONTROLLER_CLI_RUN_FORECAST_H

#include "controller/scheduler/runner.h"

/*
 * Of one policy, once run_prepare() has sized the jobs. It takes their times and their traffic to
 * be those on the reference fabric. 0 on the model engine, which has only its pace to go by.
 */
double run_forecast_s(const struct run *run);

#endif

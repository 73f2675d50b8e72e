/* What a rank's environment variables say. docs/library.md lists them. */
#ifndef COLLECTIVES_LIBRARY_ENVIRONMENT_H
#define COLLECTIVES_LIBRARY_ENVIRONMENT_H

#include "collectives/runtime/runtime.h"

struct environment {
    struct fabric *fabric; /* the caller frees it, even after a failure */
    struct runtime_config runtime;
    enum algo algo;
};

int environment_read(struct environment *environment, struct error *err);

#endif

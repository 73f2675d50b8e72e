/* What one weft-rank holds. It lasts as long as the process, so nothing is put away. */
#ifndef CONTROLLER_RANKS_PROGRAM_RANK_H
#define CONTROLLER_RANKS_PROGRAM_RANK_H

#include "base/system/command.h"
#include "collectives/library/environment.h"
#include "controller/ranks/protocol.h"
#include "controller/ranks/rank_work.h"

struct rank {
    struct environment environment;
    struct runtime *runtime;
    struct work_context context;
    struct work work;
    struct rank_work rank_work;
    struct posted_call *calls;
    struct call **followers; /* of those */
    struct request filled;   /* the last REQUEST_FILL */
    int64_t started_at;

    struct reply reply;
    FILE *bytes; /* that follow the reply */
};

/* Each of these answers the request of its name. These five are in replay.c. */
int rank_join(struct rank *rank, struct error *err);
int rank_prepare(struct rank *rank, const struct collective_spec *spec, struct error *err);
void rank_fill(struct rank *rank, const struct request *request);
int rank_run(struct rank *rank, int64_t start_at, struct error *err);
int rank_check(struct rank *rank, struct error *err);

/* In command.c. */
int rank_command(struct rank *rank, const struct command *request, struct error *err);
/* For the thread that sends heartbeats. */
struct command_state command_state_read(void);

#endif

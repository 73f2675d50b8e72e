/*
 * What the controller and a weft-rank say to each other, wherever the rank runs. The rank connects
 * back (connection.h), and then answers each request in turn. Both ends are one build, so this is
 * no stored format.
 */
#ifndef CONTROLLER_RANKS_PROTOCOL_H
#define CONTROLLER_RANKS_PROTOCOL_H

#include "collectives/library/report.h"
#include "controller/ranks/work.h"

#define RANK_PROGRAM "weft-rank"
/* Its last argument. Raise the second part with any change to this file. */
#define RANK_PROTOCOL WEFT_VERSION "/4"
/* Its first: where it is started, and once more on its host, with its rank and the connection. */
#define RANK_CONNECT "connect"
#define RANK_PLACED "placed"

/* Variables that name the files of its work. */
#define WORK_VARIABLE "WEFT_RANK_WORK"
#define SCHEDULE_VARIABLE "WEFT_RANK_SCHEDULE"
/* If it is set, a command's standard output is shown only if it fails. */
#define QUIET_VARIABLE "WEFT_RANK_QUIET"

enum request_kind {
    /* The bytes of these are packed words. */
    REQUEST_ENTER,     /* the folder of the daemon that has `host`, or ""; then any `via` words */
    REQUEST_VARIABLES, /* as a process_spec has them; no reply */
    REQUEST_FILE,      /* a variable, and then the bytes of the file that it names; no reply */
    REQUEST_COMMAND,   /* a folder, the text that marks lines to send back or "", and a command */

    REQUEST_JOIN,    /* the other ranks */
    REQUEST_PREPARE, /* the work in `spec` */
    /* An iteration is these four. Filling and checking take cores too, so they stand apart. */
    REQUEST_FILL,   /* inputs for `salt`, and run at `dilation` from now on */
    REQUEST_RUN,    /* at `start_at` on the wall clock; 0: from a barrier; -N: in N ns */
    REQUEST_SAMPLE, /* what its thread has done since then */
    REQUEST_CHECK,  /* the results */
};

struct request {
    enum request_kind kind;
    size_t length; /* of the bytes that follow */
    uint32_t host;
    struct collective_spec spec;
    uint64_t salt;
    double dilation;
    int64_t start_at;
};

/* It comes before each reply, and alone as a heartbeat. A login may print things before it. */
#define REPLY_MARK "\1weft-rk"
#define HEARTBEAT_NS NS_PER_S

/* What a heartbeat tells of a command. */
struct command_state {
    int64_t timed_ns; /* wall time that counts so far; -1 until it has started the library */
    bool is_idle;     /* since the last: it has the library, and neither computes nor moves data */
};

struct reply_header {
    char mark[sizeof(REPLY_MARK) - 1];
    size_t length; /* of the reply and its bytes; 0 for a heartbeat */
    struct command_state command;
};

/*
 * It keeps what earlier requests found. After a command its bytes are the marked lines, and then
 * any recording. After a check they are a uint64_t for each sender, of bytes that came right, and
 * then its call records.
 */
struct reply {
    int status; /* 0 or a negative errno */
    struct error error;
    int64_t elapsed_ns; /* of the run or the command, on its own wall clock */
    struct runtime_usage usage;
    struct program_times program;
    uint64_t wrong;
};

#endif

/* The inside of struct flows: flows.c builds it, and flow_run.c or train_run.c runs it. */
#ifndef FABRIC_FLOW_FLOW_GRAPH_H
#define FABRIC_FLOW_FLOW_GRAPH_H

#include "base/map.h"
#include "fabric/flow/fair_share.h"
#include "fabric/flow/flow_path.h"
#include "fabric/flow/flows.h"

#define NO_CHANNEL UINT32_MAX
#define NO_EDGE UINT32_MAX
/* Times that only rounding sets apart are taken as one. */
#define SAME_INSTANT (1 + 1e-12)

/* The path of one key. It is the flow of the same number in struct fair_share. */
struct flow_channel {
    struct route_key key;
    uint32_t number;
    uint32_t crossings;
    double latency_ns;
    double ns_per_byte; /* summed over its circuits */
    double slowest_ns_per_byte;
    double ack_ns;
    uint64_t frames;
    uint64_t wire_bytes;

    /* Its transfers that have started. The first is being sent. */
    uint32_t first_task;
    uint32_t last_task;
    double bytes_left; /* of that one, at `since` */
    double since;
    double rate; /* wire bytes per ns */
    bool changed;
};

struct flow_task {
    double amount;        /* wire bytes, or a delay's time */
    double start_ns;      /* so far as is known */
    double sent_ns;       /* likewise */
    double trip_ns;       /* of its first frame */
    double frame_ns;      /* the slowest stage of that trip */
    double first_ns;      /* when its first frame is taken, so far as is known */
    uint32_t first_waits; /* for its own start, and for a task that is taken first */
    float payload_share;  /* of its wire bytes, if they take the reduce rate; else 0 */
    uint32_t channel;     /* NO_CHANNEL for a delay */
    uint32_t crossings;   /* its own */
    uint32_t chain;       /* the most crossings before it */
    uint32_t start_waits; /* that are not over */
    uint32_t end_waits;   /* for its own bytes, and for a task that feeds it or is taken first */
    uint32_t first_edge;
    uint32_t next; /* in its channel, and then among the tasks that are finishing */
};

struct flow_edge {
    uint32_t waiter;
    uint32_t next;
    enum flow_wait wait;
};

/* A rank that holds some of its steps back. */
struct flow_rank {
    size_t next_step; /* to open */
    size_t end_step;
    uint32_t closed;
};

/* What a port of an optical switch carried, with what it relayed. */
struct optical_load {
    double frames;
    double wire_bytes;
};

struct flows {
    struct routes *routes;
    const struct fabric *fabric;
    struct host_costs costs;
    const struct fault_list *faults; /* NULL for none */
    int failure;
    bool follows_trains;
    bool may_stall;
    bool has_taken_after;

    struct flow_task *tasks;
    uint32_t task_count;
    size_t task_capacity;
    struct flow_edge *edges;
    uint32_t edge_count;
    size_t edge_capacity;
    struct flow_channel **channels;
    size_t channel_capacity;
    struct map channel_of_key;
    struct flow_step *steps;
    size_t step_capacity;
    struct flow_rank *ranks;
    uint32_t rank_count;
    size_t rank_capacity;

    /* The circuits, and then each host's reduce rate. With one, that is a channel's last use. */
    struct fair_share share;

    struct optical_load *optical_loads; /* by circuit, after a run on a changing fabric */
    struct light_log *light;
    double limit_ns;
};

/* When a task's last byte arrives, once its sent_ns is final. */
static inline double flow_task_finish(const struct flow_task *task)
{
    return task->sent_ns + (task->trip_ns - task->frame_ns);
}

static inline void flow_task_set_finish(struct flow_task *task, double when)
{
    task->sent_ns = when - (task->trip_ns - task->frame_ns);
}

/* How many hashed paths a channel's frames take in turn. */
static inline uint32_t flows_paths(const struct flows *flows)
{
    return flow_path_count(flows->fabric);
}

/* How many of a channel's uses are of circuits. */
static inline uint32_t flows_circuit_uses(const struct flows *flows,
                                          const struct flow_channel *channel)
{
    return flows->share.flows[channel->number].use_count - (flows->costs.reduce_rate_bps != 0);
}

/* Of a full frame, on the wire. */
double flows_frame_bytes(const struct flows *flows);

/* Counts a finished task's crossings for those that wait for its data. */
void flows_pass_chain(struct flows *flows, const struct flow_task *task,
                      struct flow_totals *totals);

/* Gives each channel its ways and each circuit its rate in @p state. All are then inactive. */
bool flows_reroute(struct flows *flows, const struct fault_state *state);

/* Whether transfers that cannot stall, with this many crossings in all, are sure to take rates. */
bool flows_rates_suffice(double crossings, double busiest_ns, double trip_ns);

/* How many frames a train should have, or 0 if rates are the better choice. */
double flows_train_frames(const struct flows *flows);

/* The clocks. They return how many tasks finished, or -ENOMEM. */
int64_t flows_run_rates(struct flows *flows, struct flow_totals *totals);
int64_t flows_run_slots(struct flows *flows, struct flow_totals *totals);
int64_t flows_run_trains(struct flows *flows, double train_frames, struct flow_totals *totals);

#endif

/*
 * The flow model's clock for rates. There are two events: a task starts, and a channel has sent a
 * transfer's bytes. A transfer that is fed by another starts when that one's first frame arrives.
 * It then sends at its fair rate, but cannot end until a frame's trip after the other has.
 */
#include <math.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/gauge.h"
#include "fabric/flow/flow_graph.h"
#include "fabric/flow/real_timers.h"

/*
 * An update of rates that visits many uses puts off the next, by a share of a typical transfer's
 * time that grows with the work. Until then a new flow waits, and freed capacity lies idle.
 */
#define UNBATCHED_USES_MAX 256
#define BATCH_SHARE_PER_ROOT_OF_USES 1e-4
#define BATCH_SHARE_MAX 0.1

struct flow_run {
    struct flows *flows;
    struct timers starts; /* by task */
    struct timers drains; /* by channel */
    uint32_t *changed;    /* channels that began or ended a transfer since the last update */
    uint32_t changed_count;
    double now;
    double next_update;
    uint32_t finished;
    struct flow_totals totals;
    struct fault_state faults;
    bool is_out_of_memory;
};

static void release_start(struct flow_run *run, uint32_t number, double when)
{
    struct flow_task *task = &run->flows->tasks[number];

    task->start_ns = fmax(task->start_ns, when);
    if (--task->start_waits == 0)
        real_timers_set(&run->starts, number, task->start_ns);
}

/* Tells a task's waiters when it ends. Those that end with it are pushed on @p finishing. */
static void finish(struct flow_run *run, const struct flow_task *task, uint32_t *finishing)
{
    struct flows *flows = run->flows;
    double arrival = flow_task_finish(task);
    double ack_ns = task->channel == NO_CHANNEL ? 0 : flows->channels[task->channel]->ack_ns;

    run->finished++;
    run->totals.time_ns = fmax(run->totals.time_ns, arrival + ack_ns);
    flows_pass_chain(flows, task, &run->totals);
    for (uint32_t at = task->first_edge; at != NO_EDGE; at = flows->edges[at].next) {
        struct flow_edge edge = flows->edges[at];
        struct flow_task *waiter = &flows->tasks[edge.waiter];

        if (edge.wait == FLOW_AFTER || edge.wait == FLOW_BEHIND) {
            release_start(run, edge.waiter, edge.wait == FLOW_BEHIND ? task->sent_ns : arrival);
            continue;
        }
        if (edge.wait == FLOW_FED_BY)
            waiter->sent_ns = fmax(waiter->sent_ns, arrival + waiter->frame_ns);
        else if (arrival > flow_task_finish(waiter))
            flow_task_set_finish(waiter, arrival);
        if (--waiter->end_waits == 0) {
            waiter->next = *finishing;
            *finishing = edge.waiter;
        }
    }
}

/* A task has done its own part at @p when. */
static void end_own_part(struct flow_run *run, uint32_t number, double when)
{
    struct flow_task *task = &run->flows->tasks[number];

    task->sent_ns = fmax(task->sent_ns, when);
    if (--task->end_waits > 0)
        return;
    task->next = NO_TASK;
    while (number != NO_TASK) {
        task = &run->flows->tasks[number];
        number = task->next;
        finish(run, task, &number);
    }
}

/* A first frame that is taken lets the next transfer's be taken, if that is already on its way. */
static void feed_waiters(struct flow_run *run, struct flow_task *task, double first_arrival)
{
    const struct flow_edge *edges = run->flows->edges;

    while (task) {
        uint32_t at = task->first_edge;

        first_arrival = task->first_ns = fmax(task->first_ns, first_arrival);
        if (--task->first_waits > 0)
            return;
        for (task = NULL; at != NO_EDGE; at = edges[at].next) {
            if (edges[at].wait == FLOW_FED_BY)
                release_start(run, edges[at].waiter, first_arrival);
            else if (edges[at].wait == FLOW_TAKEN_AFTER)
                task = &run->flows->tasks[edges[at].waiter];
        }
    }
}

static void set_drain(struct flow_run *run, const struct flow_channel *channel)
{
    if (channel->first_task != NO_TASK && channel->rate > 0)
        real_timers_set(&run->drains, channel->number,
                        channel->since + channel->bytes_left / channel->rate);
    else
        timers_set(&run->drains, channel->number, TIME_NEVER);
}

/* Moves a channel on to its first transfer, if any. It keeps its rate until the next update. */
static void begin_sending(struct flow_run *run, struct flow_channel *channel)
{
    if (channel->first_task != NO_TASK) {
        struct flow_task *task = &run->flows->tasks[channel->first_task];

        channel->bytes_left = task->amount;
        channel->since = run->now;
        feed_waiters(run, task, run->now + task->trip_ns);
    }
    if (!channel->changed)
        run->changed[run->changed_count++] = channel->number;
    channel->changed = true;
    set_drain(run, channel);
}

/* Whether the channel's share of the reduce rate is not the one that its transfer needs. */
static bool set_reduce_weight(struct flows *flows, const struct flow_channel *channel)
{
    const struct share_flow *flow = &flows->share.flows[channel->number];
    struct share_use *use = &flows->share.uses[flow->first_use + flow->use_count - 1];

    if (!flows->costs.reduce_rate_bps || channel->first_task == NO_TASK ||
        use->weight == flows->tasks[channel->first_task].payload_share)
        return false;
    use->weight = flows->tasks[channel->first_task].payload_share;
    return true;
}

static void start_task(struct flow_run *run, uint32_t number)
{
    struct flow_task *task = &run->flows->tasks[number];

    timers_set(&run->starts, number, TIME_NEVER);
    if (task->channel == NO_CHANNEL) {
        end_own_part(run, number, run->now + task->amount);
        return;
    }

    struct flow_channel *channel = run->flows->channels[task->channel];
    bool idle = channel->first_task == NO_TASK;

    task->next = NO_TASK;
    *(idle ? &channel->first_task : &run->flows->tasks[channel->last_task].next) = number;
    channel->last_task = number;
    if (idle)
        begin_sending(run, channel);
}

static void drain_channel(struct flow_run *run, struct flow_channel *channel)
{
    uint32_t number = channel->first_task;

    channel->first_task = run->flows->tasks[number].next;
    begin_sending(run, channel);
    end_own_part(run, number, run->now);
}

/* A channel that went from one transfer straight to the next changes nothing. */
static void report_changes(struct flow_run *run)
{
    struct flows *flows = run->flows;

    for (; run->changed_count > 0; run->changed_count--) {
        struct flow_channel *channel = flows->channels[run->changed[run->changed_count - 1]];
        bool active = channel->first_task != NO_TASK;

        channel->changed = false;
        if (set_reduce_weight(flows, channel) ||
            active != flows->share.flows[channel->number].active)
            fair_share_set_active(&flows->share, channel->number, active);
        if (!active)
            channel->rate = 0;
    }
}

static void update_rates(struct flow_run *run)
{
    struct flows *flows = run->flows;
    double transfers_per_ns = 0;

    report_changes(run);

    size_t visited = fair_share_update(&flows->share);

    for (uint32_t i = 0; i < flows->share.updated_count; i++) {
        struct flow_channel *channel = flows->channels[flows->share.updated[i]];
        double rate = flows->share.flows[channel->number].rate;

        transfers_per_ns += rate / flows->tasks[channel->first_task].amount;
        if (rate == channel->rate)
            continue;
        channel->bytes_left =
            fmax(channel->bytes_left - channel->rate * (run->now - channel->since), 0);
        channel->since = run->now;
        channel->rate = rate;
        set_drain(run, channel);
    }
    if (visited <= UNBATCHED_USES_MAX)
        return;

    double share = fmin(sqrt((double)visited) * BATCH_SHARE_PER_ROOT_OF_USES, BATCH_SHARE_MAX);

    run->next_update = run->now + share * flows->share.updated_count / transfers_per_ns;
}

static void apply_faults(struct flow_run *run)
{
    struct flows *flows = run->flows;

    run->now = run->next_update = fmax(run->now, (double)run->faults.next_ns);
    fault_state_advance(&run->faults);
    run->is_out_of_memory = !flows_reroute(flows, &run->faults);
    for (uint32_t i = 0; i < flows->share.flow_count; i++) {
        if (!flows->channels[i]->changed)
            run->changed[run->changed_count++] = i;
        flows->channels[i]->changed = true;
    }
}

/* False when nothing is left to happen. */
static bool take_event(struct flow_run *run)
{
    uint32_t task;
    uint32_t channel;
    double start;
    double drain;
    double update = run->changed_count ? fmax(run->now, run->next_update) : INFINITY;

    if (!real_timers_first(&run->starts, &task, &start))
        start = INFINITY;
    if (!real_timers_first(&run->drains, &channel, &drain))
        drain = INFINITY;

    double event = fmin(start, drain);
    bool updates = update * SAME_INSTANT < event;

    if (!updates && isinf(event))
        return false;
    if (run->faults.next_ns != TIME_NEVER &&
        (double)run->faults.next_ns <= (updates ? update : event)) {
        apply_faults(run);
        return !run->is_out_of_memory;
    }
    run->now = fmax(run->now, updates ? update : event);
    if (updates)
        update_rates(run);
    else if (drain <= start)
        drain_channel(run, run->flows->channels[channel]);
    else
        start_task(run, task);
    return true;
}

int64_t flows_run_rates(struct flows *flows, struct flow_totals *totals)
{
    struct flow_run run = {.flows = flows,
                           .changed = ARRAY_NEW(uint32_t, flows->share.flow_count),
                           .faults.next_ns = TIME_NEVER};
    bool ready = run.changed &&
                 (!flows->faults || fault_state_init(&run.faults, flows->faults, flows->fabric)) &&
                 fair_share_seal(&flows->share) && timers_init(&run.starts, flows->task_count) &&
                 timers_init(&run.drains, flows->share.flow_count);

    for (uint32_t number = 0; ready && number < flows->task_count; number++)
        if (flows->tasks[number].start_waits == 0)
            real_timers_set(&run.starts, number, 0);
    gauge_begin();
    for (uint64_t turn = 1; ready && take_event(&run); turn++)
        if (turn % GAUGE_TURNS == 0)
            gauge_set((double)run.finished, flows->task_count);
    gauge_end();
    timers_free(&run.starts);
    timers_free(&run.drains);
    free(run.changed);
    fault_state_free(&run.faults);
    *totals = run.totals;
    return ready && !run.is_out_of_memory ? (int64_t)run.finished : -ENOMEM;
}

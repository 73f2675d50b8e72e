/*
 * The flow model's clock for a changing fabric. Rates would not last there, and relays keep bytes
 * from one slot to another. So it sends trains of frames through the optical switch that sim and
 * the daemon use. A transfer that is fed by another has the same share ready as that has had taken.
 */
#include <math.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/gauge.h"
#include "fabric/flow/flow_graph.h"
#include "fabric/optics/optical_switch.h"
#include "fabric/packet/path_window.h"
#include "fabric/routing/path_search.h"

/* Trains are as long as makes about so many, and a transfer has so many, if they are few. */
#define TRAINS_IN_ALL 65536
#define TRAINS_PER_PORT 512
#define TRAINS_PER_TRANSFER 8
/* A window has at least this many for each port, or their length alone would leave ports idle. */
#define TRAINS_PER_WINDOW 4

/* In frames. A delay has one. */
struct progress {
    uint64_t frames;
    uint64_t sent;
    uint64_t arrived;
    uint64_t taken;
    uint32_t feeder;
    uint32_t taken_after;
    uint32_t next_stale;
    bool is_stale;
    bool awaits_window;
};

/* Frames of a task that reach a node, or with NO_NODE are ready to be taken. */
struct train_event {
    double at;
    uint32_t task;
    uint32_t node;
    uint32_t frames;
};

struct slot_run {
    struct flows *flows;
    struct optical_switch *optical;
    struct progress *progress;
    uint64_t *in_flight; /* by channel, as is the window */
    uint32_t *windows;
    double *free_at;              /* by resource, for those that the optical switch does not time */
    struct train_event *arrivals; /* a heap */
    size_t arrival_count;
    size_t arrival_capacity;
    uint32_t first_stale; /* tasks that may be able to go on */
    uint32_t last_stale;
    uint32_t turn;
    uint32_t least_trains; /* of a transfer */
    double now;
    struct fault_state faults;
    bool has_inner_fault;
    bool has_failed;
    uint32_t finished;
    struct flow_totals totals;
};

static void expect(struct slot_run *run, struct train_event arrival)
{
    size_t at = run->arrival_count;

    if (!ARRAY_RESERVE(run->arrivals, run->arrival_capacity, at + 1)) {
        run->has_failed = true;
        return;
    }
    for (run->arrival_count++; at && run->arrivals[(at - 1) / 2].at > arrival.at; at = (at - 1) / 2)
        run->arrivals[at] = run->arrivals[(at - 1) / 2];
    run->arrivals[at] = arrival;
}

static struct train_event take_earliest(struct slot_run *run)
{
    struct train_event *heap = run->arrivals;
    struct train_event first = heap[0];
    struct train_event last = heap[--run->arrival_count];
    size_t at = 0;

    for (size_t child = 1; child < run->arrival_count; at = child, child = 2 * at + 1) {
        child += child + 1 < run->arrival_count && heap[child + 1].at < heap[child].at;
        if (heap[child].at >= last.at)
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return first;
}

static void mark_stale(struct slot_run *run, uint32_t task)
{
    if (run->progress[task].is_stale)
        return;
    run->progress[task].is_stale = true;
    run->progress[task].next_stale = NO_TASK;
    *(run->first_stale == NO_TASK ? &run->first_stale
                                  : &run->progress[run->last_stale].next_stale) = task;
    run->last_stale = task;
}

static uint32_t turn_of(const struct slot_run *run, uint32_t task)
{
    return (uint32_t)CLAMP(run->progress[task].frames / run->least_trains, 1, run->turn);
}

static double frame_bytes_of(const struct slot_run *run, uint32_t task)
{
    return run->flows->tasks[task].amount / (double)run->progress[task].frames;
}

static void on_crossed(void *context, const struct optical_crossing *crossing)
{
    struct slot_run *run = context;
    struct flows *flows = run->flows;
    const struct fabric *fabric = flows->fabric;
    const struct optical_train *train = &crossing->train;
    uint32_t task = (uint32_t)((struct progress *)train->owner - run->progress);
    const uint32_t circuits[] = {
        fabric->incoming[fabric->first_in[fabric->hosts] + crossing->from_port],
        fabric->first_out[fabric->hosts] + crossing->to_port};

    for (size_t i = 0; i < ARRAY_SIZE(circuits); i++) {
        flows->optical_loads[circuits[i]].frames += train->frames;
        flows->optical_loads[circuits[i]].wire_bytes += train->frames * frame_bytes_of(run, task);
    }
    if (crossing->is_last)
        expect(run, (struct train_event){(double)crossing->due, task, train->label, train->frames});
}

/* Takes a resource's time for frames, first come first served. Returns when the first is done. */
static double occupy(struct slot_run *run, uint32_t resource, double frame_bytes, uint32_t frames)
{
    double start = fmax(run->free_at[resource], run->now);
    double frame_ns = frame_bytes / run->flows->share.resources[resource].capacity;

    run->free_at[resource] = start + frames * frame_ns;
    return start + frame_ns;
}

static void send_optically(struct slot_run *run, struct train_event train, uint32_t far_node)
{
    const struct fabric *fabric = run->flows->fabric;
    double frame_bytes = frame_bytes_of(run, train.task);
    const struct optical_train optical = {
        .owner = &run->progress[train.task],
        .label = far_node,
        .source = (uint16_t)fabric_host_of(fabric, train.node),
        .destination = (uint16_t)fabric_host_of(fabric, far_node),
        .frames = train.frames,
        .turn = turn_of(run, train.task),
        .frame_bytes = (uint32_t)ceil(frame_bytes),
        .payload_bytes = frame_bytes - WIRE_HEADER_BYTES - ETHERNET_OVERHEAD_BYTES,
    };

    run->has_failed |= !optical_switch_send(run->optical, &optical, (int64_t)ceil(run->now));
}

/* Moves frames on from a node that is not their destination. */
static void forward(struct slot_run *run, struct train_event train, struct route_key key)
{
    struct flows *flows = run->flows;
    const struct fabric *fabric = flows->fabric;

    if (!fabric->of_hosts && key.lane < LANE_FIRST_DETOUR) {
        send_optically(run, train, key.destination);
        return;
    }

    uint32_t number = routes_next(flows->routes, train.node, key);
    uint32_t next = fabric->circuits[number].to.node;

    if (fabric_is_optical_switch(fabric, next)) {
        uint32_t far_node = fabric->circuits[routes_next(flows->routes, next, key)].to.node;

        if (fabric_host_of(fabric, far_node) != fabric_host_of(fabric, train.node)) {
            send_optically(run, train, far_node);
            return;
        }
    }
    for (uint32_t frames; train.frames; train.frames -= frames) {
        frames = MIN(train.frames, turn_of(run, train.task));

        double first = occupy(run, number, frame_bytes_of(run, train.task), frames);

        expect(run, (struct train_event){(next == key.destination ? run->free_at[number] : first) +
                                             (double)fabric->circuits[number].latency_ns,
                                         train.task, next, frames});
    }
}

static void arrive(struct slot_run *run, struct train_event train)
{
    struct flows *flows = run->flows;
    const struct flow_task *task = &flows->tasks[train.task];
    struct flow_channel *channel =
        task->channel == NO_CHANNEL ? NULL : flows->channels[task->channel];

    if (channel && train.node != NO_NODE && train.node != channel->key.destination) {
        forward(run, train, channel->key);
        return;
    }
    if (train.node != NO_NODE && task->payload_share > 0) {
        uint32_t reducer = flows->fabric->circuit_count + train.node;

        occupy(run, reducer, task->payload_share * frame_bytes_of(run, train.task), train.frames);
        expect(run, (struct train_event){run->free_at[reducer], train.task, NO_NODE, train.frames});
        return;
    }
    run->progress[train.task].arrived += train.frames;
    if (channel) {
        run->in_flight[channel->number] -= train.frames;
        for (; channel->first_task != NO_TASK;
             channel->first_task = flows->tasks[channel->first_task].next) {
            run->progress[channel->first_task].awaits_window = false;
            mark_stale(run, channel->first_task);
        }
    }
    mark_stale(run, train.task);
}

static void tell_waiters(struct slot_run *run, const struct flow_task *task, enum flow_wait wait)
{
    struct flows *flows = run->flows;

    for (uint32_t at = task->first_edge; at != NO_EDGE; at = flows->edges[at].next) {
        struct flow_edge edge = flows->edges[at];

        if (edge.wait == wait &&
            (wait >= FLOW_FED_BY || --flows->tasks[edge.waiter].start_waits == 0))
            mark_stale(run, edge.waiter);
    }
}

/* As much of a task as @p other has had taken of itself. */
static uint64_t share_of(const struct slot_run *run, const struct progress *task, uint32_t other)
{
    if (other == NO_TASK || run->progress[other].taken == run->progress[other].frames)
        return task->frames;
    return (uint64_t)((double)task->frames * (double)run->progress[other].taken /
                      (double)run->progress[other].frames);
}

static void send_ready(struct slot_run *run, uint32_t number)
{
    struct flow_task *task = &run->flows->tasks[number];
    struct progress *progress = &run->progress[number];
    struct flow_channel *channel = run->flows->channels[task->channel];
    uint64_t window = MAX(run->windows[channel->number],
                          (uint64_t)TRAINS_PER_WINDOW * turn_of(run, number) *
                              fabric_of_hosts(run->flows->fabric)->settings.degree);
    uint64_t ready = share_of(run, progress, progress->feeder) - progress->sent;
    uint64_t credit = MIN(window - MIN(window, run->in_flight[channel->number]), UINT32_MAX);
    uint32_t frames = (uint32_t)MIN(ready, credit);

    if (frames < ready && !progress->awaits_window) {
        progress->awaits_window = true;
        task->next = channel->first_task;
        channel->first_task = number;
    }
    /* A slot's end cuts trains. Passed on as they came, the pieces would only ever get smaller. */
    if (frames < MIN(DIV_ROUND_UP(turn_of(run, number), 2), progress->frames - progress->sent))
        return;
    progress->sent += frames;
    run->in_flight[channel->number] += frames;
    forward(run, (struct train_event){run->now, number, channel->key.source, frames}, channel->key);
    if (progress->sent == progress->frames)
        tell_waiters(run, task, FLOW_BEHIND);
}

static void go_on(struct slot_run *run, uint32_t number)
{
    struct flow_task *task = &run->flows->tasks[number];
    struct progress *progress = &run->progress[number];
    bool is_delay = task->channel == NO_CHANNEL;

    if (task->start_waits)
        return;
    if (!is_delay && progress->sent < progress->frames)
        send_ready(run, number);
    else if (!progress->sent)
        expect(run, (struct train_event){run->now + task->amount, number, NO_NODE, 1});
    progress->sent += is_delay && !progress->sent;

    uint64_t taken = MIN(progress->arrived, share_of(run, progress, progress->taken_after));

    if (taken == progress->taken)
        return;
    progress->taken = taken;
    if (!is_delay) {
        tell_waiters(run, task, FLOW_FED_BY);
        tell_waiters(run, task, FLOW_TAKEN_AFTER);
    }
    if (taken < progress->frames)
        return;
    run->finished++;
    run->totals.time_ns =
        fmax(run->totals.time_ns,
             run->now + (is_delay ? 0 : run->flows->channels[task->channel]->ack_ns));
    flow_task_set_finish(task, run->now);
    flows_pass_chain(run->flows, task, &run->totals);
    tell_waiters(run, task, FLOW_AFTER);
}

static void prepare(struct slot_run *run)
{
    struct flows *flows = run->flows;
    const struct fabric *of_hosts = fabric_of_hosts(flows->fabric);
    uint32_t trains =
        MAX(TRAINS_IN_ALL, TRAINS_PER_PORT * of_hosts->hosts * of_hosts->settings.degree);
    double frames = 0;

    for (uint32_t i = 0; i < flows->task_count; i++) {
        const struct flow_task *task = &flows->tasks[i];

        run->progress[i] = (struct progress){
            task->channel == NO_CHANNEL ? 1
                                        : (uint64_t)ceil(task->amount / flows_frame_bytes(flows)),
            .feeder = NO_TASK, .taken_after = NO_TASK};
        frames += (double)run->progress[i].frames;
    }
    for (uint32_t i = 0; i < flows->task_count; i++) {
        for (uint32_t at = flows->tasks[i].first_edge; at != NO_EDGE; at = flows->edges[at].next) {
            struct flow_edge edge = flows->edges[at];

            flows->tasks[edge.waiter].start_waits -= edge.wait == FLOW_FED_BY;
            if (edge.wait == FLOW_FED_BY)
                run->progress[edge.waiter].feeder = i;
            else if (edge.wait == FLOW_TAKEN_AFTER)
                run->progress[edge.waiter].taken_after = i;
        }
        mark_stale(run, i);
    }
    for (uint32_t i = 0; i < flows->share.flow_count; i++)
        run->windows[i] = path_window(flows->routes, flows->channels[i]->key, (struct pace){1},
                                      flows->costs.relay_latency_ns)
                                  .slices
                              ?: UINT32_MAX;
    run->turn = (uint32_t)CLAMP(frames / trains, 1, UINT16_MAX);
    run->least_trains = CLAMP(2 * trains / MAX(flows->task_count, 1), 1, TRAINS_PER_TRANSFER);
}

/* What is lost is sent again, so loss is a lower rate. */
static void apply_faults(struct slot_run *run)
{
    const struct fabric *fabric = run->flows->fabric;
    int64_t now = run->faults.next_ns;

    fault_state_advance(&run->faults);
    for (uint32_t i = 0; i < fabric->circuit_count; i++) {
        const struct impairment *impairment = &run->faults.impairments[i];
        double rate_bps = (1 - impairment->loss) *
                          (double)impaired_rate(impairment, fabric->circuits[i].rate_bps);
        const struct optical_fault fault = {
            run->faults.is_cut[i] || rate_bps < 1,
            rate_bps < (double)fabric->circuits[i].rate_bps ? (uint64_t)rate_bps : 0,
            impairment->latency_ns};

        if (fabric_is_optical_circuit(fabric, &fabric->circuits[i]))
            optical_switch_set_fault(run->optical, &fabric->circuits[i], fault, now);
        else
            run->has_inner_fault |= fault.is_cut || fault.rate_bps || fault.latency_ns;
    }
}

/* False when nothing is left to happen. */
static bool take_event(struct slot_run *run)
{
    int64_t turn_at = optical_switch_next(run->optical);
    double arrival_at = run->arrival_count ? run->arrivals[0].at : INFINITY;

    if (run->finished == run->flows->task_count)
        return false;
    if (run->first_stale != NO_TASK) {
        uint32_t task = run->first_stale;

        run->first_stale = run->progress[task].next_stale;
        run->progress[task].is_stale = false;
        go_on(run, task);
    } else if (run->flows->limit_ns > 0 && run->now > run->flows->limit_ns) {
        run->totals.time_ns = run->now;
        run->finished = run->flows->task_count;
    } else if (run->faults.next_ns != TIME_NEVER &&
               (double)run->faults.next_ns <= fmin(arrival_at, (double)turn_at)) {
        apply_faults(run);
    } else if (arrival_at <= (double)turn_at) {
        struct train_event train = take_earliest(run);

        run->now = fmax(run->now, train.at);
        arrive(run, train);
    } else if (turn_at != TIME_NEVER) {
        run->has_failed |= !optical_switch_run(run->optical, turn_at);
    } else {
        return false;
    }
    return !run->has_failed && !run->has_inner_fault;
}

static void set_gauge(const struct slot_run *run)
{
    double taken = 0;
    double frames = 0;

    for (uint32_t i = 0; i < run->flows->task_count; i++) {
        taken += (double)run->progress[i].taken;
        frames += (double)run->progress[i].frames;
    }
    gauge_set(taken, frames);
}

int64_t flows_run_slots(struct flows *flows, struct flow_totals *totals)
{
    struct slot_run run = {
        .flows = flows,
        .progress = ARRAY_NEW(struct progress, flows->task_count),
        .in_flight = ARRAY_NEW(uint64_t, flows->share.flow_count),
        .windows = ARRAY_NEW(uint32_t, flows->share.flow_count),
        .free_at = ARRAY_NEW(double, flows->share.resource_count),
        .first_stale = NO_TASK,
        .faults.next_ns = TIME_NEVER,
    };

    run.optical = optical_switch_create(
        flows->fabric, &(struct optical_driver){on_crossed, &run, flows->costs.relay_latency_ns});
    flows->optical_loads = ARRAY_NEW(struct optical_load, flows->fabric->circuit_count);
    run.has_failed =
        !run.optical || !run.progress || !run.in_flight || !run.windows || !run.free_at ||
        !flows->optical_loads ||
        (flows->faults && !fault_state_init(&run.faults, flows->faults, flows->fabric));
    if (!run.has_failed) {
        prepare(&run);
        gauge_begin();
        for (uint64_t turn = 1; take_event(&run); turn++)
            if (turn % (GAUGE_TURNS + flows->task_count) == 0)
                set_gauge(&run);
        gauge_end();
    }
    if (!run.has_failed && flows->light)
        run.has_failed = !light_log_copy(flows->light, optical_switch_log(run.optical));
    optical_switch_free(run.optical, NULL);
    fault_state_free(&run.faults);
    free(run.progress);
    free(run.in_flight);
    free(run.windows);
    free(run.free_at);
    free(run.arrivals);
    *totals = run.totals;
    return run.has_failed ? -ENOMEM : run.has_inner_fault ? -EINVAL : (int64_t)run.finished;
}

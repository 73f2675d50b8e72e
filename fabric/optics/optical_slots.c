/* An optical switch's time slots: what each port is joined to, and when it has light. */
#include <math.h>
#include <string.h>

#include "fabric/graph/wire.h"
#include "fabric/optics/optical_state.h"

/* A slot is given so many hops' time, or its dark time, for more bytes to come. */
#define PATIENCE_HOPS 20

static struct rule_view view_of(const struct optical_switch *optical, uint64_t slot)
{
    return (struct rule_view){optical->fabric,        slot,
                              optical->backlog,       optical->is_cut,
                              optical->arrived_bytes, optical->frames == 0,
                              optical->joined_to};
}

static uint32_t port_number(const struct optical_switch *optical, struct port_ref port)
{
    return port.node * optical->degree + port.port;
}

/* Leaves a slot's circuits in `chosen` and `next_to`, and returns how many. */
static uint32_t choose(struct optical_switch *optical, const struct change_rule *rule,
                       uint64_t slot)
{
    const struct rule_view view = view_of(optical, slot);
    int count = rule->choose(&view, optical->chosen);

    optical->is_out_of_memory |= count < 0;
    memset(optical->next_to, 0xff, optical_port_count(optical) * sizeof(*optical->next_to));
    for (int i = 0; i < count; i++)
        optical->next_to[port_number(optical, optical->chosen[i].from)] =
            port_number(optical, optical->chosen[i].to);
    return (uint32_t)MAX(count, 0);
}

static void wake_all(struct optical_switch *optical)
{
    memset(optical->lit_hops.is_known, 0, optical->hosts);
    for (uint32_t i = 0; optical->frames && i < optical_port_count(optical); i++)
        if (optical->by_host[i / optical->degree].frames)
            optical_wake(optical, i, optical->now);
}

static uint64_t limited(uint64_t rate_bps, const struct optical_fault *fault)
{
    return fault->rate_bps ? MIN(rate_bps, fault->rate_bps) : rate_bps;
}

void optical_connect(struct optical_switch *optical)
{
    struct optical_port *ports = optical->ports;

    for (uint32_t i = 0; i < optical_port_count(optical); i++)
        ports[i].peer = ports[i].fed_by = NO_PORT;
    for (uint32_t i = 0; i < optical_port_count(optical); i++) {
        struct optical_port *port = &ports[i];
        struct optical_port *far = port->patched_to == NO_PORT ? NULL : &ports[port->patched_to];

        if (!far || port->faults[0].is_cut || far->faults[1].is_cut)
            continue;

        uint64_t rate_bps = limited(limited(port->rate_bps, &port->faults[0]), &far->faults[1]);

        port->peer = port->patched_to / optical->degree;
        port->ns_per_byte = rate_bps == RATE_UNLIMITED ? 0 : 8e9 / (double)rate_bps;
        port->latency_ns =
            port->patched_latency_ns + port->faults[0].latency_ns + far->faults[1].latency_ns;
        far->fed_by = i;
    }
    wake_all(optical);
}

/* A slot is longer than a frame, so it is enough to look one ahead. */
static void foresee_dark(struct optical_switch *optical)
{
    const struct change_rule *rule = optical->calendar->rule;
    int64_t next_end =
        rule->is_over ? TIME_NEVER
                      : optical->slot_end + calendar_slot_ns(optical->calendar, optical->slot + 1);

    if (rule->takes_wirings)
        choose(optical, rule, optical->slot + (optical->is_over || !rule->is_over));
    for (uint32_t i = 0; i < optical_port_count(optical); i++) {
        struct optical_port *port = &optical->ports[i];
        bool stays =
            rule->takes_wirings && !rule->stops_all && optical->next_to[i] == port->patched_to;

        port->dark_at = stays ? next_end : optical->slot_end;
    }
}

void optical_log_slot(struct optical_switch *optical)
{
    uint16_t *peers =
        light_log_add(&optical->log, (struct lit_slot){optical->slot_start, optical->slot_end});

    optical->is_logged = true;
    for (uint32_t i = 0; peers && i < optical_port_count(optical); i++)
        peers[i] = (uint16_t)optical->ports[i].peer;
}

static void begin_slot(struct optical_switch *optical, uint64_t slot, int64_t start)
{
    const struct calendar *calendar = optical->calendar;
    uint32_t count = choose(optical, optical->is_put_in ? &backlog_rule : calendar->rule, slot);

    optical->slot = slot;
    optical->slot_in_cycle = (uint32_t)(slot % MAX(calendar->slot_count, 1));
    optical->is_over = false;
    optical->slot_start = start;
    optical->slot_end = calendar->rule->is_over && !optical->is_put_in
                            ? TIME_NEVER
                            : start + calendar_slot_ns(calendar, slot);
    optical->change_at = start + calendar->dark_ns;
    for (uint32_t i = 0; i < optical_port_count(optical); i++) {
        struct optical_port *port = &optical->ports[i];

        if (calendar->rule->stops_all || port->patched_to != optical->next_to[i])
            port->lit_at = optical->change_at;
        port->patched_to = optical->joined_to[i] = optical->next_to[i];
    }
    for (const struct circuit *circuit = optical->chosen; count > 0; count--, circuit++) {
        struct optical_port *port = &optical->ports[port_number(optical, circuit->from)];

        port->rate_bps = circuit->rate_bps;
        port->patched_latency_ns = circuit->latency_ns;
    }
    foresee_dark(optical);
    optical_connect(optical);
    optical->is_logged = false;
    if (optical->frames)
        optical_log_slot(optical);
}

static void light_up(struct optical_switch *optical)
{
    int64_t lit_at = optical->change_at;
    int64_t lost_ns = 0;

    for (uint32_t i = 0; optical->frames && i < optical_port_count(optical); i++) {
        const struct optical_host *host = &optical->by_host[i / optical->degree];

        if (host->frames && optical->ports[i].lit_at == lit_at)
            lost_ns += MAX(lit_at - MAX(optical->slot_start, host->waiting_since), 0);
    }
    optical->log.lost_ns += (double)lost_ns / optical_port_count(optical);
    optical->change_at = optical->slot_end;
    wake_all(optical);
}

/* An iteration's phases start from the circuits that the one before has left. */
void optical_begin_first_slot(struct optical_switch *optical)
{
    const struct calendar *calendar = optical->calendar;
    bool has_phases = calendar->rule->is_over && calendar->slot_count;

    for (uint32_t i = 0; i < optical_port_count(optical); i++)
        optical->ports[i].patched_to = optical->joined_to[i] = NO_PORT;
    optical->arrived_bytes = 0;
    optical->is_put_in = false;
    begin_slot(optical, has_phases ? calendar->slot_count - 1 : 0, -calendar->dark_ns);
    light_up(optical);
    if (has_phases)
        begin_slot(optical, 0, 0);
}

/* It stops at the slot before that of @p now, which says what circuits stay lit into it. */
static void skip_slots(const struct calendar *calendar, int64_t now, uint64_t *slot, int64_t *start)
{
    int64_t cycle_ns = calendar->cycle_ns ?: calendar->slot_ns;
    int64_t cycles = MAX((now - *start) / cycle_ns - 1, 0);

    *slot += (uint64_t)cycles * MAX(calendar->slot_count, 1);
    *start += cycles * cycle_ns;
    while (*start + calendar_slot_ns(calendar, *slot) + calendar_slot_ns(calendar, *slot + 1) <=
           now)
        *start += calendar_slot_ns(calendar, (*slot)++);
}

/* Gives the first slot that is not over. What came beyond a slot's own bytes is the next one's. */
static uint64_t pass_phases(struct optical_switch *optical)
{
    const struct calendar *calendar = optical->calendar;
    struct rule_view view = view_of(optical, optical->slot);

    optical->is_put_in = !optical->is_over && !optical->is_put_in;
    for (bool is_over = optical->is_over; is_over;
         is_over = view.arrived_bytes > 0 && calendar->rule->is_over(&view)) {
        double bytes =
            calendar->slot_count ? (double)calendar_slot(calendar, view.slot)->bytes : INFINITY;

        view.arrived_bytes = fmax(view.arrived_bytes - bytes, 0);
        view.slot++;
    }
    optical->arrived_bytes = view.arrived_bytes;
    return view.slot;
}

void optical_change(struct optical_switch *optical, int64_t now)
{
    const struct calendar *calendar = optical->calendar;

    while (optical->change_at <= now) {
        uint64_t slot = optical->slot + 1;
        int64_t start = optical->slot_end;

        optical->now = MAX(optical->now, optical->change_at);
        if (optical->change_at < optical->slot_end) {
            light_up(optical);
            continue;
        }
        if (calendar->rule->is_over) {
            slot = pass_phases(optical);
        } else {
            optical->arrived_bytes = 0;
            if (!optical->frames || optical->is_stuck)
                skip_slots(calendar, now, &slot, &start);
        }
        optical_note_if_stuck(optical);
        begin_slot(optical, slot, start);
    }
}

/* The light goes once the frames that are on their way have arrived. */
void optical_end_slot(struct optical_switch *optical)
{
    struct light_log *log = &optical->log;
    int64_t end = MAX(MAX(optical->now, optical->last_due),
                      optical->slot_start + optical->calendar->dark_ns + 1);

    optical->slot_end = MIN(optical->slot_end, end);
    optical->change_at = MIN(optical->change_at, optical->slot_end);
    if (optical->is_logged && log->listed == log->slot_count)
        log->slots[log->listed - 1].end_ns = optical->slot_end;
    foresee_dark(optical);
}

void optical_note_arrival(struct optical_switch *optical, const struct optical_crossing *crossing)
{
    const struct calendar *calendar = optical->calendar;
    const struct optical_train *train = &crossing->train;
    /* Padding counts, since the flow model cannot tell it from payload. */
    double bytes =
        train->frames * fmax(train->payload_bytes, ETHERNET_MIN_BYTES - WIRE_HEADER_BYTES);

    optical->arrived_bytes += bytes;
    if (calendar->watcher.tell)
        calendar->watcher.tell(calendar->watcher.context,
                               &(struct arrival){train->source, train->destination, bytes,
                                                 optical->now, crossing->due, !optical->frames});
    if (!calendar->rule->is_over || optical->is_over)
        return;

    const struct rule_view view = view_of(optical, optical->slot);

    optical->is_over = calendar->rule->is_over(&view);
    if (optical->is_over)
        optical_end_slot(optical);
}

int64_t optical_stalls_at(const struct optical_switch *optical)
{
    int64_t patience_ns =
        MAX(optical->calendar->dark_ns, PATIENCE_HOPS * optical->fabric->settings.latency_ns);

    return MAX(MAX(optical->last_due, optical->filled_at) + patience_ns, optical->now);
}

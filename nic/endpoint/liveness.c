/*
 * Who is still there. Only a rank's neighbours can tell its death from that of a relay on the way,
 * so they watch its heartbeats, and flood what they find to everyone.
 */
#include "nic/endpoint/endpoint_state.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"

#define BEATS_PER_TIMEOUT 16
#define BEAT_INTERVAL_MAX_NS (250 * NS_PER_MS)
/* Silence is reported early enough for the news to reach every rank within the timeout. */
#define SILENT_AFTER_BEATS 12
/* Later than that, so that a dead relay is named and not the rank behind it. */
#define UNANSWERED_AFTER_BEATS 15
#define STALLED_AFTER_BEATS 2
/* Frames left over from another job do not last this long. */
#define FOREIGN_AFTER_BEATS 3
/* On a very slow link, heartbeats take no more than one part in this many. */
#define BEAT_LINK_SHARE 256

#define GOODBYE_INTERVAL_NS (5 * NS_PER_MS)
#define GOODBYE_REPEATS_MIN 3
#define GOODBYE_REPEATS_MAX 40
#define ABORT_TEXT_MAX 500U

static bool add_neighbour(struct endpoint *endpoint, uint32_t rank, struct port *port,
                          uint32_t circuit)
{
    struct liveness *liveness = &endpoint->liveness;

    if (!ARRAY_RESERVE(liveness->neighbours, liveness->neighbour_capacity,
                       liveness->neighbour_count + 1))
        return false;
    liveness->neighbours[liveness->neighbour_count++] =
        (struct neighbour){rank, port, circuit, .heard_at = endpoint->now};
    return true;
}

static bool touches_switch(const struct fabric *fabric, uint32_t host)
{
    for (uint32_t i = fabric->first_out[host]; i < fabric->first_out[host + 1]; i++)
        if (fabric_is_switch(fabric, fabric->circuits[i].to.node))
            return true;
    for (uint32_t i = fabric->first_in[host]; i < fabric->first_in[host + 1]; i++)
        if (fabric_is_switch(fabric, fabric->circuits[fabric->incoming[i]].from.node))
            return true;
    return false;
}

/* The hosts on packet switches form a circle, in which each has the next and the last one. */
static bool add_switched_neighbour(struct endpoint *endpoint, uint32_t stride)
{
    const struct fabric *fabric = endpoint->fabric;
    uint32_t rank = endpoint->config.rank;
    uint32_t other = (rank + stride) % fabric->hosts;

    while (!touches_switch(fabric, other))
        other = (other + stride) % fabric->hosts;

    struct port *port =
        other == rank ? NULL : endpoint_route(endpoint, (struct route_key){rank, other, 0});

    return !port || (add_neighbour(endpoint, other, port, NO_CIRCUIT) &&
                     add_neighbour(endpoint, other, NULL, NO_CIRCUIT));
}

bool liveness_start(struct endpoint *endpoint)
{
    const struct fabric *fabric = endpoint->fabric;
    uint32_t rank = endpoint->config.rank;
    bool ok = true;

    for (uint32_t i = fabric->first_out[rank]; i < fabric->first_out[rank + 1]; i++) {
        const struct circuit *circuit = &fabric->circuits[i];

        if (!fabric_is_switch(fabric, circuit->to.node))
            ok &=
                add_neighbour(endpoint, circuit->to.node, &endpoint->ports[circuit->from.port], i);
    }
    for (uint32_t i = fabric->first_in[rank]; i < fabric->first_in[rank + 1]; i++) {
        uint32_t from = fabric->circuits[fabric->incoming[i]].from.node;

        if (!fabric_is_switch(fabric, from))
            ok &= add_neighbour(endpoint, from, NULL, NO_CIRCUIT);
    }
    if (touches_switch(fabric, rank))
        ok &= add_switched_neighbour(endpoint, 1) &&
              add_switched_neighbour(endpoint, fabric->hosts - 1);
    return ok;
}

/* Others relay the heartbeats of a circuit that is cut, or its far end would take this rank for
 * dead. */
void liveness_reroute(struct endpoint *endpoint)
{
    for (size_t i = 0; i < endpoint->liveness.neighbour_count; i++) {
        struct neighbour *neighbour = &endpoint->liveness.neighbours[i];
        uint32_t circuit = neighbour->circuit;

        if (circuit != NO_CIRCUIT && !(endpoint->damage && endpoint->damage->is_cut[circuit]))
            neighbour->port = &endpoint->ports[endpoint->fabric->circuits[circuit].from.port];
        else if (neighbour->port)
            neighbour->port =
                endpoint_route(endpoint, (struct route_key){endpoint->config.rank, neighbour->rank})
                    ?: neighbour->port;
    }
}

void liveness_set_timers(struct endpoint *endpoint)
{
    const struct fabric *fabric = endpoint->fabric;
    struct liveness *liveness = &endpoint->liveness;
    struct link slowest;

    /* By the whole fabric's worst circuit, so that all ranks agree. */
    link_configure(&slowest, endpoint->config.summary.lowest_rate_bps,
                   endpoint->config.summary.highest_latency_ns, fabric->settings.mtu,
                   endpoint->config.pace);

    int64_t beat_ns = endpoint->config.timeout_ns / BEATS_PER_TIMEOUT;

    int64_t hop_ns =
        slowest.depth_ns + slowest.latency_ns + endpoint->config.costs.relay_latency_ns;
    liveness->interval_ns = MAX(MIN(beat_ns, BEAT_INTERVAL_MAX_NS),
                                slowest.ns_per_byte * wire_bytes(0) * BEAT_LINK_SHARE);
    liveness->beat_ns = MAX(beat_ns, MAX(liveness->interval_ns, hop_ns));
    liveness->beat_at = endpoint->now + liveness->interval_ns;
}

/* Sends a frame with @p body's tag or notice to every neighbour. */
static void tell_neighbours(struct endpoint *endpoint, enum frame_kind kind,
                            const struct frame_header *body, const void *payload, size_t bytes)
{
    for (size_t i = 0; i < endpoint->liveness.neighbour_count; i++) {
        const struct neighbour *neighbour = &endpoint->liveness.neighbours[i];
        struct frame_header header;

        /* A port that is not taking frames gets no more. */
        if (!neighbour->port || neighbour->port->staged_count == TRANSPORT_BURST)
            continue;
        endpoint_address(endpoint, &header, neighbour->rank, 0, neighbour->port);
        header.tag = body->tag;

        struct frame *frame = endpoint_control_frame(endpoint, &header, kind, (uint32_t)bytes);

        if (!frame)
            return;
        if (bytes)
            memcpy(frame_payload(frame), payload, bytes);
        port_send_urgent(endpoint, neighbour->port, frame);
    }
}

static void tell_abort(struct endpoint *endpoint)
{
    const struct frame_header body = {.abort = {endpoint->failure, !endpoint->liveness.is_joining}};

    tell_neighbours(endpoint, FRAME_ABORT, &body, endpoint->error.text,
                    strnlen(endpoint->error.text, ABORT_TEXT_MAX));
}

void endpoint_fail(struct endpoint *endpoint, int code, const char *format, ...)
{
    va_list arguments;

    if (endpoint->failure || endpoint->liveness.goodbye == GOODBYE_SAID)
        return;
    endpoint->failure = code;
    va_start(arguments, format);
    vsnprintf(endpoint->error.text, sizeof(endpoint->error.text), format, arguments);
    va_end(arguments);
    /* At once, but from the poll: the caller may be in the middle of sending. */
    endpoint->liveness.beat_at = endpoint->now;
}

void endpoint_fail_no_memory(struct endpoint *endpoint)
{
    endpoint_fail(endpoint, -ENOMEM, "rank %u ran out of memory", endpoint->config.rank);
}

int endpoint_failure(const struct endpoint *endpoint, struct error *err)
{
    if (endpoint->failure && err)
        *err = endpoint->error;
    return endpoint->failure;
}

static uint32_t host_of(const struct endpoint *endpoint, uint32_t rank)
{
    return fabric_job_port(endpoint->fabric, (struct port_ref){rank, 0}).node;
}

static void fail_unreachable(struct endpoint *endpoint, uint32_t subject, const char *evidence)
{
    uint32_t rank = endpoint->config.rank;
    int64_t absent_ns = endpoint->liveness.absent_ns;

    if (absent_ns)
        endpoint_fail(
            endpoint, -ETIMEDOUT,
            "rank %u (host h%u) was itself stopped for %.1f s, and the others gave up on it", rank,
            host_of(endpoint, rank), (double)absent_ns / NS_PER_S);
    else
        endpoint_fail(endpoint, -ETIMEDOUT, "rank %u (host h%u) is unreachable: %s", subject,
                      host_of(endpoint, subject), evidence);
}

void liveness_on_late_poll(struct endpoint *endpoint)
{
    struct liveness *liveness = &endpoint->liveness;
    int64_t silent_ns = endpoint->now - (liveness->beat_at - liveness->interval_ns);

    if (silent_ns < SILENT_AFTER_BEATS * liveness->beat_ns)
        return;
    liveness->absent_ns = silent_ns;
    liveness->woke_at = endpoint->now;
}

void endpoint_review_timeout(struct endpoint *endpoint, int64_t now)
{
    if (endpoint->failure != -ETIMEDOUT || endpoint->liveness.goodbye == GOODBYE_SAID)
        return;
    endpoint->now = now;
    liveness_on_late_poll(endpoint);
    if (endpoint->liveness.woke_at != now)
        return;
    endpoint->failure = 0;
    fail_unreachable(endpoint, endpoint->config.rank, "");
}

/* The time in which this rank was not listening says nothing about another. */
static int64_t unheard_ns(const struct endpoint *endpoint, int64_t heard_at)
{
    return endpoint->now - MAX(heard_at, endpoint->liveness.woke_at);
}

static void on_silence(struct endpoint *endpoint, const struct frame_header *report)
{
    const struct liveness *liveness = &endpoint->liveness;

    tell_neighbours(endpoint, FRAME_SILENCE, report, NULL, 0);
    if (liveness->is_waiting &&
        endpoint->now - endpoint->progress_at >= STALLED_AFTER_BEATS * liveness->beat_ns)
        fail_unreachable(endpoint, report->silence.subject,
                         report->silence.had_spoken
                             ? "it has gone silent, so it is dead, stopped or cut off"
                             : "it was never heard from, so it has not started or is cut off");
}

void liveness_check_channel(struct endpoint *endpoint, const struct channel *channel)
{
    int64_t allowed =
        MAX(UNANSWERED_AFTER_BEATS * endpoint->liveness.beat_ns, 8 * channel->send.ack_timeout_ns);

    if (unheard_ns(endpoint, channel->send.heard_at) > allowed)
        fail_unreachable(endpoint, channel->header.destination,
                         "what is sent to it does not arrive, so a circuit on the way is down");
}

void liveness_beat(struct endpoint *endpoint)
{
    struct liveness *liveness = &endpoint->liveness;
    const struct frame_header beat = {.tag = liveness->announcement};

    if (liveness->goodbye == GOODBYE_SAID) {
        liveness->beat_at = endpoint->now + GOODBYE_INTERVAL_NS;
        liveness->goodbyes_sent++;
        tell_neighbours(endpoint, FRAME_GOODBYE, &beat, NULL, 0);
        return;
    }
    for (size_t i = 0; i < liveness->neighbour_count && !endpoint->failure; i++) {
        const struct neighbour *neighbour = &liveness->neighbours[i];

        if (!neighbour->port &&
            unheard_ns(endpoint, neighbour->heard_at) >= SILENT_AFTER_BEATS * liveness->beat_ns)
            on_silence(endpoint,
                       &(struct frame_header){
                           .silence = {++liveness->serial, (uint16_t)endpoint->config.rank,
                                       (uint16_t)neighbour->rank, neighbour->has_spoken}});
    }
    liveness->beat_at = endpoint->now + liveness->interval_ns;
    if (endpoint->failure)
        tell_abort(endpoint);
    tell_neighbours(endpoint, FRAME_HEARTBEAT, &beat, &endpoint->config.summary.digest,
                    sizeof(endpoint->config.summary.digest));
}

static bool has_same_fabric(const struct endpoint *endpoint, const struct frame *heartbeat)
{
    const uint64_t *digest = &endpoint->config.summary.digest;

    return heartbeat->header->payload_bytes == sizeof(*digest) &&
           memcmp(frame_payload(heartbeat), digest, sizeof(*digest)) == 0;
}

static void fail_fabric_mismatch(struct endpoint *endpoint, const struct frame *heartbeat)
{
    endpoint_fail(endpoint, -EPROTO, "ranks %u and %u disagree on the fabric: %s",
                  endpoint->config.rank, heartbeat->header->source,
                  has_same_fabric(endpoint, heartbeat)
                      ? "their job ids differ, or they have the same rank number"
                      : "their WEFT_FABRIC files differ");
}

void liveness_on_foreign_heartbeat(struct endpoint *endpoint, const struct frame *frame)
{
    struct liveness *liveness = &endpoint->liveness;

    if (endpoint->now - liveness->foreign_at > 2 * liveness->interval_ns)
        liveness->foreign_since = endpoint->now;
    liveness->foreign_at = endpoint->now;
    if (endpoint->now - liveness->foreign_since >=
        FOREIGN_AFTER_BEATS * liveness->interval_ns - liveness->interval_ns / 2)
        fail_fabric_mismatch(endpoint, frame);
}

static bool is_new_notice(struct endpoint *endpoint, const struct frame_header *header)
{
    struct liveness *liveness = &endpoint->liveness;
    uint32_t reporter = header->silence.reporter;

    if (!liveness->serials)
        liveness->serials = ARRAY_NEW(uint32_t, endpoint->fabric->hosts);
    if (!liveness->serials || reporter == endpoint->config.rank ||
        MAX(reporter, header->silence.subject) >= endpoint->fabric->hosts ||
        header->silence.serial <= liveness->serials[reporter])
        return false;
    liveness->serials[reporter] = header->silence.serial;
    return true;
}

static void note_neighbour(struct endpoint *endpoint, const struct frame *frame)
{
    for (size_t i = 0; i < endpoint->liveness.neighbour_count; i++) {
        struct neighbour *neighbour = &endpoint->liveness.neighbours[i];

        if (neighbour->rank != frame->header->source)
            continue;
        neighbour->heard_at = endpoint->now;
        neighbour->has_spoken = true;
        neighbour->said_goodbye = frame_kind(frame) == FRAME_GOODBYE;
    }
}

void liveness_on_frame(struct endpoint *endpoint, const struct frame *frame)
{
    const struct frame_header *header = frame->header;

    note_neighbour(endpoint, frame);
    if (endpoint->failure || endpoint->liveness.goodbye == GOODBYE_SAID)
        return;
    switch (frame_kind(frame)) {
    case FRAME_HEARTBEAT:
        /* Those that come sooner may have waited in a queue since before their sender gave up. */
        if (endpoint->now - endpoint->liveness.woke_at >
            STALLED_AFTER_BEATS * endpoint->liveness.beat_ns)
            endpoint->liveness.absent_ns = 0;
        if (!has_same_fabric(endpoint, frame))
            fail_fabric_mismatch(endpoint, frame);
        else
            endpoint->user.announced(endpoint->user.context, header->source, header->tag);
        break;
    case FRAME_SILENCE:
        if (is_new_notice(endpoint, header))
            on_silence(endpoint, header);
        break;
    case FRAME_ABORT:
        if (header->abort.had_joined && endpoint->liveness.is_joining && !endpoint->has_progressed)
            break;
        if (header->abort.code == -ETIMEDOUT && endpoint->liveness.absent_ns)
            fail_unreachable(endpoint, endpoint->config.rank, "");
        endpoint_fail(endpoint, header->abort.code < 0 ? header->abort.code : -EIO, "%.*s",
                      (int)header->payload_bytes, (const char *)frame_payload(frame));
        break;
    case FRAME_GOODBYE:
        if (endpoint->liveness.goodbye == GOODBYE_EXPECTED)
            endpoint_say_goodbye(endpoint);
        break;
    case FRAME_DATA:
    case FRAME_PROBE:
    case FRAME_ACK:
    case FRAME_CUTS:
        break;
    }
}

void endpoint_announce(struct endpoint *endpoint, struct frame_tag tag)
{
    endpoint->liveness.announcement = tag;
}

void endpoint_set_waiting(struct endpoint *endpoint, bool waiting, int64_t now)
{
    if (waiting && !endpoint->liveness.is_waiting)
        endpoint->progress_at = now;
    endpoint->liveness.is_waiting = waiting;
}

void endpoint_set_joining(struct endpoint *endpoint, bool joining)
{
    endpoint->liveness.is_joining = joining;
}

void endpoint_expect_goodbye(struct endpoint *endpoint)
{
    endpoint->liveness.goodbye = GOODBYE_EXPECTED;
}

void endpoint_say_goodbye(struct endpoint *endpoint)
{
    if (endpoint->failure || endpoint->liveness.goodbye == GOODBYE_SAID)
        return;
    endpoint->liveness.goodbye = GOODBYE_SAID;
    endpoint->liveness.beat_at = endpoint->now;
}

/* Nothing confirms the last word, so it is repeated: for longer if a neighbour has yet to say it.
 */
bool endpoint_may_leave(const struct endpoint *endpoint)
{
    const struct liveness *liveness = &endpoint->liveness;
    bool all_said_it = true;

    for (size_t i = 0; i < liveness->neighbour_count; i++)
        all_said_it &= liveness->neighbours[i].port || liveness->neighbours[i].said_goodbye;
    return liveness->goodbyes_sent > (all_said_it ? GOODBYE_REPEATS_MIN : GOODBYE_REPEATS_MAX);
}

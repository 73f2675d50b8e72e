#include "collectives/executor/mailbox.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "collectives/executor/open_step.h"
#include "nic/endpoint/lending.h"

#define ENVELOPE_CONTEXT (2 * (MAIL_FIRST_GROUP + MAIL_SLOTS))

enum envelope_kind {
    ENVELOPE_PLAIN,
    ENVELOPE_WANTS_RECEIPT,
    ENVELOPE_RECEIPT, /* its `bytes` is the serial of the message that was taken */
};

struct envelope {
    uint64_t bytes;
    int32_t tag;
    uint16_t group;
    uint16_t kind;
};

static_assert(sizeof(struct envelope) == sizeof(struct frame_tag), "an envelope is a frame's tag");

/* What a message still waits for. */
enum {
    AWAITS_FRAMING = 1,
    AWAITS_BODY = 2,
    AWAITS_MATCH = 4, /* a receive here, or the receipt of one there */
};

struct message {
    struct peer *peer;
    struct envelope envelope;
    uint64_t serial;
    unsigned awaits;
    bool is_incoming;
    struct call *call; /* the send, or the receive that has taken it */
    char *kept;        /* its bytes, where they could not go straight to that receive */
    struct call body;
    TAILQ_ENTRY(message) all;
    TAILQ_ENTRY(message) queued; /* among its peer's unsent, or the unmatched */
};

TAILQ_HEAD(message_list, message);

struct peer {
    struct stream stream; /* of envelopes, both ways */
    struct mailbox *mailbox;
    struct message_list unsent;
    uint64_t sent;
    uint64_t arrived;
};

struct mailbox {
    struct executor *executor;
    struct peer *peers;
    struct message_list all;
    struct message_list unmatched; /* in order of arrival */
    STAILQ_HEAD(, call) posted;    /* receives and probes that have no message */
};

bool mailbox_open(struct executor *executor)
{
    uint32_t ranks = routes_fabric(executor->routes)->hosts;
    struct mailbox *mailbox = executor->mailbox = ARRAY_NEW(struct mailbox, 1);

    if (!mailbox)
        return false;
    mailbox->executor = executor;
    mailbox->peers = ARRAY_NEW(struct peer, ranks);
    TAILQ_INIT(&mailbox->all);
    TAILQ_INIT(&mailbox->unmatched);
    STAILQ_INIT(&mailbox->posted);
    for (uint32_t rank = 0; mailbox->peers && rank < ranks; rank++) {
        struct peer *peer = &mailbox->peers[rank];

        *peer = (struct peer){.stream.peer = rank, .mailbox = mailbox};
        TAILQ_INIT(&peer->unsent);
        if (rank == executor->rank)
            continue;

        struct channel *channel = endpoint_channel(executor->endpoint, rank, ENVELOPE_CONTEXT, 0);

        if (!channel)
            return false;
        peer->stream.channel = channel;
        *channel_sender(channel) = *channel_receiver(channel) = &peer->stream;
    }
    return mailbox->peers != NULL;
}

static void free_message(struct mailbox *mailbox, struct message *message)
{
    TAILQ_REMOVE(&mailbox->all, message, all);
    free(message->kept);
    free(message);
}

void mailbox_free(struct mailbox *mailbox)
{
    if (!mailbox)
        return;
    for (struct message *message = TAILQ_FIRST(&mailbox->all), *next; message; message = next) {
        next = TAILQ_NEXT(message, all);
        free_message(mailbox, message);
    }
    free(mailbox->peers);
    free(mailbox);
}

/* NULL, with the endpoint failed, when there is no memory. */
static struct message *new_message(struct peer *peer, struct envelope envelope, unsigned awaits)
{
    struct message *message = malloc(sizeof(*message));

    if (!message) {
        endpoint_fail_no_memory(peer->mailbox->executor->endpoint);
        return NULL;
    }
    *message = (struct message){.peer = peer, .envelope = envelope, .awaits = awaits};
    TAILQ_INSERT_TAIL(&peer->mailbox->all, message, all);
    return message;
}

static void note_done(struct message *message, unsigned part)
{
    struct mailbox *mailbox = message->peer->mailbox;
    struct call *call = message->call;

    message->awaits &= ~part;
    if (message->awaits)
        return;
    if (message->kept && call->count)
        memcpy(call->recv, message->kept, MIN(call->count, message->envelope.bytes));
    free_message(mailbox, message);
    if (call)
        executor_complete(mailbox->executor, call, 0);
}

static bool is_own(const struct peer *peer)
{
    return peer->stream.peer == peer->mailbox->executor->rank;
}

static bool has_body(const struct message *message)
{
    return message->envelope.kind != ENVELOPE_RECEIPT && !is_own(message->peer) &&
           message->envelope.bytes > message->peer->mailbox->executor->slice_bytes;
}

/* After a failure, mailbox_fail() sees to the message. */
static void on_body_done(struct call *body, int status)
{
    if (status == 0)
        note_done(body->owner, AWAITS_BODY);
}

static void start_body(struct message *message, const void *send, void *recv)
{
    struct executor *executor = message->peer->mailbox->executor;

    message->awaits |= AWAITS_BODY;
    message->body = (struct call){
        .kind = message->is_incoming ? CALL_RECEIVE : CALL_SEND,
        .type = WEFT_UINT8,
        .peer = message->peer->stream.peer,
        .count = message->envelope.bytes,
        .send = send,
        .recv = recv,
        .group = MAIL_FIRST_GROUP + (uint32_t)(message->serial % MAIL_SLOTS),
        .done = on_body_done,
        .owner = message,
    };
    executor_start(executor, &message->body, executor->now);
}

static void queue_envelope(struct message *message)
{
    message->awaits |= AWAITS_FRAMING;
    TAILQ_INSERT_TAIL(&message->peer->unsent, message, queued);
    channel_wake_sender(message->peer->stream.channel);
}

static void on_receipt(struct peer *peer, uint64_t serial)
{
    struct message *message;

    TAILQ_FOREACH (message, &peer->mailbox->all, all)
        if (message->peer == peer && !message->is_incoming && message->call &&
            message->serial == serial)
            break;
    if (message)
        note_done(message, AWAITS_MATCH);
}

static bool fits(const struct call *call, const struct message *message)
{
    const struct envelope *envelope = &message->envelope;

    return call->group == envelope->group &&
           (call->peer == MAIL_ANY_PEER || call->peer == message->peer->stream.peer) &&
           (call->mail->tag == WEFT_ANY ? envelope->tag >= 0 : call->mail->tag == envelope->tag);
}

/* Returns whether the call took the message. A probe is done, and leaves it. */
static bool match(struct call *call, struct message *message)
{
    struct peer *peer = message->peer;
    struct mail *mail = call->mail;

    mail->tag = message->envelope.tag;
    mail->from = peer->stream.peer;
    mail->bytes = message->envelope.bytes;
    mail->serial = message->serial;
    if (mail->action != MAIL_RECEIVE) {
        executor_complete(peer->mailbox->executor, call, 0);
        return false;
    }
    TAILQ_REMOVE(&peer->mailbox->unmatched, message, queued);
    message->call = call;
    if (message->envelope.kind != ENVELOPE_WANTS_RECEIPT)
        return true;

    const struct envelope receipt = {.bytes = message->serial, .kind = ENVELOPE_RECEIPT};
    struct message *reply = is_own(peer) ? NULL : new_message(peer, receipt, 0);

    if (reply)
        queue_envelope(reply);
    else
        on_receipt(peer, message->serial);
    return true;
}

static void match_posted(struct mailbox *mailbox, struct message *message)
{
    for (struct call *call = STAILQ_FIRST(&mailbox->posted), *next; call; call = next) {
        next = STAILQ_NEXT(call, queued);
        if (!fits(call, message))
            continue;
        STAILQ_REMOVE(&mailbox->posted, call, call, queued);
        if (match(call, message))
            return;
    }
}

/* @p payload is unused if a body follows. @p frame brought it, or is NULL if this rank sent it. */
static void arrive(struct peer *peer, struct envelope envelope, const void *payload,
                   const struct frame *frame)
{
    struct mailbox *mailbox = peer->mailbox;
    struct message *message = new_message(peer, envelope, AWAITS_MATCH);

    if (!message)
        return;
    message->is_incoming = true;
    message->serial = peer->arrived++;
    TAILQ_INSERT_TAIL(&mailbox->unmatched, message, queued);
    match_posted(mailbox, message);

    const struct call *call = message->call;
    bool goes_straight = call && call->count >= envelope.bytes;

    if (!goes_straight && !(message->kept = malloc(MAX(envelope.bytes, 1)))) {
        endpoint_fail_no_memory(mailbox->executor->endpoint);
        return;
    }
    void *target = goes_straight ? call->recv : message->kept;

    if (has_body(message))
        start_body(message, NULL, target);
    else if (envelope.bytes)
        memmove(target, payload, envelope.bytes);
    if (call && (!frame || lending_confirm_read(mailbox->executor->endpoint, frame)))
        note_done(message, AWAITS_MATCH);
}

static void admit_send(struct mailbox *mailbox, struct call *call)
{
    struct peer *peer = &mailbox->peers[call->peer];
    bool wants_receipt = call->mail->action == MAIL_SEND_SYNCHRONOUS;
    const struct envelope envelope = {call->count, call->mail->tag, (uint16_t)call->group,
                                      wants_receipt ? ENVELOPE_WANTS_RECEIPT : ENVELOPE_PLAIN};
    struct message *message =
        new_message(peer, envelope, AWAITS_FRAMING | (wants_receipt ? AWAITS_MATCH : 0));

    if (!message) {
        STAILQ_INSERT_TAIL(&mailbox->executor->refused, call, queued);
        return;
    }
    message->call = call;
    message->serial = peer->sent++;
    if (is_own(peer)) {
        arrive(peer, envelope, call->send, NULL);
        note_done(message, AWAITS_FRAMING);
        return;
    }
    queue_envelope(message);
    if (has_body(message))
        start_body(message, call->send, NULL);
}

void mailbox_admit(struct mailbox *mailbox, struct call *call)
{
    struct message *message;

    if (endpoint_failure(mailbox->executor->endpoint, NULL)) {
        STAILQ_INSERT_TAIL(&mailbox->executor->refused, call, queued);
        return;
    }
    if (call->mail->action <= MAIL_SEND_SYNCHRONOUS) {
        admit_send(mailbox, call);
        return;
    }
    call->mail->from = MAIL_ANY_PEER;
    TAILQ_FOREACH (message, &mailbox->unmatched, queued)
        if (fits(call, message))
            break;
    if (message) {
        if (match(call, message))
            note_done(message, AWAITS_MATCH);
    } else if (call->mail->action == MAIL_PROBE_ONCE) {
        executor_complete(mailbox->executor, call, 0);
    } else {
        STAILQ_INSERT_TAIL(&mailbox->posted, call, queued);
    }
}

void mailbox_cancel(struct executor *executor, struct call *receive)
{
    struct call *call;

    STAILQ_FOREACH (call, &executor->mailbox->posted, queued)
        if (call == receive)
            break;
    if (!call)
        return;
    STAILQ_REMOVE(&executor->mailbox->posted, call, call, queued);
    executor_complete(executor, call, 0);
}

/* The messages stay, since a failed endpoint never asks for them again. */
void mailbox_fail(struct mailbox *mailbox, int status)
{
    struct message *message;
    struct call *call;

    TAILQ_FOREACH (message, &mailbox->all, all) {
        call = message->call;
        message->call = NULL;
        if (call)
            executor_complete(mailbox->executor, call, status);
    }
    while ((call = STAILQ_FIRST(&mailbox->posted))) {
        STAILQ_REMOVE_HEAD(&mailbox->posted, queued);
        executor_complete(mailbox->executor, call, status);
    }
}

bool mailbox_offer(const struct stream *stream, struct slice_run *run)
{
    const struct peer *peer = CONTAINER_OF(stream, struct peer, stream);
    const struct message *message = TAILQ_FIRST(&peer->unsent);

    if (!message)
        return false;
    *run = (struct slice_run){.count = 1, .is_last = !TAILQ_NEXT(message, queued)};
    if (message->call && !has_body(message)) {
        run->payload = message->call->send;
        run->bytes = (uint32_t)message->envelope.bytes;
    }
    memcpy(&run->tag, &message->envelope, sizeof(run->tag));
    return true;
}

void mailbox_taken(struct stream *stream)
{
    struct peer *peer = CONTAINER_OF(stream, struct peer, stream);
    struct message *message = TAILQ_FIRST(&peer->unsent);

    TAILQ_REMOVE(&peer->unsent, message, queued);
    note_done(message, AWAITS_FRAMING);
}

uint32_t mailbox_consume(struct stream *stream, const struct frame *frame)
{
    struct peer *peer = CONTAINER_OF(stream, struct peer, stream);
    const struct executor *executor = peer->mailbox->executor;
    struct envelope envelope;

    memcpy(&envelope, &frame->header->tag, sizeof(envelope));
    if (envelope.kind == ENVELOPE_RECEIPT)
        on_receipt(peer, envelope.bytes);
    else if (envelope.bytes > executor->slice_bytes ||
             envelope.bytes == frame->header->payload_bytes)
        arrive(peer, envelope, frame_data(frame), frame);
    else
        endpoint_fail(executor->endpoint, -EPROTO, "rank %u's message is cut short", stream->peer);
    return 1;
}

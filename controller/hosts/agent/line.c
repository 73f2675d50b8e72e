#include "controller/hosts/agent/line.h"

#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/array.h"
#include "controller/hosts/channel.h"

#define SESSIONS_MAX 256

enum {
    WAIT_LINE,
    WAIT_LIFELINE,
    WAIT_LISTENER,
    WAIT_SESSIONS,
};

struct line {
    const struct line_ends *ends;
    struct pollfd waits[WAIT_SESSIONS + SESSIONS_MAX];
    uint32_t sessions[WAIT_SESSIONS + SESSIONS_MAX]; /* the number of each one waited for */
    uint32_t count;
    uint32_t newest_session;
    bool has_ended;

    struct message incoming;
    size_t incoming_length;
    /* Neither end ever waits to write, or both might. The sessions' windows bound this. */
    char *outgoing;
    size_t outgoing_length;
    size_t outgoing_capacity;
};

static void queue(struct line *line, const struct message *message)
{
    size_t length = MESSAGE_HEADER_BYTES + message->length;

    if (!ARRAY_RESERVE(line->outgoing, line->outgoing_capacity, line->outgoing_length + length)) {
        line->has_ended = true;
        return;
    }
    memcpy(line->outgoing + line->outgoing_length, message, length);
    line->outgoing_length += length;
}

static void flush(struct line *line)
{
    ssize_t written =
        line->outgoing_length ? write(line->ends->line, line->outgoing, line->outgoing_length) : 0;

    if (written > 0) {
        line->outgoing_length -= (size_t)written;
        memmove(line->outgoing, line->outgoing + written, line->outgoing_length);
    }
    line->waits[WAIT_LINE].events = line->outgoing_length ? POLLIN | POLLOUT : POLLIN;
}

static void add_session(struct line *line, uint32_t number, int socket)
{
    line->newest_session = number;
    line->sessions[line->count] = number;
    line->waits[line->count++] = (struct pollfd){socket, POLLIN};
}

static void remove_session(struct line *line, uint32_t at)
{
    close(line->waits[at].fd);
    line->count--;
    line->waits[at] = line->waits[line->count];
    line->sessions[at] = line->sessions[line->count];
}

static void deliver(struct line *line, const struct message *message)
{
    uint32_t at = WAIT_SESSIONS;

    while (at < line->count && line->sessions[at] != message->session)
        at++;
    if (message->kind == MESSAGE_OPENED && line->ends->start_session) {
        int socket = at < ARRAY_SIZE(line->waits) ? line->ends->start_session() : -1;

        if (socket >= 0)
            add_session(line, message->session, socket);
        else
            queue(line, &(struct message){message->session, MESSAGE_CLOSED});
    } else if (at < line->count && message->kind == MESSAGE_CLOSED) {
        remove_session(line, at);
    } else if (at < line->count) {
        message_send(line->waits[at].fd, message->kind, message->value, message->bytes,
                     message->length);
    }
}

static size_t incoming_whole(const struct line *line)
{
    return MESSAGE_HEADER_BYTES +
           (line->incoming_length < MESSAGE_HEADER_BYTES ? 0 : line->incoming.length);
}

static void read_line(struct line *line)
{
    ssize_t length = read(line->ends->line, (char *)&line->incoming + line->incoming_length,
                          incoming_whole(line) - line->incoming_length);

    if (length <= 0) {
        line->has_ended |= length == 0 || errno != EAGAIN;
        return;
    }
    line->incoming_length += (size_t)length;
    line->has_ended |= incoming_whole(line) > sizeof(line->incoming);
    if (line->incoming_length == incoming_whole(line)) {
        line->incoming_length = 0;
        deliver(line, &line->incoming);
    }
}

static void read_session(struct line *line, uint32_t at)
{
    struct message message;
    bool is_open = message_receive(line->waits[at].fd, &message);

    if (!is_open)
        message = (struct message){.kind = MESSAGE_CLOSED};
    message.session = line->sessions[at];
    line->has_ended |= message.kind == MESSAGE_HALT;
    queue(line, &message);
    if (!is_open)
        remove_session(line, at);
}

static void accept_session(struct line *line)
{
    int socket = accept4(line->ends->listener, NULL, NULL, SOCK_CLOEXEC);

    if (socket < 0)
        return;
    add_session(line, line->newest_session + 1, socket);
    queue(line, &(struct message){line->newest_session, MESSAGE_OPENED});
}

int line_carry(const struct line_ends *ends, struct error *err)
{
    struct line line = {
        ends,
        {{ends->line, POLLIN}, {ends->lifeline, POLLIN}, {ends->listener, POLLIN}},
        .count = WAIT_SESSIONS,
    };
    int rc = fcntl(ends->line, F_SETFL, O_NONBLOCK);

    while (rc >= 0 && !line.has_ended && (rc = poll(line.waits, line.count, -1)) >= 0) {
        line.has_ended = line.waits[WAIT_LIFELINE].revents;
        for (uint32_t at = line.count; at-- > WAIT_SESSIONS;)
            if (line.waits[at].revents)
                read_session(&line, at);
        if (line.waits[WAIT_LISTENER].revents)
            accept_session(&line);
        if (line.waits[WAIT_LINE].revents & ~POLLOUT)
            read_line(&line);
        flush(&line);
        line.waits[WAIT_LISTENER].events = line.count < ARRAY_SIZE(line.waits) ? POLLIN : 0;
    }
    rc = rc < 0 ? error_system(err, "cannot wait for the guest's line") : 0;
    free(line.outgoing);
    return rc;
}

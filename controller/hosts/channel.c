#include "controller/hosts/channel.h"

#include <string.h>
#include <sys/socket.h>

bool message_send(int session, enum message_kind kind, int32_t value, const void *bytes,
                  size_t length)
{
    struct message message = {.kind = (uint16_t)kind, .length = (uint16_t)length, .value = value};

    if (length)
        memcpy(message.bytes, bytes, length);
    return send(session, &message, MESSAGE_HEADER_BYTES + length, MSG_NOSIGNAL) > 0;
}

bool message_receive(int session, struct message *message)
{
    ssize_t length;

    /* A reset comes ahead of messages that are still there to be read. */
    errno = 0;
    do
        length = recv(session, message, sizeof(*message), 0);
    while (length < 0 && errno == ECONNRESET);

    return length >= (ssize_t)MESSAGE_HEADER_BYTES &&
           (size_t)length == MESSAGE_HEADER_BYTES + message->length;
}

/*
 * The traffic generator of the forwarding rows. It keeps one vhost-user port's ring full of
 * numbered frames, and checks the number and the length of each that comes out of another.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "tests/support/vhost_client.h"

#define BURST 64
#define WARM_UP_NS (30 * NS_PER_MS)
#define PATIENCE_S 10U

struct stream {
    struct vhost_client *from;
    struct vhost_client *to;
    uint32_t length;
    uint64_t sent;
    uint64_t expected;
};

struct tally {
    uint64_t received;
    uint64_t lost;
    int64_t idle_ns; /* with a full ring to send from, and an empty one to take from */
    int64_t span_ns;
};

static bool send_burst(struct stream *stream)
{
    uint32_t count = 0;

    while (count < BURST && vhost_client_queue(stream->from, stream->sent + count, stream->length))
        count++;
    if (count)
        vhost_client_flush(stream->from);
    stream->sent += count;
    return count;
}

static bool take_burst(struct stream *stream, struct tally *tally)
{
    uint32_t count = 0;
    uint32_t length;
    uint64_t number;

    for (; count < BURST && (length = vhost_client_take(stream->to, &number)); count++) {
        if (length != stream->length || number < stream->expected || number >= stream->sent) {
            fprintf(stderr, "frame-stream: frame %" PRIu64 " came wrong\n", stream->expected);
            exit(EXIT_FAILURE);
        }
        tally->lost += number - stream->expected;
        stream->expected = number + 1;
    }
    if (count)
        vhost_client_refill(stream->to);
    tally->received += count;
    return count;
}

static struct tally run(struct stream *stream, int64_t span_ns)
{
    struct tally tally = {0};
    int64_t start = clock_now();

    while (tally.span_ns < span_ns) {
        bool took = take_burst(stream, &tally);
        bool sent = send_burst(stream);
        int64_t elapsed = clock_now() - start;

        if (!took && !sent)
            tally.idle_ns += elapsed - tally.span_ns;
        tally.span_ns = elapsed;
    }
    return tally;
}

int main(int argc, char **argv)
{
    if (argc != 7) {
        fputs("Usage: frame-stream FROM TO LENGTH SECONDS SLOTS "
              "split|packed[,in-order][,mergeable]\n",
              stderr);
        return EXIT_FAILURE;
    }

    double seconds = strtod(argv[4], NULL);
    const struct vhost_shape shape = {
        .ring_size = (uint32_t)strtoul(argv[5], NULL, 10),
        .frame_max = (uint32_t)strtoul(argv[3], NULL, 10),
        .packed = strstr(argv[6], "packed"),
        .in_order = strstr(argv[6], "in-order"),
        .mergeable = strstr(argv[6], "mergeable"),
    };

    alarm(PATIENCE_S + (unsigned)seconds);

    struct stream stream = {vhost_client_attach_as(argv[1], &shape),
                            vhost_client_attach_as(argv[2], &shape), shape.frame_max};

    if (!stream.from || !stream.to) {
        fprintf(stderr, "frame-stream: cannot attach to %s and %s\n", argv[1], argv[2]);
        return EXIT_FAILURE;
    }
    while (!run(&stream, WARM_UP_NS).received)
        continue;

    struct tally tally = run(&stream, (int64_t)(seconds * NS_PER_S));

    printf("{\"frames_per_s\": %.0f, \"lost\": %" PRIu64 ", \"idle_share\": %.3f}\n",
           (double)tally.received * NS_PER_S / (double)tally.span_ns, tally.lost,
           (double)tally.idle_ns / (double)tally.span_ns);
    return EXIT_SUCCESS;
}

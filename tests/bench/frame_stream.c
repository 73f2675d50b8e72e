/*
 * The traffic generator. It keeps vhost-user ports' rings full of numbered frames, and checks the
 * number and the length of each that comes out. With "copy" it also copies each out, as read()
 * does.
 */
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/macros.h"
#include "tests/support/vhost_client.h"

#define BURST 64
#define STREAMS_MAX 64
#define FIRST_PATH 5
#define WARM_UP_NS (30 * NS_PER_MS)
#define PATIENCE_S 10U

struct stream {
    struct vhost_client *from;
    struct vhost_client *to;
    uint64_t sent;
    uint64_t expected;
    uint64_t received;
};

struct load {
    struct stream streams[STREAMS_MAX];
    int count;
    uint32_t length;
    bool copies;
    uint8_t copy[VHOST_CLIENT_FRAME_MAX];
};

struct tally {
    uint64_t received; /* by the slowest stream */
    uint64_t lost;
    int64_t idle_ns; /* with only full rings to send from, and empty ones to take from */
    int64_t span_ns;
};

static bool send_burst(const struct load *load, struct stream *stream)
{
    uint32_t count = 0;

    while (count < BURST && vhost_client_queue(stream->from, stream->sent + count, load->length))
        count++;
    if (count)
        vhost_client_flush(stream->from);
    stream->sent += count;
    return count;
}

static bool take_burst(struct load *load, struct stream *stream, struct tally *tally)
{
    uint32_t count = 0;
    uint32_t length;
    uint64_t number;

    for (; count < BURST && (length = vhost_client_take(stream->to, &number)); count++) {
        if (length != load->length || number < stream->expected || number >= stream->sent)
            errx(EXIT_FAILURE, "frame %" PRIu64 " came wrong", stream->expected);
        if (load->copies)
            memcpy(load->copy, vhost_client_taken(stream->to), length);
        tally->lost += number - stream->expected;
        stream->expected = number + 1;
    }
    if (count)
        vhost_client_refill(stream->to);
    stream->received += count;
    return count;
}

static struct tally run(struct load *load, int64_t span_ns)
{
    struct tally tally = {.received = UINT64_MAX};
    int64_t start = clock_now();

    while (tally.span_ns < span_ns) {
        bool worked = false;

        for (int i = 0; i < load->count; i++) {
            worked |= take_burst(load, &load->streams[i], &tally);
            worked |= send_burst(load, &load->streams[i]);
        }

        int64_t elapsed = clock_now() - start;

        if (!worked)
            tally.idle_ns += elapsed - tally.span_ns;
        tally.span_ns = elapsed;
    }
    for (int i = 0; i < load->count; i++) {
        tally.received = MIN(tally.received, load->streams[i].received);
        load->streams[i].received = 0;
    }
    return tally;
}

static struct vhost_client *attach(const char *path, const struct vhost_shape *shape)
{
    struct vhost_client *client = vhost_client_attach_as(path, shape);

    if (!client)
        errx(EXIT_FAILURE, "cannot attach to %s", path);
    return client;
}

int main(int argc, char **argv)
{
    static struct load load;

    load.count = (argc - FIRST_PATH) / 2;
    if (load.count < 1 || load.count > STREAMS_MAX)
        errx(EXIT_FAILURE, "usage: frame-stream LENGTH SECONDS SLOTS[,RECEIVER_SLOTS] "
                           "split|packed[,in-order][,mergeable][,copy] FROM TO [FROM TO]...");
    load.length = (uint32_t)MIN(strtoul(argv[1], NULL, 10), VHOST_CLIENT_FRAME_MAX);
    load.copies = strstr(argv[4], "copy");

    double seconds = strtod(argv[2], NULL);
    char *after_slots;
    const struct vhost_shape shape = {
        .ring_size = (uint16_t)strtoul(argv[3], &after_slots, 10),
        .frame_max = load.length,
        .packed = strstr(argv[4], "packed"),
        .in_order = strstr(argv[4], "in-order"),
        .mergeable = strstr(argv[4], "mergeable"),
    };
    struct vhost_shape receiver = shape;

    if (*after_slots == ',')
        receiver.ring_size = (uint16_t)strtoul(after_slots + 1, NULL, 10);
    alarm(PATIENCE_S + (unsigned)seconds);
    for (int i = 0; i < load.count; i++) {
        load.streams[i].from = attach(argv[FIRST_PATH + 2 * i], &shape);
        load.streams[i].to = attach(argv[FIRST_PATH + 2 * i + 1], &receiver);
    }
    /* Until every page of every ring has been touched. */
    for (uint64_t frames = 0; frames < 2 * (uint64_t)shape.ring_size;)
        frames += run(&load, WARM_UP_NS).received;

    struct tally tally = run(&load, (int64_t)(seconds * NS_PER_S));

    printf("{\"frames_per_s\": %.0f, \"lost\": %" PRIu64 ", \"idle_share\": %.3f}\n",
           (double)tally.received * NS_PER_S / (double)tally.span_ns, tally.lost,
           (double)tally.idle_ns / (double)tally.span_ns);
    return EXIT_SUCCESS;
}

/* Weft's frames. Numbers are in the machine's byte order, as the payload's are. */
#ifndef NIC_FRAME_H
#define NIC_FRAME_H

#include <assert.h>
#include <stdbool.h>
#include <string.h>

#include "fabric/graph/wire.h"

enum frame_kind {
    FRAME_DATA,
    FRAME_PROBE, /* follows a channel's data, and asks what has arrived */
    FRAME_ACK,
    /* These go to neighbours only. */
    FRAME_HEARTBEAT,
    FRAME_SILENCE, /* some rank has not heard from a neighbour */
    FRAME_ABORT,
    FRAME_GOODBYE,
    FRAME_CUTS, /* from the panel to every port: all that are cut now */
};

#define FRAME_KIND_MASK 0x0fU
#define FRAME_WANTS_ACK 0x10U
#define FRAME_ANSWERS_PROBE 0x20U
/* On data: the receiver has mapped the sender's memory (nic/endpoint/lending.c). */
#define FRAME_MAY_BE_LENT 0x20U
/* The top bits are its way round a cut (fabric/routing/damage.h). */
#define FRAME_WAY_SHIFT 6

/* A lent frame arrives as its header, and 8 bytes that give its offset in the sender's memory. */
#define FRAME_LENT_BYTES (WIRE_HEADER_BYTES + 8U)
/* A shorter payload is as quick to copy. */
#define LENT_PAYLOAD_MIN 1024U

/* The file that a process keeps its frames in. */
struct memory_name {
    uint64_t inode; /* 0 for none */
    uint32_t process;
    uint32_t descriptor;
};

/* A circuit, by the panel's names for its ends. */
struct wire_cut {
    uint16_t from_node;
    uint16_t from_port;
    uint16_t to_node;
    uint16_t to_port;
};

/* What the layer above says about a slice. It travels unread. */
struct frame_tag {
    uint64_t words[2];
};

struct frame_header {
    uint8_t to_address[ETHERNET_ADDRESS_BYTES];
    uint8_t from_address[ETHERNET_ADDRESS_BYTES];
    uint8_t ethertype[2];
    uint8_t lane;
    uint8_t kind_and_flags;
    uint16_t source;
    uint16_t destination;
    uint16_t context;
    uint16_t payload_bytes; /* a short frame may be padded on its way */
    uint32_t job;
    /* The low bits of counters that both ends keep in full. */
    uint16_t sequence; /* the slice's place in its channel */
    uint16_t stamp;    /* counts transmissions, resends and probes too; an ack echoes the newest */
    union {
        struct frame_tag tag;
        /* The payload has a bit for each slice after `received` that has arrived. */
        struct {
            uint32_t received; /* all slices before this have arrived */
            uint32_t consumed; /* and all before this have been used, which is the credit */
            uint64_t lender;   /* the inode of the sender's memory, if the receiver has mapped it */
        } ack;
        struct memory_name memory; /* in a probe: the sender's */
        struct {
            uint32_t serial; /* counts the reporter's notices */
            uint16_t reporter;
            uint16_t subject;
            uint8_t had_spoken;
        } silence;
        /* The payload is its text. */
        struct {
            int32_t code;
            uint8_t had_joined;
        } abort;
        /* The payload has a struct wire_cut for each. */
        struct {
            uint64_t serial; /* rises with each change */
        } cuts;
    };
};

static_assert(sizeof(struct frame_header) == WIRE_HEADER_BYTES, "the model prices this header");
static_assert(offsetof(struct frame_header, lane) == ETHERNET_HEADER_BYTES, "switches read it");
static_assert(offsetof(struct frame_header, sequence) == WIRE_SEQUENCE_OFFSET, "and this");
static_assert(FRAME_PROBE == (int)CLASS_PROBE && FRAME_ACK == (int)CLASS_CONTROL, "and the kind");

struct frame {
    struct frame *next; /* for whoever holds the frame */
    struct frame_header *header;
    uint32_t length; /* with the header */
    bool on_heap;    /* the endpoint's own copy, not a transport's buffer */
    bool is_lent;    /* the payload is in the sender's memory, until the poll ends */
    uint8_t pool;    /* these two are for the transport that made it */
    uint8_t holds;
};

static inline enum frame_kind frame_kind(const struct frame *frame)
{
    return (enum frame_kind)(frame->header->kind_and_flags & FRAME_KIND_MASK);
}

static inline bool frame_is_well_formed(const struct frame *frame)
{
    const struct frame_header *header = frame->header;

    return frame->length >= WIRE_HEADER_BYTES && header->ethertype[0] == WIRE_ETHERTYPE >> 8 &&
           header->ethertype[1] == (WIRE_ETHERTYPE & 0xff) &&
           header->payload_bytes <= frame->length - WIRE_HEADER_BYTES &&
           frame_kind(frame) <= FRAME_CUTS;
}

static inline void *frame_payload(const struct frame *frame)
{
    return frame->header + 1;
}

/* Where to read a received slice. A lent frame has that address in place of its payload. */
static inline const void *frame_data(const struct frame *frame)
{
    const void *data = frame_payload(frame);

    if (frame->is_lent)
        memcpy(&data, data, sizeof(data));
    return data;
}

static inline bool frame_may_be_lent(const struct frame_header *header)
{
    return (header->kind_and_flags & (FRAME_KIND_MASK | FRAME_MAY_BE_LENT)) ==
               (FRAME_DATA | FRAME_MAY_BE_LENT) &&
           header->ethertype[0] == WIRE_ETHERTYPE >> 8 &&
           header->ethertype[1] == (WIRE_ETHERTYPE & 0xff);
}

struct frame_queue {
    struct frame *first;
    struct frame *last;
};

static inline void frame_queue_push(struct frame_queue *queue, struct frame *frame)
{
    frame->next = NULL;
    if (queue->first)
        queue->last->next = frame;
    else
        queue->first = frame;
    queue->last = frame;
}

static inline struct frame *frame_queue_pop(struct frame_queue *queue)
{
    struct frame *frame = queue->first;

    if (frame)
        queue->first = frame->next;
    return frame;
}

#endif

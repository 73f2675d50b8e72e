/* When a circuit is free, and when a frame that enters it is due at the far end. */
#ifndef FABRIC_PACKET_LINK_H
#define FABRIC_PACKET_LINK_H

#include "base/clock.h"
#include "fabric/graph/wire.h"

/* A live circuit is filled this far ahead of the wall clock, so a late wake-up costs it no time. */
#define LINK_READ_AHEAD_NS (10 * NS_PER_MS)
/* Whatever its rate, that is between these numbers of full frames. */
#define LINK_DEPTH_MIN 16U
#define LINK_DEPTH_MAX 512U

/* How a driver's clock relates to fabric time. */
struct pace {
    double dilation;
    int64_t read_ahead_ns; /* on the driver's clock */
};

static inline struct pace pace_live(double dilation)
{
    return (struct pace){dilation, LINK_READ_AHEAD_NS};
}

/* All times are on the driver's clock. Fractions are in 2^-32 ns, so no rate rounds away. */
struct link {
    int64_t free_at;
    uint32_t free_fraction;
    uint32_t fraction_per_byte;
    int64_t ns_per_byte;
    int64_t latency_ns;
    int64_t frame_ns; /* a full frame's time, rounded up; 0 if the rate is unlimited */
    int64_t depth_ns; /* the link takes frames while less than this is waiting to be sent */
    uint32_t depth_frames;
};

/* Sets the rate and latency. Time already promised to frames stays promised. */
void link_configure(struct link *link, uint64_t rate_bps, int64_t latency_ns, uint32_t mtu,
                    struct pace pace);

/* How long some bytes are on the wire. */
struct wire_time {
    int64_t ns;
    uint64_t fraction;
};

static inline struct wire_time link_wire_time(const struct link *link, uint32_t bytes)
{
    return (struct wire_time){bytes * link->ns_per_byte, (uint64_t)bytes * link->fraction_per_byte};
}

/* An idle link has saved nothing up. */
static inline void link_start(struct link *link, int64_t now)
{
    if (link->free_at < now) {
        link->free_at = now;
        link->free_fraction = 0;
    }
}

static inline void link_add(struct link *link, struct wire_time time)
{
    uint64_t fraction = link->free_fraction + time.fraction;

    link->free_at += time.ns + (int64_t)(fraction >> 32);
    link->free_fraction = (uint32_t)fraction;
}

/* When the last frame that it took is due. */
static inline int64_t link_due(const struct link *link)
{
    return link->free_at + (link->free_fraction != 0) + link->latency_ns;
}

/* Takes link time for @p bytes on the wire. */
static inline void link_take(struct link *link, int64_t now, uint32_t bytes)
{
    link_start(link, now);
    link_add(link, link_wire_time(link, bytes));
}

/* Takes link time for a frame and returns when it is due. */
static inline int64_t link_stamp(struct link *link, int64_t now, uint32_t length)
{
    link_take(link, now, wire_bytes(length));
    return link_due(link);
}

static inline bool link_has_room(const struct link *link, int64_t now)
{
    return link->free_at - now <= link->depth_ns;
}

/* How many frames in a row are sure to find room, if the first does. */
static inline uint32_t link_room(const struct link *link, int64_t now)
{
    if (!link->frame_ns)
        return UINT32_MAX;
    if (link->free_at <= now)
        return link->depth_frames + 1;

    int64_t spare_ns = link->depth_ns - (link->free_at - now);

    /* Dividing is slow, and most links are idle or all but full. */
    return spare_ns < link->frame_ns ? 1 : (uint32_t)(spare_ns / link->frame_ns) + 1;
}

/* When one of this many parts of the read-ahead is free, so that a whole burst can be added. */
static inline int64_t link_refill_at(const struct link *link, int64_t parts)
{
    return link->free_at - (link->depth_ns - link->depth_ns / parts);
}

#endif

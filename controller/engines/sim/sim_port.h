/* A simulated rank's transport: its ports send into a struct network. */
#ifndef CONTROLLER_ENGINES_SIM_SIM_PORT_H
#define CONTROLLER_ENGINES_SIM_SIM_PORT_H

#include "controller/engines/sim/sim_frames.h"
#include "fabric/packet/network.h"
#include "nic/endpoint/endpoint.h"

/* What all ranks of a simulation share. */
struct sim_medium {
    const struct fabric *fabric;
    struct network *network;
    struct sim_ports *hosts;
    int64_t now;
    uint64_t idle_beats; /* heartbeats sent since the last data */
    bool is_out_of_memory;
    struct sim_frames frames;
};

/* A port's transmitter. */
struct sim_outlet {
    uint32_t circuit;
    uint32_t far_node;
    bool may_be_muted; /* it ends at a host, and has carried nothing for that host to relay */
    bool is_muted;
};

struct sim_ports {
    struct transport transport;
    struct sim_medium *medium;
    struct sim_outlet *outlets;
    uint32_t rank;
    bool is_muted;
    bool relays;
    void **inbox; /* frames, oldest first, from inbox_read up to inbox_end */
    size_t inbox_read;
    size_t inbox_end;
    size_t inbox_capacity;
    struct frame_queue delayed; /* in order of time */
};

/* False when there is no memory. Close the ports whatever the result. */
bool sim_ports_open(struct sim_medium *medium, uint32_t rank, bool carries_payload);

/* Takes a frame that has arrived. */
void sim_ports_accept(struct sim_ports *ports, struct frame *frame);

/*
 * Says whether frames for this host can wait for its next poll. They are then left on their
 * circuits until sim_ports_collect(), which saves an event for each. A frame to be relayed never
 * waits.
 */
void sim_ports_mute(struct sim_ports *ports, bool muted);
void sim_ports_collect(struct sim_ports *ports);

/* As endpoint_prefetch(). */
void sim_ports_prefetch(const struct sim_ports *ports, enum prefetch_stage stage);

/* Holds a frame back until @p ready_at. */
void sim_ports_delay(struct sim_ports *ports, struct frame *frame, int64_t ready_at);
/* Moves delayed frames whose time has come to the inbox. Returns when the next one's does. */
int64_t sim_ports_ripen(struct sim_ports *ports);

#endif

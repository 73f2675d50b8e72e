/* A simulated rank's transport: frames in this process's heap, sent into a struct network. */
#ifndef CONTROLLER_ENGINES_SIM_PORT_H
#define CONTROLLER_ENGINES_SIM_PORT_H

#include "fabric/network.h"
#include "nic/transport.h"

/* What all ranks of a simulation share. */
struct sim_medium {
    struct network *network;
    int64_t now;
    uint32_t mtu;
    bool is_out_of_memory;
    struct frame *spare[2]; /* small frames, and full ones */
};

struct sim_ports {
    struct transport transport;
    struct sim_medium *medium;
    uint32_t *circuits; /* on each port's transmitter */
    struct frame_queue inbox;
    struct frame_queue delayed; /* in order of time */
};

/* False when there is no memory. Close the ports whatever the result. */
bool sim_ports_open(struct sim_ports *ports, struct sim_medium *medium, const struct fabric *fabric,
                    uint32_t rank, bool carries_payload);

/* Holds a frame back until @p ready_at. */
void sim_ports_delay(struct sim_ports *ports, struct frame *frame, int64_t ready_at);
/* Moves delayed frames whose time has come to the inbox. Returns when the next one's does. */
int64_t sim_ports_ripen(struct sim_ports *ports);

/* NULL when there is no memory. */
struct frame *sim_frame_clone(struct sim_ports *ports, const struct frame *frame);
void sim_frame_release(struct sim_medium *medium, struct frame *frame);

/* Frees the spare frames, once every frame has been released. */
void sim_medium_clear(struct sim_medium *medium);

#endif

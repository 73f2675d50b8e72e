/*
 * Reading another rank's frames where they are. Its memory is opened through /proc, which the
 * kernel allows only to a process that could read it anyway: one of the same user.
 */
#ifndef NIC_TRANSPORTS_PEER_MEMORY_H
#define NIC_TRANSPORTS_PEER_MEMORY_H

#include "nic/transports/transport.h"

/* Each costs page tables. Frames from any more ranks are copied. */
#define PEER_MEMORIES_MAX 32U

/* Zeroed, it has none. */
struct peer_memories {
    struct mapped_memory mapped[PEER_MEMORIES_MAX];
    uint32_t count;
};

/* Of a memory file that this process has open. Zero if it is none. */
struct memory_name memory_name_of(int descriptor);

/* Maps it for reading, once. NULL if the name is not that of a memory file that it may read. */
const struct mapped_memory *peer_memory_map(struct peer_memories *peers, struct memory_name name);

void peer_memories_close(struct peer_memories *peers);

#endif

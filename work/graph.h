/*
 * Work: what each rank does. A rank plays a role, which is a graph of nodes, and ranks that do the
 * same thing share one. A node starts when all of these are over:
 *  - the nodes of its role that it waits for;
 *  - the node that was added before it on its stream;
 *  - for a collective or a barrier, the one added before it on its group. The nth of one member
 *    meets the nth of every other;
 *  - for a send, the one added before it with its peer and tag. The nth meets the peer's nth
 * receive. A send never waits for its receive, and is over when its bytes are acknowledged. A
 * receive is over when it has started and its bytes have come. Nodes that nothing orders run side
 * by side.
 *
 * To build one: create it, add nodes and waits, and finish it. The functions between never fail.
 * The first fault is kept for work_graph_finish(), and later calls do nothing.
 */
#ifndef WORK_GRAPH_H
#define WORK_GRAPH_H

#include "base/error.h"
#include "base/macros.h"
#include "base/map.h"
#include "work/collective.h"

#define WORK_NODES_MAX (1U << 26)
#define WORK_WAITS_MAX (1U << 27)
/* Of all the nodes of one role: a hundred days. */
#define WORK_NS_MAX INT64_C(8640000000000000)
/* Keeps every sum of bytes, and of their bits, within 64 bits. */
#define WORK_BYTES_MAX 0x1p60
/* Frames have room to tell apart this many partitions, and this many tags that are in use at once.
 */
#define WORK_CONTEXTS 32767U
#define NO_TEXT 0U

enum node_kind {
    NODE_COMPUTE, /* a timed wait: compute is always modelled */
    NODE_DELAY, /* one that is not counted as compute: a host's gap, or with no time a mere join */
    NODE_COLLECTIVE,
    NODE_BARRIER,
    NODE_SEND,
    NODE_RECEIVE,
};

/* What bytes are for. It labels them in reports, and changes nothing else. */
enum purpose {
    PURPOSE_OTHER,
    PURPOSE_ACTIVATIONS,
    PURPOSE_GRADIENTS,
    PURPOSE_SWAP,
    PURPOSE_DATA_PARALLEL,
    PURPOSE_TENSOR_PARALLEL,
    PURPOSE_EXPERT,
    PURPOSE_EMBEDDING,
    PURPOSE_CONTEXT_PARALLEL,
    PURPOSE_COUNT,
};

extern const char *const purpose_names[PURPOSE_COUNT];

/* Leave at zero what does not apply. */
struct work_node {
    enum node_kind kind;
    uint32_t role; /* below the number of ranks */
    int64_t ns;    /* of compute or a delay */
    /*
     * Of a message, or one rank's input to a collective. With k members, an all-gather or a gather
     * yields k times this. A reduce-scatter, an all-to-all and a scatter send each a kth of it.
     */
    uint64_t bytes;
    enum collective collective;
    uint32_t partition; /* of a collective or a barrier: it runs on the group that has the rank */
    uint32_t root;      /* a place in that group */
    uint32_t offset;    /* from the rank to the other end of its message: see work_offset() */
    uint32_t tag;
    uint32_t stream; /* a text, which is its name; NO_TEXT for none */
    uint32_t label;  /* a text */
    enum purpose purpose;
    uint32_t ops; /* of compute, a text: the operators that its time comes from (work/op_list.h) */
};

struct work_member {
    uint32_t rank;
    uint32_t at; /* in the partition's ranks */
};

/* Groups of one size with no rank in common, such as all the tensor-parallel ones. Often just one.
 */
struct work_partition {
    uint32_t name; /* a text */
    uint32_t size;
    uint32_t group_count;
    uint32_t *ranks;             /* group by group, each in the order of its places */
    struct work_member *members; /* by rank */
    uint64_t *digests;           /* of each group */
};

struct work_graph {
    uint32_t ranks;
    uint32_t
        *role_of; /* each rank's. It starts as the rank's own number: set it to share a role. */
    struct work_node *nodes; /* of all roles, in the order in which they were added */
    uint32_t node_count;
    struct work_partition *partitions;
    uint32_t partition_count;
    char **texts; /* the first is "" */
    uint32_t text_count;

    /* What a reader has to say. */
    bool counts_hosts;      /* its ranks are whole hosts, however many GPUs each has: see hosts.h */
    const char *format;     /* a constant; NULL unless it came from a file */
    uint32_t ranks_in_file; /* all, unless the reader filled some in */
    uint32_t first_rank_in_file;             /* the lowest of them */
    uint64_t padded_bytes[COLLECTIVE_COUNT]; /* added to its inputs, to match other ranks' */
    char **notes;                            /* sentences for the user: what was assumed, and why */
    uint32_t note_count;

    /* Finishing makes these. Read them with work_role() and work_waits(). */
    uint32_t *role_nodes;
    struct keyed_node *by_key; /* each role's nodes again, in order of their keys */
    uint32_t *first_of_role;
    uint32_t *place_in_role;
    uint32_t *awaited;
    uint32_t *first_awaited;
    uint32_t *tags; /* all that differ, in rising order */
    uint32_t tag_count;
    uint64_t sent_bytes; /* from rank to rank, in all */

    struct traffic *traffic; /* its totals, once work_total() has made them, as work_read() does */

    struct work_building *building; /* NULL once it is finished */
};

/* NULL when there is no memory. Too few or too many ranks are a fault that is kept. */
struct work_graph *work_graph_create(uint32_t ranks);
void work_graph_free(struct work_graph *graph);

/* The number of a copy of @p text. Equal texts get one number, and "" or NULL gets NO_TEXT. */
uint32_t work_text(struct work_graph *graph, const char *text);
void work_note(struct work_graph *graph, const char *format, ...) PRINTF_LIKE(2, 3);

/*
 * These add a partition and return its number. Two with the same ranks still run side by side.
 * The first copies @p count groups of @p size ranks. The second divides all ranks into groups whose
 * members lie @p stride apart, so that all ranks in one group are (ranks, 1).
 */
uint32_t work_add_groups(struct work_graph *graph, const char *name, const uint32_t *ranks,
                         uint32_t size, uint32_t count);
uint32_t work_add_strided_groups(struct work_graph *graph, const char *name, uint32_t size,
                                 uint32_t stride);

/* The rank at a place in the `ranks` of such a partition. */
static inline uint32_t work_strided_rank(uint32_t size, uint32_t stride, uint32_t at)
{
    return at / size / stride * size * stride + at / size % stride + at % size * stride;
}

/* Returns its number, which counts the nodes of all roles; NO_NODE after a fault. */
uint32_t work_add_node(struct work_graph *graph, struct work_node node);
/* For ranks with roles of their own: adds @p send's two ends. The receive is the next node. */
uint32_t work_add_message(struct work_graph *graph, struct work_node send, uint32_t to);
/* Both are of one role, and either may be the earlier. It does nothing if either is NO_NODE. */
void work_add_wait(struct work_graph *graph, uint32_t node, uint32_t awaited);

/*
 * For a reader that adds one rank after another, each in its own role: call it after each. If an
 * earlier rank did just the same, this one takes that role, and its own nodes and waits are
 * dropped.
 */
void work_share_role(struct work_graph *graph, uint32_t rank);

/* Whether a fault has been kept, so that a reader may stop early. */
bool work_has_failed(const struct work_graph *graph);
/* That fault or 0, for a reader that can say where in its file it is. */
int work_fault(const struct work_graph *graph, struct error *err);

/*
 * Ends the building, and proves that every call has its partners, that they agree, and that nothing
 * waits in a cycle. An error names the ranks, and the nodes by their labels.
 */
int work_graph_finish(struct work_graph *graph, struct error *err);

/* Peers are counted on from the rank, and round past the last, so that ranks can share a role. */
static inline uint32_t work_offset(const struct work_graph *graph, uint32_t rank, uint32_t peer)
{
    return (peer + graph->ranks - rank) % graph->ranks;
}

static inline uint32_t work_peer(const struct work_graph *graph, uint32_t rank,
                                 const struct work_node *node)
{
    return (rank + node->offset) % graph->ranks;
}

static inline bool node_has_group(const struct work_node *node)
{
    return node->kind == NODE_COLLECTIVE || node->kind == NODE_BARRIER;
}

static inline bool node_has_peer(const struct work_node *node)
{
    return node->kind == NODE_SEND || node->kind == NODE_RECEIVE;
}

/* "compute", "delay", "barrier", "send", "receive", or its collective's name. */
const char *node_name(const struct work_node *node);

struct work_group {
    const uint32_t *ranks; /* NULL if the rank is in none of the partition's groups */
    uint32_t size;
    uint32_t number; /* in its partition */
    uint32_t place;  /* of the rank */
    uint64_t digest; /* equal for groups with the same ranks in the same places */
};

struct work_group work_group_of(const struct work_graph *graph, uint32_t partition, uint32_t rank);

/* The rest is for a finished graph. */

/* Numbers of nodes, in rising order. */
struct node_list {
    const uint32_t *nodes;
    uint32_t count;
};

/* The nodes of a rank. */
static inline struct node_list work_role(const struct work_graph *graph, uint32_t rank)
{
    const uint32_t *first = &graph->first_of_role[graph->role_of[rank]];

    return (struct node_list){graph->role_nodes + first[0], first[1] - first[0]};
}

/* All that a node waits for in its role, by any of the rules above. */
static inline struct node_list work_waits(const struct work_graph *graph, uint32_t node)
{
    const uint32_t *first = &graph->first_awaited[node];

    return (struct node_list){graph->awaited + first[0], first[1] - first[0]};
}

/* Below WORK_CONTEXTS. Between two ranks, the messages of one context stay in order. */
uint32_t work_message_context(const struct work_graph *graph, const struct work_node *node);

/*
 * For each of a rank's nodes, how many came before it on its group, or with its peer and tag. The
 * calls that meet get one number.
 */
void work_number_calls(const struct work_graph *graph, uint32_t rank, uint32_t *numbers);

/* Equal for graphs that run alike, whatever their labels. */
uint64_t work_digest(const struct work_graph *graph);

/* Whether any node takes time by itself. */
bool work_has_compute(const struct work_graph *graph);

/* The sum over a rank's NODE_COMPUTE. */
int64_t work_compute_ns(const struct work_graph *graph, uint32_t rank);
int64_t work_busiest_compute_ns(const struct work_graph *graph);

/* What all the members of a group send for one collective, by the method that sends least. */
double collective_sent_bytes(enum collective collective, uint32_t size, double input_bytes);

#endif

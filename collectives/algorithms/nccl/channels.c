#include "collectives/algorithms/nccl/channels.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "collectives/algorithms/moves.h"
#include "collectives/algorithms/trees/tree_layout.h"

/* NCCL's limit, before it doubles them. Each then still has a lane of its own. */
#define CHANNELS_MAX 32U
#define MESH_GPUS_MAX 8
/* Six rings load every link of either mesh in proportion to its rate. */
#define MESH_CHANNELS 6
/* Two GPUs with no link between them count as having one this much slower than the host's. */
#define RELAYED_SLOWDOWN 1000

/* The group's GPUs in one host. Within it, they are numbered from 0. */
struct host {
    const struct nccl_channels *channels;
    const uint32_t *ranks;
    uint32_t size;
    uint32_t loads[MESH_GPUS_MAX][MESH_GPUS_MAX]; /* of a mesh: the channels laid so far */
};

/* For the order of a mesh's GPUs that crowds its links least. */
struct order_search {
    const struct host *host;
    uint32_t fixed_end; /* the order from here on is given */
    bool is_cycle;
    uint32_t trial[MESH_GPUS_MAX];
    uint32_t *best;
    double least;
};

static struct host host_at(const struct nccl_channels *channels, uint32_t number)
{
    uint32_t first = channels->first_member[number];

    return (struct host){channels, channels->members + first,
                         channels->first_member[number + 1] - first};
}

static uint32_t gpu_of(const struct host *host, uint32_t member)
{
    return host->channels->group->hosts[host->ranks[member]];
}

static uint32_t count_nics(const struct host *host)
{
    uint32_t nics = 0;

    for (uint32_t member = 0; member < host->size; member++)
        nics += fabric_nic_count(host->channels->group->fabric, gpu_of(host, member));
    return nics;
}

/* The member whose NIC a channel uses. Where none has a NIC, any will do: they all relay. */
static uint32_t head_of(const struct host *host, uint32_t channel)
{
    uint32_t count = host->channels->cluster.nics;
    uint32_t nic = channel % count * count_nics(host) / count;

    for (uint32_t member = 0; member < host->size; member++) {
        uint32_t own = fabric_nic_count(host->channels->group->fabric, gpu_of(host, member));

        if (nic < own)
            return member;
        nic -= own;
    }
    return 0;
}

static bool is_mesh(const struct nccl_channels *channels)
{
    return device_mesh_size(&channels->cluster.device) > 0;
}

static double link_bps(const struct host *host, uint32_t from, uint32_t to)
{
    uint32_t gpus = fabric_gpus_per_host(host->channels->group->fabric);

    return device_link_bps(&host->channels->cluster.device, gpu_of(host, from) % gpus,
                           gpu_of(host, to) % gpus);
}

static void list_members(struct nccl_channels *channels, bool *is_listed)
{
    const struct group *group = channels->group;
    uint32_t gpus = fabric_gpus_per_host(group->fabric);
    uint32_t count = 0;

    for (uint32_t rank = 0; rank < group->ranks; rank++) {
        uint32_t first = group->hosts[rank] / gpus * gpus;

        if (is_listed[rank])
            continue;
        for (uint32_t gpu = first; gpu < first + gpus; gpu++) {
            if (group->rank_of[gpu] == NO_RANK)
                continue;
            is_listed[group->rank_of[gpu]] = true;
            channels->members[count++] = group->rank_of[gpu];
        }
        channels->first_member[++channels->cluster.hosts] = count;
    }
}

static void survey(struct nccl_channels *channels)
{
    const struct fabric *fabric = channels->group->fabric;
    struct nccl_cluster *cluster = &channels->cluster;
    struct host first = host_at(channels, 0);

    for (uint32_t number = 0; number < cluster->hosts; number++) {
        struct host host = host_at(channels, number);

        cluster->nics = MIN(cluster->nics, MAX(count_nics(&host), 1));
    }

    uint32_t circuit = fabric_circuit_from(
        fabric, (struct port_ref){gpu_of(&first, head_of(&first, 0)), fabric->inner_ports});
    double inner_bps = 0;

    for (uint32_t member = 1; is_mesh(channels) && member < first.size; member++)
        inner_bps += link_bps(&first, 0, member);
    cluster->link_rate = bytes_per_ns(inner_bps > 0 ? inner_bps : (double)cluster->device.link_bps);
    cluster->nic_rate =
        bytes_per_ns((double)(circuit == NO_CIRCUIT ? fabric->settings.rate_bps
                                                    : fabric->circuits[circuit].rate_bps));
    cluster->has_one_gate = cluster->ranks == cluster->hosts;
}

bool nccl_channels_init(struct nccl_channels *channels, const struct group *group)
{
    bool *is_listed = ARRAY_NEW(bool, group->ranks);

    *channels = (struct nccl_channels){
        group,
        {fabric_device(group->fabric), group->ranks, .nics = CHANNELS_MAX},
        ARRAY_NEW(uint32_t, group->ranks),
        ARRAY_NEW(uint32_t, (size_t)group->ranks + 1),
    };

    bool has_memory = is_listed && channels->members && channels->first_member;

    if (has_memory) {
        list_members(channels, is_listed);
        survey(channels);
    }
    free(is_listed);
    return has_memory;
}

void nccl_channels_free(struct nccl_channels *channels)
{
    free(channels->members);
    free(channels->first_member);
}

/* What one more channel adds to the square of a link's load, over its rate. */
static double crowding(const struct host *host, uint32_t from, uint32_t to)
{
    double whole_bps = (double)host->channels->cluster.device.link_bps;

    return (2.0 * host->loads[from][to] + 1) *
           fmin(whole_bps / link_bps(host, from, to), RELAYED_SLOWDOWN);
}

static void search_orders(struct order_search *search, uint32_t place, double cost)
{
    uint32_t size = search->host->size;
    uint32_t *trial = search->trial;

    if (place == size && search->is_cycle)
        cost += crowding(search->host, trial[size - 1], trial[0]);
    if (cost >= search->least)
        return;
    if (place == size) {
        search->least = cost;
        memcpy(search->best, trial, size * sizeof(*trial));
        return;
    }
    for (uint32_t other = place; other < MAX(search->fixed_end, place + 1); other++) {
        SWAP(trial[place], trial[other]);
        search_orders(search, place + 1,
                      cost + crowding(search->host, trial[place - 1], trial[place]));
        SWAP(trial[place], trial[other]);
    }
}

/* Lists the members from @p first to @p last. If those are one, it ends where it likes. */
static void order_members(struct host *host, uint32_t first, uint32_t last, bool is_cycle,
                          uint32_t *order)
{
    struct order_search search = {host, host->size - (last != first), is_cycle, .best = order,
                                  .least = INFINITY};
    uint32_t count = 0;

    for (uint32_t turn = 0; turn < host->size; turn++)
        if (!turn || (first + turn) % host->size != last)
            order[count++] = (first + turn) % host->size;
    if (last != first)
        order[count] = last;
    if (!is_mesh(host->channels) || host->size < 3)
        return;
    memcpy(search.trial, order, host->size * sizeof(*order));
    search_orders(&search, 1, 0);
    for (uint32_t place = !is_cycle; place < host->size; place++)
        host->loads[order[(place + host->size - 1) % host->size]][order[place]]++;
}

static uint32_t channel_count(const struct nccl_channels *channels)
{
    if (channels->cluster.hosts > 1)
        return channels->cluster.nics;
    return is_mesh(channels) ? MESH_CHANNELS : 1;
}

/*
 * The head at which a channel leaves host @p number, and enters the next. It is the same at both,
 * so that the hop stays on one rail. It differs from one hop to the next, since a ring leaves a
 * host by another GPU than it came in by: two take turns, and a third closes an odd ring.
 */
static uint32_t ring_head(const struct host *host, uint32_t channel, uint32_t number)
{
    const struct nccl_cluster *cluster = &host->channels->cluster;
    uint32_t turn = number + 1 == cluster->hosts && number % 2 == 0 ? 2 : number % 2;

    return head_of(host, channel + turn * DIV_ROUND_UP(cluster->nics, host->size));
}

/* With too few heads for that, the last GPU sends through the head, as NCCL's PXN does. */
static uint32_t lane_through_head(const struct group *group, uint32_t from, uint32_t to,
                                  uint32_t ring)
{
    struct route_key key = {group->hosts[from], group->hosts[to], 2 * ring % LANE_FIRST_LEG};
    uint32_t circuit = routes_next(group->routes, key.source, key);

    return key.lane + !fabric_is_inner_port(group->fabric, group->fabric->circuits[circuit].from);
}

static void lay_ring_parts(const struct nccl_channels *channels, uint32_t number,
                           struct ring_set *rings)
{
    uint32_t hosts = channels->cluster.hosts;
    struct host host = host_at(channels, number);
    struct host next = host_at(channels, (number + 1) % hosts);
    uint32_t order[FABRIC_GPUS_PER_HOST_MAX];

    for (uint32_t ring = 0; ring < rings->count; ring++) {
        uint32_t entry = hosts > 1 ? ring_head(&host, ring, (number + hosts - 1) % hosts) : 0;
        uint32_t exit = hosts > 1 ? ring_head(&host, ring, number) : 0;
        uint32_t first = channels->first_member[number];
        struct ring_stop *stops = rings->stops + (size_t)ring * rings->length + first;

        order_members(&host, entry, exit, hosts == 1, order);
        for (uint32_t place = 0; place < host.size; place++) {
            stops[place] = (struct ring_stop){host.ranks[order[place]], ring};
            rings->places[ring * rings->length + stops[place].rank] = first + place;
        }
        if (hosts > 1 && host.size > 1 && entry == exit)
            stops[host.size - 1].lane =
                lane_through_head(channels->group, stops[host.size - 1].rank,
                                  next.ranks[ring_head(&next, ring, number)], ring);
    }
}

bool nccl_lay_rings(const struct nccl_channels *channels, struct ring_set *rings)
{
    const struct group *group = channels->group;
    /* NCCL doubles every channel, which matters only where the two may be hashed apart. */
    bool is_doubled = channels->cluster.hosts > 1 && fabric_of_hosts(group->fabric)->switches > 1;
    uint32_t count = channel_count(channels) * (is_doubled ? 2 : 1);

    *rings = (struct ring_set){count, group->ranks,
                               ARRAY_NEW(struct ring_stop, (size_t)count * group->ranks),
                               ARRAY_NEW(uint32_t, (size_t)count * group->ranks)};
    if (!rings->stops || !rings->places) {
        rings_free(rings);
        return false;
    }
    for (uint32_t number = 0; number < channels->cluster.hosts; number++)
        lay_ring_parts(channels, number, rings);
    return true;
}

/* An edge of a tree, by ranks. */
struct edge {
    uint32_t parent;
    uint32_t child;
    uint32_t depth; /* the parent's */
    uint32_t turn;  /* so that a star's GPUs do not all send to the same head first */
    uint32_t chunk;
};

/* Each chunk has its own lane, but a lone star has just one going each way between two GPUs. */
static void add_edge(struct move_plan *plan, struct edge edge, bool is_lone_star)
{
    uint16_t parent = (uint16_t)edge.parent;
    uint16_t child = (uint16_t)edge.child;
    uint16_t depth = (uint16_t)edge.depth;
    uint16_t lane = is_lone_star ? 0 : (uint16_t)edge.chunk;

    moves_add(&plan->reducing, (struct move){depth, child, parent, lane, edge.turn, edge.chunk});
    moves_add(&plan->copying, (struct move){depth, parent, child, (uint16_t)(lane + is_lone_star),
                                            edge.turn, edge.chunk});
}

static void lay_tree_parts(const struct nccl_channels *channels, uint32_t number, bool is_star,
                           uint32_t pieces, struct move_plan *plan)
{
    uint32_t hosts = channels->cluster.hosts;
    struct host host = host_at(channels, number);
    uint32_t order[FABRIC_GPUS_PER_HOST_MAX];

    for (uint32_t chunk = 0; chunk < pieces; chunk++) {
        uint32_t tree = hosts > 1 && chunk >= pieces / TREE_COUNT;
        uint32_t head = hosts > 1 ? head_of(&host, chunk) : chunk % host.size;
        uint32_t parent = double_tree_parent(hosts, tree, number);
        uint32_t depth = 0;

        for (uint32_t at = parent; at != NO_RANK; at = double_tree_parent(hosts, tree, at))
            depth++;
        if (parent != NO_RANK) {
            struct host above = host_at(channels, parent);

            add_edge(plan,
                     (struct edge){above.ranks[head_of(&above, chunk)], host.ranks[head], depth - 1,
                                   0, chunk},
                     false);
        }
        order_members(&host, head, head, false, order);
        for (uint32_t place = 1; place < host.size; place++) {
            uint32_t upper = is_star ? 0 : place - 1;

            add_edge(plan,
                     (struct edge){host.ranks[order[upper]], host.ranks[order[place]],
                                   depth + upper, place, chunk},
                     is_star && hosts == 1);
        }
    }
}

bool nccl_lay_trees(const struct nccl_channels *channels, bool is_star, struct schedule *schedule)
{
    uint32_t hosts = channels->cluster.hosts;

    if (hosts > 1)
        schedule->pieces = TREE_COUNT * channel_count(channels);
    else
        schedule->pieces = is_star ? schedule->ranks : channel_count(channels);

    struct move_plan *plan = moves_start(schedule, (size_t)schedule->pieces * schedule->ranks);

    if (!plan)
        return false;
    plan->is_pipeline = true;
    for (uint32_t number = 0; number < hosts; number++)
        lay_tree_parts(channels, number, is_star, schedule->pieces, plan);
    moves_order(plan, schedule->ranks);
    return true;
}

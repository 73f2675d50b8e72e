#include "controller/scheduler/cluster/capacity.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"

/* Sums of shares of a link round a little. */
#define LINK_TOLERANCE 1e-9
/* Small enough to decide only between equal prices. */
#define TIE_BREAK 1e-12
#define ANYWHERE UINT32_MAX

struct host_choice {
    uint32_t host;
    double cost;
    uint8_t taken[ANY_SPLIT_WORKERS_MAX + 1]; /* here, in the best split of so many workers */
};

struct search {
    const struct capacity *capacity;
    const struct shape *shape;
    const struct host_price *prices;
    uint32_t start; /* of the run of hosts to prefer, or ANYWHERE */
};

static uint32_t circuit_count(const struct capacity *capacity)
{
    return capacity->links ? capacity->links->fabric->circuit_count : 0;
}

bool capacity_init(struct capacity *capacity, uint32_t hosts,
                   const struct host_capacity *hosts_free, struct links *links)
{
    *capacity = (struct capacity){hosts, ARRAY_NEW(struct host_capacity, hosts), .links = links,
                                  .choices = ARRAY_NEW(struct host_choice, hosts)};
    capacity->free_bps = ARRAY_NEW(double, circuit_count(capacity));
    if (!capacity->free || !capacity->choices || !capacity->free_bps)
        return false;
    for (uint32_t host = 0; host < hosts; host++) {
        capacity->free[host] = hosts_free[host];
        capacity->free_gpus += hosts_free[host].gpus;
    }
    for (uint32_t i = 0; links && i < links->fabric->circuit_count; i++)
        capacity->free_bps[i] = (double)links->fabric->circuits[i].rate_bps;
    return true;
}

void capacity_free(struct capacity *capacity)
{
    free(capacity->free);
    free(capacity->free_bps);
    free(capacity->choices);
    *capacity = (struct capacity){0};
}

void capacity_copy(struct capacity *to, const struct capacity *from)
{
    memcpy(to->free, from->free, from->hosts * sizeof(*from->free));
    memcpy(to->free_bps, from->free_bps, circuit_count(from) * sizeof(*from->free_bps));
    to->free_gpus = from->free_gpus;
}

bool capacity_fits(const struct capacity *capacity, const struct shape *shape,
                   const struct placement *where)
{
    struct links *links = capacity->links;

    for (uint32_t i = 0; i < where->count; i++) {
        const struct host_capacity *spare = &capacity->free[where->parts[i].host];

        if (where->parts[i].workers > spare->gpus ||
            (where->count > 1 && shape->ports > spare->ports))
            return false;
    }
    if (!links)
        return true;
    links_load(links, where, shape->rate_bps);
    for (uint32_t i = 0; i < links->loaded_count; i++) {
        uint32_t circuit = links->loaded[i];

        if (links->load_bps[circuit] * (1 - LINK_TOLERANCE) > capacity->free_bps[circuit])
            return false;
    }
    return true;
}

static void adjust(struct capacity *capacity, const struct shape *shape,
                   const struct placement *where, int sign)
{
    struct links *links = capacity->links;

    for (uint32_t i = 0; i < where->count; i++) {
        struct host_capacity *spare = &capacity->free[where->parts[i].host];

        spare->gpus += (uint32_t)sign * where->parts[i].workers;
        spare->ports += where->count > 1 ? (uint32_t)sign * shape->ports : 0;
    }
    capacity->free_gpus += (uint32_t)sign * shape->workers;
    if (!links)
        return;
    links_load(links, where, shape->rate_bps);
    for (uint32_t i = 0; i < links->loaded_count; i++)
        capacity->free_bps[links->loaded[i]] += sign * links->load_bps[links->loaded[i]];
}

void capacity_take(struct capacity *capacity, const struct shape *shape,
                   const struct placement *where)
{
    adjust(capacity, shape, where, -1);
}

void capacity_give(struct capacity *capacity, const struct shape *shape,
                   const struct placement *where)
{
    adjust(capacity, shape, where, 1);
}

static bool can_join_others(const struct capacity *capacity, const struct shape *shape,
                            uint32_t host)
{
    double free_bps = 0;

    if (!capacity->links)
        return shape->ports <= capacity->free[host].ports;

    const uint32_t *first_out = capacity->links->fabric->first_out;

    for (uint32_t circuit = first_out[host]; circuit < first_out[host + 1]; circuit++)
        free_bps += capacity->free_bps[circuit];
    return shape->ports <= capacity->free[host].ports &&
           (double)shape->rate_bps * (1 - LINK_TOLERANCE) <= free_bps;
}

/* INFINITY if the host cannot take that many. */
static double host_cost(const struct search *search, uint32_t host, uint32_t workers)
{
    const struct capacity *capacity = search->capacity;
    const struct shape *shape = search->shape;
    bool is_alone = workers == shape->workers;

    if (workers > capacity->free[host].gpus ||
        (!is_alone && !can_join_others(capacity, shape, host)))
        return INFINITY;
    if (search->start != ANYWHERE)
        return 1 + (host + capacity->hosts - search->start) % capacity->hosts;

    double cost = TIE_BREAK * (2 - 1.0 / capacity->free[host].gpus);

    if (!search->prices)
        return cost;

    const struct host_price *price = &search->prices[host];

    cost += workers * price->gpu;
    return is_alone ? cost
                    : cost + shape->ports * price->port + (double)shape->rate_bps * price->bps;
}

static int compare_costs(const void *a, const void *b)
{
    const struct host_choice *first = a;
    const struct host_choice *second = b;

    if (first->cost != second->cost)
        return first->cost < second->cost ? -1 : 1;
    return (int)first->host - (int)second->host;
}

/* Adds the cheapest host that the placement does not have yet. */
static bool add_host(const struct search *search, uint32_t workers, struct placement *where)
{
    struct part best = {0};
    double least = INFINITY;

    for (uint32_t host = 0, next = 0; host < search->capacity->hosts; host++) {
        if (next < where->count && where->parts[next].host == host) {
            next++;
            continue;
        }

        double cost = host_cost(search, host, workers);

        if (cost < least) {
            least = cost;
            best = (struct part){host, workers};
        }
    }
    if (!best.workers)
        return false;
    where->parts[where->count++] = best;
    placement_sort(where);
    return true;
}

static bool split_evenly(const struct search *search, struct placement *where)
{
    const struct shape *shape = search->shape;
    struct host_choice *choices = search->capacity->choices;
    uint32_t full_hosts = shape->workers / shape->per_host;
    uint32_t rest = shape->workers % shape->per_host;
    uint32_t count = 0;

    where->count = 0;
    if (shape->workers <= shape->per_host)
        return add_host(search, shape->workers, where);
    for (uint32_t host = 0; host < search->capacity->hosts; host++) {
        choices[count] = (struct host_choice){host, host_cost(search, host, shape->per_host)};
        count += isfinite(choices[count].cost) != 0;
    }
    if (count < full_hosts)
        return false;
    qsort(choices, count, sizeof(*choices), compare_costs);
    for (; where->count < full_hosts; where->count++)
        where->parts[where->count] = (struct part){choices[where->count].host, shape->per_host};
    placement_sort(where);
    return !rest || add_host(search, rest, where);
}

/* A knapsack over the hosts. */
static bool split_freely(const struct search *search, struct placement *where)
{
    const struct capacity *capacity = search->capacity;
    uint32_t workers = search->shape->workers;
    double least[ANY_SPLIT_WORKERS_MAX + 1] = {0};

    for (uint32_t placed = 1; placed <= ANY_SPLIT_WORKERS_MAX; placed++)
        least[placed] = INFINITY;
    for (uint32_t host = 0; host < capacity->hosts; host++) {
        uint32_t most = MIN(workers, capacity->free[host].gpus);
        double costs[ANY_SPLIT_WORKERS_MAX + 1];

        capacity->choices[host] = (struct host_choice){0};
        for (uint32_t here = 1; here <= most; here++)
            costs[here] = host_cost(search, host, here);
        for (uint32_t placed = workers; placed > 0; placed--) {
            for (uint32_t here = 1; here <= most && here <= placed; here++) {
                if (least[placed - here] + costs[here] < least[placed]) {
                    least[placed] = least[placed - here] + costs[here];
                    capacity->choices[host].taken[placed] = (uint8_t)here;
                }
            }
        }
    }
    if (!isfinite(least[workers]))
        return false;
    where->count = 0;
    for (uint32_t host = capacity->hosts; host-- > 0;) {
        uint32_t here = capacity->choices[host].taken[workers];

        if (here)
            where->parts[where->count++] = (struct part){host, here};
        workers -= here;
    }
    placement_sort(where);
    return true;
}

static bool split(const struct search *search, struct placement *where)
{
    return search->shape->per_host == ANY_SPLIT ? split_freely(search, where)
                                                : split_evenly(search, where);
}

bool capacity_find(const struct capacity *capacity, const struct shape *shape,
                   const struct host_price *prices, struct placement *where)
{
    struct search search = {capacity, shape, prices, ANYWHERE};

    if (shape->workers > capacity->free_gpus || !split(&search, where))
        return false;
    if (capacity_fits(capacity, shape, where))
        return true;
    for (search.start = 0; search.start < capacity->hosts; search.start++)
        if (capacity->free[search.start].gpus && split(&search, where) &&
            capacity_fits(capacity, shape, where))
            return true;
    return false;
}

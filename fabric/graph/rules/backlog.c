/*
 * TopoOpt's OCS-reconfig and, one way with no relaying, its SiP-ML. The heaviest pair with free
 * ports gets a circuit and has its demand halved, until no such pair is left. Where hosts relay,
 * the spare ports are then wired up, and the parts joined. Where they do not, spare ports keep
 * their peers, or a chain of small steps would gain one step a slot.
 */
#include <math.h>
#include <stdlib.h>

#include "base/array.h"
#include "fabric/graph/rules/rule.h"

struct pair {
    uint32_t from;
    uint32_t to;
};

struct host {
    uint32_t free[2];  /* transmitters, then receivers; a duplex link takes both */
    uint32_t heaviest; /* its peer, when last looked for */
    double most;       /* no free peer has more demand */
    uint32_t part;     /* another host of its part, or itself */
    uint32_t next_port[2];
};

struct choice {
    const struct rule_view *view;
    uint32_t host_count;
    bool one_way;
    double *demand;
    struct host *hosts;
    struct pair *links; /* heaviest first */
    uint32_t link_count;
};

static bool can_link(const struct choice *choice, uint32_t from, uint32_t to)
{
    return from != to && choice->hosts[from].free[0] && choice->hosts[to].free[1];
}

static void add_link(struct choice *choice, uint32_t from, uint32_t to)
{
    choice->links[choice->link_count++] = (struct pair){from, to};
    choice->hosts[from].free[0]--;
    choice->hosts[to].free[1]--;
    choice->hosts[from].free[1] -= !choice->one_way;
    choice->hosts[to].free[0] -= !choice->one_way;
}

static void find_heaviest(struct choice *choice, uint32_t from)
{
    uint32_t count = choice->host_count;
    struct host *host = &choice->hosts[from];

    host->most = 0;
    for (uint32_t step = 1, to = from; host->free[0] && step < count; step++) {
        to = to + 1 == count ? 0 : to + 1;
        if (choice->demand[from * count + to] > host->most && choice->hosts[to].free[1]) {
            host->most = choice->demand[from * count + to];
            host->heaviest = to;
        }
    }
}

static void link_heaviest(struct choice *choice)
{
    uint32_t count = choice->host_count;

    for (uint32_t host = 0; host < count; host++)
        find_heaviest(choice, host);
    for (;;) {
        uint32_t from = 0;

        for (uint32_t host = 1; host < count; host++)
            if (choice->hosts[host].most > choice->hosts[from].most)
                from = host;

        const struct host *host = &choice->hosts[from];
        uint32_t to = host->heaviest;

        if (host->most == 0)
            return;
        if (can_link(choice, from, to) && choice->demand[from * count + to] == host->most) {
            add_link(choice, from, to);
            choice->demand[from * count + to] /= 2;
            if (!choice->one_way)
                choice->demand[to * count + from] /= 2;
        }
        find_heaviest(choice, from);
    }
}

static bool link_stride(struct choice *choice, uint32_t stride)
{
    uint32_t before = choice->link_count;

    for (uint32_t host = 0; host < choice->host_count; host++)
        if (can_link(choice, host, (host + stride) % choice->host_count))
            add_link(choice, host, (host + stride) % choice->host_count);
    return choice->link_count > before;
}

/* Strides that grow evenly come first, so that an idle fabric has short paths. */
static void link_spare_ports(struct choice *choice)
{
    uint32_t loops = choice->view->fabric->settings.degree / (choice->one_way ? 1 : 2);

    for (uint32_t loop = 0; loop < loops; loop++)
        link_stride(choice, (uint32_t)lround(pow(choice->host_count, (double)loop / loops)));
    for (bool more = true; more;) {
        more = false;
        for (uint32_t stride = 1; stride < choice->host_count; stride++)
            more |= link_stride(choice, stride);
    }
}

static void keep_spare_links(struct choice *choice)
{
    const uint32_t *joined_to = choice->view->joined_to;
    uint32_t degree = choice->view->fabric->settings.degree;

    for (uint32_t port = 0; joined_to && port < degree; port++) {
        for (uint32_t host = 0; host < choice->host_count; host++) {
            uint32_t far = joined_to[host * degree + port];

            if (far != UINT32_MAX && (choice->one_way || far / degree > host) &&
                can_link(choice, host, far / degree))
                add_link(choice, host, far / degree);
        }
    }
}

static uint32_t part_of(struct choice *choice, uint32_t host)
{
    struct host *hosts = choice->hosts;

    while (hosts[host].part != host)
        host = hosts[host].part = hosts[hosts[host].part].part;
    return host;
}

/*
 * Two parts become one when their lightest links swap ends. The heaviest link of all always stays,
 * so that every slot serves something.
 */
static void join_parts(struct choice *choice)
{
    struct pair *links = choice->links;
    uint32_t last = 0;

    for (uint32_t i = 0; i < choice->link_count; i++)
        choice->hosts[part_of(choice, links[i].from)].part = part_of(choice, links[i].to);
    for (uint32_t i = choice->link_count; i-- > 1;) {
        if (last && part_of(choice, links[i].from) == part_of(choice, links[last].from))
            continue;
        if (last) {
            choice->hosts[part_of(choice, links[i].to)].part = part_of(choice, links[last].to);
            SWAP(links[i].to, links[last].to);
        }
        last = i;
    }
}

static struct port_ref take_port(struct choice *choice, uint32_t host, bool receives)
{
    uint32_t degree = choice->view->fabric->settings.degree;
    uint32_t *next = &choice->hosts[host].next_port[receives && choice->one_way];

    while (choice->view->is_cut[host * degree + *next])
        ++*next;
    return (struct port_ref){host, (*next)++};
}

static int lay_circuits(struct choice *choice, struct circuit *circuits)
{
    const struct fabric_settings *settings = &choice->view->fabric->settings;
    int count = 0;

    for (uint32_t i = 0; i < choice->link_count; i++) {
        struct port_ref from = take_port(choice, choice->links[i].from, false);
        struct port_ref to = take_port(choice, choice->links[i].to, true);

        circuits[count++] = (struct circuit){from, to, settings->rate_bps, settings->latency_ns};
        if (!choice->one_way)
            circuits[count++] =
                (struct circuit){to, from, settings->rate_bps, settings->latency_ns};
    }
    return count;
}

static void read_view(struct choice *choice)
{
    const struct rule_view *view = choice->view;
    uint32_t degree = view->fabric->settings.degree;
    uint32_t count = choice->host_count;

    for (uint32_t from = 0; from < count; from++) {
        struct host *host = &choice->hosts[from];

        host->part = from;
        for (uint32_t port = 0; port < degree; port++)
            host->free[0] += !view->is_cut[from * degree + port];
        host->free[1] = host->free[0];
        for (uint32_t to = 0; !view->is_empty && to < count; to++)
            choice->demand[from * count + to] =
                (double)MAX(view->backlog[from * count + to],
                            choice->one_way ? 0 : view->backlog[to * count + from]);
    }
}

static int choose(const struct rule_view *view, struct circuit *circuits)
{
    const struct fabric *fabric = view->fabric;
    size_t hosts = fabric->hosts;
    struct choice choice = {view,
                            fabric->hosts,
                            fabric->calendar->one_way,
                            ARRAY_NEW(double, hosts *hosts),
                            ARRAY_NEW(struct host, hosts),
                            ARRAY_NEW(struct pair, hosts * fabric->settings.degree)};
    int count = -ENOMEM;

    if (choice.demand && choice.hosts && choice.links) {
        read_view(&choice);
        link_heaviest(&choice);
        if (fabric->calendar->relay == RELAY_OFF) {
            keep_spare_links(&choice);
        } else {
            link_spare_ports(&choice);
            /* With one duplex port each, hosts can only be in pairs. */
            if (choice.one_way || fabric->settings.degree > 1)
                join_parts(&choice);
        }
        count = lay_circuits(&choice, circuits);
    }
    free(choice.demand);
    free(choice.hosts);
    free(choice.links);
    return count;
}

const struct change_rule backlog_rule = {
    .name = "backlog",
    .stops_all = true,
    .darks_per_slot = 5,
    .least_slot_ns = 5 * NS_PER_US,
    .choose = choose,
};

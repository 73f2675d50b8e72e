/* Fabrics that link hosts straight to each other, whatever the traffic. */
#include <stdlib.h>

#include "base/array.h"
#include "topologies/generators/specs.h"

#define RING_DEFAULT_DEGREE 2
/* Passes over a random ring to part hosts that are linked already. */
#define EXPANDER_PASSES 32

int spec_require_ring(struct spec *spec, struct error *err)
{
    uint32_t *degree = &spec->options.settings.degree;

    if (!*degree)
        *degree = SPEC_DEFAULT_DEGREE;
    if (*degree < loop_ports(spec->hosts, spec->options.one_way))
        return error_input(err,
                           "a degree of 1 cannot be built: a duplex ring through %u hosts takes "
                           "2 ports on each, so give --degree 2 or --one-way",
                           spec->hosts);
    return 0;
}

int wire_ring(struct spec *spec, struct wiring *wiring, struct error *err)
{
    uint32_t *degree = &spec->options.settings.degree;

    if (!*degree)
        *degree = wiring->one_way ? 1 : RING_DEFAULT_DEGREE;
    wiring_add_stride(wiring, 1);
    return wiring_repeat(wiring, *degree, err);
}

int wire_circulant(struct spec *spec, struct wiring *wiring, struct error *err)
{
    for (uint32_t i = 0; i < spec->number_count; i++) {
        if (spec->numbers[i] >= spec->hosts)
            return error_input(err, "stride %u is not below the %u hosts", spec->numbers[i],
                               spec->hosts);
        wiring_add_stride(wiring, spec->numbers[i]);
    }
    if (wiring->ports_used[0] > FABRIC_DEGREE_MAX)
        return error_input(err, "these strides take %u ports, over the limit of %d",
                           wiring->ports_used[0], FABRIC_DEGREE_MAX);
    return wiring_repeat(wiring, spec->options.settings.degree, err);
}

/*
 * Walecki's decomposition. The hosts of an even count stand on a circle, and each ring zigzags
 * across it from another start and closes through a hub, the last host. With an even total, one
 * more host splits each ring's longest chord, and those chords are left as lone links.
 */
int wire_complete(struct spec *spec, struct wiring *wiring, struct error *err)
{
    uint32_t hosts = spec->hosts;
    uint32_t circle = (hosts - 1) / 2 * 2;
    bool has_extra = hosts % 2 == 0;
    uint32_t order[FABRIC_DEGREE_MAX + 1];

    if (hosts > FABRIC_DEGREE_MAX + 1)
        return error_input(err,
                           "a complete fabric of %u hosts takes %u ports, over the limit of %d",
                           hosts, hosts - 1, FABRIC_DEGREE_MAX);
    wiring->one_way = false;
    for (uint32_t start = 0; start < circle / 2; start++) {
        uint32_t length = 0;

        for (uint32_t i = 0; i < circle; i++) {
            if (has_extra && i == circle / 2)
                order[length++] = circle;
            order[length++] = (start + (i % 2 ? (i + 1) / 2 : circle - i / 2)) % circle;
        }
        order[length++] = hosts - 1;
        wiring_add_loop(wiring, order, length, true);
    }
    for (uint32_t host = 0; has_extra && host < circle / 2; host++)
        wiring_add_link(wiring, host, host + circle / 2);
    if (has_extra)
        wiring_add_loop(wiring, (const uint32_t[]){circle, hosts - 1}, 2, hosts == 2);
    return wiring_repeat(wiring, spec->options.settings.degree, err);
}

/* Shuffles @p order, so that places i and i + 1 seldom hold linked hosts; i goes up by @p step. */
static void shuffle_apart(struct random *random, uint32_t *order, uint32_t hosts, uint32_t step,
                          const bool *linked)
{
    bool clashed = true;

    random_shuffle(random, order, hosts);
    for (int pass = 0; pass < EXPANDER_PASSES && clashed; pass++) {
        clashed = false;
        for (uint32_t i = 0; i + step <= hosts; i += step) {
            uint32_t host = order[i];

            if (!linked[(size_t)host * hosts + order[(i + 1) % hosts]])
                continue;
            uint32_t other = random_below(random, hosts);

            SWAP(order[i], order[other]);
            clashed = true;
        }
    }
}

/* Random rings, which are as good an expander as a random regular graph and suit all-reduce. */
int wire_expander(struct spec *spec, struct wiring *wiring, struct error *err)
{
    uint32_t hosts = spec->hosts;
    uint32_t ports = loop_ports(hosts, wiring->one_way);
    struct random random = {spec->options.seed};
    uint32_t order[HOSTS_MAX];

    if (spec_require_ring(spec, err) < 0)
        return -EINVAL;

    uint32_t degree = spec->options.settings.degree;
    bool *linked = ARRAY_NEW(bool, (size_t)hosts *hosts);

    if (!linked)
        return error_no_memory(err);
    for (uint32_t host = 0; host < hosts; host++)
        order[host] = host;
    for (uint32_t ring = 0; ring < degree / ports; ring++) {
        shuffle_apart(&random, order, hosts, 1, linked);
        wiring_add_loop(wiring, order, hosts, true);
        for (uint32_t i = 0; i < hosts; i++) {
            size_t from = order[i];
            size_t to = order[(i + 1) % hosts];

            linked[from * hosts + to] = true;
            linked[to * hosts + from] |= !wiring->one_way;
        }
    }
    if (degree % ports) {
        shuffle_apart(&random, order, hosts, 2, linked);
        for (uint32_t i = 0; i + 1 < hosts; i += 2)
            wiring_add_link(wiring, order[i], order[i + 1]);
    }
    free(linked);
    return 0;
}

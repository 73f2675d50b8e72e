#include "fabric/optics/shard.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/macros.h"
#include "base/ranges.h"
#include "fabric/graph/calendar.h"

int parse_shard(const char *text, void *field, struct error *err)
{
    struct shard *shard = field;
    int count = ranges_parse(text, "h", HOSTS_MAX, shard->hosts, err);

    if (count < 0)
        return count;
    shard->count = (uint32_t)count;
    for (uint32_t host = 0; host < HOSTS_MAX; host++)
        shard->ranks[host] = NOT_IN_SHARD;
    for (uint32_t rank = 0; rank < shard->count; rank++)
        shard->ranks[shard->hosts[rank]] = rank;
    return 0;
}

/* Copies the circuits and rings of @p source whose nodes all have a number in @p renumbered. */
static void copy_wiring(struct fabric_builder *builder, const struct fabric *source,
                        const uint32_t *renumbered)
{
    for (uint32_t i = 0; i < source->circuit_count; i++) {
        struct circuit circuit = source->circuits[i];

        circuit.from.node = renumbered[circuit.from.node];
        circuit.to.node = renumbered[circuit.to.node];
        if (circuit.from.node != NO_NODE && circuit.to.node != NO_NODE)
            builder_circuit(builder, circuit);
    }
    for (uint32_t i = 0; i < source->ring_count; i++) {
        const struct ring *ring = &source->rings[i];
        uint32_t hosts[HOSTS_MAX];
        uint32_t length = 0;

        for (; length < ring->length && renumbered[ring->hosts[length]] != NO_NODE; length++)
            hosts[length] = renumbered[ring->hosts[length]];
        if (length == ring->length)
            builder_ring(builder, hosts, length);
    }
}

static int check_part(const struct fabric *whole, const struct fabric *part, struct error *err)
{
    const struct fabric_settings all = fabric_host_settings(whole);
    const struct fabric_settings own = fabric_host_settings(part);

    if (fabric_require_fixed(whole, "no shard of it can be patched alone", err) < 0 ||
        fabric_require_fixed(part, "it cannot be a shard: apply it to all hosts", err) < 0)
        return -EINVAL;
    if (fabric_of_hosts(part)->switches)
        return error_input(err, "a shard is made of circuits: apply packet switches to all hosts");
    if (own.mtu != all.mtu)
        return error_input(err, "the shard's MTU is %u, but all hosts share an MTU of %u", own.mtu,
                           all.mtu);
    if (own.gpus_per_host && own.gpus_per_host != fabric_gpus_per_host(whole))
        return error_input(err, "the shard has %u GPUs in a host, but all hosts have %u",
                           own.gpus_per_host, fabric_gpus_per_host(whole));
    if (whole->of_hosts && own.degree > all.degree)
        return error_input(err,
                           "the shard's degree is %u, but the GPUs of each host share %u ports",
                           own.degree, all.degree);
    return 0;
}

static int finish(struct fabric_builder *builder, struct fabric **fabric, struct error *err)
{
    int rc = builder_finish(builder, fabric, err);

    return rc < 0 ? rc : fabric_expand(fabric, err);
}

int shard_merge(const struct fabric *whole, const struct shard *shard, const struct fabric *part,
                struct fabric **merged, struct error *err)
{
    struct fabric_settings settings = fabric_host_settings(whole);
    uint32_t renumbered[HOSTS_MAX + FABRIC_SWITCHES_MAX];
    uint32_t hosts = fabric_of_hosts(whole)->hosts;
    struct fabric_builder builder;

    *merged = NULL;
    if (check_part(whole, part, err) < 0)
        return -EINVAL;
    whole = fabric_of_hosts(whole);
    part = fabric_of_hosts(part);
    for (uint32_t rank = 0; rank < shard->count; rank++)
        hosts = MAX(hosts, shard->hosts[rank] + 1);
    for (uint32_t host = 0; host < whole->hosts; host++)
        renumbered[host] = shard->ranks[host] == NOT_IN_SHARD ? host : NO_NODE;
    for (uint32_t i = 0; i < whole->switches; i++)
        renumbered[whole->hosts + i] = hosts + i;
    settings.degree = MAX(settings.degree, part->settings.degree);
    builder_start(&builder, part->origin, hosts, whole->switches, &settings);
    copy_wiring(&builder, whole, renumbered);
    copy_wiring(&builder, part, shard->hosts);
    return finish(&builder, merged, err);
}

static int place_ranks(struct fabric *part, const struct shard *shard, struct error *err)
{
    uint32_t degree = part->settings.degree;
    uint32_t gpus = fabric_gpus_per_host(part);

    part->job.ports = ARRAY_NEW(struct port_ref, (size_t)part->hosts * degree);
    if (!part->job.ports)
        return error_no_memory(err);
    for (uint32_t i = 0; i < part->hosts * degree; i++)
        part->job.ports[i] = (struct port_ref){
            shard->hosts[i / degree / gpus] * gpus + i / degree % gpus, i % degree};
    return 0;
}

/* The switches come along only if the shard is wired to one. */
static uint32_t switches_used(const struct fabric *whole, const struct shard *shard)
{
    for (uint32_t i = 0; i < whole->first_out[whole->hosts]; i++) {
        const struct circuit *circuit = &whole->circuits[i];

        if (shard->ranks[circuit->from.node] != NOT_IN_SHARD &&
            fabric_is_switch(whole, circuit->to.node))
            return whole->switches;
    }
    return 0;
}

int shard_extract(const struct fabric *whole, const struct shard *shard, struct fabric **part,
                  struct error *err)
{
    struct fabric_settings settings = fabric_host_settings(whole);

    /* Another shard may have raised the degree, which must not show. GPUs keep their ports. */
    if (!whole->of_hosts)
        settings.degree = 0;
    whole = fabric_of_hosts(whole);

    uint32_t renumbered[HOSTS_MAX + FABRIC_SWITCHES_MAX];
    uint32_t switches = switches_used(whole, shard);
    struct fabric_builder builder;

    *part = NULL;
    if (fabric_require_fixed(whole, "a job takes all of its hosts", err) < 0)
        return -EINVAL;
    for (uint32_t rank = 0; rank < shard->count; rank++)
        if (shard->hosts[rank] >= whole->hosts)
            return error_input(err, "unknown host 'h%u': the hosts are h0 to h%u",
                               shard->hosts[rank], whole->hosts - 1);
    for (uint32_t host = 0; host < whole->hosts; host++)
        renumbered[host] = shard->ranks[host] == NOT_IN_SHARD ? NO_NODE : shard->ranks[host];
    for (uint32_t i = 0; i < whole->switches; i++)
        renumbered[whole->hosts + i] = switches ? shard->count + i : NO_NODE;
    builder_start(&builder, whole->origin, shard->count, switches, &settings);
    copy_wiring(&builder, whole, renumbered);

    int rc = finish(&builder, part, err);

    if (rc == 0)
        rc = place_ranks(*part, shard, err);
    if (rc < 0) {
        fabric_free(*part);
        *part = NULL;
    }
    return rc;
}

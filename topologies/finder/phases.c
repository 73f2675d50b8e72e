#include "topologies/finder/phases.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/random.h"
#include "fabric/graph/rules/rule.h"
#include "fabric/graph/settings.h"
#include "fabric/optics/port_choice.h"
#include "topologies/finder/phase_wiring.h"

#define WIRINGS_MAX 8U
/* A run of bytes with no break is cut into bursts of this share of all. */
#define BURST_SHARE_MAX (1.0 / 32)
/* Bursts are at most so many, and fewer where each costs more steps to judge. */
#define BURSTS_MAX 4096
#define BURSTS_LEAST 64
#define JUDGING_STEPS (UINT64_C(1) << 26)
/* Ports that a phase has no use for serve the others, whose bytes count for this much. */
#define BACKGROUND_WEIGHT 1e-3
/* Bytes with no way wait for a slot by backlog, which is ten dark times or 100 us, and its changes.
 */
#define UNJOINED_DARKS 13
#define UNJOINED_LEAST_NS 1e5

static void close_burst(struct arrival_record *record)
{
    uint32_t hosts = record->fabric->hosts;
    struct traffic *pairs = record->bursts[record->count - 1].pairs = traffic_create(hosts);

    record->lacks_memory |= !pairs;
    for (uint32_t pair = 0; pairs && pair < hosts * hosts; pair++) {
        if (record->open_bytes[pair] > 0)
            record->lacks_memory |= !traffic_add_pair(
                pairs, (struct traffic_pair){pair / hosts, pair % hosts,
                                             (uint64_t)llround(record->open_bytes[pair])});
        record->open_bytes[pair] = 0;
    }
}

static bool starts_burst(const struct arrival_record *record, const struct arrival *arrival)
{
    uint64_t hosts = record->fabric->hosts;
    uint64_t most = CLAMP(JUDGING_STEPS / (hosts * hosts * record->fabric->settings.degree),
                          BURSTS_LEAST, BURSTS_MAX);
    double share = record->bursts[record->count - 1].bytes / record->expected_bytes;

    return share >= BURST_SHARE_MAX ||
           (share * (double)most >= 1 && record->was_empty && arrival->sent_at >= record->last_due);
}

void arrival_record_add(void *context, const struct arrival *arrival)
{
    struct arrival_record *record = context;
    size_t hosts = record->fabric->hosts;

    if (!record->open_bytes)
        record->open_bytes = ARRAY_NEW(double, hosts *hosts);
    record->lacks_memory |=
        !record->open_bytes || !ARRAY_RESERVE(record->bursts, record->capacity, record->count + 1);
    if (record->lacks_memory)
        return;
    if (!record->count || starts_burst(record, arrival)) {
        if (record->count)
            close_burst(record);
        record->bursts[record->count++] =
            (struct burst_of_pairs){.gap_ns = MAX(arrival->sent_at - record->last_due, 0)};
    }
    record->bursts[record->count - 1].bytes += arrival->payload_bytes;
    record->open_bytes[arrival->source * hosts + arrival->destination] += arrival->payload_bytes;
    record->last_due = MAX(record->last_due, arrival->due);
    record->was_empty = arrival->leaves_none;
}

void arrival_record_clear(struct arrival_record *record)
{
    for (size_t i = 0; i < record->count; i++)
        traffic_free(record->bursts[i].pairs);
    free(record->bursts);
    free(record->open_bytes);
    *record = (struct arrival_record){record->fabric, record->expected_bytes};
}

/* What is known of a burst. */
struct judgement {
    size_t first_alike;
    double ideal_ns;           /* by its busiest host's ports */
    double ns[WIRINGS_MAX];    /* on each wiring */
    uint8_t from[WIRINGS_MAX]; /* the wiring before, on the best way to each */
    uint32_t wiring;
};

struct phase_finder {
    const struct fabric *fixed;
    const struct arrival_record *record;
    uint64_t seed;
    double dark_ns;
    double ns_per_byte;
    struct judgement *judged;
    struct wiring *wirings;
    uint32_t wiring_count;
};

static bool are_alike(const struct traffic *a, const struct traffic *b)
{
    return a->pair_count == b->pair_count &&
           (!a->pair_count || memcmp(a->pairs, b->pairs, a->pair_count * sizeof(*a->pairs)) == 0);
}

static void survey_bursts(const struct phase_finder *finder)
{
    const struct burst_of_pairs *bursts = finder->record->bursts;

    for (size_t i = 0; i < finder->record->count; i++) {
        const struct traffic *pairs = bursts[i].pairs;
        struct judgement *judged = &finder->judged[i];
        double bytes[CALENDAR_HOSTS_MAX][2] = {0};

        while (judged->first_alike < i && !are_alike(bursts[judged->first_alike].pairs, pairs))
            judged->first_alike++;
        for (const struct traffic_pair *pair = pairs->pairs;
             pair < pairs->pairs + pairs->pair_count; pair++) {
            bytes[pair->from][0] += (double)pair->bytes;
            bytes[pair->to][1] += (double)pair->bytes;
            judged->ideal_ns =
                fmax(judged->ideal_ns, fmax(bytes[pair->from][0], bytes[pair->to][1]));
        }
        judged->ideal_ns *= finder->ns_per_byte / finder->fixed->settings.degree;
    }
}

/* Times each burst on one wiring, and gives each the wiring that suits it best. */
static bool judge(const struct phase_finder *finder, uint32_t wiring)
{
    for (size_t i = 0; i < finder->record->count; i++) {
        struct judgement *judged = &finder->judged[i];
        struct phase_load load;

        if (judged->first_alike < i) {
            judged->ns[wiring] = finder->judged[judged->first_alike].ns[wiring];
        } else if (phase_load(finder->record->bursts[i].pairs, finder->fixed->settings.degree,
                              &finder->wirings[wiring], &load)) {
            judged->ns[wiring] = (load.busiest_bytes + load.unjoined_bytes) * finder->ns_per_byte;
            if (load.unjoined_bytes > 0)
                judged->ns[wiring] += fmax(UNJOINED_DARKS * finder->dark_ns, UNJOINED_LEAST_NS);
        } else {
            return false;
        }
        for (uint32_t other = 0; other < finder->wiring_count; other++)
            if (judged->ns[other] < judged->ns[judged->wiring])
                judged->wiring = other;
    }
    return true;
}

/* Lays a wiring for the bursts that have it. */
static bool lay(const struct phase_finder *finder, uint32_t wiring)
{
    const struct arrival_record *record = finder->record;
    struct traffic *sum = traffic_create(finder->fixed->hosts);
    bool has_memory = sum != NULL;
    double own_bytes = 0;

    for (size_t i = 0; i < record->count; i++)
        own_bytes += finder->judged[i].wiring == wiring ? record->bursts[i].bytes : 0;
    for (size_t i = 0; has_memory && i < record->count; i++) {
        const struct traffic *pairs = record->bursts[i].pairs;
        double weight = finder->judged[i].wiring == wiring
                            ? 1
                            : BACKGROUND_WEIGHT * own_bytes / record->expected_bytes;

        for (size_t at = 0; has_memory && at < pairs->pair_count; at++) {
            struct traffic_pair pair = pairs->pairs[at];

            pair.bytes = (uint64_t)ceil((double)pair.bytes * weight);
            has_memory = traffic_add_pair(sum, pair);
        }
        if (sum->pair_count > (size_t)2 * sum->hosts * sum->hosts)
            traffic_pool(sum);
    }
    if (has_memory && own_bytes > 0) {
        traffic_pool(sum);
        wiring_clear(&finder->wirings[wiring]);
        has_memory = phase_wire(sum, finder->fixed->settings.degree, finder->seed,
                                &finder->wirings[wiring]) &&
                     judge(finder, wiring);
    }
    traffic_free(sum);
    return has_memory;
}

/* The first of the like bursts that lose most on their wirings, or the count if none loses. */
static size_t worst_served(const struct phase_finder *finder, const size_t *tried,
                           uint32_t tried_count)
{
    size_t count = finder->record->count;
    double *loss_ns = ARRAY_NEW(double, count + 1);
    size_t worst = count;

    for (size_t i = 0; loss_ns && i < count; i++) {
        const struct judgement *judged = &finder->judged[i];

        loss_ns[judged->first_alike] += judged->ns[judged->wiring] - judged->ideal_ns;
    }
    for (uint32_t i = 0; loss_ns && i < tried_count; i++)
        loss_ns[tried[i]] = 0;
    for (size_t i = 0; loss_ns && i < count; i++)
        worst = loss_ns[i] > loss_ns[worst] ? i : worst;
    free(loss_ns);
    return worst;
}

/* The first wiring is for all bursts. Each next starts from one, and is laid again for its like. */
static bool find_wirings(struct phase_finder *finder)
{
    size_t tried[WIRINGS_MAX];
    bool has_memory;

    finder->wiring_count = 1;
    has_memory = lay(finder, 0);
    while (has_memory && finder->wiring_count < WIRINGS_MAX) {
        uint32_t wiring = finder->wiring_count;
        size_t burst = tried[wiring - 1] = worst_served(finder, tried, wiring - 1);
        size_t takers = 0;

        if (burst == finder->record->count)
            break;
        finder->wiring_count++;
        finder->judged[burst].wiring = wiring;
        has_memory = lay(finder, wiring);
        for (size_t i = 0; i < finder->record->count; i++)
            takers += finder->judged[i].wiring == wiring && finder->judged[i].first_alike != burst;
        if (has_memory && takers)
            has_memory = lay(finder, wiring);
    }
    return has_memory;
}

/* What a change before a burst costs. Even one that a gap hides must gain a frame's trip. */
static double change_ns(const struct phase_finder *finder, size_t burst)
{
    return fmax(finder->dark_ns - (double)finder->record->bursts[burst].gap_ns, 0) +
           2.0 * (double)finder->fixed->settings.latency_ns + 1;
}

/* The quickest sequence that ends on @p last, with which the next iteration starts. */
static double choose_sequence(const struct phase_finder *finder, uint32_t last)
{
    double ns[WIRINGS_MAX];

    for (uint32_t wiring = 0; wiring < WIRINGS_MAX; wiring++)
        ns[wiring] = wiring == last ? 0 : INFINITY;
    for (size_t i = 0; i < finder->record->count; i++) {
        struct judgement *judged = &finder->judged[i];
        uint32_t best = 0;

        for (uint32_t wiring = 1; wiring < finder->wiring_count; wiring++)
            best = ns[wiring] < ns[best] ? wiring : best;

        double changed_ns = ns[best] + change_ns(finder, i);

        for (uint32_t wiring = 0; wiring < finder->wiring_count; wiring++) {
            judged->from[wiring] = (uint8_t)(changed_ns < ns[wiring] ? best : wiring);
            ns[wiring] = fmin(ns[wiring], changed_ns) + judged->ns[wiring];
        }
    }

    double total_ns = ns[last];

    for (size_t i = finder->record->count; i-- > 0; last = finder->judged[i].from[last])
        finder->judged[i].wiring = last;
    return total_ns;
}

/* Links that the phase before has too keep their ports, and so their light. */
static int add_phase(const struct fabric *fixed, const struct wiring *wiring, double bytes,
                     struct calendar *calendar, struct error *err)
{
    static const struct shard whole;
    struct time_slot slot = {.bytes = (uint64_t)MAX(llround(bytes), 1)};
    struct fabric_builder builder;

    builder_start(&builder, fixed->origin, fixed->hosts, 0, &fixed->settings);
    builder.fabric->settings.gpus_per_host = 0;
    for (size_t i = 0; wiring && i < wiring->loop_count; i++)
        builder_link(&builder, (struct port_ref){wiring->loops[i].hosts[0], PORT_ANY},
                     (struct port_ref){wiring->loops[i].hosts[1], PORT_ANY}, true);
    for (uint32_t i = 0; !wiring && i < fixed->circuit_count; i++)
        builder_link(&builder, fixed->circuits[i].from, fixed->circuits[i].to, false);

    int rc = builder_finish(&builder, &slot.wiring, err);

    if (rc == 0 && calendar->slot_count) {
        struct fabric *written = slot.wiring;

        rc = fabric_choose_ports(written, calendar->slots[calendar->slot_count - 1].wiring, &whole,
                                 &slot.wiring, err);
        fabric_free(written);
    }
    return rc < 0 ? rc : calendar_add(calendar, slot, err);
}

static int add_phases(const struct phase_finder *finder, struct calendar *calendar,
                      struct error *err)
{
    const struct judgement *judged = finder->judged;
    size_t count = finder->record->count;
    double least_ns = INFINITY;
    uint32_t best_last = 0;
    double bytes = 0;
    int rc = 0;

    for (uint32_t last = 0; last < finder->wiring_count; last++) {
        double ns = choose_sequence(finder, last);

        best_last = ns < least_ns ? last : best_last;
        least_ns = fmin(least_ns, ns);
    }
    choose_sequence(finder, best_last);
    for (size_t i = 0; rc == 0 && i < count; i++) {
        bytes += finder->record->bursts[i].bytes;
        if (i + 1 < count && judged[i + 1].wiring == judged[i].wiring)
            continue;
        rc = add_phase(finder->fixed, &finder->wirings[judged[i].wiring], bytes, calendar, err);
        bytes = 0;
    }
    return rc;
}

static int find_phases(const struct fabric *fixed, struct arrival_record *record, uint64_t seed,
                       struct calendar *calendar, struct error *err)
{
    struct panel_settings panel = panel_settings_complete(fixed->settings.panel);
    struct phase_finder finder = {fixed,
                                  record,
                                  seed,
                                  (double)(panel.switch_ns + panel.link_up_ns),
                                  ns_per_byte(fixed->settings.rate_bps),
                                  ARRAY_NEW(struct judgement, record->count),
                                  ARRAY_NEW(struct wiring, WIRINGS_MAX)};
    int rc = 0;

    if (record->count && !record->lacks_memory)
        close_burst(record);
    for (uint32_t i = 0; finder.wirings && i < WIRINGS_MAX; i++)
        finder.wirings[i].hosts = fixed->hosts;
    if (record->lacks_memory || !finder.judged || !finder.wirings) {
        rc = error_no_memory(err);
    } else if (record->count > 1) {
        survey_bursts(&finder);
        rc = find_wirings(&finder) ? add_phases(&finder, calendar, err) : error_no_memory(err);
    }
    for (uint32_t i = 0; finder.wirings && i < WIRINGS_MAX; i++)
        wiring_clear(&finder.wirings[i]);
    free(finder.wirings);
    free(finder.judged);
    return rc;
}

int phases_lay(const struct fabric *fixed, struct arrival_record *record, uint64_t seed,
               struct fabric **fabric, struct error *err)
{
    struct calendar calendar = {.rule = &phase_rule};
    struct fabric_settings settings = fixed->settings;
    struct fabric_builder builder;
    int rc = record ? find_phases(fixed, record, seed, &calendar, err)
                    : add_phase(fixed, NULL, (double)SIZE_LIMIT, &calendar, err);

    *fabric = NULL;
    if (rc < 0 || !calendar.slot_count) {
        calendar_clear(&calendar);
        return rc;
    }
    settings.changes = NULL;
    builder_start(&builder, fixed->origin, fixed->hosts, 0, &settings);
    return calendar_build(&calendar, &builder, fabric, err);
}

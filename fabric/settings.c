#include "fabric/settings.h"

#include "base/clock.h"

static const char *const ecmp_names[] = {"flow", "frame"};

static int parse_within(const char *text, uint32_t low, uint32_t high, uint32_t *field,
                        struct error *err)
{
    uint64_t value;
    int rc = parse_integer(text, low, high, &value, err);

    if (rc == 0)
        *field = (uint32_t)value;
    return rc;
}

int parse_hosts(const char *text, void *field, struct error *err)
{
    return parse_within(text, 1, FABRIC_HOSTS_MAX, field, err);
}

int parse_degree(const char *text, void *field, struct error *err)
{
    return parse_within(text, 1, FABRIC_DEGREE_MAX, field, err);
}

int parse_mtu(const char *text, void *field, struct error *err)
{
    return parse_within(text, FABRIC_MTU_MIN, FABRIC_MTU_MAX, field, err);
}

int parse_latency(const char *text, void *field, struct error *err)
{
    int rc = parse_time(text, field, err);

    if (rc == 0 && *(int64_t *)field > FABRIC_LATENCY_MAX_NS)
        return error_input(err, "'%s' is over the limit of %s", text,
                           format_time(FABRIC_LATENCY_MAX_NS).text);
    return rc;
}

int parse_ecmp(const char *text, void *field, struct error *err)
{
    int index = parse_choice(text, ecmp_names, ARRAY_SIZE(ecmp_names), err);

    if (index < 0)
        return index;
    *(enum ecmp *)field = (enum ecmp)(ECMP_BY_FLOW + index);
    return 0;
}

const char *ecmp_name(enum ecmp ecmp)
{
    return ecmp_names[ecmp - ECMP_BY_FLOW];
}

void fabric_settings_inherit(struct fabric_settings *settings,
                             const struct fabric_settings *fallback)
{
    if (!settings->degree)
        settings->degree = fallback->degree;
    if (!settings->rate_bps)
        settings->rate_bps = fallback->rate_bps;
    if (settings->latency_ns == LATENCY_UNSET)
        settings->latency_ns = fallback->latency_ns;
    if (!settings->mtu)
        settings->mtu = fallback->mtu;
    if (settings->ecmp == ECMP_UNSET)
        settings->ecmp = fallback->ecmp;
    if (!settings->buffer_bytes)
        settings->buffer_bytes = fallback->buffer_bytes;
}

void fabric_settings_complete(struct fabric_settings *settings)
{
    static const struct fabric_settings defaults = {
        .rate_bps = UINT64_C(100000000000),
        .latency_ns = NS_PER_US,
        .mtu = FABRIC_MTU_MAX,
        .ecmp = ECMP_BY_FLOW,
    };

    fabric_settings_inherit(settings, &defaults);
}

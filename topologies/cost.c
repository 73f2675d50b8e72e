#include "topologies/cost.h"

#include <math.h>
#include <string.h>

#include "base/embed.h"
#include "base/examples.h"
#include "base/text/yaml_file.h"
#include "fabric/graph/calendar.h"
#include "fabric/graph/settings.h"

#define PRICES_VERSION 1
#define PRICE_LIMIT 1e9
#define PRICE_UNSET (-1)
/* For a list that gives none. */
#define DEFAULT_SWITCH_RADIX 64
/* With fewer ports, more tiers would join no more hosts. */
#define SWITCH_RADIX_MIN 4

/* The file that users copy is itself the default, so the two cannot differ. */
EMBED_TEXT(default_prices, "topologies/prices.yaml");

static int parse_price(const char *text, void *field, struct error *err)
{
    int rc = parse_number(text + (*text == '$'), field, err);

    if (rc == 0 && *(double *)field > PRICE_LIMIT)
        return error_input(err, "'%s' is over the limit of %.0f", text, PRICE_LIMIT);
    return rc;
}

static int parse_radix(const char *text, void *field, struct error *err)
{
    return parse_within(text, SWITCH_RADIX_MIN, UINT32_MAX, field, err);
}

struct file_keys {
    struct prices prices;
    const char *name;
    yaml_node_t *rates;
};

static const struct setting file_key_table[] = {
    SETTING("name", parse_text, struct file_keys, name),
    SETTING("patch_panel_port", parse_price, struct file_keys, prices.patch_panel_port),
    SETTING("optical_switch_port", parse_price, struct file_keys, prices.optical_switch_port),
    SETTING("lookahead_switch", parse_price, struct file_keys, prices.lookahead_switch),
    SETTING("switch_radix", parse_radix, struct file_keys, prices.switch_radix),
    SETTING("rates", NULL, struct file_keys, rates),
    {0},
};

static const struct setting rate_key_table[] = {
    SETTING("rate", parse_rate, struct port_prices, rate_bps),
    SETTING("nic", parse_price, struct port_prices, nic),
    SETTING("transceiver", parse_price, struct port_prices, transceiver),
    SETTING("switch_port", parse_price, struct port_prices, switch_port),
    {0},
};

/* Reads a map that must give every price in @p table. */
static int read_priced_map(struct yaml_file *file, const yaml_node_t *node,
                           const struct setting *table, void *target, struct error *err)
{
    for (const struct setting *key = table; key->name; key++)
        if (key->parse == parse_price)
            *(double *)((char *)target + key->offset) = PRICE_UNSET;

    int rc = yaml_read_map(file, node, table, target, err);

    for (const struct setting *key = table; key->name && rc == 0; key++)
        if (key->parse == parse_price && *(double *)((char *)target + key->offset) < 0)
            rc = yaml_error(file, node, err, "the key '%s' is missing", key->name);
    return rc;
}

static int read_rates(struct yaml_file *file, const yaml_node_t *list, struct prices *prices,
                      struct error *err)
{
    int count = yaml_list_length(file, list, "rates", err);

    if (count < 0)
        return count;
    if (count < 1 || count > PRICE_RATES_MAX)
        return yaml_error(file, list ? list : file->root, err, "'rates' must list 1 to %d rates",
                          PRICE_RATES_MAX);
    prices->rate_count = (uint32_t)count;
    for (int i = 0; i < count; i++) {
        const yaml_node_t *node = yaml_list_item(file, list, i);
        struct port_prices *row = &prices->rates[i];

        if (read_priced_map(file, node, rate_key_table, row, err) < 0)
            return -EINVAL;
        if (row->rate_bps <= (i ? row[-1].rate_bps : 0) || row->rate_bps == RATE_UNLIMITED)
            return yaml_error(file, node, err, "each row needs a finite 'rate' above the last");
    }
    return 0;
}

int prices_read(const char *path, struct prices *prices, struct error *err)
{
    struct file_keys keys = {.prices.switch_radix = DEFAULT_SWITCH_RADIX, .name = path};
    struct yaml_file file;
    int rc = path ? yaml_file_open(&file, example_path(path), PRICES_VERSION, err)
                  : yaml_file_parse(&file, "prices.yaml", default_prices, strlen(default_prices),
                                    PRICES_VERSION, err);

    if (rc < 0)
        return rc;
    rc = read_priced_map(&file, file.root, file_key_table, &keys, err);
    if (rc == 0)
        rc = read_rates(&file, keys.rates, &keys.prices, err);
    if (rc == 0) {
        *prices = keys.prices;
        snprintf(prices->name, sizeof(prices->name), "%s", keys.name);
    }
    yaml_file_close(&file);
    return rc;
}

/* Between two rows prices follow a line. Beyond the last they grow with the rate. */
static struct port_prices prices_at(const struct prices *prices, uint64_t rate_bps)
{
    uint32_t at = 0;

    if (rate_bps == RATE_UNLIMITED)
        return (struct port_prices){rate_bps, NAN, NAN, NAN};
    if (rate_bps <= prices->rates[0].rate_bps)
        return prices->rates[0];
    while (at + 1 < prices->rate_count && prices->rates[at].rate_bps < rate_bps)
        at++;

    struct port_prices high = prices->rates[at];
    struct port_prices low =
        rate_bps > high.rate_bps ? (struct port_prices){0} : prices->rates[at - 1];
    double part = (double)(rate_bps - low.rate_bps) / (double)(high.rate_bps - low.rate_bps);

    return (struct port_prices){
        rate_bps,
        low.nic + part * (high.nic - low.nic),
        low.transceiver + part * (high.transceiver - low.transceiver),
        low.switch_port + part * (high.switch_port - low.switch_port),
    };
}

/* An instant panel cannot be bought, so it is priced as the one that TopoOpt's testbed has. */
static bool is_patch_panel(struct panel_settings panel)
{
    return panel.kind == PANEL_INSTANT || panel.kind == PANEL_PATCH_PANEL;
}

/* No robot could keep up with circuits that change in a job, unless the user names one. */
static struct panel_settings panel_of(const struct fabric *fabric)
{
    struct panel_settings panel = panel_settings_complete(fabric->settings.panel);

    if (fabric_calendar(fabric) && panel.kind == PANEL_INSTANT)
        panel.kind = PANEL_MEMS_2D;
    return panel;
}

static double optics_of_port(const struct prices *prices, struct panel_settings panel)
{
    double port = is_patch_panel(panel) ? prices->patch_panel_port : prices->optical_switch_port;

    return panel.lookahead == LOOKAHEAD_ON ? 2 * port + prices->lookahead_switch : port;
}

double cost_of_patched_port(const struct prices *prices, const struct fabric_settings *settings)
{
    struct port_prices parts = prices_at(prices, settings->rate_bps);

    return parts.nic + parts.transceiver +
           optics_of_port(prices, panel_settings_complete(settings->panel));
}

/* A cable to a packet switch needs no panel. */
static bool is_patched(const struct fabric *fabric, const struct circuit *circuit)
{
    return !fabric_is_switch(fabric, MAX(circuit->from.node, circuit->to.node)) ||
           fabric_is_optical_circuit(fabric, circuit);
}

/* Links to one neighbour can go to separate switches side by side, so they count once. */
static uint32_t count_neighbours(const struct fabric *fabric, uint32_t node)
{
    bool is_linked[HOSTS_MAX + FABRIC_SWITCHES_MAX] = {0};
    uint32_t count = 0;

    for (uint32_t i = fabric->first_out[node]; i < fabric->first_out[node + 1]; i++)
        is_linked[fabric->circuits[i].to.node] = true;
    for (uint32_t i = fabric->first_in[node]; i < fabric->first_in[node + 1]; i++)
        is_linked[fabric->circuits[fabric->incoming[i]].from.node] = true;
    for (uint32_t other = 0; other < fabric_nodes(fabric); other++)
        count += is_linked[other];
    return count;
}

/*
 * The ports to buy for each that a switch offers. A non-blocking tree of t tiers offers
 * radix x (radix / 2)^(t - 1), and has 2t - 1 for each.
 */
static uint32_t ports_bought(const struct prices *prices, const struct fabric *fabric,
                             uint32_t node)
{
    uint32_t needed = count_neighbours(fabric, node);
    uint32_t ports = 1;

    for (uint64_t offered = prices->switch_radix; offered < needed;
         offered *= prices->switch_radix / 2)
        ports += 2;
    return ports;
}

static double cost_of_port(const struct prices *prices, const struct fabric *fabric,
                           const struct circuit *circuit, uint32_t node)
{
    struct port_prices parts = prices_at(prices, circuit->rate_bps);

    return (fabric_is_switch(fabric, node) ? parts.switch_port : parts.nic) + parts.transceiver +
           (is_patched(fabric, circuit) ? optics_of_port(prices, panel_of(fabric)) : 0);
}

static double cost_of_node(const struct prices *prices, const struct fabric *fabric, uint32_t node)
{
    double cost = 0;

    for (uint32_t i = fabric->first_out[node]; i < fabric->first_out[node + 1]; i++)
        cost += cost_of_port(prices, fabric, &fabric->circuits[i], node);
    for (uint32_t i = fabric->first_in[node]; i < fabric->first_in[node + 1]; i++) {
        const struct circuit *circuit = &fabric->circuits[fabric->incoming[i]];

        if (fabric_circuit_from(fabric, circuit->to) == NO_CIRCUIT)
            cost += cost_of_port(prices, fabric, circuit, node);
    }
    return fabric_is_switch(fabric, node) ? cost * ports_bought(prices, fabric, node) : cost;
}

double cost_of_fabric(const struct prices *prices, const struct fabric *fabric)
{
    double cost = 0;

    fabric = fabric_of_hosts(fabric);
    for (uint32_t node = 0; node < fabric_nodes(fabric); node++)
        cost += fabric_is_optical_switch(fabric, node) ? 0 : cost_of_node(prices, fabric, node);
    return cost;
}

const char *cost_panel_name(const struct fabric *fabric)
{
    static const char *const names[2][2] = {
        {"an optical switch", "two optical switches with look-ahead"},
        {"a patch panel", "two patch panels with look-ahead"},
    };
    struct panel_settings panel = panel_of(fabric);

    fabric = fabric_of_hosts(fabric);
    for (uint32_t i = 0; i < fabric->circuit_count; i++)
        if (is_patched(fabric, &fabric->circuits[i]))
            return names[is_patch_panel(panel)][panel.lookahead == LOOKAHEAD_ON];
    return "no panel";
}

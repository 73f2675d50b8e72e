#include "fabric/graph/fabric_file.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/file.h"
#include "base/map.h"
#include "base/text/yaml_file.h"
#include "fabric/graph/rules/rule.h"
#include "fabric/graph/settings.h"

#define RINGS_MAX 65536

struct file_keys {
    uint32_t hosts;
    uint32_t switches;
    struct fabric_settings settings;
    yaml_node_t *device;
    bool one_way;
    yaml_node_t *links;
    yaml_node_t *wirings;
    yaml_node_t *rings;
    yaml_node_t *strides;
    yaml_node_t *job;
};

static const struct setting file_key_table[] = {
    SETTING("hosts", parse_hosts, struct file_keys, hosts),
    SETTING("switches", parse_count, struct file_keys, switches),
    FABRIC_LINK_ROWS(struct file_keys),
    FABRIC_GPU_ROWS(struct file_keys),
    SETTING("device", NULL, struct file_keys, device),
    SETTING("links", NULL, struct file_keys, links),
    SETTING("wirings", NULL, struct file_keys, wirings),
    SETTING("one-way", parse_bool, struct file_keys, one_way),
    SETTING("rings", NULL, struct file_keys, rings),
    SETTING("strides", NULL, struct file_keys, strides),
    SETTING("job", NULL, struct file_keys, job),
    {0},
};

struct link_keys {
    const char *ends;
    struct link_request link;
};

static const struct setting link_key_table[] = {
    SETTING("link", parse_text, struct link_keys, ends),
    SETTING("rate", parse_rate, struct link_keys, link.rate_bps),
    SETTING("latency", parse_latency, struct link_keys, link.latency_ns),
    {0},
};

struct wiring_keys {
    struct time_slot slot;
    yaml_node_t *links;
};

static const struct setting wiring_key_table[] = {
    SETTING("length", parse_time_slot, struct wiring_keys, slot.length_ns),
    SETTING("bytes", parse_size, struct wiring_keys, slot.bytes),
    SETTING("links", NULL, struct wiring_keys, links),
    {0},
};

struct job_keys {
    struct job_placement job;
    yaml_node_t *ranks;
};

static const struct setting job_key_table[] = {
    SETTING("id", parse_uint32, struct job_keys, job.id),
    SETTING("dilation", parse_factor, struct job_keys, job.dilation),
    SETTING("ranks", NULL, struct job_keys, ranks),
    {0},
};

struct reader {
    struct yaml_file file;
    struct file_keys keys;
    struct fabric_builder builder;
};

static int parse_ends(const struct file_keys *keys, const char *text, struct link_request *link,
                      struct error *err)
{
    char from[32];
    char arrow[3];
    char to[32];
    int length = 0;

    if (sscanf(text, " %31[^-> \t] %2[->] %31s %n", from, arrow, to, &length) != 3 ||
        text[length] || (strcmp(arrow, "--") != 0 && strcmp(arrow, "->") != 0))
        return error_input(err, "'%s' is not a link: write 'h0 -- h1' (duplex) or 'h0.1 -> h1.0'",
                           text);
    link->duplex = arrow[1] == '-';
    if (port_parse(from, keys->hosts, keys->switches, &link->from, err) < 0)
        return -EINVAL;
    return port_parse(to, keys->hosts, keys->switches, &link->to, err);
}

static int read_link(struct reader *reader, const yaml_node_t *node, struct fabric_builder *builder,
                     struct error *err)
{
    struct link_keys keys = {.link = {.latency_ns = LATENCY_UNSET, .line = yaml_line(node)}};
    int rc = node->type == YAML_MAPPING_NODE
                 ? yaml_read_map(&reader->file, node, link_key_table, &keys, err)
                 : yaml_read_value(&reader->file, node, "link", parse_text, &keys.ends, err);

    if (rc < 0)
        return rc;
    if (!keys.ends)
        return yaml_error(&reader->file, node, err, "the key 'link' is missing");
    rc = parse_ends(&reader->keys, keys.ends, &keys.link, err);
    if (rc < 0)
        yaml_locate(&reader->file, node, err);
    else
        builder_add(builder, keys.link);
    return rc;
}

static int read_links(struct reader *reader, const yaml_node_t *list,
                      struct fabric_builder *builder, struct error *err)
{
    int count = yaml_list_length(&reader->file, list, "links", err);

    for (int i = 0; i < count; i++)
        if (read_link(reader, yaml_list_item(&reader->file, list, i), builder, err) < 0)
            return -EINVAL;
    return MIN(count, 0);
}

/* A wiring is a list of links, or a map that has one. The file's own links are in every wiring. */
static int read_wiring(struct reader *reader, yaml_node_t *node,
                       const struct fabric_settings *settings, struct calendar *calendar,
                       struct error *err)
{
    struct wiring_keys keys = {.links = node->type == YAML_MAPPING_NODE ? NULL : node};
    struct fabric_builder builder;
    int rc = keys.links ? 0 : yaml_read_map(&reader->file, node, wiring_key_table, &keys, err);

    if (rc < 0)
        return rc;
    builder_start(&builder, reader->file.name, reader->keys.hosts, reader->keys.switches, settings);
    builder.line = yaml_line(node);
    rc = read_links(reader, reader->keys.links, &builder, err);
    if (rc == 0)
        rc = read_links(reader, keys.links, &builder, err);
    if (rc == 0)
        rc = builder_finish(&builder, &keys.slot.wiring, err);
    builder_abandon(&builder);
    return rc < 0 ? rc : calendar_add(calendar, keys.slot, err);
}

/* Ends the reader's builder. */
static int read_calendar(struct reader *reader, const struct fabric_settings *settings,
                         struct fabric **fabric, struct error *err)
{
    const struct file_keys *keys = &reader->keys;
    struct calendar calendar = {.rule = &calendar_rule, .one_way = keys->one_way};
    int count = yaml_list_length(&reader->file, keys->wirings, "wirings", err);
    int rc = MIN(count, 0);

    if (rc == 0 && keys->switches)
        rc = yaml_error(&reader->file, reader->file.root, err,
                        "a fabric whose circuits change has no packet switches");
    if (count == 0 && keys->links)
        rc = yaml_error(&reader->file, keys->links, err,
                        "links that never change need a list of 'wirings' beside them");
    for (int i = 0; rc == 0 && i < count; i++)
        rc = read_wiring(reader, yaml_list_item(&reader->file, keys->wirings, i), settings,
                         &calendar, err);
    if (rc == 0)
        return calendar_build(&calendar, &reader->builder, fabric, err);
    calendar_clear(&calendar);
    builder_abandon(&reader->builder);
    return rc;
}

/* A ring names a host as h3 or as 3. */
static int parse_ring_host(const char *text, void *field, struct error *err)
{
    if (parse_count(text + (text[0] == 'h' || text[0] == 'H'), field, err) < 0)
        return error_input(err, "unknown host '%s': write it as h3 or 3", text);
    return 0;
}

/* Reads a list of numbers below the host count into @p numbers, which holds HOSTS_MAX. */
static int read_numbers(struct reader *reader, const yaml_node_t *list, const char *what,
                        parse_fn *parse, uint32_t *numbers, struct error *err)
{
    int length = yaml_list_length(&reader->file, list, what, err);

    if (length > HOSTS_MAX)
        return yaml_error(&reader->file, list, err, "%s: the list is too long", what);
    for (int i = 0; i < length; i++) {
        const yaml_node_t *item = yaml_list_item(&reader->file, list, i);

        if (yaml_read_value(&reader->file, item, what, parse, &numbers[i], err) < 0)
            return -EINVAL;
        if (numbers[i] >= reader->keys.hosts)
            return yaml_error(&reader->file, item, err,
                              "%s: unknown host %u: the hosts are h0 to h%u", what, numbers[i],
                              reader->keys.hosts - 1);
    }
    return length;
}

static int read_ring(struct reader *reader, const yaml_node_t *node, struct error *err)
{
    uint32_t hosts[HOSTS_MAX];
    bool seen[HOSTS_MAX] = {false};
    int length = read_numbers(reader, node, "ring", parse_ring_host, hosts, err);

    if (length < 0)
        return length;
    if (length == 0)
        return yaml_error(&reader->file, node, err, "the ring is empty");
    for (int i = 0; i < length; i++) {
        if (seen[hosts[i]])
            return yaml_error(&reader->file, node, err, "the ring visits h%u twice", hosts[i]);
        seen[hosts[i]] = true;
    }
    builder_ring(&reader->builder, hosts, (uint32_t)length);
    return 0;
}

static bool has_calendar(const struct file_keys *keys)
{
    return keys->wirings || keys->settings.changes;
}

static int read_lists(struct reader *reader, struct error *err)
{
    const struct file_keys *keys = &reader->keys;
    uint32_t strides[HOSTS_MAX];
    int count = has_calendar(keys) ? 0 : read_links(reader, keys->links, &reader->builder, err);

    if (count >= 0)
        count = yaml_list_length(&reader->file, keys->rings, "rings", err);
    if (count > RINGS_MAX)
        return yaml_error(&reader->file, keys->rings, err, "more rings than the limit of %d",
                          RINGS_MAX);
    for (int i = 0; i < count; i++)
        if (read_ring(reader, yaml_list_item(&reader->file, keys->rings, i), err) < 0)
            return -EINVAL;
    if (count >= 0)
        count = read_numbers(reader, keys->strides, "strides", parse_positive, strides, err);
    if (count > 0)
        builder_strides(&reader->builder, strides, (uint32_t)count);
    return MIN(count, 0);
}

static int parse_panel_port(const char *text, void *field, struct error *err)
{
    struct port_ref *port = field;

    if (port_parse(text, HOSTS_MAX, 0, port, err) < 0 || port->port >= FABRIC_DEGREE_MAX)
        return error_input(err, "'%s' is not a host's port: write it as h0.1", text);
    return 0;
}

/* Reads the panel's ports for one rank. @p taken holds those of the ranks before it. */
static int read_rank(struct yaml_file *file, const yaml_node_t *list, uint32_t degree,
                     struct port_ref *ports, struct map *taken, struct error *err)
{
    int length = yaml_list_length(file, list, "rank", err);

    if (length < 0)
        return length;
    if ((uint32_t)length != degree)
        return yaml_error(file, list, err, "the rank has %d ports, but the degree is %u", length,
                          degree);
    for (int i = 0; i < length; i++) {
        const yaml_node_t *item = yaml_list_item(file, list, i);

        if (yaml_read_value(file, item, "rank", parse_panel_port, &ports[i], err) < 0)
            return -EINVAL;

        uint64_t key = (uint64_t)ports[i].node << 32 | ports[i].port;

        if (ports[i].node != ports[0].node)
            return yaml_error(file, item, err, "a rank's ports must all be on one host");
        if (map_get(taken, key))
            return yaml_error(file, item, err, "port %s is given twice",
                              port_name(HOSTS_MAX, ports[i]).text);
        if (!map_put(taken, key, &ports[i]))
            return error_no_memory(err);
    }
    return 0;
}

static int read_job(struct yaml_file *file, const yaml_node_t *node, struct fabric *fabric,
                    struct error *err)
{
    uint32_t degree = fabric->settings.degree;
    struct job_keys keys = {0};
    struct map taken = {0};
    int rc = yaml_read_map(file, node, job_key_table, &keys, err);

    fabric->job = keys.job;
    if (rc < 0 || !keys.ranks)
        return rc;

    int ranks = yaml_list_length(file, keys.ranks, "ranks", err);

    if (ranks < 0)
        return ranks;
    if ((uint32_t)ranks != fabric->hosts)
        return yaml_error(file, keys.ranks, err, "%d ranks are listed, but there are %u hosts",
                          ranks, fabric->hosts);
    fabric->job.ports = ARRAY_NEW(struct port_ref, (size_t)fabric->hosts * degree);
    if (!fabric->job.ports)
        return error_no_memory(err);
    for (int rank = 0; rank < ranks && rc == 0; rank++)
        rc = read_rank(file, yaml_list_item(file, keys.ranks, rank), degree,
                       &fabric->job.ports[(size_t)rank * degree], &taken, err);
    map_clear(&taken, NULL);
    return rc;
}

static int read_fabric(struct reader *reader, struct fabric_settings settings,
                       struct fabric **fabric, struct error *err)
{
    struct yaml_file *file = &reader->file;
    struct file_keys *keys = &reader->keys;
    int rc = yaml_read_map(file, file->root, file_key_table, keys, err);

    if (rc < 0)
        return rc;
    if (!keys->hosts)
        return yaml_error(file, file->root, err, "the key 'hosts' is missing");
    if (keys->device && device_read(file, keys->device, &keys->settings.device, err) < 0)
        return -EINVAL;
    fabric_settings_inherit(&settings, &keys->settings);
    builder_start(&reader->builder, file->name, keys->hosts, keys->switches, &settings);
    reader->builder.line = yaml_line(keys->wirings ?: keys->links ?: file->root);
    rc = read_lists(reader, err);
    if (rc < 0) {
        builder_abandon(&reader->builder);
        return rc;
    }
    rc = has_calendar(keys) ? read_calendar(reader, &settings, fabric, err)
                            : builder_finish(&reader->builder, fabric, err);
    if (rc == 0)
        rc = fabric_expand(fabric, err);
    if (rc == 0 && keys->job)
        rc = read_job(file, keys->job, *fabric, err);
    if (rc < 0) {
        fabric_free(*fabric);
        *fabric = NULL;
    }
    return rc;
}

int fabric_file_parse(const char *name, const char *text, size_t length,
                      const struct fabric_settings *overrides, struct fabric **fabric,
                      struct error *err)
{
    struct reader reader = {.keys.settings = FABRIC_SETTINGS_UNSET};
    int rc = yaml_file_parse(&reader.file, name, text, length, FABRIC_FILE_VERSION, err);

    *fabric = NULL;
    if (rc < 0)
        return rc;
    rc = read_fabric(&reader, *overrides, fabric, err);
    yaml_file_close(&reader.file);
    return rc;
}

int fabric_file_read(const char *path, const struct fabric_settings *overrides,
                     struct fabric **fabric, struct error *err)
{
    char *text;
    size_t length;
    int rc = file_read(path, &text, &length, err);

    *fabric = NULL;
    if (rc == 0)
        rc = fabric_file_parse(path, text, length, overrides, fabric, err);
    free(text);
    return rc;
}

static void print_link(FILE *out, const char *indent, const struct fabric *fabric,
                       const struct circuit *circuit, bool duplex)
{
    bool own_rate = circuit->rate_bps != fabric->settings.rate_bps;
    bool own_latency = circuit->latency_ns != fabric->settings.latency_ns;

    fprintf(out, "%s  - %s%s %s %s", indent, own_rate || own_latency ? "{link: " : "",
            port_name(fabric->hosts, circuit->from).text, duplex ? "--" : "->",
            port_name(fabric->hosts, circuit->to).text);
    if (own_rate)
        fprintf(out, ", rate: %s", format_rate(circuit->rate_bps).text);
    if (own_latency)
        fprintf(out, ", latency: %s", format_time(circuit->latency_ns).text);
    fputs(own_rate || own_latency ? "}\n" : "\n", out);
}

static void print_list(FILE *out, const char *lead, const char *item_prefix, const uint32_t *items,
                       uint32_t count)
{
    fprintf(out, "%s [", lead);
    for (uint32_t i = 0; i < count; i++)
        fprintf(out, "%s%s%u", i ? ", " : "", item_prefix, items[i]);
    fputs("]\n", out);
}

static void print_panel(FILE *out, const struct panel_settings *panel)
{
    if (panel->kind != PANEL_UNSET)
        fprintf(out, "panel: %s\n", panel_name(panel->kind));
    if (panel->switch_ns != LATENCY_UNSET)
        fprintf(out, "switch-time: %s\n", format_time(panel->switch_ns).text);
    if (panel->link_up_ns != LATENCY_UNSET)
        fprintf(out, "link-up-time: %s\n", format_time(panel->link_up_ns).text);
    if (panel->lookahead != LOOKAHEAD_UNSET)
        fprintf(out, "lookahead: %s\n", panel->lookahead == LOOKAHEAD_ON ? "true" : "false");
    if (panel->flip_ns != LATENCY_UNSET)
        fprintf(out, "flip-time: %s\n", format_time(panel->flip_ns).text);
    if (panel->shrink != 0)
        fprintf(out, "panel-shrink: %.17g\n", panel->shrink);
}

static void print_job(FILE *out, const struct fabric *fabric)
{
    const struct job_placement *job = &fabric->job;

    fprintf(out, "job:\n  id: %u\n", job->id);
    if (job->dilation != 0)
        fprintf(out, "  dilation: %.17g\n", job->dilation);
    if (!job->ports)
        return;
    fputs("  ranks:\n", out);
    for (uint32_t rank = 0; rank < fabric->hosts; rank++) {
        for (uint32_t port = 0; port < fabric->settings.degree; port++)
            fprintf(
                out, "%s%s", port ? ", " : "    - [",
                port_name(HOSTS_MAX, fabric_job_port(fabric, (struct port_ref){rank, port})).text);
        fputs("]\n", out);
    }
}

static void print_settings(FILE *out, const struct fabric_settings *settings)
{
    if (settings->gpus_per_host)
        fprintf(out, "gpus-per-host: %u\n", settings->gpus_per_host);
    if (settings->device.name[0]) {
        fputs("device: ", out);
        device_print(out, &settings->device);
        fputc('\n', out);
    }
    if (settings->gpu_rate_bps)
        fprintf(out, "gpu-rate: %s\n", format_rate(settings->gpu_rate_bps).text);
    fprintf(out, "degree: %u\nrate: %s\nlatency: %s\nmtu: %u\n", settings->degree,
            format_rate(settings->rate_bps).text, format_time(settings->latency_ns).text,
            settings->mtu);
    if (settings->ecmp != ECMP_BY_FLOW)
        fprintf(out, "ecmp: %s\n", ecmp_name(settings->ecmp));
    if (settings->paths)
        fprintf(out, "paths: %u\n", settings->paths);
    if (settings->buffer_bytes)
        fprintf(out, "buffer: %s\n", format_size(settings->buffer_bytes).text);
    print_panel(out, &settings->panel);
}

static void print_links(FILE *out, const char *lead, const char *indent,
                        const struct fabric *fabric)
{
    fprintf(out, "%slinks:%s\n", lead, fabric->circuit_count ? "" : " []");
    for (uint32_t i = 0; i < fabric->circuit_count; i++) {
        uint32_t reverse = fabric_reverse(fabric, i);

        if (reverse > i)
            print_link(out, indent, fabric, &fabric->circuits[i], reverse != NO_CIRCUIT);
    }
}

static void print_calendar(FILE *out, const struct calendar *calendar)
{
    fprintf(out, "changes: %s\nrelay: %s\n", calendar->rule->name, relay_name(calendar->relay));
    fprintf(out, "time-slot: %s\n", format_time(calendar->slot_ns).text);
    if (calendar->one_way)
        fputs("one-way: true\n", out);
    if (calendar->slot_count)
        fputs("wirings:\n", out);
    for (uint32_t i = 0; i < calendar->slot_count; i++) {
        const struct time_slot *slot = &calendar->slots[i];

        if (slot->length_ns)
            fprintf(out, "  - length: %s\n", format_time(slot->length_ns).text);
        else if (slot->bytes)
            fprintf(out, "  - bytes: %s\n", format_size(slot->bytes).text);
        print_links(out, slot->length_ns || slot->bytes ? "    " : "  - ", "    ", slot->wiring);
    }
}

static void print_wiring(FILE *out, const struct fabric *fabric)
{
    if (fabric->stride_count)
        print_list(out, "strides:", "", fabric->strides, fabric->stride_count);
    if (fabric->calendar)
        print_calendar(out, fabric->calendar);
    else
        print_links(out, "", "", fabric);
    if (fabric->ring_count)
        fputs("rings:\n", out);
    for (uint32_t i = 0; i < fabric->ring_count; i++)
        print_list(out, "  -", "h", fabric->rings[i].hosts, fabric->rings[i].length);
}

void fabric_file_print(FILE *out, const struct fabric *fabric)
{
    const struct fabric *of_hosts = fabric_of_hosts(fabric);
    const struct fabric_settings settings = fabric_host_settings(fabric);

    fprintf(out, "weft: %d\nhosts: %u\n", FABRIC_FILE_VERSION, of_hosts->hosts);
    if (of_hosts->switches && !of_hosts->calendar)
        fprintf(out, "switches: %u\n", of_hosts->switches);
    print_settings(out, &settings);
    print_wiring(out, of_hosts);
    if (fabric->job.id || fabric->job.dilation != 0 || fabric->job.ports)
        print_job(out, fabric);
}

static int print_content(FILE *out, const void *fabric, struct error *err)
{
    (void)err;
    fabric_file_print(out, fabric);
    return 0;
}

int fabric_file_write(const char *path, const struct fabric *fabric, struct error *err)
{
    return file_write(path, print_content, fabric, err);
}

char *fabric_file_text(const struct fabric *fabric)
{
    return file_as_text(print_content, fabric);
}

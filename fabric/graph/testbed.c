#include "fabric/graph/testbed.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <netinet/ether.h>
#include <regex.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/array.h"
#include "base/file.h"
#include "base/ranges.h"
#include "base/text/scan.h"

#define VLAN_MAX 4094
#define PACKET_SLOT_BYTES 16384
#define HEX "[0-9a-f]"

static const char *const device_prefixes[] = {
    [DEVICE_NONE] = "",
    [DEVICE_PCI] = "",
    [DEVICE_AF_PACKET] = "af_packet:",
    [DEVICE_AF_XDP] = "af_xdp:",
};

static bool matches(const char *text, const char *pattern)
{
    regex_t compiled;

    if (regcomp(&compiled, pattern, REG_EXTENDED | REG_ICASE | REG_NOSUB) != 0)
        return false;

    bool found = regexec(&compiled, text, 0, NULL, 0) == 0;

    regfree(&compiled);
    return found;
}

static int parse_interface(const char *text, void *field, struct error *err)
{
    if (!matches(text, "^[a-z0-9_][a-z0-9_.-]{0,14}$"))
        return error_input(err, "'%s' is not the name of an interface, such as eth1", text);
    snprintf(field, IF_NAMESIZE, "%s", text);
    return 0;
}

static int parse_device(const char *text, void *field, struct error *err)
{
    struct testbed_device *device = field;

    for (device->kind = DEVICE_AF_PACKET; device->kind <= DEVICE_AF_XDP; device->kind++) {
        const char *prefix = device_prefixes[device->kind];

        if (starts_with(text, prefix))
            return parse_interface(text + strlen(prefix), device->name, err);
    }
    if (!matches(text, "^(" HEX "{4}:)?" HEX "{2}:" HEX "{2}\\.[0-7]$"))
        return error_input(err,
                           "'%s' is not a device: write a PCI address such as 0000:3b:00.0, "
                           "af_packet:INTERFACE or af_xdp:INTERFACE",
                           text);
    /* lspci leaves out domain 0. */
    device->kind = DEVICE_PCI;
    snprintf(device->name, sizeof(device->name), "%s%s", text[2] == ':' ? "0000:" : "", text);
    for (char *letter = device->name; *letter; letter++)
        *letter = (char)tolower(*letter);
    return 0;
}

static int parse_vlan(const char *text, void *field, struct error *err)
{
    return parse_within(text, 1, VLAN_MAX, field, err);
}

static int parse_address(const char *text, void *field, struct error *err)
{
    if (inet_pton(AF_INET, text, field) != 1)
        return error_input(err, "'%s' is not an IPv4 address, such as 10.1.0.1", text);
    return 0;
}

static int parse_mac(const char *text, void *field, struct error *err)
{
    if (!matches(text, "^" HEX "[02468ace](:" HEX "{2}){5}$") || !ether_aton_r(text, field))
        return error_input(err, "'%s' is not a NIC's address, such as 02:00:00:00:00:01", text);
    return 0;
}

static int parse_machine(const char *text, void *field, struct error *err)
{
    if (!matches(text, "^[a-z0-9_][a-z0-9_.-]*$"))
        return error_input(err, "'%s' is not the name of a machine", text);
    return parse_text(text, field, err);
}

static int parse_label(const char *text, void *field, struct error *err)
{
    if (!matches(text, "^[[:graph:]]+$"))
        return error_input(err, "'%s' must be one word", text);
    return parse_text(text, field, err);
}

static int parse_arguments(const char *text, void *field, struct error *err)
{
    if (strlen(text) > DEVICE_ARGUMENTS_MAX || !matches(text, "^[a-z0-9_]+=[[:graph:]]+$"))
        return error_input(err, "'%.300s' must be KEY=VALUE,... with no space, in %d characters",
                           text, DEVICE_ARGUMENTS_MAX);
    return parse_text(text, field, err);
}

static int parse_tos(const char *text, void *field, struct error *err)
{
    return parse_within(text, 0, UINT8_MAX, field, err);
}

static int parse_cores(const char *text, void *field, struct error *err)
{
    uint32_t cores[CPU_SETSIZE];
    int rc = ranges_parse(text, "", CPU_SETSIZE, cores, err);

    return rc < 0 ? rc : parse_text(text, field, err);
}

static const struct setting port_keys[] = {
    SETTING("device", parse_device, struct testbed_port, device),
    SETTING("vlan", parse_vlan, struct testbed_port, device.vlan),
    SETTING("arguments", parse_arguments, struct testbed_port, device.arguments),
    SETTING("rate", parse_rate, struct testbed_port, rate_bps),
    SETTING("interface", parse_interface, struct testbed_port, interface),
    SETTING("address", parse_address, struct testbed_port, address),
    SETTING("mac", parse_mac, struct testbed_port, mac),
    SETTING("daemon", parse_device, struct testbed_port, daemon),
    SETTING("daemon-vlan", parse_vlan, struct testbed_port, daemon.vlan),
    SETTING("daemon-arguments", parse_arguments, struct testbed_port, daemon.arguments),
    SETTING("label", parse_label, struct testbed_port, label),
    {0},
};

struct host_entry {
    struct testbed_host host;
    yaml_node_t *via;
    yaml_node_t *ports;
};

static const struct setting host_keys[] = {
    SETTING("machine", parse_machine, struct host_entry, host.machine),
    SETTING("via", NULL, struct host_entry, via),
    SETTING("cores", parse_cores, struct host_entry, host.resources.cores),
    SETTING("hugepages", parse_size, struct host_entry, host.resources.hugepage_bytes),
    SETTING("ports", NULL, struct host_entry, ports),
    {0},
};

static const struct setting daemon_keys[] = {
    SETTING("cores", parse_cores, struct testbed_resources, cores),
    SETTING("hugepages", parse_size, struct testbed_resources, hugepage_bytes),
    {0},
};

struct sections {
    yaml_node_t *hosts;
    yaml_node_t *daemon;
    yaml_node_t *hook;
    bool shares_nics;
    uint32_t roce_tos;
};

static const struct setting top_keys[] = {
    SETTING("hosts", NULL, struct sections, hosts),
    SETTING("daemon", NULL, struct sections, daemon),
    SETTING("hook", NULL, struct sections, hook),
    SETTING("share-nics", parse_bool, struct sections, shares_nics),
    SETTING("roce-tos", parse_tos, struct sections, roce_tos),
    {0},
};

static int read_words(struct yaml_file *file, const yaml_node_t *list, const char *what,
                      const char ***words, struct error *err)
{
    int count = yaml_list_length(file, list, what, err);
    int rc = 0;

    if (count <= 0)
        return count;
    *words = ARRAY_NEW(const char *, (size_t)count + 1);
    if (!*words)
        return error_no_memory(err);
    for (int i = 0; i < count && rc == 0; i++)
        rc =
            yaml_read_value(file, yaml_list_item(file, list, i), what, parse_text, *words + i, err);
    return rc;
}

static int read_port(struct yaml_file *file, const yaml_node_t *node, struct port_ref name,
                     struct testbed_port *port, struct error *err)
{
    *port = (struct testbed_port){.address = port_address(name), .line = yaml_line(node)};
    wire_address(name, port->mac);

    int rc = yaml_read_map(file, node, port_keys, port, err);

    if (rc < 0)
        return rc;
    if (port->device.vlan && !port->device.kind)
        return yaml_error(file, node, err, "'vlan' needs a 'device'");
    if (port->daemon.vlan && !port->daemon.kind)
        return yaml_error(file, node, err, "'daemon-vlan' needs a 'daemon' device");
    if (port->device.arguments && !port->device.kind)
        return yaml_error(file, node, err, "'arguments' needs a 'device'");
    if (port->daemon.arguments && !port->daemon.kind)
        return yaml_error(file, node, err, "'daemon-arguments' needs a 'daemon' device");
    if (*port->interface.text)
        return 0;
    if (port->device.kind >= DEVICE_AF_PACKET)
        memcpy(port->interface.text, port->device.name, IF_NAMESIZE);
    else
        port->interface = port_interface(name.port);
    return 0;
}

static int read_host(struct testbed *testbed, const yaml_node_t *node, uint32_t number,
                     struct error *err)
{
    struct yaml_file *file = &testbed->file;
    struct testbed_host *host = &testbed->hosts[number];
    struct host_entry entry = {.host.line = yaml_line(node)};
    int rc = yaml_read_map(file, node, host_keys, &entry, err);
    int count = rc < 0 ? rc : yaml_list_length(file, entry.ports, "ports", err);

    if (count < 0)
        return count;
    if (count == 0 || count > FABRIC_DEGREE_MAX)
        return yaml_error(file, node, err, "h%u needs from 1 to %d 'ports'", number,
                          FABRIC_DEGREE_MAX);
    *host = entry.host;
    host->ports = ARRAY_NEW(struct testbed_port, (size_t)count);
    if (!host->ports)
        return error_no_memory(err);
    host->port_count = (uint32_t)count;
    for (uint32_t i = 0; i < host->port_count && rc == 0; i++)
        rc = read_port(file, yaml_list_item(file, entry.ports, (int)i),
                       (struct port_ref){number, i}, &host->ports[i], err);
    return rc < 0 ? rc : read_words(file, entry.via, "via", &host->via, err);
}

static int read_sections(struct testbed *testbed, struct error *err)
{
    struct yaml_file *file = &testbed->file;
    struct sections sections = {0};
    int rc = yaml_read_map(file, file->root, top_keys, &sections, err);
    int count = rc < 0 ? rc : yaml_list_length(file, sections.hosts, "hosts", err);

    if (count < 0)
        return count;
    if (count == 0 || count > HOSTS_MAX)
        return yaml_error(file, file->root, err, "a testbed needs from 1 to %d 'hosts'", HOSTS_MAX);
    testbed->hosts = ARRAY_NEW(struct testbed_host, (size_t)count);
    if (!testbed->hosts)
        return error_no_memory(err);
    testbed->host_count = (uint32_t)count;
    testbed->shares_nics = sections.shares_nics;
    testbed->roce_tos = sections.roce_tos;
    for (int i = 0; i < count && rc == 0; i++)
        rc = read_host(testbed, yaml_list_item(file, sections.hosts, i), (uint32_t)i, err);
    if (rc == 0 && sections.daemon)
        rc = yaml_read_map(file, sections.daemon, daemon_keys, &testbed->daemon, err);
    if (rc == 0)
        rc = read_words(file, sections.hook, "hook", &testbed->hook, err);
    return rc < 0 ? rc : testbed_check_clashes(testbed, err);
}

int testbed_parse(const char *name, const char *text, size_t length, struct testbed **testbed,
                  struct error *err)
{
    struct testbed *made = ARRAY_NEW(struct testbed, 1);

    *testbed = NULL;
    if (!made)
        return error_no_memory(err);
    made->name = strdup(name);
    made->text = strndup(text, length);

    int rc = made->name && made->text
                 ? yaml_file_parse(&made->file, made->name, text, length, TESTBED_VERSION, err)
                 : error_no_memory(err);

    if (rc < 0)
        made->file = (struct yaml_file){0};
    else if (strlen(made->text) != length)
        rc = error_input(err, "%s: save the file as UTF-8", name);
    else
        rc = read_sections(made, err);
    if (rc < 0)
        testbed_free(made);
    else
        *testbed = made;
    return rc;
}

int testbed_read(const char *path, struct testbed **testbed, struct error *err)
{
    char *text;
    size_t length;
    int rc = file_read(path, &text, &length, err);

    *testbed = NULL;
    if (rc == 0)
        rc = testbed_parse(path, text, length, testbed, err);
    free(text);
    return rc;
}

int parse_testbed(const char *text, void *field, struct error *err)
{
    testbed_free(*(struct testbed **)field);
    return testbed_read(text, field, err);
}

void testbed_free(struct testbed *testbed)
{
    if (!testbed)
        return;
    for (uint32_t i = 0; i < testbed->host_count; i++) {
        free(testbed->hosts[i].ports);
        free(testbed->hosts[i].via);
    }
    yaml_file_close(&testbed->file);
    free(testbed->hosts);
    free(testbed->hook);
    free(testbed->text);
    free(testbed->name);
    free(testbed);
}

const struct testbed_port *testbed_find(const struct testbed *testbed, struct port_ref port)
{
    if (!testbed || port.node >= testbed->host_count)
        return NULL;

    const struct testbed_host *host = &testbed->hosts[port.node];

    return port.port < host->port_count || testbed->shares_nics
               ? &host->ports[port.port % host->port_count]
               : NULL;
}

bool testbed_same_device(const struct testbed_device *a, const struct testbed_device *b)
{
    return a->kind == b->kind && strcmp(a->name, b->name) == 0;
}

struct device_text testbed_device_name(const struct testbed_device *device)
{
    struct device_text name;

    snprintf(name.text, sizeof(name.text), "%s%s", device_prefixes[device->kind], device->name);
    return name;
}

struct device_text testbed_device_arguments(const struct testbed_device *device)
{
    struct device_text arguments = testbed_device_name(device);

    switch (device->kind) {
    case DEVICE_NONE:
    case DEVICE_PCI:
        break;
    case DEVICE_AF_PACKET:
        /* A block is whole pages, which are 64 KiB on some ARM servers. */
        snprintf(arguments.text, sizeof(arguments.text),
                 "net_af_packet_%s,iface=%s,blocksz=%d,framesz=%d,framecnt=512", device->name,
                 device->name, MAX(getpagesize(), PACKET_SLOT_BYTES), PACKET_SLOT_BYTES);
        break;
    case DEVICE_AF_XDP:
        snprintf(arguments.text, sizeof(arguments.text), "net_af_xdp_%s,iface=%s", device->name,
                 device->name);
        break;
    }

    size_t used = strlen(arguments.text);

    if (device->arguments)
        snprintf(arguments.text + used, sizeof(arguments.text) - used, ",%s", device->arguments);
    return arguments;
}

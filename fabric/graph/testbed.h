/* The testbed file: what is physical. docs/reference/testbed.md gives the format. */
#ifndef FABRIC_GRAPH_TESTBED_H
#define FABRIC_GRAPH_TESTBED_H

#include "base/text/yaml_file.h"
#include "fabric/graph/addresses.h"
#include "fabric/graph/wire.h"

#define TESTBED_VERSION 1
#define DEVICE_ARGUMENTS_MAX 256

enum device_kind {
    DEVICE_NONE,
    DEVICE_PCI,       /* 0000:3b:00.0 */
    DEVICE_AF_PACKET, /* af_packet:eth1 */
    DEVICE_AF_XDP,    /* af_xdp:eth1 */
};

/* What DPDK opens, or one VLAN of it. Ports may share a device if each has its own VLAN. */
struct testbed_device {
    enum device_kind kind;
    char name[IF_NAMESIZE]; /* the whole PCI address, or the interface */
    uint32_t vlan;          /* 0 for untagged frames */
    const char *arguments;  /* for its DPDK driver, as KEY=VALUE,...; NULL for none */
};

/* What the file leaves out is as in fabric/graph/addresses.h and wire_address(). */
struct testbed_port {
    struct testbed_device device;    /* the host's, for the dpdk transport */
    struct interface_name interface; /* the host's, for verbs, tcp and the cabling check */
    struct in_addr address;
    uint8_t mac[ETHERNET_ADDRESS_BYTES];
    struct testbed_device daemon; /* where its cable ends; none for a vhost-user socket */
    const char *label;            /* of its port on an external panel; NULL if none */
    uint64_t rate_bps;            /* of its NIC; 0 if that is not known */
    uint32_t line;
};

/* For one process: a rank, or the daemon. */
struct testbed_resources {
    const char *cores;       /* such as "2-3"; NULL for any */
    uint64_t hugepage_bytes; /* 0 to use no hugepages */
};

struct testbed_host {
    const char *machine; /* NULL for this one */
    const char **via;    /* ends with NULL: words that run a command there; NULL for none */
    struct testbed_resources resources;
    struct testbed_port *ports;
    uint32_t port_count;
    uint32_t line;
};

/* Read-only. */
struct testbed {
    char *name;
    char *text; /* the file, to hand to a process that cannot read it */
    struct testbed_host *hosts;
    uint32_t host_count;
    struct testbed_resources daemon;
    const char **hook; /* ends with NULL: patches an external panel; NULL for none */
    bool shares_nics;  /* on an Ethernet switch, ports past a host's list go round it again */
    uint32_t roce_tos; /* the type of service of RDMA's packets; 0 for the default */
    struct yaml_file file;
};

/* The row of a table for any @p type that has a `testbed`, which it then owns. */
#define TESTBED_ROW(type)                                             \
    SETTING("testbed", parse_testbed, type, testbed, .value = "FILE", \
            .help = "the machines, NICs and addresses of real hosts")

int testbed_read(const char *path, struct testbed **testbed, struct error *err);
int testbed_parse(const char *name, const char *text, size_t length, struct testbed **testbed,
                  struct error *err);
parse_fn parse_testbed; /* struct testbed *, from a path; the caller frees it */
void testbed_free(struct testbed *testbed);

/* NULL if there is no such port, or @p testbed is NULL. */
const struct testbed_port *testbed_find(const struct testbed *testbed, struct port_ref port);

/* The dilation below which some NIC is slower than the circuits on it; 0 if none has a `rate`. */
double testbed_least_dilation(const struct testbed *testbed, const struct fabric *fabric);

/* Refuses two ports with one address, label or device. Reading a testbed does this. */
int testbed_check_clashes(const struct testbed *testbed, struct error *err);

/* Refuses a fabric that has a circuit on a host port that the testbed lacks. */
int testbed_admit(const struct testbed *testbed, const struct fabric *fabric, struct error *err);

/* Whatever their VLANs. */
bool testbed_same_device(const struct testbed_device *a, const struct testbed_device *b);

struct device_text {
    char text[160 + DEVICE_ARGUMENTS_MAX];
};

/* As the file spells it, without the VLAN. */
struct device_text testbed_device_name(const struct testbed_device *device);

/* For rte_dev_probe(), with room for the largest frame. Up to the first comma is DPDK's name. */
struct device_text testbed_device_arguments(const struct testbed_device *device);

#endif

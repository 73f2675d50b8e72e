/* The NICs of one machine, for `weft doctor --discover`. */
#include <glob.h>
#include <ifaddrs.h>
#include <net/if_arp.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>

#include "base/text/scan.h"
#include "controller/hosts/agent/machine.h"
#include "nic/transports/ethtool.h"
#include "nic/transports/interface.h"
#include "nic/transports/sysfs.h"

/* After <net/if.h>, or the kernel's headers define its names again. */
#include <netlink/route/link.h>

#define PCI_CLASS_ETHERNET "0x0200"
#define RDMA_FOLDER "/sys/class/infiniband/"

static json_t *text_if_any(const char *text)
{
    return text && *text ? json_string(text) : NULL;
}

static json_t *first_address(const struct ifaddrs *addresses, const char *name)
{
    for (const struct ifaddrs *entry = addresses; entry; entry = entry->ifa_next) {
        const struct sockaddr_in *own = (const void *)entry->ifa_addr;

        if (own && own->sin_family == AF_INET && strcmp(entry->ifa_name, name) == 0)
            return json_string(address_text(own->sin_addr).text);
    }
    return NULL;
}

/* A RoCE port's first GID names its interface. */
static json_t *rdma_device_on(const char *name)
{
    glob_t found = {0};
    json_t *device = NULL;

    glob(RDMA_FOLDER "*/ports/*/gid_attrs/ndevs/0", 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc && !device; i++) {
        const char *start = found.gl_pathv[i] + strlen(RDMA_FOLDER);

        if (strcmp(sysfs_read("%s", found.gl_pathv[i]).text, name) == 0)
            device = json_stringn(start, strcspn(start, "/"));
    }
    globfree(&found);
    return device;
}

static bool has_default_route(const char *name)
{
    FILE *routes = fopen("/proc/net/route", "re");
    char interface[IF_NAMESIZE];
    char mask[16];
    bool found = false;

    while (routes && !found &&
           fscanf(routes, "%15s %*s %*s %*s %*s %*s %*s %15s%*[^\n]", interface, mask) == 2)
        found = strcmp(interface, name) == 0 && strcmp(mask, "00000000") == 0;
    if (routes)
        fclose(routes);
    return found;
}

/* The interface that the machine's name leads to; empty if there is none. */
static struct interface_name named_interface(const char *machine)
{
    struct interface_name name = {""};
    struct addrinfo *found;

    if (machine &&
        getaddrinfo(machine, NULL, &(struct addrinfo){.ai_family = AF_INET}, &found) == 0) {
        interface_with_address(((const struct sockaddr_in *)(void *)found->ai_addr)->sin_addr,
                               name.text);
        freeaddrinfo(found);
    }
    return name;
}

/* NULL if it can be a port. */
static const char *why_unfit(struct rtnl_link *link)
{
    if (rtnl_link_get_arptype(link) == ARPHRD_INFINIBAND)
        return "InfiniBand is not supported";
    if (rtnl_link_get_master(link))
        return "it is part of a bridge or a bond";
    if (!(rtnl_link_get_flags(link) & IFF_UP))
        return "it is down";
    return rtnl_link_get_carrier(link) ? NULL : "it has no link";
}

static json_t *describe_link(struct rtnl_link *link, const struct ifaddrs *addresses,
                             const char *named)
{
    const char *name = rtnl_link_get_name(link);
    struct ethtool_identity identity = ethtool_identify(name);
    bool is_pci = *identity.bus_address && *pci_driver(identity.bus_address).text;
    char mac[64];

    return json_pack(
        "{s:s, s:s, s:s, s:i, s:I, s:o*, s:o*, s:o*, s:o*, s:b, s:s*}", "topic", "NIC", "interface",
        name, "mac", nl_addr2str(rtnl_link_get_addr(link), mac, sizeof(mac)), "mtu",
        (int)rtnl_link_get_mtu(link), "rate_bps", (json_int_t)ethtool_rate_bps(name), "address",
        first_address(addresses, name), "driver", text_if_any(identity.driver), "pci",
        is_pci ? json_string(identity.bus_address) : NULL, "rdma", rdma_device_on(name),
        "management", has_default_route(name) || strcmp(name, named) == 0, "left_out",
        why_unfit(link));
}

/* The kernel has no interface on these, so nothing else is known of them. */
static void add_dpdk_devices(json_t *nics)
{
    glob_t found = {0};

    glob(PCI_FOLDER "*", 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *address = found.gl_pathv[i] + strlen(PCI_FOLDER);
        struct sysfs_text class = sysfs_read("%s/class", found.gl_pathv[i]);
        struct sysfs_text driver = pci_driver(address);

        if (starts_with(class.text, PCI_CLASS_ETHERNET) &&
            (strcmp(driver.text, "vfio-pci") == 0 || strstr(driver.text, "uio")))
            json_array_append_new(nics,
                                  json_pack("{s:s, s:s, s:s, s:s}", "topic", "NIC", "pci", address,
                                            "driver", driver.text, "left_out",
                                            "it is DPDK's alone, and its host needs 'hugepages'"));
    }
    globfree(&found);
}

int machine_list_nics(const struct testbed_host *host, json_t **nics, struct error *err)
{
    struct interface_name named = named_interface(host->machine);
    struct nl_sock *socket = nl_socket_alloc();
    struct ifaddrs *addresses = NULL;
    struct nl_cache *links = NULL;
    int rc = socket && nl_connect(socket, NETLINK_ROUTE) == 0 &&
                     rtnl_link_alloc_cache(socket, AF_UNSPEC, &links) == 0 &&
                     getifaddrs(&addresses) == 0
                 ? 0
                 : error_system(err, "cannot list the interfaces");

    *nics = json_array();
    for (struct nl_object *at = rc == 0 ? nl_cache_get_first(links) : NULL; at;
         at = nl_cache_get_next(at)) {
        struct rtnl_link *link = (struct rtnl_link *)at;
        unsigned type = rtnl_link_get_arptype(link);

        if (type == ARPHRD_INFINIBAND ||
            (type == ARPHRD_ETHER && !(rtnl_link_get_flags(link) & IFF_NOARP)))
            json_array_append_new(*nics, describe_link(link, addresses, named.text));
    }
    /* A namespace sees all the machine's devices. */
    if (!host->via)
        add_dpdk_devices(*nics);
    if (addresses)
        freeifaddrs(addresses);
    nl_cache_free(links);
    nl_socket_free(socket);
    return rc;
}

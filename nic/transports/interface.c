#include "nic/transports/interface.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <linux/if_link.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

struct quantity address_text(struct in_addr address)
{
    struct quantity result;

    inet_ntop(AF_INET, &address, result.text, sizeof(result.text));
    return result;
}

bool interface_with_address(struct in_addr address, char name[IF_NAMESIZE])
{
    struct ifaddrs *list;
    bool found = false;

    if (getifaddrs(&list) != 0)
        return false;
    for (const struct ifaddrs *entry = list; entry && !found; entry = entry->ifa_next) {
        const struct sockaddr_in *own = (const void *)entry->ifa_addr;

        found = own && own->sin_family == AF_INET && own->sin_addr.s_addr == address.s_addr;
        if (found)
            snprintf(name, IF_NAMESIZE, "%s", entry->ifa_name);
    }
    freeifaddrs(list);
    return found;
}

/* Not rx_dropped, which counts frames of protocols that the kernel does not speak. */
uint64_t interface_drops(const char *name)
{
    struct ifaddrs *list;
    uint64_t drops = 0;

    if (getifaddrs(&list) != 0)
        return 0;
    for (const struct ifaddrs *entry = list; entry; entry = entry->ifa_next) {
        const struct rtnl_link_stats *counts = entry->ifa_data;

        if (counts && strcmp(entry->ifa_name, name) == 0)
            drops =
                (uint64_t)counts->rx_missed_errors + counts->rx_fifo_errors + counts->tx_dropped;
    }
    freeifaddrs(list);
    return drops;
}

int interface_require_mtu(const char *name, uint32_t mtu, enum mtu_match match, struct error *err)
{
    struct ifreq size = {0};
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    int rc = 0;

    snprintf(size.ifr_name, sizeof(size.ifr_name), "%s", name);

    struct ifreq state = size;

    if (!if_nametoindex(name))
        rc = error_input(err, "there is no interface %s here: see 'ip link'", name);
    else if (fd < 0 || ioctl(fd, SIOCGIFMTU, &size) != 0 || ioctl(fd, SIOCGIFFLAGS, &state) != 0)
        rc = error_system(err, "cannot ask about the interface %s", name);
    else if (!(state.ifr_flags & IFF_UP))
        rc = error_input(err, "%s is down: run 'ip link set %s up'", name, name);
    else if ((uint32_t)size.ifr_mtu < mtu || (match == MTU_EXACT && (uint32_t)size.ifr_mtu > mtu))
        rc = error_input(err,
                         "%s has MTU %d, but the fabric's is %u: run 'ip link set %s mtu %u', or "
                         "give --mtu %d",
                         name, size.ifr_mtu, mtu, name, mtu, size.ifr_mtu);
    if (fd >= 0)
        close(fd);
    return rc;
}

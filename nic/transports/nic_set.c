#include "nic/transports/nic_set.h"

#include <rte_ethdev.h>

void nic_set_add(struct nic_set *set, uint32_t port, const struct testbed_device *device)
{
    uint32_t nic = 0;

    while (nic < set->count && !testbed_same_device(set->devices[nic], device))
        nic++;
    set->count = MAX(set->count, nic + 1);
    set->devices[nic] = device;
    set->vlans[nic][device->vlan / 8] |= (uint8_t)(1U << device->vlan % 8);
    set->by_port[port].nic = nic;
    set->by_port[port].vlan = device->vlan;
}

uint16_t nic_set_frame_room(const struct nic_set *set)
{
    enum device_kind choosiest = DEVICE_NONE;

    for (uint32_t i = 0; i < set->count; i++)
        choosiest = MAX(choosiest, set->devices[i]->kind);
    return nic_port_frame_room(choosiest);
}

int nic_set_open(struct nic_set *set, uint32_t mtu, struct rte_mempool *pool, struct error *err)
{
    for (; set->open_count < set->count; set->open_count++) {
        uint32_t nic = set->open_count;
        int rc = nic_port_open(&set->ports[nic], set->devices[nic], mtu, pool, err);

        if (rc < 0)
            return rc;
    }
    return 0;
}

void nic_set_close(struct nic_set *set)
{
    while (set->open_count)
        nic_port_close(&set->ports[--set->open_count]);
}

uint32_t nic_set_send(const struct nic_set *set, uint32_t port, struct rte_mbuf **mbufs,
                      uint32_t count)
{
    return nic_port_send(&set->ports[set->by_port[port].nic], set->by_port[port].vlan, mbufs,
                         count);
}

/* Frames of other VLANs are for other ranks on the same interface. */
static uint32_t read_nic(const struct nic_set *set, uint32_t nic, struct rte_mbuf **mbufs,
                         uint32_t most)
{
    uint32_t kept = 0;
    uint32_t count;

    while (kept < most && (count = rte_eth_rx_burst(set->ports[nic].ethdev, 0, mbufs + kept,
                                                    (uint16_t)(most - kept)))) {
        for (uint32_t i = kept, end = kept + count; i < end; i++) {
            uint32_t vlan = nic_port_untag(mbufs[i]);

            if (set->vlans[nic][vlan / 8] >> vlan % 8 & 1)
                mbufs[kept++] = mbufs[i];
            else
                rte_pktmbuf_free(mbufs[i]);
        }
    }
    return kept;
}

uint32_t nic_set_receive(struct nic_set *set, struct rte_mbuf **mbufs, uint32_t most)
{
    uint32_t count = 0;

    set->first_to_read++;
    for (uint32_t i = 0; i < set->count; i++)
        count += read_nic(set, (set->first_to_read + i) % set->count, mbufs + count, most - count);
    return count;
}

uint64_t nic_set_drops(struct nic_set *set)
{
    uint64_t drops = 0;

    for (uint32_t i = 0; i < set->open_count; i++)
        drops += nic_port_drops(&set->ports[i]);
    return drops;
}

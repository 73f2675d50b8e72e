endpoint_sources = files(
  'endpoint/channel_receive.c',
  'endpoint/channel_send.c',
  'endpoint/endpoint.c',
  'endpoint/lending.c',
  'endpoint/liveness.c',
  'endpoint/port.c',
  'endpoint/prefetch.c',
  'endpoint/reroute.c',
  'endpoint/window.c',
  'transports/peer_memory.c',
  'transports/transport_kind.c',
)

transport_sources = files(
  'transports/dpdk.c',
  'transports/eal.c',
  'transports/ethtool.c',
  'transports/frame_pool.c',
  'transports/hugepages.c',
  'transports/interface.c',
  'transports/link_check.c',
  'transports/mesh.c',
  'transports/meter.c',
  'transports/nic_port.c',
  'transports/nic_set.c',
  'transports/open.c',
  'transports/sysfs.c',
  'transports/tcp.c',
  'transports/verbs.c',
  'transports/verbs_receive.c',
  'transports/verbs_send.c',
  'transports/virtio_port.c',
)

kernel_setup_sources = files(
  'kernel/host_network.c',
  'kernel/next_hops.c',
  'kernel/soft_roce.c',
)

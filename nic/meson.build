endpoint_sources = files(
  'channel_receive.c',
  'channel_send.c',
  'endpoint.c',
  'liveness.c',
  'port.c',
  'transport_kind.c',
  'window.c',
)

transport_sources = files(
  'transports/dpdk.c',
  'transports/eal.c',
  'transports/frame_pool.c',
  'transports/interface.c',
  'transports/mesh.c',
  'transports/meter.c',
  'transports/nic_port.c',
  'transports/nic_set.c',
  'transports/open.c',
  'transports/tcp.c',
  'transports/verbs.c',
  'transports/verbs_inlet.c',
  'transports/verbs_outlet.c',
  'transports/virtio_port.c',
)

kernel_setup_sources = files(
  'kernel/host_network.c',
  'kernel/next_hops.c',
  'kernel/soft_roce.c',
)

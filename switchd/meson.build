switchd_sources = files(
  'capture.c',
  'daemon.c',
  'device_port.c',
  'dpdk.c',
  'faults.c',
  'forwarder.c',
  'kernel_port.c',
  'main.c',
  'methods.c',
  'rpc.c',
  'saved_state.c',
  'status.c',
  'transaction.c',
  'vhost_port.c',
  'worker.c',
)

# These need no DPDK, so the unit tests have them too.
virtqueue_sources = files('inlet.c', 'outlet.c', 'packet.c', 'virtqueue.c')

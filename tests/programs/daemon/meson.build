executable('port-probe', 'port_probe.c', '../../support/vhost_client.c',
           include_directories: '../../..', link_with: core)

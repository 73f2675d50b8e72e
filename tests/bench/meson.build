executable('kernels', 'kernels.c', include_directories: '../..', link_with: core, dependencies: core_deps)
executable('frame-stream', 'frame_stream.c', '../support/vhost_client.c',
           include_directories: '../..', link_with: core, override_options: ['optimization=3'],
           c_args: '-flto', link_args: '-flto')
executable('mpi-allreduce', 'mpi_allreduce.c', dependencies: mpi)
executable('repatch', 'repatch.c', '../support/vhost_client.c',
           include_directories: '../..', link_with: core, dependencies: [jansson, threads])

# Debian 12's pkg-config files for ns-3 hold a malformed flag, so the libraries are found by name.
ns3 = []
foreach part : ['core', 'network', 'point-to-point']
  ns3 += meson.get_compiler('cpp').find_library('ns3-' + part, required: false, disabler: true)
endforeach
ns3_std = dependency('ns3-core', version: '>=3.41', required: false).found() ? 'c++20' : 'c++17'
executable('ns3-ring', 'ns3_ring.cpp', include_directories: '../..', dependencies: ns3,
           override_options: ['cpp_std=' + ns3_std, 'optimization=3'], build_by_default: false)

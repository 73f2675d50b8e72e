project(
  'weft', 'c', 'cpp',
  version: '0.1.0',
  meson_version: '>=1.0',
  default_options: ['c_std=gnu11', 'cpp_std=c++17', 'warning_level=2', 'buildtype=debugoptimized',
                    'b_lto=false'],
)
fs = import('fs')
cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE', '-DWEFT_VERSION="@0@"'.format(meson.project_version()),
  '-Wconversion', '-Wshadow', '-Wformat=2', '-Wundef', '-Wvla', '-Wwrite-strings',
  '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wold-style-definition', '-Wpointer-arith',
  '-Wno-missing-field-initializers',
  # Every rank and every machine must round alike.
  '-ffp-contract=off',
  language: 'c',
)

libm = cc.find_library('m')
threads = dependency('threads')
yaml = dependency('yaml-0.1')
jansson = dependency('jansson')
libuv = dependency('libuv')
libcsv = cc.find_library('csv')
pcap = dependency('libpcap')
graphviz = [dependency('libcgraph', include_type: 'system'), dependency('libgvc', include_type: 'system')]
dpdk = dependency('libdpdk', include_type: 'system')
coin = [dependency('clp', include_type: 'system'), dependency('cbc', include_type: 'system')]
sqlite = dependency('sqlite3')
libnl = dependency('libnl-route-3.0', include_type: 'system')
verbs = [dependency('libibverbs'), dependency('librdmacm')]
criterion = dependency('criterion')

src = {}
foreach d : ['base', 'fabric', 'topologies', 'switchd', 'nic', 'nic/transports', 'collectives', 'collectives/algorithms', 'collectives/kernels', 'collectives/library', 'collectives/runtime', 'collectives/perf', 'collectives/mpi', 'collectives/verify',
             'controller/cli', 'controller/engines', 'controller/rank', 'controller/report', 'controller/daemon', 'controller/workload', 'controller/schedule', 'controller/tune', 'controller/hosts', 'controller/hosts/agent', 'nic/kernel', 'tests/unit', 'tests/system', 'tests/support']
  src += {d: files(run_command('sh', '-c', 'ls ' + d + '/*.c ' + d + '/*.cpp 2>/dev/null', check: false).stdout().split())}
endforeach

core_deps = [libm, threads, yaml]
core = static_library('core', src['base'], src['fabric'], src['nic'], src['collectives'], src['collectives/algorithms'], src['collectives/kernels'], src['collectives/verify'], dependencies: core_deps, pic: true)
topologies_deps = core_deps + [jansson, libcsv, graphviz]
topologies = static_library('topologies', src['topologies'], dependencies: topologies_deps)
controller_deps = topologies_deps + [libuv, coin, sqlite, libnl]
controller = static_library('controller', src['controller/engines'], src['controller/report'], src['controller/daemon'], src['controller/workload'], src['controller/schedule'], src['controller/tune'], src['controller/hosts'], src['nic/kernel'], dependencies: controller_deps)

executable('weft', src['controller/cli'], link_with: [controller, topologies, core], dependencies: controller_deps)
if fs.exists('nic/transports/dpdk.c')
  transports = static_library('transports', src['nic/transports'], src['collectives/runtime'], dependencies: core_deps + [dpdk, verbs], pic: true)
endif
if fs.exists('switchd/main.c')
  executable('weft-switchd', src['switchd'], link_with: [topologies, transports, core], dependencies: topologies_deps + [libuv, dpdk, pcap, libnl])
endif
if fs.exists('controller/hosts/agent/main.c')
  executable('weft-host', src['controller/hosts/agent'], link_with: [controller, transports, core], dependencies: controller_deps + [dpdk])
endif
if fs.exists('controller/rank/main.c')
  executable('weft-rank', src['controller/rank'], 'collectives/library/environment.c', link_with: [controller, transports, core], dependencies: controller_deps + [dpdk])
endif
if fs.exists('collectives/library/weft.map')
  libweft = shared_library('weft', src['collectives/library'], link_with: [transports, core], dependencies: core_deps + [dpdk],
    version: '1.0.0', link_args: ['-Wl,-z,nodelete', '-Wl,--version-script=' + meson.current_source_dir() / 'collectives/library/weft.map'])
  import('pkgconfig').generate(libweft, description: 'Collectives over a Weft fabric')
  if fs.exists('collectives/perf/main.c')
    executable('weft-perf', src['collectives/perf'], link_with: [libweft, core], dependencies: core_deps + [jansson])
  endif
  if fs.exists('collectives/mpi/mpi.map')
    mpi = dependency('ompi-c', include_type: 'system')
    shared_library('weft-mpi', src['collectives/mpi'], link_with: libweft, dependencies: [mpi, threads],
      link_args: ['-Wl,--version-script=' + meson.current_source_dir() / 'collectives/mpi/mpi.map'])
  endif
endif

test_args = ['-DWEFT_SOURCE_DIR="@0@"'.format(meson.current_source_dir()), '-DWEFT_BUILD_DIR="@0@"'.format(meson.current_build_dir())]
foreach suite : ['unit', 'system']
  executable(suite + '-tests', src['tests' / suite], src['tests/support'], c_args: test_args, link_with: [controller, topologies, core], dependencies: controller_deps + [criterion])
endforeach
foreach d : ['tests/programs/daemon', 'tests/programs/library', 'tests/programs/tune', 'tests/bench']
  if fs.exists(d / 'meson.build')
    subdir(d)
  endif
endforeach

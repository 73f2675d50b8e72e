project(
  'weft', 'c', 'cpp',
  version: '0.2.0',
  meson_version: '>=1.0',
  default_options: ['c_std=gnu11', 'cpp_std=c++17', 'warning_level=2', 'buildtype=debugoptimized'],
)
cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE', '-DWEFT_VERSION="@0@"'.format(meson.project_version()),
  '-Wconversion', '-Wshadow', '-Wformat=2', '-Wundef', '-Wvla', '-Wwrite-strings',
  '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wold-style-definition', '-Wpointer-arith',
  '-Wswitch-enum', '-Wno-missing-field-initializers',
  # Every rank and every machine must round alike.
  '-ffp-contract=off',
  # Or no function of a library could be inlined into another.
  '-fno-semantic-interposition',
  language: 'c',
)

# debian/control lists the packages. Headers of those marked 'system' do not pass the warnings above.
# Cbc first: it and Clp's own solver library define some of the same symbols.
coin = [dependency('cbc', include_type: 'system'), dependency('clp', include_type: 'system')]
dpdk = dependency('libdpdk', include_type: 'system')
graphviz = [dependency('libcgraph', include_type: 'system'), dependency('libgvc', include_type: 'system')]
# Its headers alone: topologies/import/igraph_library.h says why.
igraph = dependency('igraph', version: ['>=0.10', '<0.11'], include_type: 'system').partial_dependency(compile_args: true)
jansson = dependency('jansson')
libcsv = cc.find_library('csv')
libm = cc.find_library('m')
libnl = dependency('libnl-route-3.0', include_type: 'system')
libuv = dependency('libuv')
libxml = dependency('libxml-2.0', include_type: 'system')
mpi = dependency('ompi-c', include_type: 'system')
pcap = dependency('libpcap')
sqlite = dependency('sqlite3')
threads = dependency('threads')
traces = [dependency('libprotobuf-c'), dependency('yajl', include_type: 'system'), dependency('zlib')]
verbs = [dependency('libibverbs'), dependency('librdmacm')]

# Each folder lists its sources. The targets are here, so that all programs land side by side.
foreach folder : ['base', 'work', 'fabric', 'topologies', 'nic', 'collectives', 'switchd', 'controller', 'tests']
  subdir(folder)
endforeach

# The compiler does not list a file that .incbin embeds, so a change to one is made to change a flag.
fs = import('fs')
embedded = {}
foreach library, paths : {
  'topologies': ['topologies/prices.yaml'],
  'controller': ['controller/hosts/guest-image.sh', 'controller/hosts/guest-init.sh'],
  'page': page_assets + [get_option('chart_js'), get_option('chart_js_licence')],
}
  digest = ''
  foreach path : paths
    fs.read(path) # so that meson runs again when it changes
    digest += fs.hash(path, 'md5')
  endforeach
  embedded += {library: '-DEMBEDDED_FILES=x' + digest}
endforeach

# What every rank needs, live or simulated.
core_deps = [libm, threads, dependency('yaml-0.1')]
core = static_library(
  'core', base_sources, work_sources, fabric_sources, endpoint_sources, executor_sources,
  algorithm_sources, kernel_sources, dial_sources,
  dependencies: core_deps, pic: true,
)
transports = static_library(
  'transports', transport_sources, runtime_sources,
  dependencies: core_deps + [dpdk, verbs], pic: true,
)
topologies_deps = core_deps + [jansson, libcsv, graphviz, igraph, traces]
topologies = static_library(
  'topologies', document_sources, work_import_sources, topologies_sources,
  c_args: embedded['topologies'], dependencies: topologies_deps,
)
page = static_library(
  'page', page_sources, dependencies: jansson,
  c_args: [embedded['page'], '-DCHART_LIBRARY_PATH="@0@"'.format(get_option('chart_js')),
           '-DCHART_LICENCE_PATH="@0@"'.format(get_option('chart_js_licence'))],
)
controller_deps = topologies_deps + [libuv, coin, sqlite, libnl, libxml]
controller = static_library(
  'controller', controller_sources, client_sources, kernel_setup_sources, schedule_file_sources,
  c_args: [embedded['controller'], '-DWEFT_LIBDIR="@0@"'.format(get_option('libdir'))],
  link_with: page, dependencies: controller_deps,
)

weft = executable(
  'weft', cli_sources,
  link_with: [controller, topologies, core], dependencies: controller_deps, install: true,
)
weft_switchd = executable(
  'weft-switchd', switchd_sources, virtqueue_sources,
  link_with: [topologies, transports, core],
  dependencies: topologies_deps + [libuv, dpdk, pcap, libnl], install: true,
)
# `weft` starts these two, and looks for them beside itself.
executable(
  'weft-rank', rank_sources, 'collectives/library/environment.c', 'collectives/library/report.c',
  link_with: [controller, transports, core], dependencies: controller_deps + [dpdk], install: true,
)
weft_host = executable(
  'weft-host', agent_sources,
  link_with: [controller, transports, core], dependencies: controller_deps + [dpdk], install: true,
)

fs.copyfile(
  'controller/panels/polatis.py', 'weft-polatis',
  install: true, install_dir: get_option('bindir'), install_mode: 'rwxr-xr-x',
)

# Under any prefix but the system's, programs find libweft with no ldconfig or LD_LIBRARY_PATH.
is_system_prefix = get_option('prefix') == '/usr'
# DPDK starts once in a process and cannot be unloaded. Binding symbols late would count as compute.
library_map = meson.current_source_dir() / 'collectives/library/weft.map'
libweft = shared_library(
  'weft', library_sources,
  link_with: [transports, core], dependencies: core_deps + [dpdk], version: '1.0.0',
  link_args: ['-Wl,-z,nodelete', '-Wl,-z,now', '-Wl,--version-script=' + library_map], link_depends: library_map,
  install: true,
)
install_headers('collectives/weft.h')
docdir = get_option('datadir') / 'doc/weft'
import('pkgconfig').generate(
  libweft,
  description: 'Collectives over a Weft fabric',
  libraries: is_system_prefix ? [] : '-Wl,-rpath,${libdir}',
  variables: {'docdir': '${prefix}' / docdir},
)
weft_perf = executable(
  'weft-perf', perf_sources, client_sources, 'collectives/library/environment.c',
  link_with: [libweft, core], dependencies: core_deps + [jansson], install: true,
  install_rpath: is_system_prefix ? '' : '$ORIGIN/..' / get_option('libdir'),
)
mpi_map = meson.current_source_dir() / 'collectives/bindings/mpi/mpi.map'
shared_library(
  'weft-mpi', mpi_sources, 'collectives/library/report.c',
  link_with: [libweft, core], dependencies: [mpi, threads],
  link_args: ['-Wl,-z,now', '-Wl,--version-script=' + mpi_map], link_depends: mpi_map, install: true,
  install_rpath: is_system_prefix ? '' : '$ORIGIN',
)

# The Python package lies beside libweft, in a build too, which is how each finds the other.
python_folder = 'collectives/bindings/python'
run_command('ln', '-sfnT', meson.current_source_dir() / python_folder,
            meson.current_build_dir() / 'weft-python', check: true)
install_subdir(python_folder / 'weft', install_dir: get_option('libdir') / 'weft-python',
               exclude_directories: ['__pycache__', 'torch/__pycache__', 'torch/fake/__pycache__'])

subdir('man')
configure_file(
  input: 'switchd/weft-switchd.service.in', output: '@BASENAME@',
  configuration: {'bindir': get_option('prefix') / get_option('bindir')},
  install_dir: 'lib/systemd/system',
)
# As in the source tree, so that the manual's links and commands work from that folder.
install_data('README.md', 'CHANGELOG.md', install_dir: docdir)
install_data('scripts/completion.sh', rename: 'weft',
             install_dir: get_option('datadir') / 'bash-completion/completions')
install_subdir('docs', install_dir: docdir)
install_subdir('examples', install_dir: docdir)
install_subdir('topologies/examples', install_dir: docdir / 'topologies')
install_data('topologies/prices.yaml', 'topologies/traffic-8.csv', 'topologies/two-racks.dot',
             install_dir: docdir / 'topologies')

if not get_option('tests')
  subdir_done()
endif
criterion = dependency('criterion')
run_tests = find_program('scripts/run-tests.sh')
foreach suite, sources : {'unit': unit_test_sources + virtqueue_sources, 'system': system_test_sources}
  program = executable(
    suite + '-tests', sources, test_support_sources,
    c_args: ['-DWEFT_SOURCE_DIR="@0@"'.format(meson.current_source_dir()),
             '-DWEFT_BUILD_DIR="@0@"'.format(meson.current_build_dir())],
    link_with: [controller, topologies, core], dependencies: controller_deps + [criterion],
  )
  # One test for each file. None names a target, so that meson builds every program first.
  foreach source : sources
    if fs.name(source).startswith(suite == 'unit' ? 'test_' : 'system_')
      test(
        fs.stem(source), run_tests, args: [source, program.full_path()], suite: suite,
        # Meson's own value would have malloc touch memory that a program never uses.
        env: {'MALLOC_PERTURB_': '0'},
        # Verbose, to show why a test is skipped. The slow ones start first.
        verbose: true, priority: suite == 'system' ? 1 : 0, timeout: 600,
      )
    endif
  endforeach
endforeach
foreach folder : ['programs/daemon', 'programs/library', 'programs/tune', 'bench', 'fuzz']
  subdir('tests' / folder)
endforeach

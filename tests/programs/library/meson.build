executable('library-rank', 'main.c', 'results.c', 'failures.c', 'messages.c',
           '../../../collectives/perf/workload.c',
           include_directories: '../../..', link_with: [libweft, core], dependencies: core_deps)
executable('mpi-program', 'mpi_program.c', dependencies: mpi)
executable('mpi-step', 'mpi_step.c', include_directories: '../../..', dependencies: [mpi, threads])
executable('stencil', '../../../examples/stencil.c', dependencies: mpi)
# The guide's test runs it. Here it meets the warnings and the linters.
executable('allreduce', '../../../examples/allreduce.c', include_directories: '../../../collectives',
           link_with: libweft)
# A release's example, with that release's header and today's library.
executable('release-allreduce', '../../release/3a32bf6/allreduce.c',
           include_directories: '../../release/3a32bf6', link_with: libweft)

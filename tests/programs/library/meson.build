executable('library-rank', 'main.c', 'results.c', 'failures.c', '../../../collectives/perf/trial.c',
           include_directories: '../../..', link_with: [libweft, core], dependencies: core_deps)
executable('mpi-program', 'mpi_program.c', dependencies: mpi)

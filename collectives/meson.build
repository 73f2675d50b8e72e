executor_sources = files(
  'call.c',
  'executor.c',
  'layout.c',
  'payload.c',
  'pipeline.c',
)

algorithm_sources = files(
  'algorithms/bfb.c',
  'algorithms/bfb_phase.c',
  'algorithms/bound.c',
  'algorithms/catalog.c',
  'algorithms/direct.c',
  'algorithms/port_balance.c',
  'algorithms/price.c',
  'algorithms/rank_graph.c',
  'algorithms/ring.c',
  'algorithms/schedule.c',
  'algorithms/transfers.c',
  'algorithms/tree.c',
  'algorithms/tree_growth.c',
  'algorithms/tree_layout.c',
)

kernel_sources = files(
  'kernels/avx2.c',
  'kernels/avx512.c',
  'kernels/baseline.c',
  'kernels/far_copy.c',
  'kernels/pattern.c',
  'kernels/reduction.c',
)

verify_sources = files(
  'verify/check.c',
  'verify/components.c',
  'verify/schedule_file.c',
  'verify/values.c',
  'verify/waits.c',
)

runtime_sources = files(
  'runtime/drive.c',
  'runtime/runtime.c',
)

library_sources = files(
  'library/comm.c',
  'library/environment.c',
  'library/operations.c',
  'library/request.c',
)

perf_sources = files(
  'perf/main.c',
  'perf/measure.c',
  'perf/options.c',
  'perf/table.c',
  'perf/trial.c',
)

mpi_sources = files(
  'mpi/image.c',
  'mpi/movements.c',
  'mpi/passed.c',
  'mpi/reductions.c',
  'mpi/shim.c',
)

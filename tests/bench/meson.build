executable('kernels', 'kernels.c', include_directories: '../..', link_with: core, dependencies: core_deps)

executable('train', '../../../examples/train.c', include_directories: '../../../collectives',
           link_with: libweft, dependencies: libm)

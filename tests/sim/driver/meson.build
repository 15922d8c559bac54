# The library's kernel modules again, with twins/ in front of its headers.
twins = static_library(
  'twins', module_sources, planted_source, cpp_args: ['-include', 'tutti/portable.hpp'],
  include_directories: [include_directories('twins', '.'), public_headers, private_headers],
  gnu_symbol_visibility: 'inlineshidden', pic: true, override_options: ['optimization=1', 'unity=off'])

stand_in = shared_library(
  'cuda',
  files('allocation.cpp', 'api.cpp', 'devices.cpp', 'fiber.cpp', 'first_launches.cpp', 'graphs.cpp', 'grid.cpp',
        'host.cpp', 'machine.cpp', 'memory.cpp', 'modules.cpp', 'multicast.cpp', 'scheduler.cpp', 'streams.cpp',
        'traffic.cpp'),
  fat_binaries, planted_fat_binaries[0], soversion: '1', link_whole: twins,
  link_with: core,  # For the arithmetic of reductions.
  dependencies: [cuda_headers, dependency('threads'), dependency('dl')], gnu_symbol_visibility: 'inlineshidden',
  override_options: ['optimization=1'])

stand_in_nvml = shared_library('nvidia-ml', 'nvml.cpp', soversion: '1', link_with: stand_in)

# A small module that converts every type. It shows that each architecture compiles, whichever this build is for.
release_fat_binary = custom_target(input: '../../../src/algos/kernels/copy_module.cpp', output: 'release.fatbin',
                                   depfile: 'release.fatbin.d', command: [compile_fat_binary, gencode_for_all],
                                   build_by_default: true)

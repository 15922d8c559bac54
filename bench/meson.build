# The benchmark reaches libraries only through dlopen and NCCL's API. From src/ it borrows string formatting alone.
bench_includes = [public_headers, private_headers, include_directories('..')]
bench_dependencies = core_dependencies + [dependency('CLI11')]
bench_sources = files('../src/base/text.cpp', 'cell.cpp', 'harness.cpp', 'host_device.cpp', 'json.cpp',
                      'library_under_test.cpp', 'limits.cpp', 'measure.cpp', 'nccl_api.cpp', 'options.cpp', 'pattern.cpp',
                      'processes.cpp', 'sweep.cpp', 'table.cpp')

if nvcc.found()
  bench_sources += custom_target(
    input: 'gpu.cu', output: 'gpu.o', depfile: 'gpu.d',
    command: [nvcc, '-std=c++20', '-O2', '-Xcompiler=-fPIC', gencode, '-I@SOURCE_ROOT@',
              '-I@SOURCE_ROOT@/include', '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'])
  bench_dependencies += cxx.find_library('cudart_static', dirs: [cuda_root / 'lib64', cuda_root / 'lib'], static: true)
else
  bench_sources += files('no_gpu.cpp')
endif

# The measuring code, for `tutti bench` and `tutti tune` too. Start from sweep.hpp.
bench_dep = declare_dependency(
  link_with: static_library('tutti-measure', bench_sources, include_directories: bench_includes,
                            dependencies: bench_dependencies, override_options: ['optimization=1']),
  include_directories: bench_includes, dependencies: bench_dependencies)

tutti_bench = executable('tutti-bench', 'main.cpp', dependencies: bench_dep)

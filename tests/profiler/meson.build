if is_variable('harness_dep')
  # It is its own plugin: each version's table is exported from a small library that calls back into the program.
  profiler_plugins = []
  foreach version : ['3', '4', '5']
    profiler_plugins += shared_module('nccl-profiler-v' + version, 'plugin.cpp', cpp_args: '-DVERSION=' + version,
                                      include_directories: [public_headers, private_headers])
  endforeach
  test('profiler plugins',
       executable('profiler-tests', 'profiler_test.cpp', dependencies: harness_dep, export_dynamic: true,
                  include_directories: private_headers, override_options: ['optimization=0']),
       env: {'LD_LIBRARY_PATH': meson.current_build_dir()}, depends: profiler_plugins, suite: 'gpu', timeout: 120)
endif

progress_sources = files('exit_test.cpp', 'givers_test.cpp', 'order_test.cpp')
if nvcc.found()
  progress_sources += [
    files('gpu_test.cpp'),
    custom_target(input: 'neighbours.cu', output: 'neighbours.o', depfile: 'neighbours.d',
                  command: user_nvcc + ['-I@SOURCE_ROOT@/tests/api']),
  ]
endif

progress_tests = executable('progress-tests', progress_sources, dependencies: harness_dep,
                            override_options: ['optimization=0'])
test('progress', progress_tests, suite: 'gpu', timeout: 600, is_parallel: has_a_core_each)

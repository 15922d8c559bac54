test('timings', executable('timings-test', 'timings_test.cpp', timings_source, dependencies: [core_dep, gtest],
                             override_options: ['optimization=0']), suite: 'plain')

command_variables = {'TUTTI_TEST_COMMAND': tutti_command.full_path(), 'TUTTI_TEST_LIBRARY': libnccl.full_path()}
if nvcc.found() and fs.exists(cuda_root / 'include/nvtx3')
  command_variables += {'TUTTI_TEST_CUDA_HEADERS': cuda_root / 'include'}
endif
# The self-test's ranks take turns on the cores thousands of times a call, so any other work slows them severalfold.
test('command', python, args: pytest + [meson.current_source_dir(), '-k', 'not test_status'], env: command_variables,
     depends: [tutti_command, libnccl], suite: ['plain', 'alone'], timeout: 600, is_parallel: false)
# Alone, since a busy machine hides the waits of the host backend.
test('status command', python, args: pytest + files('test_status.py'), env: command_variables,
     depends: [tutti_command, libnccl], suite: ['plain', 'alone'], timeout: 600, is_parallel: false)

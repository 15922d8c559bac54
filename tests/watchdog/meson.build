test('watchdog', executable('watchdog-test', 'error_polls_test.cpp', 'history_test.cpp', 'watchdog_test.cpp',
                            dependencies: [core_dep, gtest]), timeout: 180)

if is_variable('harness_dep')
  fault_tests = executable(
    'fault-tests', 'aftermath_test.cpp', 'copy_engine_test.cpp', 'copy_engine_sends_test.cpp', 'departure_test.cpp',
    'heal_test.cpp', 'host_calls_test.cpp', 'init_faults_test.cpp', 'mismatch_test.cpp', 'resources_test.cpp',
    dependencies: harness_dep, override_options: ['optimization=0'])
  test('faults', fault_tests, suite: 'gpu', timeout: 600)
  test('a million small calls', fault_tests, args: ['--calls=1000000', '--gtest_filter=Leaks.NoneInManySmallCalls'],
       suite: 'plain', timeout: 300, is_parallel: false)
  test('faults across hosts', fault_tests, timeout: 600,
       args: ['--split=2x2', '--gtest_filter=-InitFaults.*:Shortage.*:Stray*:*CutLink*:Heal.*'])

  test('shrink after a failure',
       executable('shrink_after_failure', '../../examples/shrink_after_failure.cpp', link_with: libnccl,
                  include_directories: public_headers),
       env: {'NCCL_SOCKET_IFNAME': 'lo'}, suite: 'plain', timeout: 60)
endif

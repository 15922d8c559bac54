harness_sources = files(
  'harness/batch.cpp', 'harness/call.cpp', 'harness/device.cpp', 'harness/job.cpp', 'harness/main.cpp',
  'harness/processes.cpp', 'harness/rank.cpp', 'harness/reference.cpp', 'harness/support.cpp')
# In a cross build it comes as sources, which only the programs may compile.
harness_gtest = dependency('gtest')
harness_dependencies = [dependency('threads'), dependency('dl')]
harness_arguments = ['-DTUTTI_NO_CUDA_HEADERS']
harness_includes = []

# The runtime is linked statically, so that the tests can be copied to a machine that has only a driver.
harness_nvcc = find_program('nvcc', '/usr/local/cuda/bin/nvcc', required: get_option('cuda'))
if harness_nvcc.found()
  harness_toolkit = import('fs').parent(import('fs').parent(harness_nvcc.full_path()))
  harness_cudart = cxx.find_library('cudart_static', dirs: [harness_toolkit / 'lib64', harness_toolkit / 'lib'],
                                    required: get_option('cuda'))
  if harness_cudart.found()
    harness_sources += files('harness/gpu.cpp')
    harness_dependencies += [harness_cudart, cxx.find_library('rt')]
    harness_arguments += '-DTUTTI_TEST_CUDA'
    harness_includes += include_directories(harness_toolkit / 'include', is_system: true)
  endif
endif

# For black-box tests of the library. It brings main(). Include "harness/harness.hpp".
harness_dep = declare_dependency(
  link_with: [
    static_library('harness', harness_sources, cpp_args: harness_arguments,
                   include_directories: [public_headers, harness_includes],
                   dependencies: [harness_gtest.partial_dependency(compile_args: true, includes: true), harness_dependencies]),
    libnccl,
  ],
  # DT_RPATH beats LD_LIBRARY_PATH, where the real NCCL may be. A packed test has the library beside it.
  link_args: ['-Wl,--disable-new-dtags', '-Wl,-rpath,$ORIGIN'],
  compile_args: '-DTUTTI_NO_CUDA_HEADERS',
  dependencies: [harness_gtest, harness_dependencies],
  include_directories: [public_headers, include_directories('.')])

api_tests = executable(
  'api-tests',
  files('arguments_test.cpp', 'children_test.cpp', 'collectives_test.cpp', 'copy_engine_test.cpp',
        'copy_engine_sends_test.cpp', 'graphs_test.cpp', 'groups_test.cpp', 'init_test.cpp', 'large_test.cpp',
        'layouts_test.cpp', 'life_cycle_test.cpp', 'memory_test.cpp', 'multitree_test.cpp', 'numerics_test.cpp',
        'processes_test.cpp', 'send_recv_test.cpp', 'stress_test.cpp', 'tuning_test.cpp', 'windows_test.cpp'),
  dependencies: harness_dep, include_directories: private_headers,  # For the list of algorithms.
  override_options: ['optimization=0'])  # The work is in the harness, and GoogleTest's macros are slow to optimise.

# A sanitizer makes these take minutes, and smaller tests go through the same code.
api_heaviest = ['*.WorkOnAnyNumberOfRanks', '*.ThirtyTwoHosts*', '*.MessagesLargerThanAnyInbox*', '*.AHundredLive*',
                '*.APrimeNumberOfHosts', '*.MayBeOfADifferentKind*', '*/packet_one_shot',
                '*ThroughThreeLevels*', '*.TilesClimbThreeLevels']
api_filter = get_option('b_sanitize') == 'none' ? [] : ['--gtest_filter=-' + ':'.join(api_heaviest)]

test('api', api_tests, args: api_filter, suite: 'gpu', timeout: 900, is_parallel: has_a_core_each)
test('api across hosts', api_tests, args: ['--split=2x2', '--gtest_filter=-Layouts*'], suite: 'plain', timeout: 900,
     is_parallel: false)

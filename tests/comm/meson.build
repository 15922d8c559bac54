test('memory plan', executable('memory-plan-test', 'memory_plan_test.cpp', dependencies: [core_dep, gtest]))

engine_tests = executable('engine-tests', 'counters_test.cpp', 'crew.cpp', 'probe_test.cpp',
                          dependencies: [core_dep, gtest], override_options: ['optimization=0'])
test('engines', engine_tests, suite: 'gpu', timeout: 300)

test('status', executable('status-test', 'diagnosis_test.cpp', 'service_test.cpp', dependencies: [core_dep, gtest],
                          override_options: ['optimization=0']), timeout: 120)

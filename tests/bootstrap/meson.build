test('bootstrap',
     executable('bootstrap-test', 'address_test.cpp', 'control_test.cpp', 'frame_test.cpp', 'rendezvous_test.cpp',
                'sessions_test.cpp',
                dependencies: [core_dep, gtest]),
     timeout: 120)

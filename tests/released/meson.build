test('released interface', python, args: pytest + files('test_interface.py'), suite: 'plain', depends: libnccl,
     env: {'TUTTI_TEST_LIBRARY': libnccl.full_path()}, timeout: 300)

test('released names', executable('released-names-tests', 'names_test.cpp', include_directories: public_headers,
                                  dependencies: gtest, override_options: ['optimization=0']))

released_bits_tests = executable('released-bits-tests', 'bits_test.cpp', dependencies: harness_dep,
                                 override_options: ['optimization=0'])
test('released bits', released_bits_tests, suite: ['gpu', 'plain'], timeout: 600, is_parallel: false)

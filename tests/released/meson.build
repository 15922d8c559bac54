test('released interface', python, args: pytest + files('test_interface.py'), suite: 'plain', depends: libnccl,
     env: {'TUTTI_TEST_LIBRARY': libnccl.full_path()}, timeout: 300)

released_bits_tests = executable('released-bits-tests', 'bits_test.cpp', dependencies: harness_dep,
                                 override_options: ['optimization=0'])
test('released bits', released_bits_tests, suite: ['gpu', 'plain'], timeout: 600, is_parallel: false)

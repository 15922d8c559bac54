test('bench-parts', executable('bench-parts-test', 'limits_test.cpp', 'pattern_test.cpp',
                               dependencies: [bench_dep, gtest], override_options: ['optimization=0']), suite: 'plain')
test('bench-report', python, args: pytest + files('test_report.py'), suite: 'plain')

faulty_library = shared_module('faulty', 'faulty_library.cpp', include_directories: public_headers)
test('bench', python, args: pytest + files('test_bench.py'), suite: 'plain', timeout: 300,
     depends: [tutti_bench, libnccl, faulty_library, net_plugins, adapter_model, model_plugin],
     env: {'TUTTI_TEST_BENCH': tutti_bench.full_path(), 'TUTTI_TEST_LIBRARY': libnccl.full_path(),
           'TUTTI_TEST_FAULTY': faulty_library.full_path(), 'TUTTI_TEST_MODEL': adapter_model.full_path()})

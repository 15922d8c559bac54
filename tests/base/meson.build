test('base',
     executable('base-test', 'config_test.cpp', 'log_test.cpp', 'odd_values_test.cpp', 'settings_test.cpp',
                '../../src/shim/config.cpp', dependencies: [core_dep, gtest], override_options: ['optimization=0'],
                cpp_args: '-DTUTTI_COMPATIBILITY_PAGE="@0@"'.format(meson.project_source_root() / 'docs/compatibility.md')))

test('settings-page', executable('settings-page', 'settings_page.cpp', dependencies: core_dep),
     args: files('../../docs/settings.md'), suite: 'plain')

test('settings in jobs', python, args: pytest + files('test_jobs.py'), suite: 'plain', timeout: 120, depends: libnccl,
     env: {'TUTTI_TEST_LIBRARY': libnccl.full_path()})

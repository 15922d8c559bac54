# It compiles the wheel, so it starts first.
test('install', python, args: pytest + files('test_install.py'), env: {'TUTTI_TEST_BUILD': meson.project_build_root()},
     depends: [tutti_command, libnccl], suite: 'plain', timeout: 1200, priority: 10)
test('dev', python, args: pytest + files('test_dev.py'), suite: 'plain')

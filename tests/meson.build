python = find_program('python3')
pytest = ['-B', '-m', 'pytest', '-q', '-ra', '-p', 'no:cacheprovider']

# No test listens on the RAS service's usual port. Those of the service give it one of their own.
test_setup = {'env': {'NCCL_RAS_ENABLE': '0'}}

# ThreadSanitizer finds a race whether or not its accesses overlap in time, and a second core goes mostly on spinning and
# on TLB shootdowns. So each test gets one core, and those that would need the machine to themselves run side by side.
has_a_core_each = get_option('b_sanitize') == 'thread'
if has_a_core_each
  test_setup += {'exe_wrapper': [python, meson.current_source_dir() / 'tools/on_one_core.py', meson.current_build_dir()]}
endif
add_test_setup('default', is_default: true, kwargs: test_setup)

subdir('base')
subdir('bootstrap')
subdir('algos')
subdir('comm')
subdir('abi')
subdir('api')
subdir('released')
subdir('emulated')
subdir('profiles')
subdir('net')
subdir('watchdog')
subdir('status')
subdir('profiler')
subdir('primitives')
subdir('device_api')
subdir('sim')
subdir('progress')
subdir('python')
subdir('fuzz')
subdir('models')
subdir('clients')
subdir('bench')
subdir('tools')
subdir('cli')
subdir('install')
subdir('docs')

# build/python is a folder for PYTHONPATH. Only a wheel installs the package.
for_wheel = get_option('wheel')
py = import('python').find_installation(pure: false, modules: ['nanobind'], required: for_wheel)
if not py.found() or not py.dependency(required: for_wheel).found() or get_option('b_sanitize') != 'none'
  message('The Python package is left out: it needs nanobind and Python\'s headers, and no sanitizer')
  subdir_done()
endif

nanobind = fs.parent(run_command(py, '-m', 'nanobind', '--include_dir', check: true).stdout().strip())
nanobind_arguments = ['-DNDEBUG', '-isystem' + nanobind / 'include', '-isystem' + nanobind / 'ext/robin_map/include']
extension_options = {}
if for_wheel and get_option('python.allow_limited_api')
  # Meson defines this for the extension, but not for nanobind's library.
  nanobind_arguments += '-DPy_LIMITED_API=0x030c0000'
  extension_options = {'limited_api': '3.12'}  # Only here does the build need Meson 1.3.
endif
# One line that includes it, so that the linters do not take it for ours.
nanobind_source = custom_target(output: 'nanobind.cpp', capture: true,
                                command: ['echo', '#include "@0@"'.format(nanobind / 'src/nb_combined.cpp')])
nanobind_dep = declare_dependency(
  compile_args: nanobind_arguments,
  link_with: static_library('nanobind', nanobind_source, cpp_args: nanobind_arguments + ['-fno-strict-aliasing', '-w'],
                            dependencies: py.dependency(), gnu_symbol_visibility: 'hidden', pic: true,
                            override_options: ['unity=off']))

extension_sources = files('core/array.cpp', 'core/collectives.cpp', 'core/framework.cpp', 'core/interrupt.cpp',
                          'core/module.cpp')
extension_exports = meson.current_source_dir() / 'core/exports.map'
subdir('tutti')

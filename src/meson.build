# Headers only: the library has no DT_NEEDED on anything that a client might bring its own copy of.
core_dependencies = [
  dependency('threads'),
  dependency('dl'),
  dependency('fmt').partial_dependency(includes: true),
  dependency('nlohmann_json'),
  dependency('expat').partial_dependency(includes: true),
]
core_sources = []
# Algorithms and transports repeat each other's private names, so a unity build keeps them apart.
unit_sources = []  # Each file by itself.
transport_sources = {}  # Each transport's files together.
core_arguments = []

subdir('base')
subdir('backend')
subdir('transport')
subdir('protocols')
subdir('algos')
subdir('plan')
subdir('watchdog')
subdir('status')
subdir('rma')
subdir('comm')

# The ordinary build, which has the tests, does without.
precompiles = get_option('tests').disabled() or get_option('b_sanitize') != 'none' or meson.is_cross_build()

core_options = {
  'cpp_args': core_arguments, 'dependencies': core_dependencies, 'include_directories': [public_headers, private_headers],
  'cpp_pch': precompiles ? 'pch/standard.hpp' : [], 'gnu_symbol_visibility': 'inlineshidden', 'pic': true,
}
# An optimised library is compiled file by file, so each file must include what it uses.
library_options = get_option('optimization') in ['0', '1'] ? [] : ['unity=off']
units = [static_library('tutti-units', unit_sources, override_options: ['unity=off'], kwargs: core_options)]
foreach name, sources : transport_sources
  units += static_library('tutti-' + name, sources, override_options: library_options,
                          kwargs: core_options + {'cpp_pch': []})
endforeach
core = static_library('tutti-core', core_sources, link_whole: units, override_options: library_options,
                      kwargs: core_options)

# Everything below the shim, for the library itself and for tests of its parts.
core_dep = declare_dependency(link_with: core, compile_args: core_arguments, dependencies: core_dependencies,
                              include_directories: [public_headers, private_headers])

subdir('shim')

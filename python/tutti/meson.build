package_files = files('__init__.py', '_arrays.py', '_communicator.py', '_core.pyi', '_handles.py', '_launchers.py',
                      '_library.py', '_memory.py', '_resource.py', '_semaphores.py', 'py.typed')
if for_wheel
  py.install_sources(package_files, '__main__.py', subdir: 'tutti')
endif

python_package = [
  py.extension_module('_core', extension_sources, include_directories: public_headers,
                      dependencies: [nanobind_dep, dependency('threads'), dependency('dl')], install: for_wheel,
                      link_args: '-Wl,--version-script=' + extension_exports, link_depends: extension_exports,
                      subdir: 'tutti', kwargs: extension_options),
  custom_target(input: [libnccl, package_files], output: 'package.stamp', build_by_default: true,
                command: [find_program('../link-package'), '@OUTDIR@', '@INPUT0@', '@OUTPUT@']),
]

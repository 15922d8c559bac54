project('tutti', 'cpp', version: files('VERSION'), meson_version: '>=1.0',
        default_options: ['cpp_std=c++20', 'buildtype=release', 'warning_level=2', 'werror=true',
                          'unity=on', 'unity_size=16'])

cxx = meson.get_compiler('cpp')
fs = import('fs')
add_project_arguments(
  '-DTUTTI_VERSION="@0@"'.format(meson.project_version()),
  '-DTUTTI_NO_CUDA_HEADERS',
  '-ffp-contract=off',  # A fused multiply-add would change a reduction's bits.
  '-Wno-missing-field-initializers',  # Designated initialisers leave fields at their defaults on purpose.
  language: 'cpp')
if get_option('unity') != 'off'  # GCC takes the sources that such a build includes for headers.
  add_project_arguments(cxx.get_supported_arguments('-Wno-subobject-linkage'), language: 'cpp')
endif

public_headers = include_directories('include')
private_headers = include_directories('src')

# The library and nccl.h get folders of their own, where no loader or compiler finds them unasked.
if get_option('wheel')
  wheel_python = import('python').find_installation(pure: false)
  command_folder = wheel_python.get_install_dir(subdir: 'tutti/bin')
  library_folder = wheel_python.get_install_dir(subdir: 'tutti/lib')
  header_folder = wheel_python.get_install_dir(subdir: 'tutti/include')
else
  command_folder = get_option('bindir')
  library_folder = get_option('libdir') / 'tutti'
  header_folder = get_option('includedir') / 'tutti'
endif
path_between = ['realpath', '--canonicalize-missing', '--no-symlinks', '--relative-to']

subdir('src')
subdir('bench')
subdir('src/cli')
subdir('python')
subdir('packaging')

gtest = dependency('gtest', main: true, required: get_option('tests'))
if gtest.found()
  subdir('tests')
endif

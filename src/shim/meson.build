shim_sources = files('calls.cpp', 'config.cpp', 'device_api.cpp', 'encryption.cpp', 'entry.cpp', 'life_cycle.cpp',
                     'memory.cpp', 'one_sided.cpp', 'parameters.cpp', 'primitives.cpp', 'queries.cpp', 'unsupported.cpp')

shim_link_arguments = [
  '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map',
  '-Wl,-Bsymbolic',  # The real NCCL is usually mapped beside us.
  '-Wl,-z,nodelete',  # Some of our threads are detached.
]
# A sanitizer's runtime must see the process's one C++ library.
if get_option('b_sanitize') == 'none'
  shim_link_arguments += ['-static-libstdc++', '-static-libgcc']
endif
# Profilers interpose on an nccl name and call its pnccl twin.
foreach name : fs.read('symbols.txt').split()
  shim_link_arguments += '-Wl,--defsym=p@0@=@0@'.format(name)
endforeach

libnccl = shared_library('nccl', shim_sources, soversion: '2', dependencies: core_dep, link_args: shim_link_arguments,
                         link_depends: files('exports.map'), gnu_symbol_visibility: 'inlineshidden',
                         override_options: library_options, install: true, install_dir: library_folder)

custom_target(input: libnccl, output: 'link.stamp', build_by_default: true,
              command: ['sh', '-c', 'ln -sf "$1" libnccl.so.2 && touch "$2"', 'sh', '@INPUT@', '@OUTPUT@'])

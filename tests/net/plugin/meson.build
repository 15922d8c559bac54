# The same plugin at each version. One of version 7 is too old to be used.
net_plugins = []
foreach version : ['7', '8', '9', '10', '11', '12']
  net_plugins += shared_module('nccl-net-v' + version, 'test_plugin.cpp', cpp_args: '-DVERSION=' + version,
                               dependencies: dependency('threads'), gnu_symbol_visibility: 'hidden',
                               override_options: ['optimization=0'])
endforeach
net_plugin_path = {'LD_LIBRARY_PATH': meson.current_build_dir()}

# The same plugin at each version. One of version 7 is too old to be used.
net_plugins = []
foreach version : ['7', '8', '9', '10', '11', '12']
  net_plugins += shared_module('nccl-net-v' + version, 'test_plugin.cpp', cpp_args: '-DVERSION=' + version,
                               dependencies: dependency('threads'), gnu_symbol_visibility: 'hidden',
                               override_options: ['optimization=0'])
endforeach
net_plugin_path = {'LD_LIBRARY_PATH': meson.current_build_dir()}

# The model of an adapter, for bench/report.py. The program looks for the plugin beside itself.
model_plugin = shared_module('nccl-net-model', 'model/plugin.cpp', include_directories: [public_headers, private_headers],
                             dependencies: dependency('dl'), gnu_symbol_visibility: 'hidden')
model_engine = files('model/no_engine.cpp')
if nvcc.found()
  model_engine = custom_target(
    input: 'model/engine.cu', output: 'engine.o', depfile: 'engine.d',
    command: [nvcc, '-std=c++20', '-O2', '-Xcompiler=-fPIC', gencode, '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o',
              '@OUTPUT@'])
endif
adapter_model = executable('adapter-model', 'model/main.cpp', model_engine, dependencies: bench_dependencies)

if not nvcc.found()
  subdir_done()
endif

sim_includes = [public_headers, private_headers, include_directories('.')]
cuda_headers = declare_dependency(compile_args: ['-idirafter', cuda_root / 'include'])

planted_source = files('planted_module.cpp')
planted_fat_binaries = []
foreach name, flags : {'planted': gencode_for_all, 'for_sm75': ['-gencode=arch=compute_75,code=sm_75']}
  fat_binary = custom_target(input: planted_source, output: name + '.fatbin', depfile: name + '.fatbin.d',
                             command: [compile_fat_binary, flags])
  planted_fat_binaries += custom_target(input: [embed_source, fat_binary], output: name + '_fatbin.o',
                                        command: [embed_fat_binary, '-DSYMBOL=fat_binary_' + name])
endforeach

subdir('driver')

# The tests' own work is slight, and GoogleTest's macros are slow to optimise.
unoptimised = ['optimization=0']
rules_dependencies = [gtest, cuda_headers, dependency('dl'), dependency('threads')]
driver_rules = executable('driver-rules-tests', 'driver_rules_test.cpp', planted_fat_binaries,
                          include_directories: sim_includes, dependencies: rules_dependencies,
                          override_options: unoptimised)
test('rules of the real driver', driver_rules, suite: ['gpu', 'plain'])

# With these defined, the linker takes nothing from CUDA's own runtime.
sim_runtime = declare_dependency(sources: 'runtime.cpp', link_with: stand_in, dependencies: [harness_dep, cuda_headers])
sim_programs = [
  executable('link-rules-tests', 'link_rules_test.cpp', 'multicast_rules_test.cpp', planted_fat_binaries,
             link_with: stand_in, include_directories: sim_includes, dependencies: rules_dependencies, override_options: unoptimised),
  executable('machine-tests', 'machine_test.cpp', 'nvswitch_test.cpp', dependencies: sim_runtime,
             override_options: unoptimised),
  executable('api-tests', objects: api_tests.extract_all_objects(recursive: false), dependencies: sim_runtime,
             override_options: unoptimised),
  executable('fault-tests', objects: fault_tests.extract_all_objects(recursive: false), dependencies: sim_runtime,
             override_options: unoptimised),
  executable('device-api-tests', 'multimem_test.cpp', objects: device_api_tests.extract_all_objects(recursive: false),
             dependencies: sim_runtime, override_options: unoptimised),
  executable('tutti', 'bench_gpu.cpp', 'runtime.cpp', objects: tutti_command.extract_all_objects(recursive: false),
             link_with: stand_in, dependencies: [bench_dep, core_dep, cuda_headers], override_options: unoptimised),
]

test('simulated machines', python, args: pytest + meson.current_source_dir(),
     env: {'TUTTI_TEST_BUILD': meson.project_build_root()}, suite: 'plain', timeout: 900,
     depends: [sim_programs, driver_rules, device_clients, net_plugins, engine_tests, stand_in_nvml,
               release_fat_binary, tutti_command])

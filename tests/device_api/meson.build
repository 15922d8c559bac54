# NVIDIA's headers are not part of the project. ./dev fetches them, and a test whose release is absent is skipped.
device_clients = []
foreach release : fs.read('releases.txt').split()
  headers = meson.project_source_root() / '.cache/nccl-headers' / release
  if fs.is_dir(headers)
    device_clients += shared_module(
      'client-' + release, 'client.cpp', name_prefix: '', link_with: libnccl, gnu_symbol_visibility: 'inlineshidden',
      cpp_args: ['-isystem', meson.current_source_dir() / 'cuda_on_cpu', '-isystem', headers,
                 '-DNCCL_GIN_GDAKI_ENABLE=0', '-DNCCL_GIN_GPI_ENABLE=0', '-DNCCL_GIN_EFA_GDA_ENABLE=0'],
      override_options: ['optimization=0'])
  endif
endforeach

device_api_tests = executable(
  'device-api-tests', files('faults_test.cpp', 'fixtures.cpp', 'gin_test.cpp', 'gpudirect_test.cpp',
                           'lsa_test.cpp'),
  cpp_args: '-DTUTTI_CLIENTS="@0@"'.format(meson.current_build_dir()), dependencies: harness_dep,
  override_options: ['optimization=0'])
foreach name, flags : {'device api': [], 'device api across hosts': ['--split=2x2']}
  test(name, device_api_tests, args: flags, depends: device_clients, env: {'TUTTI_BACKEND': 'host'}, timeout: 300)
endforeach

if softroce_missing.length() == 0
  test('device api over Soft-RoCE', softroce_run, env: softroce_env, depends: device_clients, suite: 'plain',
       timeout: 480, is_parallel: false,
       args: ['env', 'NCCL_SOCKET_IFNAME=lo', 'NCCL_NET=IB', device_api_tests, '--split=2x1', '--seconds=120',
              '--gtest_filter=*Gins.*/2_32_7:GinLoad.*'])
endif

subdir('plugin')

net_peer = static_library('net-peer', 'peer.cpp', dependencies: core_dep)
net_leaver = executable('leaver', 'leaver.cpp', link_with: net_peer, dependencies: core_dep)

net_test_sources = files('adapters_test.cpp', 'contract_test.cpp', 'failover_test.cpp', 'heal_test.cpp',
                         'parts_test.cpp', 'plugin_test.cpp', 'softroce_test.cpp', 'tcp_test.cpp',
                         'topology_file_test.cpp')
if have_verbs
  net_test_sources += files('adapter_events_test.cpp', 'endpoint_test.cpp', 'port_settings_test.cpp',
                            'small_adapter_test.cpp')
endif
net_test = executable('net_test', net_test_sources, link_with: net_peer, dependencies: [core_dep, gtest],
                      cpp_args: '-DTUTTI_LEAVER="@0@"'.format(net_leaver.full_path()))

needs_adapters = 'Verbs/*:SoftRoce*'
test('net', net_test, args: '--gtest_filter=-' + needs_adapters, depends: [net_leaver, net_plugins],
     env: net_plugin_path, suite: 'net', timeout: 180)

# It holds the whole library, entry points included, but for the list of transports.
test('a third transport',
     executable('third_transport_test', 'third_transport_test.cpp', link_with: net_peer, dependencies: [core_dep, gtest],
                objects: libnccl.extract_all_objects(recursive: false)),
     suite: 'net', timeout: 120)

# softroce-run fetches the guest's kernel from Debian once, and shows the guest one folder.
softroce_run = find_program('softroce-run')
softroce_missing = have_verbs ? [] : ['infiniband/verbs.h']
foreach tool : ['qemu-system-x86_64', 'busybox', 'rdma', 'xz', 'apt-get']
  if not find_program(tool, required: false).found()
    softroce_missing += tool
  endif
endforeach
softroce_env = {'SOFTROCE_SHARE': meson.project_build_root(), 'SOFTROCE_DEVICES': '4', 'SOFTROCE_TIMEOUT': '400'}
softroce_tests = {'net over Soft-RoCE': [net_test, '--gtest_filter=' + needs_adapters]}

if is_variable('harness_dep')
  hosts_test = executable('hosts_test', 'hosts_test.cpp', dependencies: harness_dep)
  test('api in network namespaces', find_program('in-namespaces'), args: [hosts_test, '--gtest_filter=Namespaces.*'],
       suite: 'net', timeout: 300, is_parallel: has_a_core_each)
  test('api over a plugin', hosts_test, args: '--gtest_filter=Plugins.*', depends: net_plugins, env: net_plugin_path,
       suite: 'net', timeout: 180)
  softroce_tests += {'api over Soft-RoCE': [hosts_test, '--gtest_filter=Adapters.*', '--seconds=60']}
endif

foreach name, command : softroce_tests
  if softroce_missing.length() == 0
    test(name, softroce_run, args: command, depends: net_leaver, env: softroce_env, suite: ['net', 'plain'],
         timeout: 720, is_parallel: false)
  else
    test(name, find_program('sh'), args: ['-c', 'echo "skipped: missing $*"; exit 77', 'sh', softroce_missing],
         suite: ['net', 'plain'])
  endif
endforeach

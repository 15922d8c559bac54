core_sources += files(
  'domain_memory.cpp', 'multicast.cpp', 'multicast_probe.cpp', 'peer_memory.cpp', 'probe.cpp',
  'region.cpp', 'shared_region.cpp',
)

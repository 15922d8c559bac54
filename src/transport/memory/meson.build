core_sources += files(
  'peer_memory.cpp', 'probe.cpp', 'region.cpp', 'shared_region.cpp',
)

core_sources += files(
  'peer_memory.cpp', 'probe.cpp',
)

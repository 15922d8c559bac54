core_sources += files(
  'link.cpp', 'topology.cpp',
)

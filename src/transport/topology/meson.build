core_sources += files(
  'link.cpp', 'link_costs.cpp', 'topology.cpp',
)

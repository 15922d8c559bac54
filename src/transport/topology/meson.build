core_sources += files(
  'link.cpp', 'link_costs.cpp', 'pci.cpp', 'topology.cpp', 'topology_file.cpp',
)

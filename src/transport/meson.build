subdir('control')
subdir('net')
core_sources += files('link.cpp', 'peer_memory.cpp', 'probe.cpp', 'topology.cpp')

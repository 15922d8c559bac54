core_sources += files(
  'data_listener.cpp', 'liveness_probe.cpp', 'network.cpp', 'outbound_connection.cpp', 'proxy.cpp', 'regions.cpp',
  'selection.cpp', 'survey.cpp', 'transport.cpp', 'transports.cpp',
)

subdir('tcp')
subdir('verbs')

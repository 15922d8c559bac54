core_sources += files(
  'adapters.cpp', 'data_listener.cpp', 'inbound_links.cpp', 'network.cpp', 'outbound_connection.cpp', 'outbound_link.cpp',
  'proxy.cpp', 'regions.cpp', 'selection.cpp', 'send_queue.cpp', 'survey.cpp', 'transport.cpp',
)
unit_sources += files('transports.cpp')  # A test links its own instead.

subdir('plugin')
subdir('tcp')
subdir('verbs')

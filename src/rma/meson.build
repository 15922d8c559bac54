core_sources += files(
  'connection.cpp', 'one_sided.cpp', 'pool.cpp', 'primitives.cpp', 'print.cpp', 'rma_context.cpp', 'rma_region.cpp',
  'segment.cpp', 'semaphore.cpp', 'staged_client.cpp', 'staged_server.cpp', 'windows.cpp',
  'message_rings.cpp', 'rma_proxy.cpp',
  'device_api/device_comms.cpp', 'device_api/flat_space.cpp', 'device_api/gin_queues.cpp', 'device_api/releases.cpp',
  'device_api/requirements.cpp', 'device_api/window_directory.cpp',
)

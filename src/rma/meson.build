core_sources += files(
  'connection.cpp', 'one_sided.cpp', 'pool.cpp', 'primitives.cpp', 'print.cpp', 'rma_context.cpp', 'rma_region.cpp',
  'segment.cpp', 'semaphore.cpp', 'staged_client.cpp', 'staged_server.cpp', 'windows.cpp',
)

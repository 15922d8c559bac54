core_sources += files(
  'connection.cpp', 'one_sided.cpp', 'pool.cpp', 'primitives.cpp', 'print.cpp', 'region.cpp', 'rma_context.cpp',
  'segment.cpp', 'semaphore.cpp', 'staged_client.cpp', 'staged_server.cpp', 'symmetric.cpp', 'windows.cpp',
)

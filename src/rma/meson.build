core_sources += files(
  'connection.cpp', 'courier.cpp', 'depot.cpp', 'home.cpp', 'one_sided.cpp', 'pool.cpp', 'primitives.cpp',
  'print.cpp', 'region.cpp', 'segment.cpp', 'semaphore.cpp', 'symmetric.cpp', 'windows.cpp',
)

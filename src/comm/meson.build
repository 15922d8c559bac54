core_sources += files(
  'child_communicator.cpp', 'communicator.cpp', 'config.cpp', 'engine.cpp', 'footprint.cpp', 'group.cpp', 'handles.cpp',
  'level_collectives.cpp', 'mesh_collectives.cpp', 'nvtx.cpp', 'solo_collectives.cpp', 'submission.cpp', 'trace.cpp',
  'trace_file.cpp', 'transfer_launch.cpp', 'tree_collectives.cpp', 'user_memory.cpp',
)

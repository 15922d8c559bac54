subdir('primitives')
subdir('watchdog')
core_sources += files('communicator.cpp', 'config.cpp', 'engine.cpp', 'fabric.cpp', 'family.cpp', 'group.cpp', 'handles.cpp',
                      'level_collectives.cpp', 'memory_plan.cpp', 'mesh_collectives.cpp', 'remote_memory.cpp',
                      'rings.cpp', 'solo_collectives.cpp', 'transfer_launch.cpp', 'user_memory.cpp', 'windows.cpp',
                      'workspace.cpp')
core_sources += files('footprint.cpp', 'profile.cpp', 'submission.cpp', 'tree_collectives.cpp')
core_sources += files('nvtx.cpp', 'trace.cpp', 'trace_file.cpp')

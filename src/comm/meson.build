core_sources += files(
  'child_communicator.cpp', 'communicator.cpp', 'config.cpp', 'engine.cpp', 'exit_farewells.cpp', 'footprint.cpp',
  'group.cpp', 'handles.cpp', 'nvtx.cpp', 'planned_submission.cpp', 'submission.cpp', 'trace.cpp', 'trace_file.cpp',
  'user_memory.cpp', 'profiler/kernel_timer.cpp', 'profiler/plugin.cpp', 'profiler/profiler.cpp',
)

core_sources += files(
  'names.cpp', 'reducers.cpp', 'resources/hierarchy.cpp', 'resources/levels_plan.cpp', 'resources/mailbox_plan.cpp',
  'resources/memory_plan.cpp', 'resources/remote_memory.cpp', 'resources/resources.cpp', 'resources/rings.cpp',
  'resources/workspace.cpp',
)

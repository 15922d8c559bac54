core_sources += files(
  'names.cpp', 'reducers.cpp', 'resources/connections.cpp', 'resources/copy_staging.cpp', 'resources/fifos.cpp',
  'resources/hierarchy.cpp', 'resources/mailbox_plan.cpp', 'resources/mailboxes.cpp', 'resources/memory_plan.cpp',
  'resources/multitree_layout.cpp', 'resources/remote_memory.cpp', 'resources/resources.cpp', 'resources/ring_plan.cpp',
  'resources/rings.cpp', 'resources/rooted_tree.cpp', 'resources/staged_layout.cpp', 'resources/stream_barrier.cpp',
  'resources/workspace.cpp',
)

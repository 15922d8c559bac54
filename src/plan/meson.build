core_sources += files(
  'copy_engines.cpp', 'cost.cpp', 'overrides.cpp', 'planner.cpp', 'profile.cpp', 'tuner.cpp',
)

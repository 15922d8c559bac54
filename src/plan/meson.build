core_sources += files(
  'cost.cpp', 'overrides.cpp', 'planner.cpp', 'profile.cpp', 'tuner.cpp',
)

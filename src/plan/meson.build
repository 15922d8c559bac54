core_sources += files(
  'cost.cpp', 'overrides.cpp', 'profile.cpp', 'tuner.cpp',
)

core_sources += files(
  'departure_monitor.cpp', 'error_broadcast.cpp', 'flight_recorder.cpp', 'history.cpp', 'host_call_monitor.cpp',
  'host_call_table.cpp', 'log_reader.cpp', 'messages.cpp', 'mismatch_detector.cpp', 'peer_monitor.cpp', 'roll_call.cpp',
  'stall_detector.cpp', 'wait_monitor.cpp', 'watchdog.cpp',
)

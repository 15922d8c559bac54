core_sources += files(
  'auditor.cpp', 'conversations.cpp', 'herald.cpp', 'history.cpp', 'ledger.cpp', 'log_reader.cpp', 'messages.cpp',
  'roll_call.cpp', 'roll_calls.cpp', 'stall.cpp', 'waits.cpp', 'watchdog.cpp',
)

core_sources += files(
  'diagnosis.cpp', 'json_report.cpp', 'rank_report.cpp', 'ras_protocol.cpp', 'ras_server.cpp', 'status_board.cpp',
  'text_report.cpp',
)

core_sources += files(
  'address.cpp', 'calls.cpp', 'connection.cpp', 'control.cpp', 'desk.cpp', 'frame.cpp', 'gather_tree.cpp', 'join.cpp',
  'meeting.cpp', 'overlay.cpp', 'rendezvous.cpp', 'roster.cpp', 'socket.cpp', 'switchboard.cpp', 'unique_id.cpp',
  'wire.cpp',
)

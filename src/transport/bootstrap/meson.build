core_sources += files(
  'address.cpp', 'bootstrap_root.cpp', 'connection.cpp', 'control.cpp', 'event_loop.cpp', 'frame.cpp',
  'gather_tree.cpp', 'join.cpp', 'overlay.cpp', 'peer_table.cpp', 'rendezvous.cpp', 'rpc_client.cpp', 'rpc_server.cpp',
  'sessions.cpp', 'socket.cpp', 'unique_id.cpp', 'wire.cpp',
)

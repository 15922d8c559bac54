transport_sources += {
  'plugin': files('connection.cpp', 'factory.cpp', 'net_plugin.cpp', 'plugin_transport.cpp', 'receiver.cpp',
                  'self_test.cpp', 'sender.cpp', 'setup_thread.cpp'),
}

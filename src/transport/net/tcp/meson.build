unit_sources += files('factory.cpp', 'frame.cpp', 'tcp_transport.cpp')

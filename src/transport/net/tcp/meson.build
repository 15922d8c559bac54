transport_sources += {'tcp': files('factory.cpp', 'frame.cpp', 'tcp_transport.cpp')}

core_sources += files(
  'data_listener.cpp', 'liveness_probe.cpp', 'network.cpp', 'outbound_connection.cpp', 'peer_info.cpp', 'proxy.cpp',
  'regions.cpp', 'survey.cpp', 'transport.cpp', 'tcp/frame.cpp', 'tcp/tcp_transport.cpp', 'verbs/adapters.cpp',
  'verbs/signal_message.cpp')

# Only the header is needed: the library is opened at run time.
have_verbs = cxx.has_header_symbol('infiniband/verbs.h', 'IBV_QPF_GRH_REQUIRED')
if have_verbs
  core_sources += files(
    'verbs/discovery.cpp', 'verbs/endpoint.cpp', 'verbs/gpu_loopback.cpp', 'verbs/library.cpp', 'verbs/queue_pair.cpp',
    'verbs/rail.cpp', 'verbs/receiver.cpp', 'verbs/sender.cpp', 'verbs/verbs_transport.cpp')
else
  core_sources += files('verbs/absent.cpp')
endif
summary('InfiniBand and RoCE', have_verbs, bool_yn: true)

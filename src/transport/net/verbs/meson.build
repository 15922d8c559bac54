verbs_sources = files('factory.cpp', 'rail_pairs.cpp', 'signal_message.cpp')

# Only the header is needed: the library is opened at run time.
have_verbs = cxx.has_header_symbol('infiniband/verbs.h', 'IBV_QPF_GRH_REQUIRED')
if have_verbs
  verbs_sources += files(
    'completion_channel.cpp', 'dialer.cpp', 'discovery.cpp', 'endpoint.cpp', 'gpu_loopback.cpp', 'library.cpp',
    'queue_pair.cpp', 'rail.cpp', 'rail_crossing.cpp', 'rail_group.cpp', 'receive_queue.cpp', 'receiver.cpp',
    'sender.cpp', 'signal_buffers.cpp', 'signal_self_test.cpp', 'verbs_transport.cpp')
else
  verbs_sources += files('absent.cpp')
endif
transport_sources += {'verbs': verbs_sources}
summary('InfiniBand and RoCE', have_verbs, bool_yn: true)

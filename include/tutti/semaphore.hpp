// Counted signals between two ranks, as a kernel sees them.
#pragma once
#include <tutti/channel.hpp>
#include <tutti/relay.hpp>

namespace tutti {

/// Trivially copyable device handle. One thread at a time may signal, and one may poll or wait. The counts live in
/// memory, so they carry over from kernel to kernel and advance when a graph is replayed.
struct DeviceSemaphore {
  Channel channel;          ///< It has one semaphore, and no boxes.
  std::uint64_t* sent;      ///< signal() writes it. Null if only the host may signal.
  std::uint64_t* consumed;  ///< poll() and wait() write it.
  ProxyQueue queue;
  AbortHandle watch;

  /// Publishes this rank's earlier puts to the peer, and what the block wrote before its last sync. Returns false if
  /// the communicator stopped first, or if only the host may signal.
  TUTTI_HD bool signal() const {
    return sent != nullptr && (channel.post({.value = ++*sent}, queue, watch) != 0 || !channel.is_remote());
  }

  /// Consumes one signal if there is one.
  TUTTI_HD bool poll() const {
    if (!channel.reached(0, *consumed + 1)) return false;
    ++*consumed;
    return true;
  }

  /// Consumes `count` signals. Returns false, and consumes none, if the communicator stopped first.
  TUTTI_HD bool wait(std::uint64_t count = 1) const {
    if (!channel.wait(0, *consumed + count, watch)) return false;
    *consumed += count;
    return true;
  }

  /// Waits until the signals so far will arrive even if this process exits at once.
  TUTTI_HD bool flush() const {
    return sent == nullptr || !channel.is_remote() ||
           ProxyChannel{queue, channel.route}.complete({}, watch, channel.peer);
  }
};

}  // namespace tutti

// A signal, which the receiving proxy publishes. A plain RDMA write could overtake data that went over another adapter
// or into GPU memory, and would not tell the receiver which ops it has. A copy of the message follows the data on each
// adapter that carried any.
#pragma once
#include <cstdint>
#include <map>

#include "transport/net/regions.hpp"

namespace tutti {

struct SignalMessage {
  std::uint64_t sequence = 0;  ///< Counts a connection's signal messages from zero.
  std::uint64_t op = 0;        ///< Its number in the link's SendQueue.
  std::uint64_t signal = 0;
  std::uint64_t value = 0;
  RegionId region = 0;
  std::uint16_t copies = 1;
  std::uint16_t follows_data = 0;
};

/// Puts one link's signal messages back in order.
class SignalReorderBuffer {
 public:
  /// How far a signal message may be ahead of the oldest unpublished one. One that is further is an Error.
  static constexpr std::uint64_t kWindow = 1 << 16;

  void add(const SignalMessage& message);

  /// Sets the semaphores of all signal messages whose copies, and whose predecessors' copies, have arrived.
  void publish(const Regions& regions);

  /// One past the op of the last signal that was published.
  std::uint64_t applied() const { return applied_; }

 private:
  std::map<std::uint64_t, SignalMessage> waiting_;  // `copies` counts those still to come.
  std::uint64_t next_ = 0;
  std::uint64_t applied_ = 0;
};

}  // namespace tutti

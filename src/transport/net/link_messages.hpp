// What the sender of a link asks its receiver, over the control plane.
#pragma once
#include "transport/bootstrap/frame.hpp"

namespace tutti {

/// "Fence every connection before this epoch. What have you applied?"
struct LinkQuery {
  Secret secret;  ///< The receiver's.
  std::uint64_t epoch;
};

struct LinkReport {
  /// Of the epoch's connection.
  enum class State : std::uint64_t {
    Awaited,
    Open,
    Ended,
    Gone,  ///< The rank has left the network.
  };
  State state;
  std::uint64_t applied = 0;
};

}  // namespace tutti

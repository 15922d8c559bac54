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
  static constexpr std::uint64_t kGone = ~std::uint64_t{0};  ///< The rank has left the network.

  std::uint64_t applied = kGone;
};

}  // namespace tutti

// What the ends of a link say to each other, over the control plane.
#pragma once
#include "transport/bootstrap/frame.hpp"

namespace tutti {

/// Each is answered with a LinkReport.
struct LinkQuery {
  enum class Kind : std::uint64_t {
    Report,              ///< From the sender: "Fence every connection before this epoch. What have you applied?"
    ReportAfterSilence,  ///< The same, and: "The last one fell silent, so yours may have too."
    Reset,               ///< From the receiver: "This epoch's connection has been reset at my end."
  };

  Secret secret;  ///< Of the rank that is asked.
  std::uint64_t epoch;
  Kind kind = Kind::Report;
};

struct LinkReport {
  static constexpr std::uint64_t kGone = ~std::uint64_t{0};  ///< The rank has left the network.

  std::uint64_t applied = kGone;
};

}  // namespace tutti

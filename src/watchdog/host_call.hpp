// A collective call that waits for other ranks on the host, such as a split or the registration of a window.
#pragma once
#include <cstdint>
#include <string_view>
#include <vector>

#include "base/fault.hpp"

namespace tutti {

/// The same on all ranks that take part.
struct HostCallId {
  std::uint64_t series = 0;
  std::uint64_t number = 0;  ///< Rises within a series.

  bool operator==(const HostCallId&) const = default;
};

struct HostCall {
  /// Where its ranks wait for each other.
  enum class Stage : std::uint8_t {
    /// In all-gathers. Those fail by themselves if a rank has died, and a rank that has finished is free to leave.
    Gather,
    /// At the rendezvous of a child communicator. None can finish before this rank has got past it.
    Rendezvous,
    /// The same, with ranks that are not in this communicator.
    RendezvousWithNewRanks,
  };

  std::string_view name;  ///< Of the entry point.
  HostCallId id;
  std::vector<int> ranks;  ///< Sorted.
  Fault* fault;            ///< The one that its waits watch. The watchdog raises it.
  Stage stage = Stage::Gather;
};

}  // namespace tutti
